#include "inbox/transfers.h"

#include <stdatomic.h>

struct transfers {
    CURLM *multi;
    GHashTable *in_multi; /* of CURL */
    GThreadPool *threads;
    GAsyncQueue *done; /* of struct ending, from the threads */
    atomic_bool closing;
};

struct ending {
    CURL *easy;
    CURLcode result;
};

/* libcurl calls this about once a second, also while it blocks. */
static int should_break_off(void *context, curl_off_t to_get G_GNUC_UNUSED,
                            curl_off_t got G_GNUC_UNUSED, curl_off_t to_send G_GNUC_UNUSED,
                            curl_off_t sent G_GNUC_UNUSED)
{
    return ((struct transfers *)context)->closing;
}

static void end_aside(struct transfers *transfers, CURL *easy, CURLcode result)
{
    g_async_queue_push(transfers->done,
                       g_memdup2(&(struct ending){easy, result}, sizeof(struct ending)));
    transfers_wake(transfers);
}

static void run_alone(void *easy, void *transfers)
{
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, should_break_off);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfers);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    /* Else the goodbye to the server would block whoever frees the handle. */
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    end_aside(transfers, easy, curl_easy_perform(easy));
}

struct transfers *transfers_new(void)
{
    struct transfers *transfers = g_new0(struct transfers, 1);
    transfers->multi = curl_multi_init();
    transfers->in_multi = g_hash_table_new(NULL, NULL);
    transfers->threads = g_thread_pool_new(run_alone, transfers, -1, FALSE, NULL);
    transfers->done = g_async_queue_new_full(g_free);
    return transfers;
}

void transfers_free(struct transfers *transfers)
{
    transfers->closing = true;
    g_thread_pool_free(transfers->threads, TRUE, TRUE);
    g_async_queue_unref(transfers->done);
    GHashTableIter each;
    g_hash_table_iter_init(&each, transfers->in_multi);
    for (void *easy; g_hash_table_iter_next(&each, &easy, NULL);)
        curl_multi_remove_handle(transfers->multi, easy);
    g_hash_table_unref(transfers->in_multi);
    curl_multi_cleanup(transfers->multi);
    g_free(transfers);
}

void transfers_start(struct transfers *transfers, CURL *easy, bool blocks)
{
    if (blocks)
        g_thread_pool_push(transfers->threads, easy, NULL);
    else if (curl_multi_add_handle(transfers->multi, easy) == CURLM_OK)
        g_hash_table_add(transfers->in_multi, easy);
    else
        end_aside(transfers, easy, CURLE_FAILED_INIT);
}

bool transfers_turn(struct transfers *transfers, struct curl_waitfd *fds, unsigned fd_count,
                    int timeout_ms, struct error *err)
{
    CURLMcode code = curl_multi_poll(transfers->multi, fds, fd_count, timeout_ms, NULL);
    if (code == CURLM_OK)
        code = curl_multi_perform(transfers->multi, &(int){0});
    return code == CURLM_OK ||
           FAIL(err, ERROR_TRANSIENT, "could not run transfers: %s", curl_multi_strerror(code));
}

void transfers_wake(struct transfers *transfers)
{
    curl_multi_wakeup(transfers->multi);
}

CURL *transfers_next_done(struct transfers *transfers, CURLcode *result)
{
    g_autofree struct ending *ending = g_async_queue_try_pop(transfers->done);
    if (ending) {
        *result = ending->result;
        return ending->easy;
    }
    const CURLMsg *message = curl_multi_info_read(transfers->multi, &(int){0});
    if (!message)
        return NULL;
    CURL *easy = message->easy_handle;
    *result = message->data.result;
    curl_multi_remove_handle(transfers->multi, easy);
    g_hash_table_remove(transfers->in_multi, easy);
    return easy;
}
