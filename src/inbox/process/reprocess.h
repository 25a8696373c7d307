/* Makes processed rows pending again. They keep their numbers, so each key's run in their old
 * order, and before its pending ones. Discarded dead letters stay as they are. */
#pragma once

#include "inbox/store/inbox.h"

struct reprocess {
    /* Which rows; each may be NULL. */
    char *since, *before;   /* timestamptz literals, for received_at */
    char **topics, **types; /* globs */
    char **ids;             /* tokens or producers' ids */
    bool skipped;           /* only those that no handler matched at the time */
    bool resend;            /* also those of http and smtp handlers */
    bool dry_run;

    /* The results. */
    int64_t chosen;
    int64_t withheld;  /* rows of which a handler was left out for want of `resend` */
    int64_t unhandled; /* skipped rows that still have no handler, and stay as they are */
};

MUST_CHECK bool reprocess_run(struct db *db, const struct inbox *inbox, struct reprocess *request,
                              struct error *err);
