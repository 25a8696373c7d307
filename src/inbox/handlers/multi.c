#include "inbox/handlers/multi.h"

#include "base/clock.h"
#include "base/thread.h"

enum {
    STATUS_UNAUTHORIZED = 401,
    /* After a failed login, attempts fail alike for this long, which spares the token server. */
    LOGIN_PAUSE_MS = 500,
};

/* A request for a token, and the attempts that wait for it. */
struct login {
    struct endpoint *endpoint;
    struct transfer transfer;
    GQueue waiting;
    struct verdict failure;
    int64_t failed_ms; /* 0 while the request is under way */
};

struct multi {
    struct attempt_listener *listener;
    CURLM *handle;
    GThread *thread;
    GAsyncQueue *arrivals; /* of struct attempt */
    GHashTable *running;   /* from a CURL to its struct attempt */
    GHashTable *logins;    /* from a struct endpoint to its struct login */
};

static void end_transfer(struct multi *multi, struct transfer *transfer)
{
    curl_multi_remove_handle(multi->handle, transfer->easy);
    g_clear_pointer(&transfer->easy, curl_easy_cleanup);
}

static void start_transfer(struct multi *multi, struct attempt *attempt, const char *token)
{
    CURL *easy = curl_easy_init();
    if (attempt_prepare(attempt, easy)) {
        if (token) {
            curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
            curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, token);
        }
        if (curl_multi_add_handle(multi->handle, easy) == CURLM_OK) {
            g_hash_table_insert(multi->running, easy, attempt);
            return;
        }
        attempt_judge(attempt, CURLE_FAILED_INIT);
    }
    curl_easy_cleanup(easy);
    attempt_finish(attempt);
}

static void ask_for_token(struct multi *multi, struct login *login)
{
    login->failed_ms = 0;
    login->transfer.easy = curl_easy_init();
    endpoint_set_up(login->endpoint, &login->transfer);
    oauth_prepare(login->endpoint->oauth, login->transfer.easy);
    curl_easy_setopt(login->transfer.easy, CURLOPT_PRIVATE, login);
    curl_multi_add_handle(multi->handle, login->transfer.easy);
}

static void wait_for_token(struct multi *multi, struct attempt *attempt)
{
    struct login *login = g_hash_table_lookup(multi->logins, attempt->endpoint);
    if (!login) {
        login = g_new0(struct login, 1);
        login->endpoint = endpoint_ref(attempt->endpoint);
        g_hash_table_insert(multi->logins, login->endpoint, login);
    }
    if (login->failed_ms && clock_ms() - login->failed_ms < LOGIN_PAUSE_MS) {
        attempt->delivery->verdict = login->failure;
        attempt_finish(attempt);
        return;
    }
    g_queue_push_tail(&login->waiting, attempt);
    if (!login->transfer.easy)
        ask_for_token(multi, login);
}

static void start(struct multi *multi, struct attempt *attempt, bool is_first_try)
{
    const struct oauth *oauth = attempt->endpoint->oauth;
    const char *token = oauth ? oauth_token(oauth) : NULL;
    g_free(attempt->token);
    attempt->token = is_first_try ? g_strdup(token) : NULL;
    if (oauth && !token)
        wait_for_token(multi, attempt);
    else
        start_transfer(multi, attempt, token);
}

static void finish_login(struct multi *multi, struct login *login, CURLcode code)
{
    login->transfer.result = code;
    enum oauth_result result =
        endpoint_take_token(login->endpoint, &login->transfer, &login->failure);
    end_transfer(multi, &login->transfer);
    if (result == OAUTH_ASK_AGAIN) {
        ask_for_token(multi, login);
        return;
    }
    g_autofree char *token = g_strdup(oauth_token(login->endpoint->oauth));
    for (struct attempt *attempt; (attempt = g_queue_pop_head(&login->waiting));) {
        if (result == OAUTH_LOGGED_IN) {
            start_transfer(multi, attempt, token);
        } else {
            attempt->delivery->verdict = login->failure;
            attempt_finish(attempt);
        }
    }
    if (result == OAUTH_LOGGED_IN)
        g_hash_table_remove(multi->logins, login->endpoint);
    else
        login->failed_ms = clock_ms();
}

/* A token can be revoked before it runs out, so an attempt that is refused with a cached one is
 * sent once more with a new one. */
static void finish_transfer(struct multi *multi, struct attempt *attempt, CURLcode result)
{
    long status = 0;
    curl_easy_getinfo(attempt->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    attempt_judge(attempt, result);
    end_transfer(multi, &attempt->transfer);
    if (status != STATUS_UNAUTHORIZED || !attempt->token || multi->listener->closing) {
        attempt_finish(attempt);
        return;
    }
    oauth_forget(attempt->endpoint->oauth, attempt->token);
    attempt_release(attempt);
    start(multi, attempt, false);
}

static void finish_ended(struct multi *multi)
{
    for (const CURLMsg *message; (message = curl_multi_info_read(multi->handle, &(int){0}));) {
        struct attempt *attempt = NULL;
        struct login *login = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &login);
        if (g_hash_table_steal_extended(multi->running, message->easy_handle, NULL,
                                        (void **)&attempt))
            finish_transfer(multi, attempt, message->data.result);
        else
            finish_login(multi, login, message->data.result);
    }
}

static void cut_short(void *attempt)
{
    attempt_judge(attempt, CURLE_ABORTED_BY_CALLBACK);
    attempt_finish(attempt);
}

static void login_free(void *pointer)
{
    struct login *login = pointer;
    g_queue_clear_full(&login->waiting, cut_short);
    endpoint_unref(login->endpoint);
    g_free(login);
}

static void *run(void *context)
{
    struct multi *multi = context;
    while (!multi->listener->closing) {
        curl_multi_poll(multi->handle, NULL, 0, 60000, NULL);
        for (struct attempt *attempt; (attempt = g_async_queue_try_pop(multi->arrivals));)
            start(multi, attempt, true);
        curl_multi_perform(multi->handle, &(int){0});
        finish_ended(multi);
    }
    for (struct attempt *attempt; (attempt = g_async_queue_try_pop(multi->arrivals));)
        cut_short(attempt);
    GHashTableIter each;
    g_hash_table_iter_init(&each, multi->running);
    for (void *attempt; g_hash_table_iter_next(&each, NULL, &attempt);)
        finish_transfer(multi, attempt, CURLE_ABORTED_BY_CALLBACK);
    g_hash_table_iter_init(&each, multi->logins);
    for (void *login; g_hash_table_iter_next(&each, NULL, &login); g_hash_table_iter_remove(&each))
        end_transfer(multi, &((struct login *)login)->transfer);
    return NULL;
}

struct multi *multi_start(struct attempt_listener *listener)
{
    struct multi *multi = g_new(struct multi, 1);
    *multi = (struct multi){
        .listener = listener,
        .handle = curl_multi_init(),
        .arrivals = g_async_queue_new(),
        .running = g_hash_table_new(NULL, NULL),
        .logins = g_hash_table_new_full(NULL, NULL, NULL, login_free),
    };
    multi->thread = thread_start("sender", run, multi);
    return multi;
}

void multi_send(struct multi *multi, struct attempt *attempt)
{
    g_async_queue_push(multi->arrivals, attempt);
    curl_multi_wakeup(multi->handle);
}

void multi_stop(struct multi *multi)
{
    curl_multi_wakeup(multi->handle);
    g_thread_join(multi->thread);
    curl_multi_cleanup(multi->handle);
    g_async_queue_unref(multi->arrivals);
    g_hash_table_unref(multi->running);
    g_hash_table_unref(multi->logins);
    g_free(multi);
}
