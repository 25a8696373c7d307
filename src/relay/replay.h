/* Publishes events again, beside a running relay. It marks no row and parks nothing. */
#pragma once

#include "config/config.h"
#include "replication/lsn.h"

struct replay {
    lsn_t from_lsn, to_lsn; /* from the WAL, both included; `to_lsn` 0 is now */
    char *since, *before;   /* or from the table; `before` may be NULL */
    /* Each is NULL or a NULL-terminated list, of globs for the first two. */
    char **topics, **types, **ids;
    char *to_topic;
    bool dry_run; /* lists the events on standard output instead */

    int64_t published, refused;
};

/* Fails where it cannot reach as far back as asked. An event that cannot be published is logged and
 * counted. */
MUST_CHECK bool replay_run(const struct config *config, struct replay *replay, struct error *err);
