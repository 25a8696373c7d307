/* The topics that the outbox's rows go to, and those that the inbox reads. */
#include "base/text.h"
#include "config/settings.h"
#include "kafka/position_topic.h"
#include "kafka/topic.h"
#include "ops/broker.h"
#include "ops/doctor/doctor.h"

#include <inttypes.h>

enum {
    DESCRIBE_TIMEOUT_MS = 3000
};

struct topic_check {
    const struct doctor *doctor;
    const struct broker *broker;
    char *servers;    /* quoted for a shell */
    int auto_creates; /* -1 until it was asked */
};

static bool advise_setting(const struct topic_check *check, const char *name, const char *setting,
                           int64_t value, struct error *err)
{
    return FAIL_HINT(err,
                     "run `kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config "
                     "%s=%" PRId64 "`",
                     check->servers, name, setting, value);
}

static void check_creation(const struct topic_check *check, const struct topics_config *config,
                           const char *name)
{
    struct findings *findings = check->doctor->findings;
    struct error err;
    if (broker_would_create(check->broker, config, name, DESCRIBE_TIMEOUT_MS, &err)) {
        findings_ok(findings, "topic", "%s does not exist yet, and the relay can create it", name);
        return;
    }
    error_prefix(&err, "%s does not exist, and the relay cannot create it", name);
    error_hint(&err, "check [topics], and that the relay's Kafka user has the Create permission");
    findings_add(findings, FINDING_FAILURE, "topic", &err);
}

static void report_missing(struct topic_check *check, const char *name, bool is_written)
{
    struct error err;
    if (!topic_name_is_legal(slice_of(name))) {
        error_set(&err, ERROR_CONFIG, "\"%.300s\" is no legal name for a topic", name);
        error_hint(&err, "a name has up to 249 letters, digits, . _ and -; correct %s",
                   is_written ? "the rows or outbox.topic" : "inbox.topics");
        findings_add(check->doctor->findings, FINDING_FAILURE, "topic", &err);
        return;
    }
    if (is_written && check->doctor->config->topics.create) {
        check_creation(check, &check->doctor->config->topics, name);
        return;
    }
    if (is_written && check->auto_creates < 0)
        check->auto_creates = broker_creates_topics(check->broker, DESCRIBE_TIMEOUT_MS);
    bool will_exist = is_written && check->auto_creates;
    error_set(&err, ERROR_OPERATOR, "%s does not exist, %s", name,
              will_exist ? "so it will be made with the brokers' defaults"
                         : "or this login may not see it");
    error_hint(&err, "run `kafka-topics.sh --bootstrap-server %s --create --topic %s`",
               check->servers, name);
    findings_add(check->doctor->findings, will_exist ? FINDING_WARNING : FINDING_FAILURE, "topic",
                 &err);
}

static bool is_available(const rd_kafka_metadata_topic_t *topic, int64_t min_in_sync,
                         struct error *err)
{
    for (int i = 0; i < topic->partition_cnt; i++) {
        const rd_kafka_metadata_partition_t *partition = &topic->partitions[i];
        if (partition->leader < 0)
            error_set(err, ERROR_OPERATOR, "partition %d of %s has no leader", partition->id,
                      topic->topic);
        else if (partition->isr_cnt < MIN(min_in_sync, partition->replica_cnt))
            error_set(err, ERROR_OPERATOR,
                      "partition %d of %s has %d replicas in sync, and min.insync.replicas is %d",
                      partition->id, topic->topic, partition->isr_cnt, (int)min_in_sync);
        else
            continue;
        g_autoptr(GString) holders = g_string_new(NULL);
        for (int j = 0; j < partition->replica_cnt; j++)
            g_string_append_printf(holders, "%s%d", j ? ", " : "", partition->replicas[j]);
        return FAIL_HINT(err, "bring back the brokers that hold it: %s", holders->str);
    }
    return true;
}

static bool takes_the_rows(const struct topic_check *check, const char *name,
                           const struct topic_settings *settings, const struct topic_use *use,
                           struct error *err)
{
    if (settings->compacted && use->keyless) {
        error_set(err, ERROR_OPERATOR, "%s is compacted, so it refuses the rows that have no key",
                  name);
        return FAIL_HINT(err,
                         "give every row a key, or run `kafka-configs.sh --bootstrap-server %s "
                         "--alter --topic %s --add-config cleanup.policy=delete`",
                         check->servers, name);
    }
    if (use->largest_bytes <= settings->max_message_bytes)
        return true;
    error_set(err, ERROR_OPERATOR, "%s takes records up to %s, and a row makes one of %s", name,
              size_text(settings->max_message_bytes).text, size_text(use->largest_bytes).text);
    return advise_setting(check, name, "max.message.bytes", MIN(2 * use->largest_bytes, G_MAXINT),
                          err);
}

static bool is_durable(const struct topic_check *check, const rd_kafka_metadata_topic_t *topic,
                       int64_t min_in_sync, struct error *err)
{
    int replicas = topic->partitions[0].replica_cnt;
    if (min_in_sync > replicas) {
        error_set(err, ERROR_OPERATOR,
                  "%s has %d replicas but min.insync.replicas = %d, at which older brokers refuse "
                  "every write",
                  topic->topic, replicas, (int)min_in_sync);
        return advise_setting(check, topic->topic, "min.insync.replicas", MIN(replicas, 2), err);
    }
    if (min_in_sync > 1 || check->broker->metadata->broker_cnt == 1)
        return true;
    error_set(err, ERROR_OPERATOR,
              "%s acknowledges events that only one broker has, so that broker's loss loses them",
              topic->topic);
    if (replicas > 1)
        return advise_setting(check, topic->topic, "min.insync.replicas", 2, err);
    return FAIL_HINT(err, "give it more replicas, with kafka-reassign-partitions.sh");
}

static void check_written(struct topic_check *check, const rd_kafka_metadata_topic_t *topic,
                          const struct topic_settings *settings)
{
    struct findings *findings = check->doctor->findings;
    const struct topic_use *use = g_tree_lookup(check->doctor->topics, topic->topic);
    struct error err;
    if (!is_available(topic, settings->min_in_sync, &err) ||
        (settings->known && !takes_the_rows(check, topic->topic, settings, use, &err)))
        findings_add(findings, FINDING_FAILURE, "topic", &err);
    else if (!settings->known)
        findings_ok(findings, "topic", "%s exists; its settings take the right DescribeConfigs",
                    topic->topic);
    else if (!is_durable(check, topic, settings->min_in_sync, &err))
        findings_add(findings, FINDING_WARNING, "topic", &err);
    else
        findings_ok(findings, "topic",
                    "%s: partitions %d, replicas %d, min.insync.replicas %d, records up to %s",
                    topic->topic, topic->partition_cnt, topic->partitions[0].replica_cnt,
                    (int)settings->min_in_sync, size_text(settings->max_message_bytes).text);
}

static void check_read(struct topic_check *check, const char *name)
{
    const rd_kafka_metadata_topic_t *topic = broker_topic(check->broker, name);
    struct error err;
    if (!topic)
        report_missing(check, name, false);
    else if (is_available(topic, 0, &err))
        findings_ok(check->doctor->findings, "topic", "%s is there for the inbox", name);
    else
        findings_add(check->doctor->findings, FINDING_FAILURE, "topic", &err);
}

static void check_position_topic(const struct topic_check *check, const char *name)
{
    struct findings *findings = check->doctor->findings;
    const rd_kafka_metadata_topic_t *topic = broker_topic(check->broker, name);
    struct error err;
    if (!topic_name_is_legal(slice_of(name))) {
        error_set(&err, ERROR_CONFIG, "\"%.300s\" is no legal name for a topic", name);
        error_hint(&err, "correct relay.position_topic");
        findings_add(findings, FINDING_FAILURE, "position", &err);
        return;
    }
    if (!topic || topic->partition_cnt == 0) {
        struct topics_config config = position_topic_config(check->doctor->config);
        check_creation(check, &config, name);
        return;
    }
    struct topic_settings settings;
    broker_describe(check->broker, &name, 1, DESCRIBE_TIMEOUT_MS, &settings);
    if (!is_available(topic, settings.min_in_sync, &err)) {
        findings_add(findings, FINDING_FAILURE, "position", &err);
    } else if (settings.known && !settings.compacted) {
        error_set(
            &err, ERROR_OPERATOR,
            "%s is not compacted, so each start reads more of it, and the position can expire",
            name);
        error_hint(&err,
                   "run `kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config "
                   "cleanup.policy=compact`",
                   check->servers, name);
        findings_add(findings, FINDING_FAILURE, "position", &err);
    } else if (settings.known && !is_durable(check, topic, settings.min_in_sync, &err)) {
        findings_add(findings, FINDING_WARNING, "position", &err);
    } else {
        findings_ok(findings, "position", "%s holds the position", name);
    }
}

/* The id starts as the relay's does, for the sake of ACLs, but is another, so it fences no relay.
 */
static void check_transactions(const struct doctor *doctor, const char *slot)
{
    g_autofree char *id = g_strdup_printf("walpost-%s-doctor", slot);
    struct error err;
    if (broker_try_transactions(doctor->config, id, DESCRIBE_TIMEOUT_MS, &err)) {
        findings_ok(doctor->findings, "transactions", "the brokers allow them");
        return;
    }
    bool refused = err.kind != ERROR_TRANSIENT;
    if (refused)
        error_hint(&err,
                   "give the relay's Kafka user the Write permission on the transactional ids "
                   "that start with walpost-%s-",
                   slot);
    else
        error_hint(&err, "try again; if it lasts, check that there are as many brokers as "
                         "transaction.state.log.replication.factor asks for");
    findings_add(doctor->findings, refused ? FINDING_FAILURE : FINDING_WARNING, "transactions",
                 &err);
}

void doctor_check_topics(struct doctor *doctor, const struct broker *broker)
{
    const struct setting *setting =
        settings_find(doctor->config->settings, "kafka", "bootstrap.servers");
    g_autofree char *servers =
        g_shell_quote(setting && *setting->value ? setting->value : "localhost:9092");
    struct topic_check check = {doctor, broker, servers, .auto_creates = -1};

    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (GTreeNode *at = g_tree_node_first(doctor->topics); at; at = g_tree_node_next(at)) {
        const rd_kafka_metadata_topic_t *topic = broker_topic(broker, g_tree_node_key(at));
        if (topic && topic->partition_cnt > 0)
            g_ptr_array_add(names, topic->topic);
        else
            report_missing(&check, g_tree_node_key(at), true);
    }
    g_autofree struct topic_settings *settings = g_new(struct topic_settings, names->len);
    broker_describe(broker, (const char *const *)names->pdata, names->len, DESCRIBE_TIMEOUT_MS,
                    settings);
    for (guint i = 0; i < names->len; i++)
        check_written(&check, broker_topic(broker, names->pdata[i]), &settings[i]);
    if (doctor->config->relay.delivery == DELIVERY_EXACTLY_ONCE && *doctor->slot) {
        g_autofree char *name = position_topic_name(doctor->config, doctor->slot, "");
        check_position_topic(&check, name);
        check_transactions(doctor, doctor->slot);
    }
    for (char **name = doctor->config->inbox.topics; *name; name++) {
        if (**name != '^') /* a pattern may well match nothing yet */
            check_read(&check, *name);
    }
}
