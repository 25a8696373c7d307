/* The inbox's figures, for `status`, `doctor` and the metrics. Each is quick on a table of any
 * size. Call these outside a transaction. */
#pragma once

#include "db/row_count.h"
#include "inbox/store/inbox.h"

struct inbox_counts {
    struct row_count backlog, skipped; /* events */
    /* An event counts once for each handler. Records that the table could not hold are not among
     * these. */
    struct row_count retrying, dead;
    int64_t oldest_ms; /* the age of the backlog's oldest event */
};

MUST_CHECK bool inbox_count(struct db *db, const struct inbox *inbox, struct inbox_counts *counts,
                            struct error *err);

/* Rows of a type and its number of skipped events, for the 20 types with the most. It looks at up
 * to ROW_COUNT_EXACT_MAX events. */
PGresult *inbox_skipped_types(struct db *db, const struct inbox *inbox, struct error *err);

/* The columns of inbox_handler_counts(). */
enum {
    HANDLER_NAME,
    HANDLER_PENDING,
    HANDLER_RETRYING,
    HANDLER_DEAD,
    HANDLER_LEASED,       /* events that workers have now */
    HANDLER_OLDEST_MS,    /* of those pending and retrying; NULL where there is none */
    HANDLER_PAUSED,       /* a boolean */
    HANDLER_HELD_MS,      /* what is left of a rest that its receiver asked for, or 0 */
    HANDLER_UNCLAIMED_MS, /* since a worker last asked, to within 10 s; NULL where none ever did */
};

/* A row for each handler of the configuration, in its order. It looks at up to ROW_COUNT_EXACT_MAX
 * events of each state. */
PGresult *inbox_handler_counts(struct db *db, const struct inbox *inbox, struct error *err);

/* Rows of the slot of each relay that has pending events here and whose handlers are not known. */
PGresult *inbox_absent_relays(struct db *db, const struct inbox *inbox, struct error *err);
