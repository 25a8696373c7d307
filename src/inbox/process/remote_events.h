/* Reads the events that remote jobs are to send. SQL handlers read theirs inside the database. */
#pragma once

#include "inbox/store/inbox.h"

/* Fills the delivery of each remote job in `jobs`, up to the one whose size passes `bytes`, and
 * drops the remote jobs after that one. */
MUST_CHECK bool remote_events_read(struct db *db, const struct inbox *inbox, int64_t bytes,
                                   GPtrArray *jobs, struct error *err);
