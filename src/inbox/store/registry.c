#include "inbox/store/registry.h"

#include "base/json.h"
#include "base/text.h"
#include "db/sql.h"

GString *registry_patterns(char *const *globs)
{
    GString *patterns = g_string_new("{}");
    for (; *globs; globs++) {
        g_autoptr(GString) pattern = g_string_new(NULL);
        for (const char *letter = *globs; *letter; letter++) {
            if (strchr("%_\\", *letter))
                g_string_append_c(pattern, '\\');
            g_string_append_c(pattern, *letter == '*' ? '%' : *letter == '?' ? '_' : *letter);
        }
        sql_array_add(patterns, slice_of(pattern->str));
    }
    return patterns;
}

static void append_handler(GString *json, const struct config *config, guint index)
{
    const struct handler_config *handler = config->handlers->pdata[index];
    g_autoptr(GString) types = g_string_new("{}");
    for (char **glob = handler->types; *glob; glob++)
        sql_array_add(types, slice_of(*glob));
    g_autoptr(GString) patterns = registry_patterns(handler->types);
    struct retries retries = handler_retries(config, handler);
    struct rate rate = handler_rate(handler);

    json_open(json, NULL, '{');
    json_put_text(json, "name", handler->name);
    json_put_number(json, "place", index + 1);
    /* PostgreSQL reads a string as it would a literal of the column's type. */
    json_put_text(json, "types", types->str);
    json_put_text(json, "patterns", patterns->str);
    json_put_bool(json, "is_worker", handler_traits(handler)->is_claimed);
    json_put_bool(json, "fan_out", handler->fan_out);
    json_put_bool(json, "is_ordered", handler->order == ORDER_KEY);
    json_put_bool(json, "leaves_unhandled", config->inbox.on_unhandled == ON_UNHANDLED_LEAVE);
    json_put_number(json, "max_attempts", retries.max_attempts);
    json_put_number(json, "retry_delay_ms", retries.delay_ms);
    json_put_number(json, "retry_max_delay_ms", retries.max_delay_ms);
    json_put_number(json, "rate_count", rate.count);
    json_put_number(json, "rate_period_ms", rate.period_ms);
    json_close(json, '}');
}

static char *describe_handlers(const struct config *config)
{
    GString *json = g_string_new(NULL);
    json_open(json, NULL, '[');
    for (guint i = 0; i < config->handlers->len; i++)
        append_handler(json, config, i);
    json_close(json, ']');
    return g_string_free(json, FALSE);
}

char *registry_config_id(const struct inbox *inbox)
{
    g_autofree char *handlers = describe_handlers(inbox->config);
    g_autofree char *whole = g_strconcat(handlers, inbox->relay_slot, NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
}

/* walpost.claim() is told only the handler's name, so no two inboxes can share one. */
static bool check_worker_names(struct db *db, const struct inbox *inbox, const char *config_id,
                               struct error *err)
{
    g_autoptr(PGresult) clash = db_query(
        db, err,
        "SELECT name, other.inbox FROM walpost.inbox_handler own JOIN walpost.inbox_handler other "
        "USING (name)"
        " WHERE own.inbox = $1 AND own.config = $2 AND own.is_worker AND other.is_worker"
        " AND other.inbox <> $1 AND other.seen_at > now() - $3 * interval '1 ms'",
        inbox->name, config_id, number_text(inbox->config->inbox.remember_handlers_ms).text);
    if (!clash)
        return false;
    if (PQntuples(clash) == 0)
        return true;
    error_set(err, ERROR_CONFIG, "[handler %s]: inbox %s has a worker of that name already",
              db_text(clash, 0, 0), db_text(clash, 0, 1));
    return FAIL_HINT(err, "rename one, since walpost.claim() goes by the name alone");
}

bool registry_add(struct db *db, const struct inbox *inbox, bool is_start, struct error *err)
{
    g_autofree char *id = registry_config_id(inbox);
    g_autofree char *handlers = describe_handlers(inbox->config);
    g_autofree char *sql = inbox_call(inbox, "inbox_register", "$1, $2, $3, $4, $5");
    if (!db_begin(db, err) || !db_use_application_path(db, err) ||
        !db_exec(db, err, sql, id, inbox->relay_slot, handlers, is_start ? "t" : "f",
                 number_text(inbox->config->inbox.remember_handlers_ms).text))
        return FAIL_PREFIX(err, "could not register the handlers of %s", inbox->name);
    if (is_start && !check_worker_names(db, inbox, id, err)) {
        db_rollback(db);
        return false;
    }
    return db_commit(db, err);
}

/* A glob cannot hold a comma, which separates them in the configuration too. */
static char **split_globs(const char *list)
{
    return g_strsplit(list ? list : "", ",", -1);
}

struct registry *registry_read(struct db *db, const struct inbox *inbox, struct error *err)
{
    /* The version is read first, so the rest can only be newer than it says. */
    g_autofree char *id = registry_config_id(inbox);
    g_autoptr(PGresult) state = db_query(
        db, err,
        "SELECT version, uses_tasks, others.* FROM walpost.inbox_state, LATERAL ("
        "SELECT string_agg(glob, ','), string_agg(glob, ',') FILTER (WHERE relay_slot = $3)"
        " FROM walpost.inbox_handler, unnest(types) glob WHERE inbox = $1 AND config <> $2) others"
        " WHERE inbox = $1",
        inbox->name, id, inbox->relay_slot);
    if (!state)
        return NULL;
    if (PQntuples(state) == 0) {
        error_set(err, ERROR_OPERATOR, "walpost.inbox_state has lost the row of %s", inbox->name);
        error_hint(err, "run `INSERT INTO walpost.inbox_state VALUES (%s)`", inbox->literal);
        return NULL;
    }
    PGresult *pauses =
        db_query(db, err,
                 "SELECT handler, paused_at IS NOT NULL,"
                 " greatest(ceil(1000 * extract(epoch FROM held_until - clock_timestamp())), 0)"
                 " FROM walpost.inbox_handler_state WHERE inbox = $1",
                 inbox->name);
    if (!pauses)
        return NULL;
    struct registry *registry = g_new(struct registry, 1);
    *registry = (struct registry){db_number(state, 0, 0), db_bool(state, 0, 1),
                                  split_globs(db_text(state, 0, 2)),
                                  split_globs(db_text(state, 0, 3)), pauses};
    return registry;
}

void registry_free(struct registry *registry)
{
    g_strfreev(registry->other_types);
    g_strfreev(registry->other_relay_types);
    PQclear(registry->pauses);
    g_free(registry);
}

/* Runs `sql`, whose parameters are the inbox, the handler and `value`, and tells the processors. */
static bool change_state(struct db *db, const struct inbox *inbox, const char *sql,
                         const char *handler, const char *value, bool *changed, struct error *err)
{
    if (!db_begin(db, err) || !db_exec(db, err, "SELECT walpost.inbox_announce($1)", inbox->name))
        return false;
    g_autoptr(PGresult) rows = db_query(db, err, sql, inbox->name, handler, value);
    if (!rows || !db_exec(db, err, "SELECT walpost.inbox_wake($1, $2)", inbox->name, handler))
        return false;
    *changed = PQntuples(rows) > 0;
    return db_commit(db, err);
}

bool inbox_pause(struct db *db, const struct inbox *inbox, const char *handler, bool paused,
                 bool *changed, struct error *err)
{
    static const char pause[] =
        "INSERT INTO walpost.inbox_handler_state AS s (inbox, handler, paused_at)"
        " VALUES ($1, $2, $3) ON CONFLICT (inbox, handler) DO UPDATE SET paused_at = $3"
        " WHERE s.paused_at IS NULL RETURNING 1";
    static const char resume[] =
        "UPDATE walpost.inbox_handler_state SET paused_at = NULL, held_until = NULL"
        " WHERE inbox = $1 AND handler = $2 AND (paused_at IS NOT NULL OR held_until > $3) "
        "RETURNING 1";
    return change_state(db, inbox, paused ? pause : resume, handler, "now", changed, err);
}

bool registry_hold(struct db *db, const struct inbox *inbox, const char *handler, int64_t rest_ms,
                   struct error *err)
{
    bool changed = false;
    return change_state(db, inbox,
                        "UPDATE walpost.inbox_handler_state"
                        " SET held_until = greatest(held_until, now() + $3 * interval '1 ms')"
                        " WHERE inbox = $1 AND handler = $2",
                        handler, number_text(rest_ms).text, &changed, err);
}

bool registry_count(struct db *db, const struct inbox *inbox, const char *handler, int64_t done,
                    int64_t failed, struct error *err)
{
    return db_exec(
        db, err,
        "UPDATE walpost.inbox_handler_state SET done = done + $3, failed = failed + $4"
        " WHERE (inbox, handler) IN (SELECT inbox, handler FROM walpost.inbox_handler_state"
        " WHERE inbox = $1 AND handler = $2 FOR UPDATE SKIP LOCKED)",
        inbox->name, handler, number_text(done).text, number_text(failed).text);
}

bool registry_spend_rate(struct db *db, const struct inbox *inbox,
                         const struct handler_config *handler, int spent, struct allowance *left,
                         struct error *err)
{
    struct rate rate = handler_rate(handler);
    g_autoptr(PGresult) row =
        db_query(db, err, "SELECT * FROM walpost.inbox_spend_rate($1, $2, $3, $4, '25 ms', $5)",
                 inbox->name, handler->name, number_text(rate.count).text,
                 number_text(rate.period_ms).text, number_text(spent).text);
    if (!row)
        return false;
    *left = (struct allowance){(int)db_number(row, 0, 0), db_number(row, 0, 1)};
    return true;
}
