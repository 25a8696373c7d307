#include "base/clock.h"
#include "base/json.h"
#include "db/sql.h"
#include "ops/events/search.h"
#include "ops/trace/records.h"
#include "ops/trace/tables.h"
#include "ops/trace/tracing.h"
#include "replication/timestamp.h"

enum {
    /* An event has an entry for its outbox, and one for each handler. */
    MOST_ENTRIES = 200,
    TIMEOUTS_IN_ALL = 4,
};

struct run {
    struct tracing tracing;
    struct events *events; /* the one database that is open */
    struct error failure;  /* of the last pipeline that had one */
};

static void clear_visit(void *pointer)
{
    struct visit *visit = pointer;
    g_free(visit->inbox);
    PQclear(visit->offsets);
    g_ptr_array_unref(visit->absent);
}

static void clear_run(struct run *run)
{
    struct tracing *self = &run->tracing;
    g_clear_pointer(&run->events, events_close);
    g_clear_pointer(&self->reader, reader_close);
    g_free(self->id);
    g_array_unref(self->visits);
    g_array_unref(self->notes);
    g_ptr_array_unref(self->stories);
    g_hash_table_unref(self->failed_clusters);
}

static struct story *story_at(const struct tracing *self, guint index)
{
    return self->stories->pdata[index];
}

/* Stories stay oldest first, and the oldest makes way for a newer one. */
static struct story *add_story(struct tracing *self, const char *id, int64_t time_us)
{
    guint place = self->stories->len;
    while (place > 0 && story_at(self, place - 1)->time_us > time_us)
        place--;
    if (self->stories->len == MOST_STORIES) {
        self->has_more = true;
        if (place-- == 0)
            return NULL;
        g_ptr_array_remove_index(self->stories, 0);
    }
    struct story *story = story_new(id);
    story->time_us = time_us;
    g_ptr_array_insert(self->stories, (int)place, story);
    return story;
}

struct story *tracing_story(struct tracing *self, const char *id, const char *source,
                            int64_t time_us)
{
    g_autofree char *normal = event_id_normalize(id);
    struct story *story = NULL;
    for (guint i = 0; !story && i < self->stories->len; i++) {
        struct story *known = story_at(self, i);
        if (g_str_equal(known->id, normal) &&
            (g_uuid_string_is_valid(id) || !source || !known->source ||
             g_str_equal(source, known->source)))
            story = known;
    }
    if (!story)
        story = add_story(self, normal, time_us);
    if (story)
        story_learn(story, &story->source, slice_of(source));
    return story;
}

static void take_entry(struct run *run, struct slice entry, int64_t time_us, struct arena *arena)
{
    enum {
        ID,
        EVENT_ID,
        SOURCE,
        SIDE,
        TABLE,
        TYPE,
        KEY,
        TOPIC,
        COUNT
    };
    static const char *const names[] = {"id",    "event_id", "source", "side",
                                        "table", "type",     "key",    "topic"};
    struct slice texts[COUNT];
    for (int i = 0; i < COUNT; i++)
        texts[i] = arena_copy(arena, json_text(json_get(entry, names[i]), arena));
    if (!texts[ID].data)
        return;
    bool is_inbox = slice_is(texts[SIDE], "inbox");
    const struct outbox *outbox = is_inbox || !texts[TABLE].data
                                      ? NULL
                                      : outboxes_by_name(run->events->outboxes, texts[TABLE].data);
    struct story *story =
        tracing_story(&run->tracing, texts[texts[EVENT_ID].size ? EVENT_ID : ID].data,
                      outbox ? outbox->source : texts[SOURCE].data, time_us);
    if (!story)
        return;
    if (is_inbox)
        sql_array_add(story->tokens, texts[ID]);
    else if (outbox)
        g_hash_table_add(story->rows, (char *)tables_name(story, run->events->db, outbox->name));
    story_learn(story, &story->type, texts[TYPE]);
    story_learn(story, &story->key, texts[KEY]);
    story_learn(story, &story->topic, texts[TOPIC]);
}

static bool search_tables(struct run *run, bool is_thorough, GArray *notes, struct error *err)
{
    struct search search = {{.limit = MOST_ENTRIES}, is_thorough, .hides_errors = true, notes};
    g_autoptr(PGresult) rows = events_search(run->events, &search, err);
    if (!rows)
        return false;
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    run->tracing.has_more |= PQntuples(rows) > MOST_ENTRIES;
    for (int row = PQntuples(rows) - 1; row >= 0; row--)
        take_entry(run, db_slice(rows, row, SEARCH_JSON), tables_time(rows, row, SEARCH_AT),
                   &arena);
    return true;
}

static bool describe(const struct events *events, struct visit *visit, struct error *err)
{
    const struct config *config = events->config;
    visit->relays_to_kafka = events->outboxes && sink_kind_of(config)->uses_kafka;
    visit->lacks_rows = outbox_config_has_messages(&config->outbox) || config->outbox.key;
    for (size_t i = 0; events->outboxes && i < events->outboxes->count; i++)
        visit->lacks_rows |= events->outboxes->items[i]->after_publish == AFTER_DELETE;
    if (!events->inbox || !config->inbox.topics[0])
        return true;
    /* They are read before the rows, so that a record which they have passed has its row by then.
     */
    visit->offsets = db_query(events->db, err,
                              "SELECT topic, kafka_partition, next_offset FROM walpost.inbox_offset"
                              " WHERE inbox = $1 AND consumer_group = $2",
                              events->inbox->name, config->inbox.group);
    visit->inbox = visit->offsets ? g_strdup(events->inbox->name) : NULL;
    return visit->offsets != NULL;
}

static bool read_since(struct tracing *self, struct db *db, struct error *err)
{
    if (!self->query->since || self->since_us)
        return true;
    g_autofree char *moment = moment_parse(db, "--since", self->query->since, err);
    if (moment && (!timestamp_parse(slice_of(moment), &self->since_us) || self->since_us <= 0))
        return FAIL(err, ERROR_CONFIG, "--since takes a time after 1970");
    return moment != NULL;
}

/* Reads whole tables only where the indexes have not given the answer. */
static bool find_stories(struct run *run, struct visit *visit, struct error *err)
{
    struct tracing *self = &run->tracing;
    const struct trace_query *query = self->query;
    char *keys[] = {(char *)query->key, NULL};
    char *ids[] = {self->id, NULL};
    struct event_filter filter = {.keys = query->key ? keys : NULL};
    struct events_choice choice = {EVENT_ANY_STATE, &filter, query->key ? NULL : ids,
                                   .has_every_row = true, .is_paged = true};
    g_autoptr(GArray) notes = notes_new();
    if (!read_since(self, run->events->db, err) || !describe(run->events, visit, err) ||
        !events_choose(run->events, choice, err) || !search_tables(run, false, notes, err))
        return false;
    if (!query->key && self->stories->len > 0)
        return true;
    bool is_whole = notes->len > 0 && query->is_thorough && search_tables(run, true, notes, err);
    const char *pipeline = visit->entry->config->pipeline;
    g_autofree char *place = pipeline ? g_strdup_printf("Pipeline %s: ", pipeline) : g_strdup("");
    for (guint i = 0; i < notes->len; i++) {
        const struct note *note = &g_array_index(notes, struct note, i);
        if (!is_whole)
            notes_add(self->notes, note->statement, "%s%s", place, note->text);
        else if (note->statement)
            notes_add(self->notes, note->statement,
                      "%sA whole table was read, which this index would spare.", place);
    }
    return true;
}

static bool tell_stories(struct run *run, struct visit *visit, struct error *err)
{
    const struct events *events = run->events;
    for (guint i = 0; i < run->tracing.stories->len; i++) {
        struct story *story = story_at(&run->tracing, i);
        bool is_stored = true;
        if (events->outboxes && !tables_tell_outbox(events, story, err))
            return false;
        if (events->inbox && !tables_tell_inbox(events, story, &is_stored, err))
            return false;
        if (!is_stored)
            g_ptr_array_add(visit->absent, story);
    }
    return true;
}

static bool open_pipeline(struct run *run, const struct folder_entry *entry, struct error *err)
{
    *err = entry->mistake;
    if (!entry->config)
        return false;
    if (clock_ms() >= run->tracing.end_ms)
        return FAIL(err, ERROR_TRANSIENT, "the time ran out");
    if (run->events && run->events->config == entry->config)
        return true;
    g_clear_pointer(&run->events, events_close);
    run->events = events_open(entry->config, run->tracing.query->timeout_ms, err);
    return run->events != NULL;
}

/* Returns whether any pipeline could be read. */
static bool visit_all(struct run *run, bool (*action)(struct run *, struct visit *, struct error *))
{
    bool any = false;
    for (guint i = 0; i < run->tracing.visits->len; i++) {
        struct visit *visit = tracing_visit(&run->tracing, i);
        struct error err;
        if (visit->has_failed)
            continue;
        visit->has_failed = !open_pipeline(run, visit->entry, &err) || !action(run, visit, &err);
        any |= !visit->has_failed;
        if (!visit->has_failed)
            continue;
        run->failure = err;
        g_clear_pointer(&run->events, events_close);
        notes_add(run->tracing.notes, NULL, "Pipeline %s was not read: %s%s%s.", visit->entry->name,
                  err.text, *err.hint ? "; " : "", err.hint);
    }
    return any;
}

static void tell_missing_row(const struct tracing *self, struct story *story)
{
    if (story_has_stage(story, STAGE_WRITTEN) || story_has_stage(story, STAGE_SCHEDULED))
        return;
    bool has_messages = false;
    for (guint i = 0; i < self->visits->len; i++) {
        const struct config *config = tracing_visit(self, i)->entry->config;
        has_messages |= config && outbox_config_has_messages(&config->outbox);
    }
    story_add(story, (struct step){STAGE_WRITTEN, OUTCOME_UNKNOWN},
              "no outbox here has its row: %sit was deleted, or comes from elsewhere",
              has_messages ? "events of walpost.emit have none, or " : "");
}

/* Kafka has the order of the commits, which the rows' times need not have. */
static int compare_stories(const void *a, const void *b)
{
    const struct story *first = *(struct story *const *)a;
    const struct story *second = *(struct story *const *)b;
    bool by_offset = first->offset >= 0 && first->partition == second->partition &&
                     g_strcmp0(first->topic, second->topic) == 0;
    int64_t difference =
        by_offset ? first->offset - second->offset : first->time_us - second->time_us;
    return (difference > 0) - (difference < 0);
}

static void put_stories(const struct tracing *self, GString *out)
{
    const struct trace_query *query = self->query;
    json_put_text(out, "now", time_text(g_get_real_time()).text);
    json_open(out, "events", '[');
    for (guint i = 0; i < self->stories->len; i++)
        story_put(out, story_at(self, i), !query->hides_errors, query->shows_payload);
    json_close(out, ']');
    json_put_bool(out, "more", self->has_more);
    notes_put(out, self->notes);
}

bool trace_run(const GPtrArray *entries, const struct trace_query *query, GString *out,
               struct error *err)
{
    __attribute__((cleanup(clear_run))) struct run run = {{
        query,
        query->id ? event_id_normalize(query->id) : NULL,
        .end_ms = clock_ms() + TIMEOUTS_IN_ALL * query->timeout_ms,
        .visits = g_array_new(FALSE, FALSE, sizeof(struct visit)),
        .notes = notes_new(),
        .stories = g_ptr_array_new_with_free_func((GDestroyNotify)story_free),
        .failed_clusters = g_hash_table_new(g_str_hash, g_str_equal),
    }};
    struct tracing *self = &run.tracing;
    g_array_set_clear_func(self->visits, clear_visit);
    for (guint i = 0; i < entries->len; i++) {
        const struct folder_entry *entry = entries->pdata[i];
        if (!query->pipeline || g_str_equal(query->pipeline, entry->name))
            g_array_append_val(self->visits, ((struct visit){entry, .absent = g_ptr_array_new()}));
    }
    if (self->visits->len == 0)
        return FAIL(err, ERROR_CONFIG, "there is no pipeline \"%s\"", query->pipeline);
    if (!visit_all(&run, find_stories)) {
        *err = run.failure;
        return false;
    }
    tracing_search_kafka(self);
    /* What was found is told, even if the search has used up its time. */
    self->end_ms = MAX(self->end_ms, clock_ms() + 2 * query->timeout_ms);
    if (self->stories->len > 0 && !visit_all(&run, tell_stories)) {
        *err = run.failure;
        return false;
    }
    g_clear_pointer(&run.events, events_close);
    for (guint i = 0; i < self->stories->len; i++) {
        tell_missing_row(self, story_at(self, i));
        tracing_tell_kafka(self, story_at(self, i));
    }
    g_ptr_array_sort(self->stories, compare_stories);
    put_stories(self, out);
    return true;
}
