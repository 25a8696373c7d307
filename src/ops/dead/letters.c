#include "ops/dead/letters.h"

#include "cleanup/cleanup.h"
#include "db/migration.h"
#include "db/sql.h"
#include "inbox/store/rejected.h"
#include "relay/parked.h"

enum kind {
    PARKED,
    DEAD,
    REJECTED,
    KIND_COUNT
};

/* Pieces of SQL about one row of each kind. */
static const struct {
    const char *names;   /* the ids that it answers to, its own first */
    const char *summary; /* side, topic, type, attempts, time, reason */
    const char *event;   /* names and values for json_build_object() */
} kinds[KIND_COUNT] = {
    [PARKED] = {"ARRAY[coalesce(event_id, 'number-' || number)]",
                "'relay', topic, type, NULL::integer, parked_at, reason",
                "'lsn', commit_lsn, 'row', json_object(column_names, column_values)"},
    [DEAD] = {"ARRAY[idempotent_token::text, event_id::text]",
              "'inbox', topic::text, type::text, attempts::integer, dead_at, last_error",
              "'event_id', event_id, 'source', source, 'key', key, 'partition', kafka_partition,"
              " 'offset', kafka_offset, 'received_at', received_at, 'headers', headers,"
              " 'payload', payload::text"},
    [REJECTED] = {"ARRAY[token::text]", "'inbox', topic, NULL::text, 0, dead_at, reason",
                  "'partition', kafka_partition, 'offset', kafka_offset,"
                  " 'key', encode(key, 'escape'), 'headers', (SELECT json_object_agg("
                  "encode(n, 'escape'), encode(v, 'escape')) FROM unnest(header_names,"
                  " header_values) h(n, v)), 'payload', encode(value, 'escape')"},
};

struct letters *letters_open(const struct config *config, struct error *err)
{
    struct db *db = db_open(config, DB_POOLED, err);
    if (!db)
        return NULL;
    GUARD(letters_close) struct letters *letters = g_new0(struct letters, 1);
    letters->config = config;
    letters->db = db;
    db->timeout_ms = 0;
    if (halves_of(config, db) & HALF_OUTBOX) {
        if (!migration_check(db, "relay", "", err))
            return NULL;
        letters->relay = g_new(struct names, 1);
        *letters->relay = names_resolve(config, db->database);
    }
    if (halves_of(config, db) & HALF_INBOX && !(letters->inbox = inbox_load(db, config, err)))
        return NULL;
    return g_steal_pointer(&letters);
}

void letters_close(struct letters *letters)
{
    g_clear_pointer(&letters->inbox, inbox_free);
    g_free(letters->relay);
    db_close(letters->db);
    g_free(letters);
}

static bool has_kind(const struct letters *letters, enum kind kind)
{
    return kind == PARKED ? letters->relay != NULL : letters->inbox != NULL;
}

/* A UUID is the same in either letter case. */
static void add_id(GString *array, const char *id)
{
    sql_array_add(array, slice_of(id));
    if (g_uuid_string_is_valid(id)) {
        g_autofree char *lower = g_ascii_strdown(id, -1);
        sql_array_add(array, slice_of(lower));
    }
}

static const char *table_of(const struct letters *letters, enum kind kind)
{
    if (kind == DEAD)
        return letters->inbox->name;
    return kind == PARKED ? "walpost.parked" : "walpost.inbox_rejected";
}

/* The condition on that kind's table that picks those letters. */
static char *choose(const struct letters *letters, enum kind kind, char *const *ids)
{
    GString *sql = g_string_new(NULL);
    if (kind == PARKED)
        g_string_printf(sql, "slot = '%s'", letters->relay->slot);
    else if (kind == REJECTED)
        g_string_printf(sql, "inbox = %s", letters->inbox->literal);
    else
        g_string_assign(sql, INBOX_IS_DEAD);
    if (ids) {
        g_autoptr(GString) array = g_string_new("{}");
        for (; *ids; ids++)
            add_id(array, *ids);
        g_autofree char *literal = sql_literal(array->str);
        g_string_append_printf(sql, " AND %s && %s::text[]", kinds[kind].names, literal);
    }
    return g_string_free(sql, FALSE);
}

/* Appends a FROM item with a row for each of those letters. */
static void append_letters(GString *sql, const struct letters *letters, char *const *ids,
                           bool whole)
{
    const char *joint = "(";
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        if (!has_kind(letters, kind))
            continue;
        g_autofree char *chosen = choose(letters, kind, ids);
        g_string_append_printf(sql, "%sSELECT %s, %s, json_build_object(%s) FROM %s WHERE %s",
                               joint, kinds[kind].names, kinds[kind].summary,
                               whole ? kinds[kind].event : "", table_of(letters, kind), chosen);
        joint = " UNION ALL ";
    }
    g_string_append(sql, ") letter(names, side, topic, type, attempts, dead_at, reason, event)");
}

bool letters_list(struct letters *letters, char *const *ids, bool whole,
                  void (*each)(void *context, const char *json), void *context, struct error *err)
{
    /* The reader may be a pager, so the transaction may idle. */
    g_autoptr(GString) sql = g_string_new("SET LOCAL idle_in_transaction_session_timeout = 0;");
    g_string_append_printf(
        sql,
        "DECLARE letters CURSOR FOR SELECT (SELECT row_to_json(shown) FROM"
        " (SELECT side, names[1] AS id, topic, type, attempts, dead_at, reason%s)"
        " shown) FROM ",
        whole ? ", event" : "");
    append_letters(sql, letters, ids, whole);
    g_string_append(sql, " ORDER BY dead_at, names");
    if (!db_begin(letters->db, err) || !db_exec(letters->db, err, sql->str))
        return false;
    for (;;) {
        g_autoptr(PGresult) rows =
            db_query(letters->db, err, whole ? "FETCH 1 FROM letters" : "FETCH 1000 FROM letters");
        if (!rows || PQntuples(rows) == 0)
            return rows && db_commit(letters->db, err);
        for (int row = 0; row < PQntuples(rows); row++)
            each(context, db_text(rows, row, 0));
    }
}

bool letters_check_ids(struct letters *letters, char *const *ids, struct error *err)
{
    for (; ids && *ids; ids++) {
        g_autoptr(GString) sql = g_string_new("SELECT FROM ");
        append_letters(sql, letters, (char *[]){*ids, NULL}, false);
        g_autoptr(PGresult) found = db_query(letters->db, err, sql->str);
        if (!found)
            return false;
        if (PQntuples(found) == 0) {
            error_set(err, ERROR_FAILED, "there is no dead letter \"%s\"", *ids);
            return FAIL_HINT(err, "`walpost dead list` shows their ids");
        }
    }
    return true;
}

/* Updates those letters of a kind, or without `assignments` deletes them, and adds to `count`. */
static bool change(const struct letters *letters, enum kind kind, char *const *ids,
                   const char *assignments, int64_t *count, struct error *err)
{
    if (!has_kind(letters, kind))
        return true;
    g_autofree char *chosen = choose(letters, kind, ids);
    const char *table = table_of(letters, kind);
    g_autofree char *sql =
        assignments ? g_strdup_printf("UPDATE %s SET %s WHERE %s", table, assignments, chosen)
                    : g_strdup_printf("DELETE FROM %s WHERE %s", table, chosen);
    g_autoptr(PGresult) result = db_query(letters->db, err, sql);
    if (result)
        *count += g_ascii_strtoll(PQcmdTuples(result), NULL, 10);
    return result != NULL;
}

static bool retry_inbox(struct letters *letters, char *const *ids, struct retried *retried,
                        struct error *err)
{
    struct db *db = letters->db;
    if (!db_begin(db, err) ||
        !change(letters, DEAD, ids, "dead_at = NULL, retry_at = NULL, attempts = 0",
                &retried->pending, err) ||
        !db_exec(db, err, "NOTIFY " INBOX_CHANNEL) || !db_commit(db, err))
        return false;

    g_autofree char *chosen = choose(letters, REJECTED, ids);
    g_autofree char *sql = g_strdup_printf("SELECT token FROM walpost.inbox_rejected WHERE %s"
                                           " ORDER BY topic, kafka_partition, kafka_offset",
                                           chosen);
    g_autoptr(PGresult) tokens = db_query(db, err, sql);
    for (int row = 0; tokens && row < PQntuples(tokens); row++) {
        bool stored = false;
        if (!rejected_retry(db, letters->inbox, db_text(tokens, row, 0), &stored, err))
            return false;
        retried->pending += stored;
        retried->refused += !stored;
    }
    return tokens != NULL;
}

/* The broker is not asked for where none of the letters is the relay's. */
static bool retry_relay(struct letters *letters, char *const *ids, struct retried *retried,
                        struct error *err)
{
    g_autofree char *chosen = choose(letters, PARKED, ids);
    g_autofree char *sql = g_strdup_printf("SELECT event_id FROM walpost.parked WHERE %s%s", chosen,
                                           ids ? "" : " LIMIT 1");
    g_autoptr(PGresult) rows = db_query(letters->db, err, sql);
    if (!rows || PQntuples(rows) == 0)
        return rows != NULL;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (int row = 0; ids && row < PQntuples(rows); row++) {
        if (!db_text(rows, row, 0))
            return FAIL(err, ERROR_FAILED, "an event with no id can only be shown or discarded");
        g_strv_builder_add(builder, db_text(rows, row, 0));
    }
    g_auto(GStrv) event_ids = g_strv_builder_end(builder);
    struct parked_outcome outcome = {0};
    bool ok = parked_retry(letters->config, ids ? event_ids : NULL, &outcome, err);
    retried->published += outcome.published;
    retried->refused += outcome.refused;
    return ok;
}

bool letters_retry(struct letters *letters, char *const *ids, struct retried *retried,
                   struct error *err)
{
    return (!letters->inbox || retry_inbox(letters, ids, retried, err)) &&
           (!letters->relay || retry_relay(letters, ids, retried, err));
}

bool letters_discard(struct letters *letters, char *const *ids, int64_t *count, struct error *err)
{
    g_autofree char *parked = letters->relay ? choose(letters, PARKED, ids) : NULL;
    return db_begin(letters->db, err) &&
           (!parked || parked_discard(letters->db, letters->config, parked, count, err)) &&
           change(letters, DEAD, ids, "is_processed = true, processed_at = now()", count, err) &&
           change(letters, REJECTED, ids, NULL, count, err) && db_commit(letters->db, err);
}
