#include "console/overview.h"

#include "base/clock.h"
#include "base/json.h"
#include "console/history.h"
#include "console/problems.h"
#include "console/rates.h"
#include "inbox/store/counts.h"
#include "ops/status_report.h"

#include <math.h>

enum {
    VIEWED_MS = 30000,
    DOCTOR_INTERVAL_S = 300,
    DOCTOR_INTERVAL_FAILING_S = 30,
    SHORT_HISTORY_POINTS = 60,
};

struct overview *overview_new(const struct folder_entry *entry)
{
    struct overview *overview = g_new0(struct overview, 1);
    overview->entry = entry;
    g_mutex_init(&overview->lock);
    overview->problems = problems_new();
    overview->findings = problems_new();
    overview->history = g_array_new(FALSE, FALSE, sizeof(struct point));
    overview->short_history = g_string_new(NULL);
    history_put(overview->short_history, overview->history, SHORT_HISTORY_POINTS);
    if (!entry->config)
        overview_set_failure(overview, &entry->mistake);
    return overview;
}

static void clear_sample(struct overview *overview)
{
    g_clear_pointer(&overview->status, status_free);
    g_free(overview->rates);
    g_array_unref(overview->problems);
}

void overview_free(void *pointer)
{
    struct overview *overview = pointer;
    clear_sample(overview);
    g_array_unref(overview->findings);
    g_array_unref(overview->history);
    g_string_free(overview->short_history, TRUE);
    g_mutex_clear(&overview->lock);
    g_free(overview);
}

/* `status` may be NULL. */
static struct point point_of(const struct status *status, const double *rates)
{
    struct point point = {g_get_real_time() / G_USEC_PER_SEC};
    double *values = point.values;
    for (int i = 0; i < SERIES_COUNT; i++)
        values[i] = NAN;
    if (!status)
        return point;
    values[SERIES_PUBLISHED] = rates[RATE_PUBLISHED];
    values[SERIES_RECEIVED] = rates[RATE_RECEIVED];
    for (guint i = 0; i < status->config->handlers->len; i++) {
        values[SERIES_HANDLED] = (i ? values[SERIES_HANDLED] : 0) + rates[RATE_DONE(i)];
        values[SERIES_FAILED] = (i ? values[SERIES_FAILED] : 0) + rates[RATE_FAILED(i)];
    }
    values[SERIES_DEAD] = 0;
    if (status->relay) {
        values[SERIES_LAG] = (double)status->relay->lag_ms / 1000;
        values[SERIES_RETAINED] = (double)status->relay->retained_bytes;
        values[SERIES_DEAD] += (double)status->relay->dead.count;
    }
    if (status->inbox) {
        const struct inbox_status *inbox = status->inbox;
        values[SERIES_BACKLOG] = inbox->backlog.known ? (double)inbox->backlog.count : NAN;
        values[SERIES_DEAD] += inbox->dead.known ? (double)inbox->dead.count : NAN;
    }
    return point;
}

static void replace_sample(struct overview *overview, struct status *status, double *rates,
                           GArray *problems)
{
    struct point point = point_of(status, rates);
    g_mutex_lock(&overview->lock);
    clear_sample(overview);
    overview->status = status;
    overview->rates = rates;
    overview->problems = problems;
    overview->sampled_us = g_get_real_time();
    history_add(overview->history, &point);
    history_put(g_string_truncate(overview->short_history, 0), overview->history,
                SHORT_HISTORY_POINTS);
    g_mutex_unlock(&overview->lock);
}

void overview_set_sample(struct overview *overview, struct status *status, double *rates)
{
    replace_sample(overview, status, rates, problems_of_status(status));
}

void overview_set_failure(struct overview *overview, const struct error *failure)
{
    struct findings findings = {.problems = problems_new()};
    findings_add(&findings, FINDING_FAILURE,
                 failure->kind == ERROR_CONFIG ? "configuration" : "database", failure);
    replace_sample(overview, NULL, NULL, findings.problems);
}

void overview_set_findings(struct overview *overview, GArray *findings)
{
    g_mutex_lock(&overview->lock);
    g_array_unref(overview->findings);
    overview->findings = findings;
    overview->checked_us = g_get_real_time();
    g_mutex_unlock(&overview->lock);
}

bool overview_is_viewed(const struct overview *overview)
{
    return overview->viewed_ms && clock_ms() - overview->viewed_ms < VIEWED_MS;
}

/* The static functions from here on need the lock. */

/* The sample's problems, and then the doctor's. NULL after the last. */
static const struct problem *problem_at(const struct overview *overview, guint i)
{
    if (i < overview->problems->len)
        return &g_array_index(overview->problems, struct problem, i);
    i -= overview->problems->len;
    if (!overview->status || i >= overview->findings->len)
        return NULL;
    return &g_array_index(overview->findings, struct problem, i);
}

static enum finding worst_of(const struct overview *overview)
{
    enum finding worst = FINDING_OK;
    const struct problem *problem = NULL;
    for (guint i = 0; (problem = problem_at(overview, i)); i++)
        worst = MAX(worst, problem->kind);
    return worst;
}

bool overview_needs_doctor(struct overview *overview)
{
    g_mutex_lock(&overview->lock);
    int64_t age_s = (g_get_real_time() - overview->checked_us) / G_USEC_PER_SEC;
    bool is_failing = worst_of(overview) == FINDING_FAILURE;
    bool is_due =
        overview->status && age_s >= (is_failing ? DOCTOR_INTERVAL_FAILING_S : DOCTOR_INTERVAL_S);
    g_mutex_unlock(&overview->lock);
    return is_due && overview_is_viewed(overview);
}

static const char *const levels[] = {"ok", "warning", "failure"};

static bool is_repeat(const struct overview *overview, guint place)
{
    for (guint i = 0; i < place; i++) {
        if (g_str_equal(problem_at(overview, i)->what.text, problem_at(overview, place)->what.text))
            return true;
    }
    return false;
}

static void put_problems(GString *out, const struct overview *overview, enum finding kind)
{
    const struct problem *problem = NULL;
    for (guint i = 0; (problem = problem_at(overview, i)); i++) {
        if (problem->kind != kind || is_repeat(overview, i))
            continue;
        json_open(out, NULL, '{');
        json_put_text(out, "level", levels[kind]);
        json_put_text(out, "check", problem->check);
        json_put_text(out, "text", problem->what.text);
        json_put_text(out, "fix", *problem->what.hint ? problem->what.hint : NULL);
        json_close(out, '}');
    }
}

static void put_texts(GString *out, const char *name, char *const *texts)
{
    json_open(out, name, '[');
    for (; texts && *texts; texts++)
        json_put_text(out, NULL, *texts);
    json_close(out, ']');
}

static void put_handlers(GString *out, const struct overview *overview, const PGresult *counts)
{
    const double *rates = overview->rates;
    json_open(out, "handlers", '[');
    for (int row = 0; row < PQntuples(counts); row++) {
        const struct handler_config *handler = overview->entry->config->handlers->pdata[row];
        json_open(out, NULL, '{');
        json_put_text(out, "name", handler->name);
        json_put_text(out, "kind", handler_traits(handler)->name);
        put_texts(out, "types", handler->types);
        json_put_text(out, "rate_limit", handler->rate_limit);
        status_put_handler(out, handler, counts, row);
        json_put_decimal(out, "rate", rates ? rates[RATE_DONE(row)] : NAN, 2);
        json_put_decimal(out, "failure_rate", rates ? rates[RATE_FAILED(row)] : NAN, 2);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void overview_put_handlers(GString *out, struct overview *overview, const PGresult *counts)
{
    overview->viewed_ms = clock_ms();
    g_mutex_lock(&overview->lock);
    put_handlers(out, overview, counts);
    g_mutex_unlock(&overview->lock);
}

static void put_stages(GString *out, const struct overview *overview)
{
    const struct config *config = overview->entry->config;
    const struct status *status = overview->status ? overview->status : &(struct status){0};
    const char *sink = NULL;
    if (status->relay)
        sink = sink_kind_of(config)->uses_kafka ? "kafka" : "handlers";
    json_put_text(out, "sink", sink);
    put_texts(out, "topics", config ? config->inbox.topics : NULL);
    status_put_json(out, status);
    struct point now = point_of(overview->status, overview->rates);
    json_open(out, "rates", '{');
    for (enum series series = 0; series < SERIES_LAG; series++)
        json_put_decimal(out, series_names[series], now.values[series], 2);
    json_close(out, '}');
    put_handlers(out, overview, status->handlers);
}

void overview_put(GString *out, const char *name, struct overview *overview, bool in_detail)
{
    overview->viewed_ms = clock_ms();
    g_mutex_lock(&overview->lock);
    int64_t sampled_us = overview->sampled_us;
    int64_t checked_us = overview->checked_us;
    const struct problem *failure = overview->status ? NULL : problem_at(overview, 0);
    json_open(out, name, '{');
    json_put_text(out, "name", overview->entry->name);
    json_put_text(out, "health", sampled_us ? levels[worst_of(overview)] : "unknown");
    json_put_text(out, "sampled_at", sampled_us ? time_text(sampled_us).text : NULL);
    json_put_text(out, "checked_at", checked_us ? time_text(checked_us).text : NULL);
    json_put_text(out, "error", failure ? failure->what.text : NULL);
    json_open(out, "problems", '[');
    put_problems(out, overview, FINDING_FAILURE);
    put_problems(out, overview, FINDING_WARNING);
    json_close(out, ']');
    put_stages(out, overview);
    if (in_detail)
        history_put(out, overview->history, overview->history->len);
    else
        json_put_raw(out, NULL, slice_of(overview->short_history->str));
    json_close(out, '}');
    g_mutex_unlock(&overview->lock);
}

void overview_put_outline(GString *out, struct overview *overview)
{
    const struct config *config = overview->entry->config;
    /* Only the database knows of a relay on the defaults beside an inbox. */
    g_mutex_lock(&overview->lock);
    bool has_relay = overview->status && overview->status->relay;
    g_mutex_unlock(&overview->lock);
    json_open(out, NULL, '{');
    json_put_text(out, "name", overview->entry->name);
    json_put_bool(out, "relay", has_relay || (config && config_uses_relay(config)));
    json_put_bool(out, "inbox", config && config_uses_inbox(config));
    json_open(out, "handlers", '[');
    for (guint i = 0; config && i < config->handlers->len; i++)
        json_put_text(out, NULL, ((const struct handler_config *)config->handlers->pdata[i])->name);
    json_close(out, ']');
    json_close(out, '}');
}
