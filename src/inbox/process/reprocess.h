/* Makes processed rows pending again. They keep their numbers, so each key's run in their old
 * order, and before its pending ones. Discarded dead letters stay as they are. */
#pragma once

#include "inbox/store/inbox.h"

struct reprocess {
    /* Which rows; each may be NULL. */
    char *since, *before;   /* timestamptz literals, for received_at */
    char **topics, **types; /* globs */
    char **ids;             /* tokens or producers' ids */
    bool resend;            /* also those of http and smtp handlers */
    bool dry_run;

    int64_t chosen, withheld; /* results; the second for want of `resend` */
};

MUST_CHECK bool reprocess_run(struct db *db, const struct inbox *inbox, struct reprocess *request,
                              struct error *err);
