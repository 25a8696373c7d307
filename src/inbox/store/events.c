#include "inbox/store/events.h"

#include "base/text.h"
#include "db/sql.h"

enum {
    TRIM_BATCH = 10000
};

#define EVENT_COLUMNS                                                                              \
    "i.idempotent_token, i.event_id::text, i.source::text, i.type::text, i.key::text, "            \
    "i.topic::text,"                                                                               \
    " i.payload::text, i.headers::jsonb, i.kafka_partition::bigint, i.kafka_offset, i.sequence,"   \
    " i.relay_slot, i.received_at::timestamptz"

#define EVENT_ALIAS                                                                                \
    "e(token, event_id, source, type, key, topic, payload, headers, kafka_partition,"              \
    " kafka_offset, sequence, relay_slot, received_at, state, handler, attempts, last_error,"      \
    " retry_at, dead_at, processed_at, task)"

static const struct {
    const char *name;
    const char *row_is, *task_is;
    bool lists_fan_out; /* its tasks are gone, so the configuration tells which there were */
    bool is_fresh;
} states[] = {
    {"pending", INBOX_IS_FRESH, "t.state = 'pending' AND t.retry_at IS NULL AND NOT i.is_processed",
     .is_fresh = true},
    /* A row that is routed has no tasks where it is left to another poller. */
    {"pending", INBOX_IS_PENDING " AND retry_at = walpost.inbox_never()"},
    {"retrying", INBOX_IS_RETRYING, "t.retry_at IS NOT NULL AND NOT i.is_processed"},
    {"dead", INBOX_IS_DEAD, "t.state = 'dead' AND NOT i.is_processed"},
    {"skipped", INBOX_IS_SKIPPED, "t.state = 'skipped'"},
    {"done", "is_processed AND skipped_at IS NULL AND dead_at IS NULL", "t.state = 'done'", true},
    {"discarded", "is_processed AND dead_at IS NOT NULL", "t.state = 'discarded'"},
};

static void append_match(GString *sql, const struct handler_config *handler)
{
    g_autoptr(GString) patterns = registry_patterns(handler->types);
    g_autofree char *array = sql_literal(patterns->str);
    g_autofree char *name = sql_literal(handler->name);
    g_string_append_printf(sql, " WHEN i.type LIKE ANY (%s::text[]) THEN %s", array, name);
}

/* An expression that names the first of the handlers with that `fan_out` that matches a row. */
static void append_first_match(GString *sql, const struct config *config, bool fan_out)
{
    g_string_append(sql, "CASE WHEN false THEN NULL::text");
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (handler->fan_out == fan_out)
            append_match(sql, handler);
    }
    g_string_append(sql, " END");
}

/* A FROM item `h` with a row's one handler, or with `all` each of them. */
static void append_handlers(GString *sql, const struct config *config, bool all)
{
    g_string_append(sql, "LATERAL (SELECT coalesce(");
    append_first_match(sql, config, false);
    g_string_append(sql, ", ");
    append_first_match(sql, config, true);
    g_string_append(sql, ")");
    for (guint i = 0; all && i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (!handler->fan_out)
            continue;
        g_string_append(sql, " UNION SELECT name FROM (SELECT CASE");
        append_match(sql, handler);
        g_string_append(sql, " END) m(name) WHERE name IS NOT NULL");
    }
    g_string_append(sql, ") h(name)");
}

/* Where the statistics are stale, the planner may read all of a state's index to find one token. So
 * that search keeps it from seeing which index the condition fits. */
static void append_state(GString *sql, const char *condition, bool by_token)
{
    g_string_append_printf(sql, by_token ? " AND coalesce(%s, false)" : " AND %s", condition);
}

static void append_rows(GString *sql, const struct inbox *inbox, size_t n, bool by_token)
{
    g_string_append_printf(sql,
                           "SELECT " EVENT_COLUMNS ", '%s'::text,"
                           " CASE WHEN NOT " INBOX_IS_SKIPPED " THEN h.name END,"
                           " i.attempts::integer, i.last_error,"
                           " nullif(i.retry_at, walpost.inbox_never()), i.dead_at,"
                           " i.processed_at::timestamptz, NULL::uuid FROM %s i, ",
                           states[n].name, inbox->name);
    append_handlers(sql, inbox->config, states[n].lists_fan_out);
    g_string_append_printf(sql,
                           " WHERE NOT EXISTS (SELECT FROM walpost.inbox_task t"
                           " WHERE t.inbox = %s AND t.token = i.idempotent_token)",
                           inbox->literal);
    append_state(sql, states[n].row_is, by_token);
}

static void append_tasks(GString *sql, const struct inbox *inbox, size_t n, bool by_token)
{
    g_string_append_printf(
        sql,
        "SELECT " EVENT_COLUMNS ", '%s'::text, nullif(t.handler, ''), t.attempts, t.last_error,"
        " t.retry_at, CASE WHEN t.state IN ('dead', 'discarded') THEN t.ended_at END,"
        " CASE WHEN t.state NOT IN ('pending', 'dead') THEN t.ended_at END, t.id"
        " FROM walpost.inbox_task t JOIN %s i ON i.idempotent_token = t.token WHERE t.inbox = %s",
        states[n].name, inbox->name, inbox->literal);
    append_state(sql, states[n].task_is, by_token);
}

static char *all_parts(const struct inbox *inbox, bool by_token)
{
    GString *sql = g_string_new(NULL);
    for (size_t n = 0; n < G_N_ELEMENTS(states); n++) {
        append_rows(g_string_append(sql, n == 0 ? "(" : " UNION ALL "), inbox, n, by_token);
        if (states[n].task_is)
            append_tasks(g_string_append(sql, " UNION ALL "), inbox, n, by_token);
    }
    return g_string_free(g_string_append(sql, ") " EVENT_ALIAS), FALSE);
}

char *inbox_events(const struct inbox *inbox)
{
    return all_parts(inbox, false);
}

char *inbox_events_by_token(const struct inbox *inbox)
{
    return all_parts(inbox, true);
}

static void clear_part(void *part)
{
    g_free(((struct inbox_part *)part)->from);
}

GArray *inbox_event_parts(const struct inbox *inbox, bool by_token)
{
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct inbox_part));
    g_array_set_clear_func(parts, clear_part);
    for (size_t n = 0; n < G_N_ELEMENTS(states); n++) {
        for (int has_tasks = 0; has_tasks <= (states[n].task_is != NULL); has_tasks++) {
            GString *sql = g_string_new("(");
            (has_tasks ? append_tasks : append_rows)(sql, inbox, n, by_token);
            struct inbox_part part = {g_string_free(g_string_append(sql, ") " EVENT_ALIAS), FALSE),
                                      states[n].name, has_tasks, !has_tasks && states[n].is_fresh};
            g_array_append_val(parts, part);
        }
    }
    return parts;
}

char *inbox_attempts_json(const struct inbox *inbox)
{
    return g_strdup_printf(
        "(SELECT coalesce(json_agg(shown), '[]') FROM (SELECT a.attempt, a.failed_at,"
        " coalesce(a.handler, e.handler) AS handler, a.duration_ms, a.error, a.reply FROM "
        "walpost.inbox_attempt a"
        " WHERE a.inbox = %s AND a.token = e.token AND coalesce(a.handler = e.handler, true)"
        " ORDER BY a.number) shown)",
        inbox->literal);
}

bool inbox_lock_and_route(struct db *db, const struct inbox *inbox, struct error *err)
{
    if (!db_exec(db, err, "SELECT walpost.inbox_lock($1)", inbox->name) ||
        !db_use_application_path(db, err))
        return false;
    g_autofree char *sql = inbox_call(inbox, "inbox_advance", NULL);
    for (bool has_more = true; has_more;) {
        g_autoptr(PGresult) row = db_query(db, err, sql);
        if (!row)
            return false;
        has_more = db_bool(row, 0, 0);
    }
    return db_use_own_path(db, err);
}

static bool steer(struct db *db, const struct inbox *inbox, bool discards, const char *condition,
                  int64_t *count, struct error *err)
{
    if (!inbox_lock_and_route(db, inbox, err))
        return false;
    g_autofree char *events = inbox_events(inbox);
    g_autofree char *choose =
        g_strdup_printf("SELECT array_agg(e.token) FILTER (WHERE e.task IS NULL), "
                        "array_agg(e.task) FILTER (WHERE e.task IS NOT NULL)"
                        " FROM %s WHERE e.state IN ('pending', 'retrying', 'dead') AND (%s)",
                        events, condition);
    g_autoptr(PGresult) chosen = db_query(db, err, choose);
    if (!chosen || !db_use_application_path(db, err))
        return false;
    g_autofree char *sql = inbox_call(inbox, "inbox_steer", "$1, $2, $3");
    g_autoptr(PGresult) changed =
        db_query(db, err, sql, discards ? "t" : "f", db_text(chosen, 0, 0), db_text(chosen, 0, 1));
    if (!changed)
        return false;
    *count += db_number(changed, 0, 0);
    return db_use_own_path(db, err);
}

bool inbox_retry(struct db *db, const struct inbox *inbox, const char *condition, int64_t *count,
                 struct error *err)
{
    return steer(db, inbox, false, condition, count, err);
}

bool inbox_discard(struct db *db, const struct inbox *inbox, const char *condition, int64_t *count,
                   struct error *err)
{
    return steer(db, inbox, true, condition, count, err);
}

bool inbox_correct(struct db *db, const struct inbox *inbox, const char *token, const char *type,
                   const char *key, const char *payload, struct error *err)
{
    /* With its new type, a dead task may no longer be its handler's. The retry then routes it anew.
     */
    g_autofree char *sql =
        g_strdup_printf("WITH tasks AS (UPDATE walpost.inbox_task SET type = $2::text"
                        " WHERE inbox = %s AND token = $1 AND state = 'dead')"
                        " UPDATE %s SET type = $2::text, key = $3, payload = $4::text::%s WHERE "
                        "idempotent_token = $1 AND NOT is_processed",
                        inbox->literal, inbox->name, inbox->payload_type);
    if (!db_use_application_path(db, err) || !db_exec(db, err, sql, token, type, key, payload))
        return FAIL_PREFIX(err, "could not correct event %s", token);
    return db_use_own_path(db, err);
}

/* Deletes the inbox's rows of `table` that meet the condition on `old`, a batch at a time. */
static bool trim_table(struct db *db, const struct inbox *inbox, const char *table,
                       const char *condition, struct error *err)
{
    g_autofree char *sql =
        g_strdup_printf("DELETE FROM %1$s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1$s old"
                        " WHERE inbox = %2$s AND %3$s LIMIT %4$d FOR UPDATE SKIP LOCKED))",
                        table, inbox->literal, condition, TRIM_BATCH);
    for (int64_t deleted = TRIM_BATCH; deleted == TRIM_BATCH;) {
        g_autoptr(PGresult) result = db_query(db, err, sql);
        if (!result)
            return false;
        deleted = g_ascii_strtoll(PQcmdTuples(result), NULL, 10);
    }
    return true;
}

bool inbox_trim(struct db *db, const struct inbox *inbox, int64_t retention_ms, struct error *err)
{
    g_autofree char *cutoff =
        g_strdup_printf("now() - %s * interval '1 ms'", number_text(retention_ms).text);
    g_autofree char *is_over = g_strdup_printf(
        "NOT EXISTS (SELECT FROM %s i WHERE i.idempotent_token = old.token AND NOT i.is_processed)",
        inbox->name);
    /* A dead letter keeps its attempts for as long as it waits for a person. */
    g_autofree char *old_attempt = g_strdup_printf("failed_at < %s AND %s", cutoff, is_over);
    g_autofree char *old_outcome = g_strdup_printf("noted_at < %s", cutoff);
    g_autofree char *old_task =
        g_strdup_printf("state <> 'pending' AND NOT is_changed AND %s", is_over);
    const char *const tables[][2] = {
        {"walpost.inbox_attempt", old_attempt},
        {"walpost.inbox_outcome", old_outcome},
        {"walpost.inbox_task", old_task},
        {"walpost.inbox_lease",
         "expires_at < now() AND NOT EXISTS (SELECT FROM walpost.inbox_task t"
         " WHERE t.id = old.task AND t.receipt = old.receipt)"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        if (!trim_table(db, inbox, tables[i][0], tables[i][1], err))
            return false;
    }
    return true;
}
