/* Publishes events again, beside a running relay. It marks no row and parks nothing. */
#pragma once

#include "config/config.h"
#include "replication/lsn.h"

struct replay {
    bool from_wal;          /* else from the table: by `since`, or by `ids` alone */
    lsn_t from_lsn, to_lsn; /* both included; `to_lsn` 0 is now */
    char *since, *before;   /* each may be NULL */
    /* Each is NULL or a NULL-terminated list, of globs for the first two. */
    char **topics, **types, **ids;
    char *tables; /* as in outbox.table, or NULL for all */
    char *to_topic;
    bool dry_run;  /* lists the events on standard output instead */
    bool is_quiet; /* prints neither that list nor its progress */

    _Atomic int64_t published; /* kept current, for other threads to read */
    int64_t refused;
    /* Its text is empty, or says why events that were asked for may not be among those. */
    struct error shortfall;
};

/* Fails where it cannot reach as far back as asked. An event that cannot be published is logged and
 * counted. */
MUST_CHECK bool replay_run(const struct config *config, struct replay *replay, struct error *err);
