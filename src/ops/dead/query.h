/* The SQL that shows all kinds of dead letters as one relation. No I/O. */
#pragma once

#include "ops/dead/letters.h"

/* A set of bits. */
enum letter_kinds {
    LETTERS_PARKED = 1,
    LETTERS_DEAD = 2,
    LETTERS_REJECTED = 4,
    LETTERS_ALL = 7,
};

/* A new query for `columns` of the letters of those kinds that meet letters->condition. The
 * configuration must have one of the kinds. The columns are:
 *
 *   side, id, alias (another id, or NULL), outbox, handler, topic, type, key, attempts, dead_at,
 *   reason, event (JSON); number and bytes of a parked event; token and task of the inbox's. */
char *letters_query(const struct letters *letters, enum letter_kinds kinds, const char *columns);
