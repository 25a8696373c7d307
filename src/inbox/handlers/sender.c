#include "inbox/handlers/sender.h"

#include "base/thread.h"
#include "inbox/handlers/endpoint.h"

#include <stdatomic.h>

enum {
    GOODBYE_MS = 500, /* how long a transfer may go on once its outcome is known */
};

struct sender {
    GHashTable *states; /* of each handler's kind, by struct handler_config */
    sender_done_fn *done;
    void *context;
    atomic_bool closing;

    /* Transfers that never block share one thread, and their connections. */
    CURLM *multi;
    GThread *multi_thread;
    GAsyncQueue *arrivals; /* of struct delivery */
    GThreadPool *blocking_threads;
};

struct attempt {
    struct sender *sender;
    struct delivery *delivery;
    int64_t started_us, deadline_us;
    CURL *easy;
    void *call; /* the kind's; NULL where no message could be made */
    char reason[CURL_ERROR_SIZE];
};

static void report(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    curl_easy_cleanup(attempt->easy);
    if (attempt->call)
        handler_kind_of(delivery->handler)->release(attempt->call);
    delivery->duration_us = g_get_monotonic_time() - attempt->started_us;
    attempt->sender->done(attempt->sender->context, delivery);
    g_free(attempt);
}

/* Returns NULL, with the delivery reported as dead, where the event yields no message. */
static struct attempt *begin(struct sender *sender, struct delivery *delivery)
{
    struct attempt *attempt = g_new0(struct attempt, 1);
    *attempt = (struct attempt){sender, delivery, g_get_monotonic_time()};
    attempt->easy = endpoint_connection(delivery->handler, attempt->reason);
    curl_easy_setopt(attempt->easy, CURLOPT_PRIVATE, attempt);

    const struct inbox_event *event = &delivery->event;
    FIELDS_GUARD struct fields fields = {.id = event->token,
                                         .type = event->type,
                                         .key = event->key,
                                         .topic = event->topic,
                                         .source = event->source,
                                         .payload = event->payload,
                                         .headers = event->headers};
    const void *state = g_hash_table_lookup(sender->states, delivery->handler);
    delivery->verdict = (struct verdict){.outcome = OUTCOME_DEAD};
    attempt->call = handler_kind_of(delivery->handler)
                        ->prepare(state, &fields, attempt->easy, &delivery->verdict.why);
    if (attempt->call)
        return attempt;
    report(attempt);
    return NULL;
}

static void finish(struct attempt *attempt, CURLcode result)
{
    const struct handler_config *handler = attempt->delivery->handler;
    struct verdict *verdict = &attempt->delivery->verdict;
    *verdict = (struct verdict){.outcome = result == CURLE_OK ? OUTCOME_DONE : OUTCOME_RETRY};
    if (result == CURLE_ABORTED_BY_CALLBACK && attempt->sender->closing)
        error_set(&verdict->why, ERROR_TRANSIENT, "the attempt was cut short by a stop");
    else if (result == CURLE_ABORTED_BY_CALLBACK)
        endpoint_explain(handler, CURLE_OPERATION_TIMEDOUT, "", &verdict->why);
    else if (result != CURLE_OK)
        endpoint_explain(handler, result, attempt->reason, &verdict->why);
    handler_kind_of(handler)->judge(attempt->call, attempt->easy, result, verdict);
    report(attempt);
}

/* libcurl calls this each second, even in the wait for a goodbye, which its timeout leaves out. */
static int should_break_off(void *context, curl_off_t to_get G_GNUC_UNUSED,
                            curl_off_t got G_GNUC_UNUSED, curl_off_t to_send G_GNUC_UNUSED,
                            curl_off_t sent G_GNUC_UNUSED)
{
    struct attempt *attempt = context;
    int64_t now_us = g_get_monotonic_time();
    if (handler_kind_of(attempt->delivery->handler)->is_decided(attempt->call))
        attempt->deadline_us = MIN(attempt->deadline_us, now_us + GOODBYE_MS * 1000LL);
    return attempt->sender->closing || now_us > attempt->deadline_us;
}

static void run_blocking(void *delivery, void *sender)
{
    struct attempt *attempt = begin(sender, delivery);
    if (!attempt)
        return;
    attempt->deadline_us = attempt->started_us + attempt->delivery->handler->timeout_ms * 1000;
    curl_easy_setopt(attempt->easy, CURLOPT_XFERINFOFUNCTION, should_break_off);
    curl_easy_setopt(attempt->easy, CURLOPT_XFERINFODATA, attempt);
    curl_easy_setopt(attempt->easy, CURLOPT_NOPROGRESS, 0L);
    /* So that the goodbye is part of the transfer, where it can be broken off. */
    curl_easy_setopt(attempt->easy, CURLOPT_FORBID_REUSE, 1L);
    finish(attempt, curl_easy_perform(attempt->easy));
}

static void add_arrivals(struct sender *sender, GHashTable *running)
{
    for (struct delivery *delivery; (delivery = g_async_queue_try_pop(sender->arrivals));) {
        struct attempt *attempt = begin(sender, delivery);
        if (attempt && curl_multi_add_handle(sender->multi, attempt->easy) == CURLM_OK)
            g_hash_table_add(running, attempt);
        else if (attempt)
            finish(attempt, CURLE_FAILED_INIT);
    }
}

static void finish_ended(struct sender *sender, GHashTable *running)
{
    for (const CURLMsg *message; (message = curl_multi_info_read(sender->multi, &(int){0}));) {
        CURLcode result = message->data.result;
        struct attempt *attempt = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &attempt);
        curl_multi_remove_handle(sender->multi, attempt->easy);
        g_hash_table_remove(running, attempt);
        finish(attempt, result);
    }
}

static void cut_short(void *key, void *value G_GNUC_UNUSED, void *multi)
{
    struct attempt *attempt = key;
    curl_multi_remove_handle(multi, attempt->easy);
    finish(attempt, CURLE_ABORTED_BY_CALLBACK);
}

static void *run_multi(void *context)
{
    struct sender *sender = context;
    g_autoptr(GHashTable) running = g_hash_table_new(NULL, NULL);
    while (!sender->closing) {
        curl_multi_poll(sender->multi, NULL, 0, 60000, NULL);
        add_arrivals(sender, running);
        curl_multi_perform(sender->multi, &(int){0});
        finish_ended(sender, running);
    }
    add_arrivals(sender, running);
    g_hash_table_foreach(running, cut_short, sender->multi);
    return NULL;
}

static void close_state(void *handler, void *state, void *unused G_GNUC_UNUSED)
{
    handler_kind_of(handler)->close(state);
}

static void close_states(GHashTable *states)
{
    g_hash_table_foreach(states, close_state, NULL);
    g_hash_table_unref(states);
}

static GHashTable *open_states(const struct config *config, struct error *err)
{
    GHashTable *states = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < config->handlers->len; i++) {
        struct handler_config *handler = config->handlers->pdata[i];
        if (!handler_kind_of(handler))
            continue;
        void *state = endpoint_open(handler, err);
        if (!state) {
            close_states(states);
            return NULL;
        }
        g_hash_table_insert(states, handler, state);
    }
    return states;
}

bool sender_check(const struct config *config, struct error *err)
{
    GHashTable *states = open_states(config, err);
    if (!states)
        return false;
    close_states(states);
    return true;
}

struct sender *sender_open(const struct config *config, sender_done_fn *done, void *context,
                           struct error *err)
{
    GHashTable *states = open_states(config, err);
    if (!states)
        return NULL;
    struct sender *sender = g_new0(struct sender, 1);
    sender->states = states;
    sender->done = done;
    sender->context = context;
    sender->multi = curl_multi_init();
    sender->arrivals = g_async_queue_new();
    sender->blocking_threads = g_thread_pool_new(run_blocking, sender, -1, FALSE, NULL);
    sender->multi_thread = thread_start("sender", run_multi, sender);
    return sender;
}

void sender_close(struct sender *sender)
{
    sender->closing = true;
    curl_multi_wakeup(sender->multi);
    g_thread_join(sender->multi_thread);
    g_thread_pool_free(sender->blocking_threads, FALSE, TRUE);
    g_async_queue_unref(sender->arrivals);
    curl_multi_cleanup(sender->multi);
    close_states(sender->states);
    g_free(sender);
}

int sender_concurrency(const struct handler_config *handler)
{
    return handler->concurrency ? (int)handler->concurrency : handler_kind_of(handler)->concurrency;
}

void sender_send(struct sender *sender, struct delivery *delivery)
{
    if (handler_kind_of(delivery->handler)->blocks) {
        g_thread_pool_push(sender->blocking_threads, delivery, NULL);
    } else {
        g_async_queue_push(sender->arrivals, delivery);
        curl_multi_wakeup(sender->multi);
    }
}
