/* Quoting for replication commands, whose grammar knows no backslash escapes and no parameters. */
#pragma once

#include <glib.h>

/* A new string: `text` between two `mark`s, with each one inside it doubled. */
static inline char *quote_with(const char *mark, const char *text)
{
    g_autofree char *doubled = g_strconcat(mark, mark, NULL);
    g_autoptr(GString) inside = g_string_new(text);
    g_string_replace(inside, mark, doubled, 0);
    return g_strconcat(mark, inside->str, mark, NULL);
}
