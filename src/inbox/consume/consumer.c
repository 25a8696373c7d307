#include "inbox/consume/consumer.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/supervisor.h"
#include "inbox/consume/intake.h"
#include "inbox/consume/offsets.h"
#include "kafka/client.h"

enum {
    POLL_MS = 200,
    COMMIT_MS = 200,
    PROBE_MS = 1000,
    LEAVE_MS = 3000,
};

struct consumer {
    const struct config *config;
    bool until_idle;
};

/* One session's membership of the group. */
struct member {
    const struct consumer *consumer;
    struct health *health;
    struct db *db;
    const struct inbox *inbox;
    rd_kafka_t *client;
    struct intake *intake;
    /* The assigned partitions whose end it has not seen; NULL while it has no assignment. */
    rd_kafka_topic_partition_list_t *unread;
    int64_t probe_ms; /* when to see if the brokers are back; 0 while they answer */
    bool needs_nudging;
    int64_t nudge_until_ms;
    int64_t stop_ms;
    bool ending; /* callbacks cannot return a failure, so they set these */
    bool failed;
    struct error *err;
};

static void fail(struct member *member, const struct error *cause)
{
    if (!member->ending)
        *member->err = *cause;
    member->failed |= !member->ending;
    member->ending = true;
}

static void on_trouble(rd_kafka_t *client, int code, const char *reason, void *context)
{
    struct member *member = context;
    struct error cause;
    char fatal[512];
    bool is_fatal = rd_kafka_fatal_error(client, fatal, sizeof fatal) != RD_KAFKA_RESP_ERR_NO_ERROR;
    kafka_explain(code, is_fatal ? fatal : reason, &cause);
    if (is_fatal) {
        fail(member, &cause);
    } else if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN ||
               code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL) {
        health_down(member->health, &cause);
        if (!member->probe_ms)
            member->probe_ms = clock_ms() + PROBE_MS;
    } else {
        log_failure(LOG_DEBUG, &cause);
    }
}

/* Nothing else tells that records were deleted before they were read. */
static void on_log(const rd_kafka_t *client G_GNUC_UNUSED, int level, const char *facility,
                   const char *text)
{
    bool skipped = level <= 4 && strcmp(facility, "OFFSET") == 0;
    log_write(skipped ? LOG_WARNING : LOG_DEBUG, "librdkafka %s: %s", facility, text);
}

static void apply_assignment(rd_kafka_t *client, rd_kafka_topic_partition_list_t *partitions,
                             bool adding)
{
    if (g_strcmp0(rd_kafka_rebalance_protocol(client), "COOPERATIVE") != 0) {
        rd_kafka_assign(client, adding ? partitions : NULL);
        return;
    }
    rd_kafka_error_t *error = adding ? rd_kafka_incremental_assign(client, partitions)
                                     : rd_kafka_incremental_unassign(client, partitions);
    g_clear_pointer(&error, rd_kafka_error_destroy);
}

static void log_change(const struct member *member, const char *verb,
                       const rd_kafka_topic_partition_list_t *partitions)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; i < partitions->cnt; i++)
        g_string_append_printf(names, "%s%s[%d]", i ? ", " : ": ", partitions->elems[i].topic,
                               partitions->elems[i].partition);
    log_info("group \"%s\" %s %d partitions%s", member->consumer->config->inbox.group, verb,
             partitions->cnt, names->str);
}

static void take_partitions(struct member *member, rd_kafka_topic_partition_list_t *partitions)
{
    struct error cause;
    if (!offsets_resume(member->db, member->inbox, member->client, partitions, &cause)) {
        fail(member, &cause);
        return;
    }
    if (!member->unread)
        member->unread = rd_kafka_topic_partition_list_new(partitions->cnt);
    for (int i = 0; i < partitions->cnt; i++)
        rd_kafka_topic_partition_list_add(member->unread, partitions->elems[i].topic,
                                          partitions->elems[i].partition);
    health_up(member->health);
}

static void give_up_partitions(struct member *member,
                               const rd_kafka_topic_partition_list_t *partitions)
{
    struct error cause;
    if (!intake_store(member->intake, &cause))
        fail(member, &cause);
    intake_commit(member->intake, member->client);
    for (int i = 0; member->unread && i < partitions->cnt; i++)
        rd_kafka_topic_partition_list_del(member->unread, partitions->elems[i].topic,
                                          partitions->elems[i].partition);
    if (member->unread && member->unread->cnt == 0)
        g_clear_pointer(&member->unread, rd_kafka_topic_partition_list_destroy);
}

static void on_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t change,
                         rd_kafka_topic_partition_list_t *partitions, void *context)
{
    struct member *member = context;
    bool adding = change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    if (!member->ending && adding)
        take_partitions(member, partitions);
    else if (!member->ending)
        give_up_partitions(member, partitions);
    log_change(member, adding ? "assigned" : "revoked", partitions);
    apply_assignment(client, partitions, adding);
    rd_kafka_yield(client);
}

static void take_event(struct member *member, const rd_kafka_message_t *event)
{
    if (event->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        if (member->unread)
            rd_kafka_topic_partition_list_del(member->unread, rd_kafka_topic_name(event->rkt),
                                              event->partition);
        return;
    }
    struct error cause;
    kafka_explain(event->err, rd_kafka_message_errstr(event), &cause);
    bool about_a_topic = event->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
                         event->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    if (about_a_topic)
        error_hint(&cause, "check inbox.topics, and that the topic exists and may be read");
    if (about_a_topic && member->consumer->until_idle)
        cause.kind = ERROR_FAILED;
    /* The other topics go on, and this one joins them when it appears. */
    if (about_a_topic && !member->consumer->until_idle)
        log_failure(LOG_WARNING, &cause);
    else
        fail(member, &cause);
}

static void gather(struct member *member)
{
    for (int wait_ms = POLL_MS; !member->ending && !intake_is_full(member->intake); wait_ms = 0) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(member->client, wait_ms);
        if (!message)
            return;
        if (!message->err) {
            intake_add(member->intake, message);
            continue;
        }
        take_event(member, message);
        rd_kafka_message_destroy(message);
    }
}

static bool ask_a_broker(rd_kafka_t *client, int timeout_ms)
{
    const struct rd_kafka_metadata *answer = NULL;
    if (rd_kafka_metadata(client, 0, NULL, &answer, timeout_ms))
        return false;
    rd_kafka_metadata_destroy(answer);
    return true;
}

/* Before 2.2, librdkafka stops fetching for a second once its queue is full, which caps the rate at
 * one queue a second. Any request wakes its thread sooner. */
static void nudge_fetcher(struct member *member)
{
    if (member->needs_nudging && intake_is_full(member->intake))
        member->nudge_until_ms = clock_ms() + 1000;
    if (clock_ms() < member->nudge_until_ms)
        ask_a_broker(member->client, 0);
}

static void probe_brokers(struct member *member)
{
    if (!member->probe_ms || clock_ms() < member->probe_ms)
        return;
    member->probe_ms = clock_ms() + PROBE_MS;
    if (!ask_a_broker(member->client, PROBE_MS / 2))
        return;
    member->probe_ms = 0;
    health_up(member->health);
}

static void consume(struct member *member)
{
    struct error cause;
    for (int64_t commit_ms = 0; !member->ending;) {
        health_beat(member->health);
        gather(member);
        nudge_fetcher(member);
        if (!member->ending &&
            !(intake_store(member->intake, &cause) && db_check(member->db, &cause)))
            fail(member, &cause);
        member->ending |= stop_requested() || (member->consumer->until_idle && member->unread &&
                                               member->unread->cnt == 0);
        if (member->ending || clock_ms() >= commit_ms) {
            intake_commit(member->intake, member->client);
            commit_ms = clock_ms() + COMMIT_MS;
        }
        probe_brokers(member);
    }
}

static bool join(struct member *member, struct error *err)
{
    const struct inbox_config *inbox = &member->consumer->config->inbox;
    member->needs_nudging = rd_kafka_version() < 0x02020000;
    /* Small fetches bound the memory, which holds them decompressed. */
    const char *const defaults[][2] = {
        {"group.id", inbox->group},
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"auto.offset.reset", "earliest"},
        {"isolation.level", "read_committed"},
        {"session.timeout.ms", "10000"},
        {"heartbeat.interval.ms", "1000"},
        {"topic.metadata.refresh.interval.ms", "5000"},
        {"fetch.max.bytes", "1048576"},
        {"max.partition.fetch.bytes", "262144"},
        {"queued.max.messages.kbytes", "8192"},
        {"queued.min.messages", "16000"},
        {member->needs_nudging ? NULL : "fetch.queue.backoff.ms", "10"},
        {NULL, NULL},
    };
    rd_kafka_conf_t *conf =
        kafka_conf_new(member->consumer->config, (const char *const *)defaults, err);
    if (!conf)
        return false;
    if (member->consumer->until_idle)
        rd_kafka_conf_set(conf, "enable.partition.eof", "true", NULL, 0);
    /* A limit that [kafka] raises for the relay would have to fit into one of those fetches. */
    rd_kafka_conf_set(conf, "message.max.bytes", "1000000", NULL, 0);
    rd_kafka_conf_set_opaque(conf, member);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_trouble);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    if (!(member->client = kafka_client_new(RD_KAFKA_CONSUMER, conf, err)))
        return false;
    rd_kafka_poll_set_consumer(member->client);

    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(0);
    for (char **topic = inbox->topics; *topic; topic++)
        rd_kafka_topic_partition_list_add(topics, *topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(member->client, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return !code || FAIL(err, ERROR_CONFIG, "inbox.topics has a repeat or a broken expression");
}

/* Leaving in good order hands the partitions on at once, but is not worth a long wait. */
static void leave(rd_kafka_t *client)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(client);
    rd_kafka_error_t *error = rd_kafka_consumer_close_queue(client, queue);
    int64_t end_ms = error ? 0 : clock_ms() + LEAVE_MS;
    while (!rd_kafka_consumer_closed(client) && clock_ms() < end_ms) {
        rd_kafka_message_t *unwanted = rd_kafka_consumer_poll(client, 10);
        g_clear_pointer(&unwanted, rd_kafka_message_destroy);
    }
    g_clear_pointer(&error, rd_kafka_error_destroy);
    rd_kafka_queue_destroy(queue);
    rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

static bool keep_waiting(void *context)
{
    struct member *member = context;
    health_beat(member->health);
    if (stop_requested() && !member->stop_ms)
        member->stop_ms = clock_ms() + member->consumer->config->relay.stop_timeout_ms;
    return !member->stop_ms || clock_ms() < member->stop_ms;
}

static bool session(void *context, struct health *health, struct error *err)
{
    const struct consumer *consumer = context;
    GUARD(db_close) struct db *db = db_open(consumer->config, DB_POOLED, err);
    GUARD(inbox_free) struct inbox *inbox = db ? inbox_load(db, consumer->config, err) : NULL;
    if (!inbox)
        return false;
    struct member member = {
        .consumer = consumer,
        .health = health,
        .db = db,
        .inbox = inbox,
        .intake = intake_new(db, inbox),
        .err = err,
    };
    db->keep_waiting = keep_waiting;
    db->context = &member;
    member.failed = member.ending = !join(&member, err);
    consume(&member);
    intake_free(member.intake);
    g_clear_pointer(&member.client, leave);
    g_clear_pointer(&member.unread, rd_kafka_topic_partition_list_destroy);
    return !member.failed;
}

bool consumer_run(const struct config *config, bool until_idle, struct error *err)
{
    return supervise("consumer", session, &(struct consumer){config, until_idle}, err);
}
