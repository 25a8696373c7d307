#include "service/runner.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "base/stop.h"
#include "base/supervisor.h"
#include "base/text.h"
#include "base/thread.h"
#include "cleanup/halves.h"
#include "service/work.h"

/* A person may put things right with `init` or `recover`, and the process is not told of that. */
static const struct backoff retries = {.first_ms = 2000, .most_ms = 60000};

static void show_state(const struct runner *runner, bool failed)
{
    metric_set(metric_get(METRIC_GAUGE, "walpost_pipeline_failed",
                          "1 while the pipeline is stopped until a person acts.", NULL),
               failed);
    metric_set(metric_get(METRIC_GAUGE, "walpost_pipeline_misconfigured",
                          "1 while the pipeline's file had a mistake when it was last read.", NULL),
               runner->has_mistake);
}

struct runner *runner_new(const char *name, struct runner_shared *shared)
{
    struct runner *runner = g_new0(struct runner, 1);
    runner->shared = shared;
    runner->name = g_strdup(name);
    runner->pipeline = pipeline_new(name);
    return runner;
}

void runner_join(struct runner *runner)
{
    if (runner->thread)
        g_thread_join(g_steal_pointer(&runner->thread));
}

void runner_free(struct runner *runner)
{
    g_clear_pointer(&runner->config, config_free);
    g_clear_pointer(&runner->next_config, config_free);
    pipeline_unref(runner->pipeline);
    g_free(runner->name);
    g_free(runner);
}

/* A session (base/supervisor.h). A configuration with an inbox that sets no option of the relay may
 * still mean one with the defaults, which only the database can tell. */
static bool find_relay(void *pointer, struct health *health G_GNUC_UNUSED, struct error *err)
{
    struct runner *runner = pointer;
    GUARD(db_close) struct db *db = db_open(runner->config, DB_POOLED, err);
    if (!db)
        return false;
    db->keep_waiting = db_until_stop;
    runner->relays = halves_of(runner->config, db) & HALF_OUTBOX;
    if (!db_exec(db, err, "SELECT")) /* halves_of() takes a lost connection for a no */
        return false;
    return !runner->relays || slots_reserve(&runner->shared->slots, db, runner->config, err);
}

static bool run_work(struct runner *runner, struct error *err)
{
    const struct config *config = runner->config;
    struct work work = {
        .consumes = config->inbox.topics[0] || config->inbox.group,
        .samples = runner->shared->samples,
    };
    /* Without handlers, a consumer only stores records, for others to process. */
    work.processes = config_uses_inbox(config) && (config->handlers->len > 0 || !work.consumes ||
                                                   sink_kind_of(config)->runs_handlers);
    if (!work_check(config, &work, err))
        return false;
    runner->relays = false;
    if (!runner->leaves_slot && !supervise("postgres", find_relay, runner, err))
        return false;
    if (stop_requested())
        return true;
    work.relays = runner->relays;
    log_info("running%s%s%s", work.relays ? " relay" : "", work.consumes ? " consumer" : "",
             work.processes ? " handlers" : "");
    return work_run(config, &work, err);
}

static void *run(void *pointer)
{
    struct runner *runner = pointer;
    runner->ok = run_work(runner, &runner->failure);
    stop_request();
    runner->thread_ended = true;
    return NULL;
}

void runner_start_if_due(struct runner *runner)
{
    if (runner->thread || runner->removed)
        return;
    if (runner->next_config) {
        g_clear_pointer(&runner->config, config_free);
        runner->config = g_steal_pointer(&runner->next_config);
        runner->leaves_slot = runner->next_leaves_slot;
        runner->failures = 0;
    } else if (!runner->config || clock_ms() < runner->retry_ms) {
        return;
    }
    pipeline_unref(runner->pipeline);
    runner->pipeline = pipeline_new(runner->name);
    runner->thread_ended = false;
    runner->started_ms = clock_ms();

    struct pipeline *process = pipeline_enter(runner->pipeline);
    config_apply_to_log(runner->config);
    show_state(runner, false);
    runner->thread = thread_start("pipeline", run, runner);
    pipeline_enter(process);
}

void runner_stop(struct runner *runner)
{
    stop_request_of(runner->pipeline);
}

static void note_mistake(struct runner *runner, struct error mistake)
{
    bool has_config = runner->config || runner->next_config;
    if (!has_config)
        health_fail(&mistake);
    error_prefix(&mistake, has_config ? "keeps its last configuration" : "is not started");
    log_failure(LOG_ERROR, &mistake);
}

static void take_config(struct runner *runner, struct folder_entry *entry)
{
    runner->retry_ms = 0;
    bool is_stopping = runner->pipeline->stop_requested;
    if (runner->config && !is_stopping && config_equal(runner->config, entry->config) &&
        runner->leaves_slot == entry->leaves_slot)
        return;
    if (runner->thread && !is_stopping)
        log_info("its configuration has changed, so it restarts");
    g_clear_pointer(&runner->next_config, config_free);
    runner->next_config = g_steal_pointer(&entry->config);
    runner->next_leaves_slot = entry->leaves_slot;
    runner_stop(runner);
}

void runner_configure(struct runner *runner, struct folder_entry *entry)
{
    struct pipeline *process = pipeline_enter(runner->pipeline);
    runner->removed = false;
    runner->has_mistake = !entry->config;
    if (entry->config)
        take_config(runner, entry);
    else
        note_mistake(runner, entry->mistake);
    show_state(runner, !runner->thread);
    pipeline_enter(process);
}

bool runner_collect(struct runner *runner)
{
    if (!runner->thread || !runner->thread_ended)
        return false;
    runner_join(runner);
    return !runner->ok;
}

void runner_schedule_retry(struct runner *runner)
{
    int64_t now_ms = clock_ms();
    if (now_ms - runner->started_ms > retries.most_ms)
        runner->failures = 0;
    int64_t delay_ms = backoff_delay_ms(retries, ++runner->failures, g_random_double());
    runner->retry_ms = now_ms + delay_ms;

    struct pipeline *process = pipeline_enter(runner->pipeline);
    health_fail(&runner->failure);
    show_state(runner, true);
    struct error line = runner->failure;
    error_prefix(&line, "has stopped, and tries again in %s", duration_text(delay_ms).text);
    log_failure(LOG_ERROR, &line);
    pipeline_enter(process);
}
