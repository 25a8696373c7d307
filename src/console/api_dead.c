#include "base/json.h"
#include "base/pipeline.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/thread.h"
#include "console/api_events.h"
#include "ops/dead/browse.h"

#include <poll.h>

static struct letters *open_chosen(const struct request *request, struct error *err)
{
    struct event_filter filter;
    if (!request_filter(request, &filter, err))
        return NULL;
    GUARD(letters_close)
    struct letters *letters = letters_open(request->config, ROUTE_TIMEOUT_MS, err);
    if (!letters || !letters_choose(letters, &(struct letters_choice){.filter = &filter}, err))
        return NULL;
    if (request_list(request, "ref"))
        letters_narrow_to_refs(letters, request_list(request, "ref"));
    if (request_text(request, "group"))
        letters_narrow_to_group(letters, request_text(request, "group"), request->hides_payloads);
    return g_steal_pointer(&letters);
}

static bool list(struct request *request, struct error *err)
{
    struct page page;
    if (!request_page(request, &page, err))
        return false;
    GUARD(letters_close) struct letters *letters = open_chosen(request, err);
    return letters &&
           letters_put_page(letters, &page, request->hides_payloads, request->reply, err);
}

static bool list_groups(struct request *request, struct error *err)
{
    GUARD(letters_close) struct letters *letters = open_chosen(request, err);
    return letters && letters_put_groups(letters, request->hides_payloads, request->reply, err);
}

static bool count(struct request *request, struct error *err)
{
    GUARD(letters_close) struct letters *letters = open_chosen(request, err);
    return letters && letters_put_count(letters, request->reply, err);
}

static struct letters *open_confirmed(const struct request *request, struct error *err)
{
    int64_t confirmed = 0;
    if (!request_count(request, &confirmed, err))
        return NULL;
    GUARD(letters_close) struct letters *letters = open_chosen(request, err);
    if (!letters)
        return NULL;
    letters->db->timeout_ms = ACTION_TIMEOUT_MS;
    return letters_confirm(letters, confirmed, err) ? g_steal_pointer(&letters) : NULL;
}

/* Stops `pipeline` at the time limit, or when the console stops. */
static void *stop_in_time(void *pointer)
{
    struct pipeline *pipeline = pointer;
    struct pollfd stops[] = {{pipeline->stop_fd, POLLIN}, {stop_fd(), POLLIN}};
    poll(stops, G_N_ELEMENTS(stops), ACTION_TIMEOUT_MS);
    stop_request_of(pipeline);
    return NULL;
}

/* A retry waits for Kafka until it is stopped, so it runs as a pipeline of its own. */
static bool retry_in_time(const struct request *request, struct letters *letters,
                          struct retried *retried, struct error *err)
{
    struct pipeline *pipeline = pipeline_new(request->pipeline);
    GThread *timer = thread_start("time limit", stop_in_time, pipeline);
    struct pipeline *process = pipeline_enter(pipeline);
    config_apply_to_log(request->config);
    bool ok = letters_retry(letters, retried, err);
    /* With relay.on_bad_event = stop, the failure gives an event's reason. */
    if (!ok && request->hides_payloads && err->kind != ERROR_TRANSIENT) {
        log_failure(LOG_ERROR, err);
        error_set(err, ERROR_FAILED, "the retry failed, for a reason that is in the console's log");
    }
    if (stop_requested()) {
        ok = FAIL(err, ERROR_TRANSIENT, "the retry was stopped after %s",
                  duration_text(ACTION_TIMEOUT_MS).text);
        error_hint(err,
                   "Kafka may be away. The others are still dead letters, and `walpost dead retry`"
                   " has no time limit");
    }
    stop_request();
    pipeline_enter(process);
    g_thread_join(timer);
    pipeline_unref(pipeline);
    return ok;
}

static bool retry(struct request *request, struct error *err)
{
    GUARD(letters_close) struct letters *letters = open_confirmed(request, err);
    if (!letters)
        return false;
    struct retried retried = {0};
    if (!retry_in_time(request, letters, &retried, err))
        return FAIL_PREFIX(err, "%s retried, and then",
                           count_text(retried.published + retried.pending, "dead letter").text);
    json_put_number(request->reply, "count", retried.published + retried.pending + retried.refused);
    json_put_number(request->reply, "published", retried.published);
    json_put_number(request->reply, "pending", retried.pending);
    json_put_number(request->reply, "refused", retried.refused);
    return true;
}

static bool discard(struct request *request, struct error *err)
{
    GUARD(letters_close) struct letters *letters = open_confirmed(request, err);
    int64_t discarded = 0;
    if (!letters || !letters_discard(letters, &discarded, err))
        return false;
    json_put_number(request->reply, "count", discarded);
    return true;
}

#define FILTER "ref[] group handler[] type[] topic[] key[] error since before"

const struct route dead_routes[] = {
    {"GET", "/api/pipelines/{pipeline}/dead", list, FILTER " limit cursor"},
    {"GET", "/api/pipelines/{pipeline}/dead/groups", list_groups, FILTER},
    {"GET", "/api/pipelines/{pipeline}/dead/count", count, FILTER},
    {"POST", "/api/pipelines/{pipeline}/dead/retry", retry, FILTER " count", "dead retry"},
    {"POST", "/api/pipelines/{pipeline}/dead/discard", discard, FILTER " count", "dead discard"},
    {0},
};
