#include "base/template.h"

#include <string.h>

struct template_part *template_parse(const char *text)
{
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct template_part));
    for (const char *open = strchr(text, '{'); open; open = strchr(open + 1, '{')) {
        size_t size = strcspn(open + 1, "{}\":;\r\n");
        if (size == 0 || open[1] == ' ' || open[1 + size] != '}')
            continue;
        struct template_part part = {g_strndup(text, (size_t)(open - text)),
                                     g_strndup(open + 1, size)};
        g_array_append_val(parts, part);
        text = open + size + 2;
    }
    struct template_part last = {g_strdup(text), NULL};
    g_array_append_val(parts, last);
    return (struct template_part *)(void *)g_array_free(parts, FALSE);
}

void template_free(struct template_part *parts)
{
    for (struct template_part *part = parts; part; part = part->field ? part + 1 : NULL)
        g_free(part->literal);
    for (struct template_part *part = parts; part && part->field; part++)
        g_free(part->field);
    g_free(parts);
}
