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
 *   reason, event (JSON); number (else 0) and bytes of a parked event; token and task of the
 *   inbox's; ref, which no other letter has. */
char *letters_query(const struct letters *letters, enum letter_kinds kinds, const char *columns);

/* A new FROM item with the same and `at`, which is dead_at. `rest` follows the condition of each
 * table by itself, so that its ORDER BY and LIMIT can use that table's index. */
char *letters_newest(const struct letters *letters, const char *columns, const char *rest);

/* For the files of this folder: adds to letters->condition, and takes over `condition`. */
void letters_narrow(struct letters *letters, char *condition);
