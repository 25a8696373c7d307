#include "kafka/token_renewal.h"

#include "base/backoff.h"
#include "base/log.h"
#include "base/thread.h"
#include "config/rotation.h"
#include "login/kafka.h"

static const struct backoff retries = {.first_ms = 250, .most_ms = 10000};

/* The wall clock may jump, as after a suspension, so no wait is longer than this. */
enum {
    MOST_WAIT_MS = 3600 * 1000
};

struct token_renewal {
    rd_kafka_t *client;
    struct config *reread; /* NULL while no file has changed */
    struct kafka_login login;
    GThread *thread;
    atomic_bool stopping;
    GAsyncQueue *wake_up;
};

static bool hand_over(const struct token_renewal *renewal, const struct kafka_token *token,
                      struct error *err)
{
    /* Names and values in turn. */
    const char *written = renewal->login.extensions;
    g_auto(GStrv) extensions = g_regex_split_simple("\\s*[,=]\\s*", written ? written : "", 0, 0);
    char reason[256];
    if (rd_kafka_oauthbearer_set_token(renewal->client, token->value, token->expires_ms, "walpost",
                                       (const char **)extensions, g_strv_length(extensions), reason,
                                       sizeof reason))
        return FAIL(err, ERROR_TRANSIENT, "%s", reason);
    return true;
}

static void *run(void *context)
{
    struct token_renewal *renewal = context;
    int64_t valid_until_ms = 0;
    for (int64_t failures = 0; !renewal->stopping;) {
        struct kafka_token token = {0};
        struct error err;
        bool ok = login_kafka_token(&renewal->login, &renewal->stopping, &token, &err) &&
                  hand_over(renewal, &token, &err);
        g_free(token.value);
        int64_t now_ms = g_get_real_time() / 1000;
        failures = ok ? 0 : failures + 1;
        if (ok) {
            valid_until_ms = token.expires_ms;
        } else if (now_ms >= valid_until_ms) {
            g_autofree char *cause = g_strjoin("; ", err.text, *err.hint ? err.hint : NULL, NULL);
            rd_kafka_oauthbearer_set_token_failure(renewal->client, cause);
        } else if (failures == 1 && !renewal->stopping) {
            error_prefix(&err, "could not renew the Kafka token, retrying");
            log_failure(LOG_WARNING, &err);
        }
        int64_t wait_ms =
            ok ? token.renew_ms - now_ms : backoff_delay_ms(retries, failures, g_random_double());
        g_async_queue_timeout_pop(renewal->wake_up,
                                  (guint64)CLAMP(wait_ms, 0, MOST_WAIT_MS) * 1000);
    }
    return NULL;
}

struct token_renewal *token_renewal_start(const struct config *config, rd_kafka_t *client)
{
    struct kafka_login login = kafka_login_of(config);
    if (!kafka_login_has_source(&login))
        return NULL;
    struct token_renewal *renewal = g_new(struct token_renewal, 1);
    *renewal = (struct token_renewal){client, .login = login, .wake_up = g_async_queue_new()};
    struct error invalid;
    if (config_revision(config, "kafka") > 0 && (renewal->reread = config_reread(config, &invalid)))
        renewal->login = kafka_login_of(renewal->reread);
    renewal->thread = thread_start("kafka-token", run, renewal);
    return renewal;
}

void token_renewal_stop(struct token_renewal *renewal)
{
    if (!renewal)
        return;
    renewal->stopping = true;
    g_async_queue_push(renewal->wake_up, renewal);
    g_thread_join(renewal->thread);
    g_async_queue_unref(renewal->wake_up);
    g_clear_pointer(&renewal->reread, config_free);
    g_free(renewal);
}
