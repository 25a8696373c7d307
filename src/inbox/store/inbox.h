/* The inbox table, checked against what this version needs. It never changes once loaded, so
 * threads may share it. */
#pragma once

#include "db/table.h"

/* Conditions on a row, each served by a partial index. */
#define INBOX_IS_PENDING "(NOT is_processed AND dead_at IS NULL)"
#define INBOX_IS_DEAD "(NOT is_processed AND dead_at IS NOT NULL)"
/* Pending rows that never failed, by `sequence`, and those that did, by `retry_at`. */
#define INBOX_IS_FRESH "(NOT is_processed AND dead_at IS NULL AND retry_at IS NULL)"
#define INBOX_IS_RETRYING "(NOT is_processed AND dead_at IS NULL AND retry_at IS NOT NULL)"

/* NOTIFY on this channel wakes processors. The payload is the name of a table with new rows, or
 * empty where rows may have become pending anywhere. */
#define INBOX_CHANNEL "walpost_inbox"

struct inbox {
    const struct config *config;
    struct table *table;
    /* table->sql_name, which also names the table's rows in walpost.inbox_claim, inbox_offset and
     * inbox_rejected; and the same as a SQL literal. */
    const char *name;
    char *literal;
    const char *payload_type; /* for a cast from text */
};

/* A table that `walpost init` has not made or extended is an ERROR_OPERATOR. */
struct inbox *inbox_load(struct db *db, const struct config *config, struct error *err);
void inbox_free(struct inbox *inbox);
GUARD_DEFINE(inbox, inbox_free)

/* A new statement that calls this table's walpost.`function` with `arguments`. */
char *inbox_call(const struct inbox *inbox, const char *function, const char *arguments);

/* Checks that a SQL handler's function exists, takes the inbox row and may be called. Returns its
 * name with its schema, for the caller to free. Fails with ERROR_CONFIG or ERROR_OPERATOR. */
char *inbox_find_function(struct db *db, const struct inbox *inbox,
                          const struct handler_config *handler, struct error *err);

/* Wakes the processors when the caller's transaction commits. */
MUST_CHECK bool inbox_notify(struct db *db, const struct inbox *inbox, struct error *err);
