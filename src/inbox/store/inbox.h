/* The inbox table, checked against what this version needs. It never changes once loaded, so
 * threads may share it. */
#pragma once

#include "db/table.h"

/* Conditions on a row, each served by a partial index. */
#define INBOX_IS_PENDING "(NOT is_processed AND dead_at IS NULL)"
#define INBOX_IS_DEAD "(NOT is_processed AND dead_at IS NOT NULL)"
#define INBOX_IS_SKIPPED "(is_processed AND skipped_at IS NOT NULL)"
/* Pending rows that never failed, by `sequence`, and those that did, by `retry_at`. A row whose
 * tasks are under way is neither. */
#define INBOX_IS_FRESH "(NOT is_processed AND dead_at IS NULL AND retry_at IS NULL)"
#define INBOX_IS_RETRYING                                                                          \
    "(NOT is_processed AND dead_at IS NULL AND retry_at < walpost.inbox_never())"

/* The tables that a processor's role must be able to read and write, besides the inbox; ends with
 * NULL. */
extern const char *const inbox_state_tables[];

/* NOTIFY on this channel wakes processors. The payload is the name of a table with new rows, or
 * empty where rows may have become pending anywhere. */
#define INBOX_CHANNEL "walpost_inbox"

struct inbox {
    const struct config *config;
    struct table *table;
    /* table->sql_name, which also names the table's rows in inbox_state_tables; and the same as a
     * SQL literal. */
    const char *name;
    char *literal;
    const char *payload_type; /* for a cast from text */
    /* The slot of the relay that stores its events here with no broker, for the column of that
     * name; else NULL. */
    char *relay_slot;
};

/* What inbox.table stands for, as inbox->name, whether or not it exists; for the caller to free. A
 * name without a schema is the table in public if walpost has set that up, else the one on the
 * application's search_path, else in public. */
char *inbox_resolve_name(struct db *db, const struct config *config, struct error *err);

/* A table that `walpost init` has not made or extended is an ERROR_OPERATOR. */
struct inbox *inbox_load(struct db *db, const struct config *config, struct error *err);
void inbox_free(struct inbox *inbox);
GUARD_DEFINE(inbox, inbox_free)

/* Finds what is wrong with a table that inbox_load() accepts, and with the handlers' order. It may
 * well run, so `doctor` fails on these and the other commands only warn. Returns a new array of
 * struct error. */
GArray *inbox_find_faults(struct db *db, const struct inbox *inbox, struct error *err);
/* Logs each of those as a warning. */
MUST_CHECK bool inbox_warn_of_faults(struct db *db, const struct inbox *inbox, struct error *err);

/* What `init` does after the migrations: it checks the table, and lets workers claim events before
 * any processor has run. */
MUST_CHECK bool inbox_set_up(struct db *db, const struct config *config, struct error *err);

/* These append statements. The first gives a role what a processor needs, apart from the inbox
 * table itself. The second lets one work for those handlers and do nothing else. `role` is a plain
 * name. */
void inbox_append_grants(GString *out, const char *role);
void inbox_append_worker_grants(GString *out, const char *role, char *const *handlers);

/* A new statement that calls this table's walpost.`function` with `arguments`, which may be NULL.
 */
char *inbox_call(const struct inbox *inbox, const char *function, const char *arguments);

/* Checks that a SQL handler's function exists, takes the inbox row or an array of them, and may be
 * called. Returns its name with its schema, for the caller to free. Fails with ERROR_CONFIG or
 * ERROR_OPERATOR. */
char *inbox_find_function(struct db *db, const struct inbox *inbox,
                          const struct handler_config *handler, struct error *err);
/* The same, and says which it takes. */
char *inbox_find_function_kind(struct db *db, const struct inbox *inbox,
                               const struct handler_config *handler, bool *takes_batch,
                               struct error *err);

/* Wakes the processors when the caller's transaction commits. */
MUST_CHECK bool inbox_notify(struct db *db, const struct inbox *inbox, struct error *err);
