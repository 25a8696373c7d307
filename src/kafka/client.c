#include "kafka/client.h"

#include "base/log.h"
#include "base/thread.h"
#include "config/kafka.h"
#include "config/rotation.h"

#include <sys/prctl.h>

enum {
    DESTROY_WAIT_MS = 2000,
    MAIN_THREAD_SLACK_NS = 5000000,
    USUAL_SLACK_NS = 50000,
};

static void log_line(const rd_kafka_t *client G_GNUC_UNUSED, int level G_GNUC_UNUSED,
                     const char *facility, const char *text)
{
    log_debug("librdkafka %s: %s", facility, text);
}

static bool apply_current_files(const struct config *config, rd_kafka_conf_t *conf,
                                struct error *err)
{
    if (config_revision(config, "kafka") == 0)
        return kafka_config_apply(config, conf, err);
    GUARD(config_free) struct config *current = config_reread(config, err);
    if (current && kafka_config_apply(current, conf, err))
        return true;
    err->kind = ERROR_TRANSIENT;
    return false;
}

rd_kafka_conf_t *kafka_conf_new(const struct config *config, const char *const *defaults,
                                struct error *err)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(conf, log_line);
    static const char *const shared[] = {
        "client.id",
        "walpost",
        "socket.nagle.disable",
        "true",
        "socket.keepalive.enable",
        "true",
        "reconnect.backoff.max.ms",
        "2000",
        "log.queue",
        "true",
        NULL,
    };
    for (const char *const *pair = shared; *pair; pair += 2)
        rd_kafka_conf_set(conf, pair[0], pair[1], NULL, 0);
    for (const char *const *pair = defaults; pair && *pair; pair += 2) {
        char reason[256];
        if (rd_kafka_conf_set(conf, pair[0], pair[1], reason, sizeof reason) != RD_KAFKA_CONF_OK)
            g_error("%s", reason);
    }
    if (apply_current_files(config, conf, err))
        return conf;
    rd_kafka_conf_destroy(conf);
    return NULL;
}

/* Before 2.4, librdkafka's main thread rounds each timer's wait down to a millisecond and spins
 * through the rest, which is most of what an idle client costs. Waking late spares it that. The
 * broker threads would inherit the slack. */
static rd_kafka_resp_err_t set_timer_slack(rd_kafka_t *client G_GNUC_UNUSED,
                                           rd_kafka_thread_type_t type,
                                           const char *name G_GNUC_UNUSED,
                                           void *unused G_GNUC_UNUSED)
{
    prctl(PR_SET_TIMERSLACK, type == RD_KAFKA_THREAD_MAIN ? MAIN_THREAD_SLACK_NS : USUAL_SLACK_NS);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t watch_threads(rd_kafka_t *client, const rd_kafka_conf_t *conf,
                                         void *unused G_GNUC_UNUSED, char *reason G_GNUC_UNUSED,
                                         size_t reason_size G_GNUC_UNUSED)
{
    /* Each transaction waits for a timer of that thread. The size counts the NUL. */
    size_t id_size = 0;
    rd_kafka_conf_get(conf, "transactional.id", NULL, &id_size);
    if (rd_kafka_version() >= 0x02040000 || id_size > 1)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    return rd_kafka_interceptor_add_on_thread_start(client, "walpost", set_timer_slack, NULL);
}

rd_kafka_t *kafka_client_new(const struct config *config, rd_kafka_type_t type,
                             rd_kafka_conf_t *conf, struct token_renewal **renewal,
                             struct error *err)
{
    char reason[512];
    rd_kafka_conf_interceptor_add_on_new(conf, "walpost", watch_threads, NULL);
    rd_kafka_t *client = rd_kafka_new(type, conf, reason, sizeof reason);
    if (!client) {
        rd_kafka_conf_destroy(conf);
        error_set(err, config_revision(config, "kafka") > 0 ? ERROR_TRANSIENT : ERROR_CONFIG,
                  "[kafka]: %s", reason);
        return NULL;
    }
    rd_kafka_set_log_queue(client, NULL);
    *renewal = token_renewal_start(config, client);
    return client;
}

struct destruction {
    rd_kafka_t *client;
    GAsyncQueue *done;
};

static void *destroy(void *context)
{
    g_autofree struct destruction *destruction = context;
    rd_kafka_destroy_flags(destruction->client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    g_async_queue_push(destruction->done, destruction->done);
    g_async_queue_unref(destruction->done);
    return NULL;
}

/* librdkafka waits for its threads, and one of them may be resolving a name, or in version 2.0.2 be
 * waiting for ever for a partition of a deleted topic. */
void kafka_consumer_destroy(rd_kafka_t *client, struct token_renewal *renewal)
{
    token_renewal_stop(renewal);
    g_autoptr(GAsyncQueue) done = g_async_queue_new();
    struct destruction *destruction = g_new(struct destruction, 1);
    *destruction = (struct destruction){client, g_async_queue_ref(done)};
    GThread *thread = thread_start("kafka-close", destroy, destruction);
    if (g_async_queue_timeout_pop(done, DESTROY_WAIT_MS * 1000LL)) {
        g_thread_join(thread);
        return;
    }
    log_info("librdkafka is slow to close a consumer, which is left to finish by itself");
    g_thread_unref(thread);
}

void kafka_explain(rd_kafka_resp_err_t code, const char *reason, struct error *err)
{
    error_set(err, ERROR_TRANSIENT, "%s", reason && *reason ? reason : rd_kafka_err2str(code));
    if (code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION)
        error_hint(err, "Azure Event Hubs answers so when it throttles; elsewhere, check the "
                        "policies of the broker or its proxy");
    else if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && rd_kafka_version() < 0x02060100)
        error_hint(err,
                   "check kafka.sasl.mechanism, and sasl.username and sasl.password or the source "
                   "of tokens; against Kafka 4, "
                   "SCRAM also needs librdkafka 2.6.1 or later, and this is %s",
                   rd_kafka_version_str());
    else if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION)
        error_hint(err, "check kafka.sasl.mechanism, and sasl.username and sasl.password or the "
                        "source of tokens");
    else if (code == RD_KAFKA_RESP_ERR__SSL)
        error_hint(err, "check kafka.security.protocol and ssl.ca.location");
    else if (code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__RESOLVE ||
             code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || code == RD_KAFKA_RESP_ERR__TIMED_OUT)
        error_hint(err, "check kafka.bootstrap.servers and security.protocol, and that the brokers "
                        "are up");
}

struct record kafka_record_of(const rd_kafka_message_t *message, struct arena *arena)
{
    struct record record = {
        .topic = slice_of(rd_kafka_topic_name(message->rkt)),
        .key = {message->key, message->key_len},
        .value = {message->payload, message->len},
        .partition = message->partition,
        .timestamp_ms = rd_kafka_message_timestamp(message, NULL),
    };
    rd_kafka_headers_t *headers = NULL;
    if (rd_kafka_message_headers(message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
        return record;
    record.header_count = rd_kafka_header_cnt(headers);
    record.headers = arena_alloc(arena, record.header_count * sizeof *record.headers);
    for (size_t i = 0; i < record.header_count; i++) {
        const char *name = NULL;
        const void *value = NULL;
        size_t size = 0;
        rd_kafka_header_get_all(headers, i, &name, &value, &size);
        record.headers[i] = (struct header){slice_of(name), {value, size}};
    }
    return record;
}
