/* walpost.relay_table records which tables a slot serves. These calls compare that record with the
 * outboxes that have just been loaded, and change nothing. joining.h brings it up to date. */
#pragma once

#include "outbox/outboxes.h"
#include "relay/state.h"

/* Fails with ERROR_CONFIG where the outboxes would go wrong in silence: outbox.table no longer
 * names a table that the slot serves, or a table has lost a column that it was using. One of many
 * tables that has lost a column is left out instead. `*columns_may_be_new` is as in struct
 * slot_plan. */
MUST_CHECK bool served_check(struct db *db, const struct state *state, struct outboxes *outboxes,
                             bool *columns_may_be_new, struct error *err);

/* Returns a set of those struct left_out whose rows on the stream may be a served table's, as in
 * struct slot_plan. */
GHashTable *served_suspended(struct db *db, const struct state *state,
                             const struct outboxes *outboxes, struct error *err);

/* The served tables that still exist but that outbox.table no longer names, as (OID, name). */
PGresult *served_unnamed(struct db *db, const char *slot, const struct outboxes *outboxes,
                         struct error *err);

/* Whether the slot serves any of the outboxes. */
MUST_CHECK bool served_has_any(struct db *db, const char *slot, const struct outboxes *outboxes,
                               bool *has_any, struct error *err);

/* What was lost with tables that are gone, a sentence in each row. */
PGresult *served_losses(struct db *db, const char *slot, struct error *err);

/* A new SQL array of the outboxes' OIDs, and if asked of those that are left out. */
char *served_oids(const struct outboxes *outboxes, bool with_left_out);

/* A new JSON object that names the optional columns which the outbox uses. */
char *served_columns(const struct outbox *outbox);

/* Notices during a session that its outboxes are out of date. */
struct table_watch {
    const struct outboxes *outboxes;
    const char *slot, *publication;
    char *oids, *version;
    int64_t match_due_ms;
};

/* Borrows both. table_watch_clear() empties it also after a failure. */
MUST_CHECK bool table_watch_start(struct table_watch *watch, struct db *db,
                                  const struct state *state, const struct outboxes *outboxes,
                                  struct error *err);
void table_watch_clear(struct table_watch *watch);
/* Sets `*is_stale` where a table has come, gone or changed. Fails with ERROR_GAP where the slot may
 * have missed one's inserts. */
MUST_CHECK bool table_watch_check(struct table_watch *watch, struct db *db, bool *is_stale,
                                  struct error *err);
