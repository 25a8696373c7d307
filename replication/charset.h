/* Converts between UTF-8 and a server's encoding in which not every byte is a character. The server
 * would end a whole stream or query at the first such byte, so its text is read unconverted. No
 * I/O.
 */
#pragma once

#include "replication/slice.h"

#include <glib.h>

struct charset {
    /* SQL_ASCII: the server does not know the encoding, and the text is taken for UTF-8. */
    bool is_unknown;
    /* Otherwise, the character of each byte from 128 on, or 0 where it has none. */
    gunichar upper[128];
};

/* Appends `text` as UTF-8. A byte that is no character is written as \xNN, and makes it false. */
bool charset_decode(const struct charset *charset, struct slice text, GString *out);

/* Both return a new string, and take a NULL `charset` for UTF-8. */
char *charset_decode_name(const struct charset *charset, struct slice name);
/* A character that the encoding lacks becomes a question mark. */
char *charset_encode(const struct charset *charset, const char *text);
