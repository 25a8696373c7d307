/* What one pipeline's tables add to a story. */
#pragma once

#include "ops/events/events.h"
#include "ops/trace/story.h"

/* The name under which a story knows that table of that database. */
const char *tables_name(struct story *story, const struct db *db, const char *table);

/* A time in a result, since 1970; 0 for NULL and for infinity. */
int64_t tables_time(const PGresult *rows, int row, int column);

/* Its time as a scheduled event, its outbox row, and its dead letters there. */
MUST_CHECK bool tables_tell_outbox(const struct events *events, struct story *story,
                                   struct error *err);

/* Its inbox row, and what each handler has done. `*is_stored` says whether there is a row. */
MUST_CHECK bool tables_tell_inbox(const struct events *events, struct story *story, bool *is_stored,
                                  struct error *err);

/* An inbox event that a handler has yet to finish. */
struct waiting_entry {
    const char *token, *task; /* the second is NULL for a plain row */
    const char *handler;      /* NULL where none is known */
    int64_t attempts, retry_us;
};

/* Everything that holds it up now. */
MUST_CHECK bool tables_tell_waits(const struct events *events, const struct waiting_entry *entry,
                                  struct story *story, struct error *err);
