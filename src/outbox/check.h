/* Checks what walpost assumes about outbox tables, as docs/outbox.md lists it. `init`, the relay's
 * start and `doctor` all ask here. */
#pragma once

#include "outbox/outboxes.h"

enum outbox_severity {
    OUTBOX_WARNING, /* worth knowing; `doctor` warns */
    OUTBOX_RISK,    /* it works today but can do harm; `doctor` fails, and the others warn */
    OUTBOX_BROKEN,  /* the table cannot be relayed; `doctor` fails, and the others refuse it */
};

struct outbox_finding {
    enum outbox_severity severity;
    const struct outbox
        *outbox; /* NULL where it is about a table that is left out, or about none */
    struct error what;
};

/* What to check beyond the catalogue's description of the tables. They can be combined with |. */
enum outbox_checks {
    OUTBOX_CHECK_ROLE = 1, /* that this connection's role can read and mark the rows */
    OUTBOX_CHECK_ROWS = 2, /* the rows themselves, for a few seconds at most */
};

/* Returns an array of struct outbox_finding, or NULL where the check itself failed. The catalogue
 * takes one query for any number of tables. Call it outside a transaction. */
GArray *outboxes_check(struct db *db, const struct outboxes *outboxes, unsigned checks,
                       struct error *err);

/* For commands that read rows: fails with ERROR_OPERATOR where row-level security may hide some
 * from this connection's role. */
MUST_CHECK bool outboxes_require_visible(struct db *db, const struct outboxes *outboxes,
                                         struct error *err);
