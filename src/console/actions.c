#include "console/actions.h"

#include "base/json.h"
#include "base/pipeline.h"
#include "base/text.h"
#include "console/overview.h"
#include "console/request.h"
#include "db/migration.h"

/* The line is written whatever log.level says. */
static void log_action(const struct request *request, const char *what, const char *detail)
{
    g_autofree char *redacted = log_redact(detail);
    struct pipeline *named = pipeline_new(request->pipeline);
    struct pipeline *process = pipeline_enter(named);
    log_configure(LOG_INFO, named->logs_json);
    log_info("action \"%s\" from %s %s %s", request->route->action, request->client, what,
             redacted);
    pipeline_enter(process);
    pipeline_unref(named);
}

static bool add_row(struct request *request, const char *filter, struct error *err)
{
    struct db *db = request_db(request, err);
    if (!db || !migration_check(db, "core", "", err))
        return false;
    g_autoptr(PGresult) row =
        db_query(db, err,
                 "INSERT INTO walpost.console_action (pipeline, action, filter, client)"
                 " VALUES ($1, $2, $3, $4) RETURNING number",
                 request->pipeline, request->route->action, filter, request->client);
    request->action_number = row ? db_number(row, 0, 0) : 0;
    return row != NULL;
}

static char *storable(const char *text)
{
    g_autofree char *redacted = text ? log_redact(text) : NULL;
    return text ? g_utf8_make_valid(redacted, -1) : NULL;
}

void actions_note_end(struct db *db, const char *pipeline, int64_t number, const char *result,
                      const char *failure)
{
    g_autofree char *stored_result = storable(result);
    g_autofree char *stored_failure = storable(failure);
    struct error err;
    db_rollback(db);
    if (!db_exec(db, &err,
                 "UPDATE walpost.console_action SET result = $3, error = $4"
                 " WHERE pipeline = $1 AND number = $2",
                 pipeline, number_text(number).text, stored_result, stored_failure))
        log_warning("only the log has the end of an action: %s", err.text);
}

bool actions_run(struct request *request, struct error *err)
{
    g_autofree char *given = request_json(request, NULL);
    g_autofree char *filter = log_redact(given);
    log_action(request, "with", filter);
    bool ok = add_row(request, filter, err) || request->route->is_urgent;
    if (ok)
        ok = request->route->run(request, err);
    else
        error_prefix(err, "nothing was done, as the action could not be recorded");
    g_autofree char *result = ok ? g_strconcat(request->reply->str, "}", NULL) : NULL;
    log_action(request, ok ? "gave" : "failed:", ok ? result : err->text);
    if (request->action_number)
        actions_note_end(request->db, request->pipeline, request->action_number, result,
                         ok ? NULL : err->text);
    request->overview->is_outdated = true;
    return ok;
}

/* A filter or a failed retry can quote an event's error, from a time when those were shown. */
static const char list_sql[] =
    "SELECT number, to_char(acted_at, 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"'), action,"
    " CASE WHEN $4 THEN jsonb_set(filter, '{error}', '\"hidden\"', false) ELSE filter END,"
    " client, result, CASE WHEN $4 AND action = 'dead retry' AND error <> '' THEN 'hidden'"
    " ELSE error END"
    " FROM walpost.console_action WHERE pipeline = $1 AND number < $2"
    " ORDER BY number DESC LIMIT $3";

static bool list(struct request *request, struct error *err)
{
    int64_t limit = 50;
    int64_t cursor = G_MAXINT64;
    if (!request_number(request, "limit", 1, ROUTE_MOST_ROWS, &limit, err) ||
        !request_number(request, "cursor", 1, G_MAXINT64, &cursor, err))
        return false;
    struct db *db = request_db(request, err);
    if (!db || !migration_check(db, "core", "", err))
        return false;
    g_autoptr(PGresult) rows =
        db_query(db, err, list_sql, request->pipeline, number_text(cursor).text,
                 number_text(limit + 1).text, request->hides_payloads ? "t" : "f");
    if (!rows)
        return false;
    GString *out = request->reply;
    json_open(out, "actions", '[');
    for (int row = 0; row < MIN(PQntuples(rows), limit); row++) {
        json_open(out, NULL, '{');
        json_put_number(out, "id", db_number(rows, row, 0));
        json_put_text(out, "time", db_text(rows, row, 1));
        json_put_text(out, "action", db_text(rows, row, 2));
        json_put_raw(out, "filter", db_slice(rows, row, 3));
        json_put_text(out, "client", db_text(rows, row, 4));
        json_put_raw(out, "result", db_slice(rows, row, 5));
        json_put_text(out, "error", db_text(rows, row, 6));
        json_close(out, '}');
    }
    json_close(out, ']');
    json_put_text(out, "next", PQntuples(rows) > limit ? db_text(rows, (int)limit - 1, 0) : NULL);
    return true;
}

const struct route action_routes[] = {
    {"GET", "/api/pipelines/{pipeline}/actions", list, "limit cursor"},
    {0},
};
