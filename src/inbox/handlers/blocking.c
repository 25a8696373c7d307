#include "inbox/handlers/blocking.h"

#include "base/thread.h"

#include <sys/socket.h>

enum {
    GOODBYE_MS = 500, /* how long a transfer may go on once its outcome is known */
    IDLE_MS = 5000,
};

struct blocking {
    GAsyncQueue *arrivals; /* of struct attempt; this struct itself ends a thread */
    GPtrArray *threads;
    atomic_uint under_way;
};

/* A thread's handle, which holds its open connection. */
struct connection {
    CURL *easy;
    struct endpoint *endpoint; /* what it was opened with; NULL while there is none */
};

static void close_connection(struct connection *connection)
{
    if (!connection->easy)
        return;
    /* libcurl says goodbye, and would wait minutes for a server that does not answer it. */
    curl_socket_t socket = CURL_SOCKET_BAD;
    curl_easy_getinfo(connection->easy, CURLINFO_ACTIVESOCKET, &socket);
    if (socket != CURL_SOCKET_BAD)
        shutdown(socket, SHUT_RD);
    g_clear_pointer(&connection->easy, curl_easy_cleanup);
    g_clear_pointer(&connection->endpoint, endpoint_unref);
}

/* libcurl calls this each second, even in the wait for a goodbye, which its timeout leaves out. */
static int should_break_off(void *context, curl_off_t to_get G_GNUC_UNUSED,
                            curl_off_t got G_GNUC_UNUSED, curl_off_t to_send G_GNUC_UNUSED,
                            curl_off_t sent G_GNUC_UNUSED)
{
    struct attempt *attempt = context;
    int64_t now_us = g_get_monotonic_time();
    if (attempt->endpoint->kind->is_decided(attempt->call))
        attempt->deadline_us = MIN(attempt->deadline_us, now_us + GOODBYE_MS * 1000LL);
    return attempt->listener->closing || now_us > attempt->deadline_us;
}

/* Returns whether the attempt should be made again on a new connection: servers close one that was
 * idle, or that has carried enough mail, and say so only at the next command. */
static bool perform(struct attempt *attempt, struct connection *connection)
{
    if (connection->endpoint != attempt->endpoint)
        close_connection(connection);
    bool is_reused = connection->easy != NULL;
    if (!is_reused)
        *connection = (struct connection){curl_easy_init(), endpoint_ref(attempt->endpoint)};

    CURL *easy = connection->easy;
    CURLcode result = CURLE_OK;
    int64_t deadline_us = attempt->deadline_us;
    if (attempt_prepare(attempt, easy)) {
        curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, should_break_off);
        curl_easy_setopt(easy, CURLOPT_XFERINFODATA, attempt);
        curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
        result = curl_easy_perform(easy);
        attempt_judge(attempt, result);
    }
    attempt->deadline_us = deadline_us;
    bool was_stale =
        result != CURLE_OK && is_reused && attempt->endpoint->kind->failed_at_once(attempt->call);
    curl_easy_reset(easy);
    attempt_release(attempt);
    if (result != CURLE_OK)
        close_connection(connection);
    return was_stale && !attempt->listener->closing && g_get_monotonic_time() < deadline_us;
}

static void *run(void *context)
{
    struct blocking *blocking = context;
    struct connection connection = {0};
    for (;;) {
        void *next = g_async_queue_timeout_pop(blocking->arrivals, IDLE_MS * 1000LL);
        if (!next) {
            close_connection(&connection);
            next = g_async_queue_pop(blocking->arrivals);
        }
        if (next == blocking)
            break;
        if (perform(next, &connection))
            perform(next, &connection);
        blocking->under_way--;
        attempt_finish(next);
    }
    close_connection(&connection);
    return NULL;
}

struct blocking *blocking_new(void)
{
    struct blocking *blocking = g_new0(struct blocking, 1);
    blocking->arrivals = g_async_queue_new();
    blocking->threads = g_ptr_array_new();
    return blocking;
}

void blocking_send(struct blocking *blocking, struct attempt *attempt)
{
    if (++blocking->under_way > blocking->threads->len)
        g_ptr_array_add(blocking->threads, thread_start("sender", run, blocking));
    g_async_queue_push(blocking->arrivals, attempt);
}

void blocking_stop(struct blocking *blocking)
{
    for (guint i = 0; i < blocking->threads->len; i++)
        g_async_queue_push(blocking->arrivals, blocking);
    for (guint i = 0; i < blocking->threads->len; i++)
        g_thread_join(blocking->threads->pdata[i]);
    g_ptr_array_unref(blocking->threads);
    g_async_queue_unref(blocking->arrivals);
    g_free(blocking);
}
