/* Tells whether two payloads say the same, however their JSON is written. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>

struct fingerprint {
    guint8 bytes[16];
};

/* JSON texts have the same fingerprint where PostgreSQL's jsonb would call them equal: blanks,
 * escapes, the order of members and the spelling of numbers do not count. Other text counts byte
 * for byte. Tokens are derived from it, so it must never change. */
struct fingerprint fingerprint_of(struct slice payload);
