#include "base/json.h"
#include "db/sql.h"
#include "ops/events/search.h"
#include "ops/trace/tables.h"
#include "ops/trace/tracing.h"
#include "replication/timestamp.h"

enum {
    MOST_STORIES = 10,
    /* An event has an entry for its outbox, and one for each handler. */
    MOST_ENTRIES = 200,
};

/* Stories stay oldest first, and the oldest makes way for a newer one. */
static struct story *add_story(struct tracing *self, const char *id, int64_t time_us)
{
    guint place = self->stories->len;
    while (place > 0 && tracing_story_at(self, place - 1)->time_us > time_us)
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
        struct story *known = tracing_story_at(self, i);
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

static void take_entry(struct tracing *self, struct slice entry, int64_t time_us,
                       struct arena *arena)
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
                                      : outboxes_by_name(self->events->outboxes, texts[TABLE].data);
    struct story *story = tracing_story(self, texts[texts[EVENT_ID].size ? EVENT_ID : ID].data,
                                        outbox ? outbox->source : texts[SOURCE].data, time_us);
    if (!story)
        return;
    if (is_inbox)
        sql_array_add(story->tokens, texts[ID]);
    else if (outbox)
        g_hash_table_add(story->rows, (char *)tables_name(story, self->events->db, outbox->name));
    story_learn(story, &story->type, texts[TYPE]);
    story_learn(story, &story->key, texts[KEY]);
    story_learn(story, &story->topic, texts[TOPIC]);
}

static bool search_tables(struct tracing *self, struct visit *visit, bool is_thorough,
                          GArray *notes, struct error *err)
{
    struct search search = {{.limit = MOST_ENTRIES}, is_thorough, .hides_errors = true, notes};
    g_autoptr(PGresult) rows = events_search(self->events, &search, err);
    if (!rows)
        return false;
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    visit->has_entries |= PQntuples(rows) > 0 || notes->len > 0;
    self->has_more |= PQntuples(rows) > MOST_ENTRIES;
    for (int row = PQntuples(rows) - 1; row >= 0; row--)
        take_entry(self, db_slice(rows, row, SEARCH_JSON), tables_time(rows, row, SEARCH_AT),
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
bool tracing_search_tables(struct tracing *self, struct visit *visit, struct error *err)
{
    const struct trace_query *query = self->query;
    char *keys[] = {(char *)query->key, NULL};
    char *ids[] = {self->id, NULL};
    struct event_filter filter = {.keys = query->key ? keys : NULL};
    struct events_choice choice = {EVENT_ANY_STATE, &filter, query->key ? NULL : ids,
                                   .has_every_row = true, .is_paged = true};
    g_autoptr(GArray) notes = notes_new();
    if (!read_since(self, self->events->db, err) || !describe(self->events, visit, err) ||
        !events_choose(self->events, choice, err) || !search_tables(self, visit, false, notes, err))
        return false;
    if (!query->key && self->stories->len > 0)
        return true;
    bool is_whole =
        notes->len > 0 && query->is_thorough && search_tables(self, visit, true, notes, err);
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
