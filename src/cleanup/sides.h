/* Which tables a process or a command is concerned with. */
#pragma once

#include "db/db.h"

/* A set of bits. */
enum side {
    SIDE_OUTBOX = 1,
    SIDE_INBOX = 2,
};

static inline const char *side_name(enum side side)
{
    return side == SIDE_OUTBOX ? "outbox" : "inbox";
}

/* The inbox if it is configured, and the outbox unless the inbox is all there is. Given a
 * connection, the outbox also where a relay on the defaults is set up and this role may see it. */
unsigned sides_of(const struct config *config, struct db *db);
