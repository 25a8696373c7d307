#include "config/kafka.h"
#include "base/clock.h"
#include "base/text.h"
#include "ops/notes.h"
#include "ops/trace/records.h"
#include "ops/trace/tracing.h"

static const char *cluster_of(const struct config *config)
{
    const char *servers = kafka_login_of(config).servers;
    return servers ? servers : "";
}

static void note_failure(struct tracing *self, const struct config *config, const struct error *err)
{
    g_hash_table_add(self->failed_clusters, (char *)cluster_of(config));
    notes_add(self->notes, NULL, "Kafka was not searched: %s%s%s.", err->text,
              *err->hint ? "; " : "", err->hint);
}

/* NULL where Kafka is not to be asked, or cannot be. */
static struct reader *reader_for(struct tracing *self, const struct config *config, bool as_relay)
{
    if (!self->query->asks_kafka ||
        g_hash_table_contains(self->failed_clusters, cluster_of(config)))
        return NULL;
    if (clock_ms() >= self->end_ms) {
        notes_add(self->notes, NULL, "Not all of Kafka was searched, because the time ran out.");
        return NULL;
    }
    if (self->reader && self->reader_config == config && self->reads_as_relay == as_relay)
        return self->reader;
    g_clear_pointer(&self->reader, reader_close);
    struct error err;
    self->reader = reader_open(config, as_relay, (int)MIN(self->query->timeout_ms, 5000), &err);
    self->reader_config = config;
    self->reads_as_relay = as_relay;
    if (!self->reader)
        note_failure(self, config, &err);
    return self->reader;
}

static void add_place(struct story *story, const struct config *config, int64_t time_us)
{
    struct step step = {
        STAGE_KAFKA,      OUTCOME_OK, time_us, STORY_PUBLISHED, .pipeline = config->pipeline,
        .has_place = true};
    story_add(story, step, "in topic %s, partition %d, offset %s", story->topic, story->partition,
              number_text(story->offset).text);
}

static void tell_record(const struct tracing *self, struct story *story,
                        const struct found_record *found)
{
    const struct received *event = found->event;
    if (story->has_record)
        return;
    story->has_record = true;
    story->config = self->reader_config;
    story->topic = story_copy(story, found->record->topic);
    story->partition = found->record->partition;
    story->offset = found->offset;
    story->headers = NULL;
    story_learn_headers(story, event->headers, event->header_count);
    story_learn(story, &story->type, event->type);
    story_learn(story, &story->key, event->key);
    story_learn(story, &story->source, event->source);
    story_learn_payload(story, event->payload, (int64_t)event->payload.size);
    add_place(story, story->config, MAX(found->record->timestamp_ms, 0) * 1000);
    struct step step = {STAGE_KAFKA, OUTCOME_UNKNOWN, .pipeline = story->config->pipeline};
    if (found->is_unstable)
        story_add(story, step,
                  "a transaction is open in that partition, so consumers that read only"
                  " committed records cannot see it yet, and it may be an aborted copy");
}

static bool consumes(const struct config *config, const char *topic)
{
    for (char **name = config->inbox.topics; *name; name++) {
        if (**name == '^' ? g_regex_match_simple(*name, topic, 0, 0) : g_str_equal(*name, topic))
            return true;
    }
    return false;
}

static bool may_publish(const struct config *config, const char *topic)
{
    if (!globs_match(config->outbox.allow_topics, slice_of(topic)))
        return false;
    if (format_get(config->relay.format)->routes)
        return true;
    g_autoptr(GRegex) field = g_regex_new("\\{[^}]*\\}", 0, 0, NULL);
    g_autofree char *glob =
        g_regex_replace_literal(field, config->outbox.topic, -1, 0, "*", 0, NULL);
    return g_pattern_match_simple(glob, topic);
}

/* `searched` keeps the pipelines of one cluster from reading a topic twice in one format. */
static GPtrArray *choose_topics(const struct tracing *self, GHashTable *searched)
{
    const struct config *config = self->reader_config;
    GPtrArray *topics = reader_topics(self->reader);
    for (guint i = topics->len; i > 0; i--) {
        const char *topic = topics->pdata[i - 1];
        bool is_wanted =
            (self->reads_as_relay ? may_publish : consumes)(config, topic) &&
            (!self->query->topics || globs_match(self->query->topics, slice_of(topic)));
        unsigned format = self->reads_as_relay ? config->relay.format : config->inbox.format;
        if (!is_wanted ||
            !g_hash_table_add(searched,
                              g_strdup_printf("%s %s %u", cluster_of(config), topic, format)))
            g_ptr_array_remove_index_fast(topics, i - 1);
    }
    return topics;
}

static void start_story(void *context, const struct found_record *found)
{
    struct tracing *self = context;
    const struct received *event = found->event;
    g_autofree char *id = g_utf8_make_valid(event->id.data, (gssize)event->id.size);
    g_autofree char *source =
        event->source.data ? g_utf8_make_valid(event->source.data, (gssize)event->source.size)
                           : NULL;
    struct story *story =
        tracing_story(self, id, source, MAX(found->record->timestamp_ms, 0) * 1000);
    if (story)
        tell_record(self, story, found);
}

/* A UUID of version 7 starts with the time at which it was made. */
static int64_t time_of_id(const char *id)
{
    if (!id || !g_uuid_string_is_valid(id) || id[14] != '7')
        return 0;
    g_autofree char *digits = g_strdup_printf("%.8s%.4s", id, id + 9);
    return g_ascii_strtoll(digits, NULL, 16) * 1000;
}

static void search_pipeline(struct tracing *self, const struct config *config, bool as_relay,
                            GHashTable *searched)
{
    if (!reader_for(self, config, as_relay))
        return;
    const char *key = self->query->key;
    g_autoptr(GPtrArray) topics = choose_topics(self, searched);
    struct record_query query = {topics,
                                 self->id,
                                 .key = key,
                                 .partition = -1,
                                 .offset = -1,
                                 .from_us = self->since_us ? self->since_us : time_of_id(self->id),
                                 .only_from_then = self->since_us != 0,
                                 start_story,
                                 self};
    /* Others may send a key in another form, or choose its partition in another way. */
    if (as_relay && !format_get(config->relay.format)->reads_columns &&
        config->registry.key.format == SCHEMA_NONE)
        query.record_key = slice_of(key);
    struct record_result result;
    struct error err;
    if (!reader_search(self->reader, &query, &result, &err))
        note_failure(self, config, &err);
    else if (topics->len > 0 && (key ? result.is_cut_short : result.found == 0))
        notes_add(self->notes, NULL, "In Kafka, %s of %s %s read%s.",
                  count_text(result.read, "record").text, count_text(topics->len, "topic").text,
                  result.read == 1 ? "was" : "were",
                  result.is_cut_short ? ", which is not all. A topic and a time lead to others"
                                      : ", which is all that it holds for this search");
}

void tracing_search_kafka(struct tracing *self)
{
    bool is_lost = self->stories->len == 0;
    g_autoptr(GHashTable) searched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int as_relay = 1; as_relay >= 0; as_relay--) {
        for (guint i = 0; i < self->visits->len && (self->query->key || !self->stories->len); i++) {
            const struct visit *visit = tracing_visit(self, i);
            bool is_wanted = as_relay ? visit->relays_to_kafka && (is_lost || visit->lacks_rows)
                                      : visit->inbox && is_lost;
            if (is_wanted)
                search_pipeline(self, visit->entry->config, as_relay, searched);
        }
    }
}

struct telling {
    const struct tracing *tracing;
    struct story *story;
};

static void go_on_with_story(void *context, const struct found_record *found)
{
    const struct telling *telling = context;
    tell_record(telling->tracing, telling->story, found);
}

static void tell_miss(struct story *story, const struct record_result *result)
{
    struct step step = {STAGE_KAFKA, OUTCOME_UNKNOWN, .pipeline = story->config->pipeline};
    step.hint = story_replay_hint(story, story->config);
    if (result->partitions == 0)
        story_add(story, step, "topic %s does not exist, or this login may not see it",
                  story->topic);
    else if (result->may_be_deleted)
        story_add(story, step,
                  "not found in topic %s, whose records of that time have been deleted",
                  story->topic);
    else if (result->is_cut_short)
        story_add(story, step, "not among the %s of topic %s that are nearest to its time",
                  count_text(result->read, "record").text, story->topic);
    else
        story_add(story, step,
                  "not in topic %s, which was read whole; compaction may have removed it",
                  story->topic);
}

static void find_record(struct tracing *self, struct story *story)
{
    g_autoptr(GPtrArray) topics = g_ptr_array_new();
    g_ptr_array_add(topics, (char *)story->topic);
    int64_t from_us = story->sent_from_us ? story->sent_from_us : time_of_id(story->id);
    struct telling telling = {self, story};
    struct record_query query = {topics,
                                 story->id,
                                 story->source,
                                 .record_key = story->record_key,
                                 story->partition,
                                 story->offset,
                                 self->since_us ? self->since_us : from_us,
                                 .only_from_then = story->may_be_unsent && from_us,
                                 go_on_with_story,
                                 &telling};
    if (story->offset >= 0)
        query.record_key = (struct slice){0};
    struct record_result result;
    struct error err;
    bool is_searched = reader_for(self, story->config, story->is_relayed) != NULL;
    if (is_searched && !(is_searched = reader_search(self->reader, &query, &result, &err)))
        note_failure(self, story->config, &err);
    if (story->has_record)
        return;
    if (story->offset >= 0)
        add_place(story, story->config, 0);
    else if (story->may_be_unsent)
        return;
    else if (is_searched)
        tell_miss(story, &result);
    else
        story_add(
            story, (struct step){STAGE_KAFKA, OUTCOME_UNKNOWN, .pipeline = story->config->pipeline},
            "its place in topic %s is not known, because Kafka was not searched", story->topic);
}

/* For an inbox that consumes the story's topic, and has no row of it. */
static void tell_consumer(const struct visit *visit, struct story *story)
{
    const struct config *config = visit->entry->config;
    const PGresult *offsets = visit->offsets;
    int64_t next = -1;
    for (int row = 0; row < PQntuples(offsets); row++) {
        if (g_str_equal(db_text(offsets, row, 0), story->topic) &&
            db_number(offsets, row, 1) == story->partition)
            next = db_number(offsets, row, 2);
    }
    struct step step = {STAGE_STORED, OUTCOME_UNKNOWN, .pipeline = config->pipeline,
                        .table = visit->inbox};
    if (story->offset < 0) {
        story_add(story, step, "not in %s: it has yet to arrive, or clean-up has deleted it",
                  visit->inbox);
        return;
    }
    if (next > story->offset) {
        story_add(story, step,
                  "not in %s, whose consumer is past it: clean-up has deleted it, or the"
                  " consumer started after it",
                  visit->inbox);
        return;
    }
    step.outcome = OUTCOME_WAITING;
    step.state = STORY_PENDING;
    step.waits_for = "consumer";
    step.hint = story_text(story, "check that %s is running for that inbox",
                           story_command(story, config, "run"));
    story_add(story, step, "waits for the consumer of %s, which %s", visit->inbox,
              next < 0 ? "has stored nothing from that partition"
                       : story_text(story, "has reached offset %s", number_text(next).text));
}

void tracing_tell_kafka(struct tracing *self, struct story *story)
{
    if (!story->config || !story->topic)
        return;
    if (!story->has_record)
        find_record(self, story);
    if (story->offset < 0 && story->may_be_unsent)
        return;
    bool is_consumed = story_has_stage(story, STAGE_STORED);
    for (guint i = 0; i < self->visits->len; i++) {
        const struct visit *visit = tracing_visit(self, i);
        if (!visit->inbox || !consumes(visit->entry->config, story->topic))
            continue;
        is_consumed = true;
        if (g_ptr_array_find(visit->absent, story, NULL))
            tell_consumer(visit, story);
    }
    if (!is_consumed)
        story_add(story, (struct step){STAGE_STORED, OUTCOME_UNKNOWN},
                  "no pipeline here consumes topic %s, so what became of it there is not known",
                  story->topic);
}
