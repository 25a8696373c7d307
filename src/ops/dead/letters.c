#include "ops/dead/letters.h"

#include "cleanup/halves.h"
#include "db/migration.h"
#include "db/sql.h"
#include "inbox/store/events.h"
#include "inbox/store/rejected.h"
#include "ops/dead/query.h"
#include "ops/handled_rows.h"
#include "outbox/patterns.h"
#include "relay/parked.h"

static bool open_relay(struct letters *letters, struct error *err)
{
    if (!migration_check(letters->db, "relay", "", err))
        return false;
    letters->relay = g_new(struct names, 1);
    *letters->relay = names_resolve(letters->config, letters->db->database);
    letters->outboxes = outboxes_load(letters->db, letters->config, err);
    /* The parked copies outlive their table. */
    return letters->outboxes || g_str_equal(err->sqlstate, "42P01");
}

struct letters *letters_open(const struct config *config, int64_t timeout_ms, struct error *err)
{
    struct db *db = db_open(config, DB_POOLED, err);
    if (!db)
        return NULL;
    GUARD(letters_close) struct letters *letters = g_new0(struct letters, 1);
    letters->config = config;
    letters->db = db;
    db->timeout_ms = timeout_ms;
    db->keep_waiting = db_until_stop;
    unsigned halves = halves_of(config, db);
    if (halves & HALF_OUTBOX && !open_relay(letters, err))
        return NULL;
    if (halves & HALF_INBOX) {
        letters->inbox = inbox_load(db, config, err);
        if (!letters->inbox || !table_require_visible(db, letters->inbox->table, err))
            return NULL;
    }
    return g_steal_pointer(&letters);
}

void letters_close(struct letters *letters)
{
    g_clear_pointer(&letters->inbox, inbox_free);
    g_clear_pointer(&letters->outboxes, outboxes_free);
    g_free(letters->condition);
    g_free(letters->relay);
    db_close(letters->db);
    g_free(letters);
}

/* A letter's table may be gone, so the patterns are matched against its name. */
static bool narrow_to_tables(struct letters *letters, const char *tables, struct error *err)
{
    g_autoptr(GPtrArray) patterns = patterns_parse(tables, err);
    if (!patterns)
        return FAIL_PREFIX(err, "--table");
    GString *sql = g_string_new("(false");
    for (guint i = 0; i < patterns->len; i++) {
        const struct pattern *pattern = patterns->pdata[i];
        g_autofree char *schema = sql_like_of_glob(pattern->schema ? pattern->schema : "public");
        g_autofree char *table = sql_like_of_glob(pattern->table);
        g_autofree char *schema_literal = sql_literal(schema);
        g_autofree char *table_literal = sql_literal(table);
        g_string_append_printf(
            sql, " OR (parse_ident(outbox))[1] LIKE %s AND (parse_ident(outbox))[2] LIKE %s",
            schema_literal, table_literal);
    }
    letters_narrow(letters, g_string_free(g_string_append_c(sql, ')'), FALSE));
    return true;
}

/* `pairs` has two elements for each id that was given: as it was written, and as a UUID prints. */
static bool check_ids(struct letters *letters, const char *pairs, bool to_change, struct error *err)
{
    g_autofree char *names =
        letters_query(letters, LETTERS_ALL, "unnest(ARRAY[id, alias]) AS name, outbox");
    g_autofree char *sql =
        g_strdup_printf("SELECT min(given.name) FILTER (WHERE place %% 2 = 1), count(known.name)"
                        " FROM unnest(%s::text[]) WITH ORDINALITY given (name, place) LEFT JOIN "
                        "(%s) known USING (name)"
                        " GROUP BY (place + 1) / 2 HAVING count(known.name) = 0 OR %s AND "
                        "count(DISTINCT outbox) > 1"
                        " ORDER BY (place + 1) / 2 LIMIT 1",
                        pairs, names, to_change ? "true" : "false");
    g_autoptr(PGresult) odd = db_query(letters->db, err, sql);
    if (!odd)
        return false;
    if (PQntuples(odd) == 0)
        return true;
    if (db_number(odd, 0, 1) == 0) {
        error_set(err, ERROR_FAILED, "there is no dead letter \"%s\"", db_text(odd, 0, 0));
        return FAIL_HINT(err, "`walpost dead list` shows their ids");
    }
    error_set(err, ERROR_FAILED, "several tables have a dead letter \"%s\"", db_text(odd, 0, 0));
    return FAIL_HINT(err, "say which are meant with --table");
}

static bool narrow_to_ids(struct letters *letters, const struct letters_choice *choice,
                          struct error *err)
{
    g_autoptr(GString) array = g_string_new("{}");
    for (char *const *id = choice->ids; *id; id++) {
        g_autofree char *lower = g_uuid_string_is_valid(*id) ? g_ascii_strdown(*id, -1) : NULL;
        sql_array_add(array, slice_of(*id));
        sql_array_add(array, slice_of(g_strcmp0(lower, *id) != 0 ? lower : NULL));
    }
    g_autofree char *literal = sql_literal(array->str);
    /* The server hashes a subquery, whereas it may search an array anew for each letter. */
    letters_narrow(letters, g_strdup_printf("(id IN (SELECT unnest(%1$s::text[]))"
                                            " OR alias IN (SELECT unnest(%1$s::text[])))",
                                            literal));
    return check_ids(letters, literal, choice->to_change && !choice->tables, err);
}

bool letters_choose(struct letters *letters, const struct letters_choice *choice, struct error *err)
{
    letters->condition = event_filter_condition(letters->db, choice->filter, "dead_at", err);
    if (!letters->condition)
        return false;
    if (choice->tables && !narrow_to_tables(letters, choice->tables, err))
        return false;
    return !choice->ids || narrow_to_ids(letters, choice, err);
}

bool letters_list(struct letters *letters, bool whole,
                  void (*each)(void *context, const char *json), void *context, struct error *err)
{
    g_autofree char *columns = g_strdup_printf(
        "(SELECT row_to_json(shown) FROM (SELECT side, id, topic, type, attempts, dead_at, reason,"
        " outbox AS table, handler, key%s) shown)",
        whole ? ", event" : "");
    g_autofree char *query = letters_query(letters, LETTERS_ALL, columns);
    /* The reader may be a pager, so the transaction may idle. */
    g_autofree char *sql =
        g_strdup_printf("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL jit = off;"
                        "DECLARE letters CURSOR FOR %s ORDER BY dead_at, number, id, handler",
                        query);
    if (!db_begin(letters->db, err) || !db_exec(letters->db, err, sql))
        return false;
    for (;;) {
        g_autoptr(PGresult) rows =
            db_query(letters->db, err, whole ? "FETCH 1 FROM letters" : "FETCH 1000 FROM letters");
        if (!rows)
            return false;
        if (PQntuples(rows) == 0)
            return db_commit(letters->db, err);
        for (int row = 0; row < PQntuples(rows); row++)
            each(context, db_text(rows, row, 0));
    }
}

/* Returns the chosen events as a condition on inbox_events() that still holds once they have been
 * corrected. */
static char *fix_dead_events(const struct letters *letters, struct error *err)
{
    g_autofree char *sql = letters_query(letters, LETTERS_DEAD, "array_agg(coalesce(task, token))");
    g_autoptr(PGresult) keys = db_query(letters->db, err, sql);
    if (!keys)
        return NULL;
    if (!db_text(keys, 0, 0))
        return g_strdup("false");
    return g_strdup_printf("e.state = 'dead' AND (e.token IN (SELECT unnest('%1$s'::uuid[]))"
                           " OR e.task IN (SELECT unnest('%1$s'::uuid[])))",
                           db_text(keys, 0, 0));
}

static bool retry_inbox(struct letters *letters, struct retried *retried, struct error *err)
{
    struct db *db = letters->db;
    g_autofree char *dead = fix_dead_events(letters, err);
    if (!dead || !handled_rows_correct(db, letters->inbox, letters->outboxes, dead, err))
        return false;
    if (!db_begin(db, err) || !inbox_retry(db, letters->inbox, dead, &retried->pending, err) ||
        !db_commit(db, err))
        return false;
    g_autofree char *rejected = letters_query(letters, LETTERS_REJECTED, "token");
    return rejected_retry_chosen(db, letters->inbox, rejected, &retried->pending, &retried->refused,
                                 err);
}

/* The broker is not asked for where none of the letters is the relay's. */
static bool retry_relay(struct letters *letters, struct retried *retried, struct error *err)
{
    g_autofree char *chosen = letters_query(letters, LETTERS_PARKED, "number, outbox, bytes");
    g_autofree char *sql = g_strdup_printf("SELECT FROM (%s) chosen LIMIT 1", chosen);
    g_autoptr(PGresult) any = db_query(letters->db, err, sql);
    if (!any)
        return false;
    if (PQntuples(any) == 0)
        return true;
    struct parked_outcome outcome = {0};
    bool ok = parked_retry(letters->config, chosen, &outcome, err);
    retried->published += outcome.published;
    retried->refused += outcome.refused;
    return ok;
}

bool letters_retry(struct letters *letters, struct retried *retried, struct error *err)
{
    if (letters->inbox && !retry_inbox(letters, retried, err))
        return false;
    return !letters->relay || retry_relay(letters, retried, err);
}

static bool discard_inbox(struct letters *letters, int64_t *count, struct error *err)
{
    g_autofree char *dead = fix_dead_events(letters, err);
    if (!dead ||
        !handled_rows_discard(letters->db, letters->inbox, letters->outboxes, dead, count, err))
        return false;
    g_autofree char *rejected = letters_query(letters, LETTERS_REJECTED, "token");
    return rejected_discard(letters->db, letters->inbox, rejected, count, err);
}

bool letters_discard(struct letters *letters, int64_t *count, struct error *err)
{
    if (!db_begin(letters->db, err))
        return false;
    if (letters->inbox && !discard_inbox(letters, count, err))
        return false;
    if (letters->relay) {
        g_autofree char *chosen = letters_query(letters, LETTERS_PARKED, "number, outbox, bytes");
        if (!parked_discard(letters->db, letters->outboxes, chosen, count, err))
            return false;
    }
    return db_commit(letters->db, err);
}
