/* The slots that the pipelines of this process relay through. Two files can reach one server by
 * different addresses, so only the server can tell that they share a slot. Any thread may call
 * these. */
#pragma once

#include "db/db.h"

struct slots {
    GMutex lock;
    GHashTable *holders; /* from a server and a slot's name to a struct pipeline */
};

void slots_init(struct slots *slots);
void slots_clear(struct slots *slots);

/* Notes the slot for the calling thread's pipeline. Fails with ERROR_CONFIG where another has it,
 * unless that one is stopping. */
MUST_CHECK bool slots_reserve(struct slots *slots, struct db *db, const struct config *config,
                              struct error *err);
