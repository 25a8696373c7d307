#include "inbox/process/settle.h"

#include "base/clock.h"
#include "base/text.h"
#include "db/array.h"
#include "db/sql.h"

enum {
    RETRY_LOG_GAP_MS = 100
};

bool settle_release(struct db *db, struct job *const *jobs, size_t count, bool *held,
                    struct error *err)
{
    g_autoptr(GString) claims = g_string_new("{}");
    for (size_t i = 0; i < count; i++) {
        sql_array_add(claims, slice_of(jobs[i]->claim));
        held[i] = false;
    }
    g_autoptr(PGresult) released =
        db_query(db, err,
                 "DELETE FROM walpost.inbox_claim WHERE id = ANY ($1::uuid[])"
                 " RETURNING array_position($1, id)",
                 claims->str);
    for (int row = 0; released && row < PQntuples(released); row++)
        held[db_number(released, row, 0) - 1] = true;
    return released != NULL;
}

static bool settle_outbox(struct db *db, const struct outbox *outbox, const PGresult *finished,
                          struct error *err)
{
    g_autoptr(GString) sent = g_string_new("{}");
    g_autoptr(GString) failed = g_string_new("{}");
    for (int row = 0; row < PQntuples(finished); row++)
        sql_array_add(db_bool(finished, row, 1) ? sent : failed, db_slice(finished, row, 0));
    return outbox_settle_sent(db, outbox, sent, err) &&
           outbox_settle_failed(db, outbox, failed, err);
}

bool settle_record(struct db *db, const struct tables *tables, struct job *const *jobs,
                   size_t count, struct error *err)
{
    static const char *const fate_names[] = {
        [FATE_RETRY] = "retry",
        [FATE_DEAD] = "dead",
        [FATE_PARKED] = "parked",
        [FATE_ALONE] = "alone",
    };
    g_autoptr(GString) done = array_new(TYPE_UUID);
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    g_autoptr(GString) fates = array_new(TYPE_TEXT);
    g_autoptr(GString) errors = array_new(TYPE_TEXT);
    g_autoptr(GString) delays = array_new(TYPE_INT8);
    for (size_t i = 0; i < count; i++) {
        for (guint n = 0; n < jobs[i]->items->len; n++) {
            const struct item *item = job_item(jobs[i], n);
            if (item->fate == FATE_DONE) {
                array_add_uuid(done, item->token);
            } else if (item->fate != FATE_NONE) {
                array_add_uuid(tokens, item->token);
                array_add(fates, slice_of(fate_names[item->fate]));
                array_add(errors, slice_of(item->error));
                array_add_optional(delays, item->fate == FATE_RETRY ? item->delay_ms : -1);
            }
        }
    }
    const struct outbox *outbox = tables->outbox;
    g_autofree char *source = sql_literal(outbox ? outbox->source : NULL);
    g_autofree char *arguments = g_strconcat("$1, $2, $3, $4, $5, ", source, NULL);
    g_autofree char *sql = inbox_call(tables->inbox, "inbox_settle", arguments);
    g_autoptr(PGresult) finished =
        array_query(db, sql, (GString *[]){done, tokens, fates, errors, delays}, 5, err);
    if (!finished)
        return FAIL_PREFIX(err, "could not mark rows of %s", tables->inbox->name);
    return !outbox || settle_outbox(db, outbox, finished, err);
}

static void log_fate(const struct item *item)
{
    struct route *route = item->route;
    char token[UUID_STR_LEN];
    uuid_unparse_lower(item->token, token);
    const char *why = item->error_quotes_data
                          ? "a data exception, whose text is in the row's last_error"
                          : item->error;
    if (item->fate == FATE_PARKED) {
        log_error("event %s is dead: %s", token, why ? why : "its worker died on its last attempt");
    } else if (item->fate == FATE_DEAD) {
        log_error("event %s is dead after attempt %s of handler \"%s\": %s", token,
                  number_text(item->attempts + 1).text, route->handler->name, why);
    } else if (item->fate == FATE_RETRY) {
        bool quiet = clock_ms() < route->quiet_until_ms;
        if (!quiet)
            route->quiet_until_ms = clock_ms() + RETRY_LOG_GAP_MS;
        log_write(quiet ? LOG_DEBUG : LOG_WARNING,
                  "handler \"%s\" failed on event %s, attempt %s, retrying in %s: %s",
                  route->handler->name, token, number_text(item->attempts + 1).text,
                  duration_text(item->delay_ms).text, why);
    }
}

void settle_report(const struct job *job)
{
    for (guint i = 0; i < job->items->len; i++) {
        const struct item *item = job_item(job, i);
        const struct route *route = item->route;
        if (!route->outcomes[item->fate])
            continue;
        metric_add(route->outcomes[item->fate], 1);
        if (route->durations && item->fate != FATE_PARKED)
            metric_observe(route->durations, job->cost_us, 1);
        if (item->fate != FATE_DONE)
            log_fate(item);
    }
}
