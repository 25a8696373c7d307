/* Which tables a process or a command is concerned with. */
#pragma once

#include "db/db.h"

/* A set of bits. */
enum half {
    HALF_OUTBOX = 1,
    HALF_INBOX = 2,
};

static inline const char *half_name(enum half half)
{
    return half == HALF_OUTBOX ? "outbox" : "inbox";
}

/* The inbox if it is configured, and the outbox unless the inbox is all there is. Given a
 * connection, the outbox also where a relay on the defaults is set up and this role may see it. */
unsigned halves_of(const struct config *config, struct db *db);
