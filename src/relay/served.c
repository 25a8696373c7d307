#include "relay/served.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "db/sql.h"

enum {
    MATCH_MS = 2000,
    ROLE_COUNT = 4,
};

/* The columns that an outbox may do without where their options are not set. If one of them is
 * renamed, it looks as if the table never had it. */
static const char *const roles[ROLE_COUNT] = {"key", "type", "time", "status"};

static const char *column_for(const struct outbox *outbox, int role)
{
    const struct layout *layout = &outbox->layout;
    int index =
        (const int[ROLE_COUNT]){layout->key, layout->type, layout->time, layout->status}[role];
    return index < 0 ? NULL : outbox_column(outbox, index)->name;
}

char *served_columns(const struct outbox *outbox)
{
    GString *json = g_string_new(NULL);
    json_open(json, NULL, '{');
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (column_for(outbox, role))
            json_put_text(json, roles[role], column_for(outbox, role));
    }
    json_close(json, '}');
    return g_string_free(json, FALSE);
}

char *served_oids(const struct outboxes *outboxes, bool with_left_out)
{
    GString *oids = g_string_new("{}");
    for (size_t i = 0; i < outboxes->count; i++)
        sql_array_add(oids, slice_of(number_text(outboxes->items[i]->table->oid).text));
    for (guint i = 0; with_left_out && i < outboxes->left_out->len; i++) {
        const struct left_out *table = outboxes->left_out->pdata[i];
        sql_array_add(oids, slice_of(number_text(table->oid).text));
    }
    return g_string_free(oids, FALSE);
}

/* Whether the user has said where that role's value comes from, or that there is none. */
static bool is_chosen(const struct config *config, const char *role, const char *option)
{
    bool is_status = strcmp(role, "status") == 0;
    return config_is_set(config, "outbox", option) ||
           config_is_set(config, "outbox", is_status ? "sent_at_column" : role);
}

/* `recorded` has a name or NULL for each role, from column 2 on. */
static bool check_columns(const struct outbox *outbox, const PGresult *recorded, int row,
                          bool *has_gained, struct error *err)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        const char *was = db_text(recorded, row, 2 + role);
        g_autofree char *option = g_strconcat(roles[role], "_column", NULL);
        *has_gained |= !was && column_for(outbox, role);
        if (!was || column_for(outbox, role) || is_chosen(outbox->config, roles[role], option))
            continue;
        error_set(err, ERROR_CONFIG,
                  "the events of %s have had their %s in column \"%s\", and now would have none",
                  outbox->name, roles[role], was);
        return FAIL_HINT(
            err, "set outbox.%s to the column that holds it now, or to nothing if that is meant",
            option);
    }
    return true;
}

PGresult *served_unnamed(struct db *db, const char *slot, const struct outboxes *outboxes,
                         struct error *err)
{
    g_autofree char *oids = served_oids(outboxes, true);
    return db_query(
        db, err,
        "SELECT table_oid, outbox FROM walpost.table_versions(ARRAY(SELECT table_oid"
        " FROM walpost.relay_table WHERE slot = $1 AND is_served"
        " EXCEPT SELECT unnest($2::oid[])), NULL) v"
        " JOIN walpost.relay_table t USING (table_oid, outbox) WHERE slot = $1 ORDER BY 2",
        slot, oids);
}

bool served_has_any(struct db *db, const char *slot, const struct outboxes *outboxes, bool *has_any,
                    struct error *err)
{
    g_autofree char *oids = served_oids(outboxes, true);
    g_autoptr(PGresult) found = db_query(
        db, err, "SELECT FROM walpost.relay_table WHERE slot = $1 AND table_oid = ANY ($2) LIMIT 1",
        slot, oids);
    if (!found)
        return false;
    *has_any = PQntuples(found) > 0;
    return true;
}

static bool check_all_named(struct db *db, const char *slot, const struct outboxes *outboxes,
                            struct error *err)
{
    g_autoptr(PGresult) unnamed = served_unnamed(db, slot, outboxes, err);
    if (!unnamed)
        return false;
    if (PQntuples(unnamed) == 0)
        return true;
    error_set(err, ERROR_CONFIG,
              "slot \"%s\" serves %s that outbox.table does not name, such as %s", slot,
              count_text(PQntuples(unnamed), "table").text, db_text(unnamed, 0, 1));
    return FAIL_HINT(err, "correct outbox.table, or run `walpost init` to stop serving them");
}

bool served_check(struct db *db, const struct state *state, struct outboxes *outboxes,
                  bool *columns_may_be_new, struct error *err)
{
    if (state->has_many && !check_all_named(db, state->name, outboxes, err))
        return false;
    g_autoptr(PGresult) recorded =
        db_query(db, err,
                 "SELECT table_oid, gained_lsn > $2, columns ->> 'key', columns ->> 'type',"
                 " columns ->> 'time', columns ->> 'status' FROM walpost.relay_table"
                 " WHERE slot = $1 AND columns IS NOT NULL",
                 state->name, lsn_text(state->position.done_lsn).text);
    if (!recorded)
        return false;
    *columns_may_be_new = false;
    for (int row = 0; row < PQntuples(recorded); row++) {
        const struct outbox *outbox = outboxes_by_oid(outboxes, (Oid)db_number(recorded, row, 0));
        *columns_may_be_new |= db_bool(recorded, row, 1);
        if (!outbox || check_columns(outbox, recorded, row, columns_may_be_new, err))
            continue;
        if (!outboxes->is_many)
            return false;
        outboxes_leave_out(outboxes, outbox, err);
    }
    return true;
}

GHashTable *served_suspended(struct db *db, const struct state *state,
                             const struct outboxes *outboxes, struct error *err)
{
    g_autoptr(GHashTable) suspended = g_hash_table_new(NULL, NULL);
    if (outboxes->left_out->len == 0)
        return g_steal_pointer(&suspended);
    g_autofree char *oids = served_oids(outboxes, false);
    g_autoptr(PGresult) joined =
        db_query(db, err,
                 "SELECT table_oid, outbox FROM walpost.relay_table WHERE slot = $1"
                 " AND (is_served OR fingerprint IS NOT NULL OR shared_until > $2)"
                 " AND table_oid NOT IN (SELECT unnest($3::oid[]))",
                 state->name, lsn_text(state->position.done_lsn).text, oids);
    if (!joined)
        return NULL;
    bool goes_by_name = !*state->publication;
    for (guint i = 0; i < outboxes->left_out->len; i++) {
        struct left_out *table = outboxes->left_out->pdata[i];
        for (int row = 0; row < PQntuples(joined); row++) {
            if (db_number(joined, row, 0) == table->oid ||
                (goes_by_name && strcmp(db_text(joined, row, 1), table->name) == 0))
                g_hash_table_add(suspended, table);
        }
    }
    return g_steal_pointer(&suspended);
}

PGresult *served_losses(struct db *db, const char *slot, struct error *err)
{
    return db_query(db, err,
                    "SELECT loss FROM walpost.relay_table WHERE slot = $1 AND loss IS NOT NULL"
                    " ORDER BY outbox",
                    slot);
}

static PGresult *read_version(const struct table_watch *watch, struct db *db, struct error *err)
{
    return db_query(db, err, "SELECT walpost.tables_version($1, $2)", watch->oids,
                    watch->publication);
}

bool table_watch_start(struct table_watch *watch, struct db *db, const struct state *state,
                       const struct outboxes *outboxes, struct error *err)
{
    *watch =
        (struct table_watch){outboxes, state->name, *state->publication ? state->publication : NULL,
                             served_oids(outboxes, true), .match_due_ms = clock_ms() + MATCH_MS};
    g_autoptr(PGresult) version = read_version(watch, db, err);
    if (!version)
        return false;
    watch->version = g_strdup(db_text(version, 0, 0));
    return true;
}

void table_watch_clear(struct table_watch *watch)
{
    g_clear_pointer(&watch->oids, g_free);
    g_clear_pointer(&watch->version, g_free);
}

static bool check_drift(const struct table_watch *watch, struct db *db, struct error *err)
{
    g_autoptr(PGresult) drift = db_query(
        db, err, "SELECT drift FROM walpost.changed_tables($1) WHERE drift IS NOT NULL LIMIT 1",
        watch->slot);
    if (!drift)
        return false;
    if (PQntuples(drift) > 0)
        return FAIL(err, ERROR_GAP, "%s", db_text(drift, 0, 0));
    return true;
}

bool table_watch_check(struct table_watch *watch, struct db *db, bool *is_stale, struct error *err)
{
    g_autoptr(PGresult) version = read_version(watch, db, err);
    if (!version)
        return false;
    if (strcmp(db_text(version, 0, 0), watch->version) != 0) {
        *is_stale = true;
        return check_drift(watch, db, err);
    }
    if (!watch->outboxes->is_many || *is_stale || clock_ms() < watch->match_due_ms)
        return true;
    watch->match_due_ms = clock_ms() + MATCH_MS;
    g_autofree char *matches = outboxes_fingerprint(db, watch->outboxes->config, err);
    if (!matches)
        return false;
    *is_stale = strcmp(matches, watch->outboxes->fingerprint) != 0;
    return true;
}
