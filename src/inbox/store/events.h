/* The inbox as people see and steer it: one entry for each event and handler, whether the event is
 * a plain row or has tasks. */
#pragma once

#include "inbox/store/counts.h"
#include "inbox/store/registry.h"

/* Returns a new FROM item, called `e`, with these columns:
 *
 *   token uuid, handler text (NULL where this configuration has none for it),
 *   state text (pending, retrying, dead, skipped, done or discarded),
 *   event_id, source, type, key, topic, payload text, headers jsonb,
 *   kafka_partition, kafka_offset, sequence bigint, relay_slot text, attempts integer, last_error
 * text, received_at, retry_at, dead_at, processed_at timestamptz, task uuid (NULL for a plain row)
 *
 * An event came straight from an outbox where kafka_offset is NULL; `source` and `event_id` then
 * name its row. A condition that names any state but done and discarded is served by an index. */
char *inbox_events(const struct inbox *inbox);
/* The same for a condition on the token. */
char *inbox_events_by_token(const struct inbox *inbox);

/* The same in parts. The server can read a part in the order of an index, but not their union. */
struct inbox_part {
    char *from;
    const char *state;
    bool has_tasks; /* rather than plain rows */
    bool is_fresh;  /* its index is on `sequence` */
};
/* A new array of those. */
GArray *inbox_event_parts(const struct inbox *inbox, bool by_token);

/* A new expression on `e`: the JSON array of its failed attempts, oldest first. Each has attempt,
 * failed_at, handler, duration_ms, error and reply. */
char *inbox_attempts_json(const struct inbox *inbox);

/* These run in the caller's transaction, on the entries that meet `condition`, and add their number
 * to `count`. They pass over entries that are running or finished, and wake the processors. */

/* A dead entry gets its attempts anew, and a retrying one is due at once. */
MUST_CHECK bool inbox_retry(struct db *db, const struct inbox *inbox, const char *condition,
                            int64_t *count, struct error *err);
/* Gives them up. Their tokens stay known, so repeats are still dropped. */
MUST_CHECK bool inbox_discard(struct db *db, const struct inbox *inbox, const char *condition,
                              int64_t *count, struct error *err);

/* Replaces the content of an event that is not processed, in the caller's transaction. Call it
 * before inbox_retry(). */
MUST_CHECK bool inbox_correct(struct db *db, const struct inbox *inbox, const char *token,
                              const char *type, const char *key, const char *payload,
                              struct error *err);

/* Deletes what is kept beside the rows, such as failed attempts, once it is that old or its row is
 * gone. Call it outside a transaction, after the rows' clean-up. */
MUST_CHECK bool inbox_trim(struct db *db, const struct inbox *inbox, int64_t retention_ms,
                           struct error *err);

/* Makes the tasks of all waiting rows, where the inbox uses tasks, and keeps processors from
 * claiming anything until the caller's transaction ends. */
MUST_CHECK bool inbox_lock_and_route(struct db *db, const struct inbox *inbox, struct error *err);
