#include "inbox/consume/consumer.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/supervisor.h"
#include "config/rotation.h"
#include "inbox/consume/group.h"
#include "inbox/consume/intake.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    IDLE_WAIT_MS = 1000,
    NUDGE_INTERVAL_MS = 200,
    PROBE_MS = 1000,
};

struct consumer {
    const struct config *config;
    bool until_idle;
    int64_t *rejected;
    struct direct *direct;
};

/* One session's membership of the group. */
struct member {
    const struct consumer *consumer;
    struct health *health;
    struct db *db;
    const struct inbox *inbox;
    rd_kafka_t *client;
    struct token_renewal *renewal;
    rd_kafka_queue_t *queue;
    int queue_fd;     /* readable when the queue has turned non-empty */
    int64_t revision; /* of the files of [kafka] that the client was made with */
    struct offsets *offsets;
    struct intake *intake;
    GHashTable *warnings; /* about topics, each of which is logged once */
    /* The assigned partitions whose end it has not seen; NULL while it has no assignment. */
    rd_kafka_topic_partition_list_t *unread;
    int64_t probe_ms; /* when to see if the brokers are back; 0 while they answer */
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
    if (!offsets_resume(member->offsets, partitions, &cause)) {
        fail(member, &cause);
        return;
    }
    if (!member->unread)
        member->unread = rd_kafka_topic_partition_list_new(partitions->cnt);
    for (int i = 0; i < partitions->cnt; i++)
        rd_kafka_topic_partition_list_add(member->unread, partitions->elems[i].topic,
                                          partitions->elems[i].partition);
    g_hash_table_remove_all(member->warnings);
    health_up(member->health);
}

static void commit_offsets(struct member *member)
{
    struct error cause;
    if (!member->probe_ms && !offsets_commit(member->offsets, &cause))
        fail(member, &cause);
}

/* The commit comes first, since it may find that the batch is from the middle of a new topic. */
static void store_batch(struct member *member)
{
    struct error cause;
    if (clock_ms() >= offsets_commit_due_ms(member->offsets))
        commit_offsets(member);
    if (member->ending)
        return;
    if (!intake_store(member->intake, member->consumer->rejected, &cause) ||
        !db_check(member->db, &cause))
        fail(member, &cause);
}

static void give_up_partitions(struct member *member,
                               const rd_kafka_topic_partition_list_t *partitions)
{
    store_batch(member);
    commit_offsets(member);
    offsets_forget(member->offsets, partitions);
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
    group_assign(client, partitions, adding);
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
    if (!about_a_topic || member->consumer->until_idle)
        fail(member, &cause);
    else if (g_hash_table_add(member->warnings, g_strdup(cause.text)))
        log_failure(LOG_WARNING, &cause);
}

static void wait_for_work(const struct member *member)
{
    eventfd_read(member->queue_fd, &(eventfd_t){0});
    if (rd_kafka_queue_length(member->queue) > 0)
        return;
    int64_t due_ms = member->probe_ms ? member->probe_ms : offsets_commit_due_ms(member->offsets);
    int64_t most_ms = clock_ms() < member->nudge_until_ms ? NUDGE_INTERVAL_MS : IDLE_WAIT_MS;
    struct pollfd watched[] = {{member->queue_fd, POLLIN}, {stop_fd(), POLLIN}};
    poll(watched, G_N_ELEMENTS(watched), (int)CLAMP(due_ms - clock_ms(), 0, most_ms));
}

static void gather(struct member *member)
{
    while (!member->ending && !intake_is_full(member->intake)) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(member->client, 0);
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

/* Any request ends the fetcher's pause, which would cap the rate at one queue a second. */
static void nudge_fetcher(struct member *member)
{
    if (group_fetcher_pauses() && intake_is_full(member->intake))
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

static bool has_new_login(const struct member *member)
{
    return config_revision(member->consumer->config, "kafka") != member->revision;
}

static bool is_finished(const struct member *member)
{
    bool at_end = member->unread && member->unread->cnt == 0;
    return stop_requested() || (member->consumer->until_idle && at_end);
}

static void consume(struct member *member)
{
    while (!member->ending && !is_finished(member) && !has_new_login(member)) {
        health_beat(member->health);
        wait_for_work(member);
        gather(member);
        nudge_fetcher(member);
        store_batch(member);
        probe_brokers(member);
    }
    if (!member->ending)
        commit_offsets(member);
    member->ending = true;
}

static bool join(struct member *member, struct error *err)
{
    const struct config *config = member->consumer->config;
    member->revision = config_revision(config, "kafka");
    rd_kafka_conf_t *conf = group_conf_new(config, member->consumer->until_idle, err);
    if (!conf)
        return false;
    rd_kafka_conf_set_opaque(conf, member);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_trouble);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    if (!(member->client = group_join(config, conf, &member->renewal, err)))
        return false;
    member->queue = rd_kafka_queue_get_consumer(member->client);
    member->queue_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    rd_kafka_queue_io_event_enable(member->queue, member->queue_fd, &(eventfd_t){1},
                                   sizeof(eventfd_t));
    member->offsets = offsets_new(member->db, member->inbox, member->client);
    member->intake =
        intake_new(member->db, member->inbox, member->offsets, member->consumer->direct);
    member->warnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return true;
}

static void leave(struct member *member)
{
    intake_free(member->intake);
    offsets_free(member->offsets);
    rd_kafka_queue_io_event_enable(member->queue, -1, NULL, 0);
    rd_kafka_queue_destroy(member->queue);
    close(member->queue_fd);
    group_leave(member->client, member->renewal, !member->probe_ms);
    g_clear_pointer(&member->unread, rd_kafka_topic_partition_list_destroy);
    g_hash_table_unref(member->warnings);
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
    /* librdkafka reads passwords and certificates only when a client is made. */
    for (bool finished = false; !finished;) {
        struct member member = {consumer, health, db, inbox, .err = err};
        if (!join(&member, err))
            return false;
        db->keep_waiting = keep_waiting;
        db->context = &member;
        consume(&member);
        finished = is_finished(&member);
        leave(&member);
        if (member.failed)
            return false;
    }
    return true;
}

bool consumer_serve(const struct config *config, struct consumer_options *options,
                    struct error *err)
{
    GUARD(direct_free) struct direct *direct = options->runs_handlers ? direct_new(config) : NULL;
    struct consumer consumer = {config, options->until_idle, &options->rejected, direct};
    bool ok = supervise("consumer", session, &consumer, err);
    options->rejected += direct ? direct_died(direct) : 0;
    return ok;
}
