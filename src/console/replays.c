#include "console/replays.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/pipeline.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/thread.h"
#include "console/actions.h"
#include "console/console.h"
#include "console/request.h"
#include "relay/replay_check.h"

#include <event2/http.h>

/* For each pipeline. */
enum {
    MOST_KEPT = 20
};

struct run {
    int64_t id, action_number;
    const struct config *config;
    char *filter;
    struct replay replay;
    int64_t total; /* -1 where no dry run has counted it */
    struct pipeline *pipeline;
    GThread *thread;
    int64_t started_us;
    /* Set last. Until then, the run's thread owns what follows. */
    _Atomic int64_t ended_us;
    bool ok;
    struct error failure;
};

struct replays {
    GMutex lock;
    GPtrArray *runs; /* of struct run, oldest first */
    int64_t last_id;
};

static void run_free(void *pointer)
{
    struct run *run = pointer;
    stop_request_of(run->pipeline);
    g_clear_pointer(&run->thread, g_thread_join);
    pipeline_unref(run->pipeline);
    struct replay *replay = &run->replay;
    g_free(replay->since);
    g_free(replay->before);
    g_free(replay->tables);
    g_free(replay->to_topic);
    g_strfreev(replay->topics);
    g_strfreev(replay->types);
    g_strfreev(replay->ids);
    g_free(run->filter);
    g_free(run);
}

struct replays *replays_new(void)
{
    struct replays *replays = g_new0(struct replays, 1);
    g_mutex_init(&replays->lock);
    replays->runs = g_ptr_array_new_with_free_func(run_free);
    return replays;
}

void replays_free(struct replays *replays)
{
    g_ptr_array_unref(replays->runs);
    g_mutex_clear(&replays->lock);
    g_free(replays);
}

static void record_end(const struct run *run)
{
    struct error err;
    GUARD(db_close) struct db *db = db_open(run->config, DB_POOLED, &err);
    if (!db)
        return;
    db->timeout_ms = ROUTE_TIMEOUT_MS;
    g_autofree char *result =
        g_strdup_printf("{\"count\":%s}", number_text(run->replay.published).text);
    actions_note_end(db, run->pipeline->name, run->action_number, result,
                     run->ok ? NULL : run->failure.text);
}

static void *run_replay(void *pointer)
{
    struct run *run = pointer;
    struct replay *replay = &run->replay;
    config_apply_to_log(run->config);
    run->ok = replay_run(run->config, replay, &run->failure) &&
              replay_check_result(replay, &run->failure);
    log_info("%s %s", replay->dry_run ? "would replay" : "replayed",
             count_text(replay->published, "event").text);
    if (!run->ok)
        log_failure(LOG_WARNING, &run->failure);
    run->ended_us = g_get_real_time();
    record_end(run);
    return NULL;
}

static const char *state_of(const struct run *run, bool has_ended)
{
    bool is_stopped = run->pipeline->stop_requested;
    if (!has_ended)
        return is_stopped ? "stopping" : "running";
    if (run->ok)
        return "done";
    return is_stopped ? "stopped" : "failed";
}

static void put_run(GString *out, const char *name, const struct run *run)
{
    int64_t ended_us = run->ended_us;
    const char *state = state_of(run, ended_us != 0);
    bool failed = g_str_equal(state, "failed");
    json_open(out, name, '{');
    json_put_number(out, "id", run->id);
    json_put_bool(out, "dry_run", run->replay.dry_run);
    json_put_raw(out, "filter", slice_of(run->filter));
    json_put_text(out, "state", state);
    json_put_number(out, "count", run->replay.published);
    json_put_raw(out, "total", slice_of(run->total < 0 ? NULL : number_text(run->total).text));
    json_put_number(out, "refused", ended_us ? run->replay.refused : 0);
    json_put_text(out, "started_at", time_text(run->started_us).text);
    json_put_text(out, "ended_at", ended_us ? time_text(ended_us).text : NULL);
    json_put_text(out, "error", failed ? run->failure.text : NULL);
    json_put_text(out, "hint", failed && *run->failure.hint ? run->failure.hint : NULL);
    json_close(out, '}');
}

static struct run *run_new(const struct request *request)
{
    struct run *run = g_new0(struct run, 1);
    run->config = request->config;
    run->filter = request_json(request, "dry_run");
    run->total = -1;
    run->pipeline = pipeline_new(request->pipeline);
    run->started_us = g_get_real_time();
    struct replay *replay = &run->replay;
    replay->is_quiet = true;
    replay->since = g_strdup(request_text(request, "since"));
    replay->before = g_strdup(request_text(request, "before"));
    replay->tables = g_strdup(request_text(request, "table"));
    replay->to_topic = g_strdup(request_text(request, "to_topic"));
    replay->topics = g_strdupv(request_list(request, "topic"));
    replay->types = g_strdupv(request_list(request, "type"));
    replay->ids = g_strdupv(request_list(request, "id"));
    return run;
}

/* Looks through the pipeline's earlier runs, for one that is in the way and for the total. */
static bool make_room(GPtrArray *runs, struct run *run, struct error *err)
{
    int kept = 0;
    for (guint i = runs->len; i-- > 0;) {
        const struct run *earlier = runs->pdata[i];
        if (earlier->config != run->config)
            continue;
        if (!earlier->ended_us) {
            error_set(err, ERROR_OPERATOR, "a replay of this pipeline is still running");
            return FAIL_HINT(err, "wait for its end, or stop it");
        }
        if (run->total < 0 && earlier->replay.dry_run && earlier->ok &&
            g_str_equal(earlier->filter, run->filter))
            run->total = earlier->replay.published;
        if (++kept >= MOST_KEPT)
            g_ptr_array_remove_index(runs, i);
    }
    return true;
}

static bool start(struct request *request, struct error *err)
{
    struct replays *replays = request->console->replays;
    struct run *run = run_new(request);
    g_autoptr(GMutexLocker) lock G_GNUC_UNUSED = g_mutex_locker_new(&replays->lock);
    if (!request_bool(request, "dry_run", &run->replay.dry_run, err) ||
        !replay_check_flags(&run->replay, request_text(request, "from"),
                            request_text(request, "to"), err) ||
        !make_room(replays->runs, run, err)) {
        run_free(run);
        return false;
    }
    run->id = ++replays->last_id;
    run->action_number = request->action_number;
    request->action_number = 0;
    g_ptr_array_add(replays->runs, run);
    put_run(request->reply, "replay", run);
    struct pipeline *process = pipeline_enter(run->pipeline);
    run->thread = thread_start("replay", run_replay, run);
    pipeline_enter(process);
    return true;
}

static bool list(struct request *request, struct error *err G_GNUC_UNUSED)
{
    struct replays *replays = request->console->replays;
    g_mutex_lock(&replays->lock);
    json_open(request->reply, "replays", '[');
    for (guint i = replays->runs->len; i-- > 0;) {
        const struct run *run = replays->runs->pdata[i];
        if (run->config == request->config)
            put_run(request->reply, NULL, run);
    }
    json_close(request->reply, ']');
    g_mutex_unlock(&replays->lock);
    return true;
}

static bool show_or_stop(struct request *request, bool stops, struct error *err)
{
    struct replays *replays = request->console->replays;
    g_autoptr(GMutexLocker) lock G_GNUC_UNUSED = g_mutex_locker_new(&replays->lock);
    for (guint i = 0; i < replays->runs->len; i++) {
        const struct run *run = replays->runs->pdata[i];
        if (run->config != request->config ||
            !g_str_equal(number_text(run->id).text, request_text(request, "replay")))
            continue;
        if (stops && !run->ended_us)
            stop_request_of(run->pipeline);
        put_run(request->reply, "replay", run);
        return true;
    }
    request->status = HTTP_NOTFOUND;
    error_set(err, ERROR_CONFIG, "there is no such replay");
    return FAIL_HINT(err, "the console knows the last %d since its start", MOST_KEPT);
}

static bool show(struct request *request, struct error *err)
{
    return show_or_stop(request, false, err);
}

static bool stop(struct request *request, struct error *err)
{
    return show_or_stop(request, true, err);
}

const struct route replay_routes[] = {
    {"GET", "/api/pipelines/{pipeline}/replays", list, .is_instant = true},
    {"POST", "/api/pipelines/{pipeline}/replays", start,
     "dry_run since before from to id[] topic[] type[] table to_topic", "replay"},
    {"GET", "/api/pipelines/{pipeline}/replays/{replay}", show, .is_instant = true},
    {"POST", "/api/pipelines/{pipeline}/replays/{replay}/stop", stop, .action = "stop replay",
     .is_urgent = true},
    {0},
};
