/* JSON string escapes, which jsmn leaves as they are. */
#pragma once

#include "replication/slice.h"

/* Writes what the inside of a JSON string stands for to `out`, which has room for `text.size`
 * bytes. Returns the end of the output, or NULL for a broken escape. Half a surrogate pair
 * becomes U+FFFD. */
char *unescape_json(struct slice text, char *out);
