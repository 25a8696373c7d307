#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "ops/trace/records.h"
#include "ops/trace/tables.h"
#include "ops/trace/tracing.h"

enum {
    TIMEOUTS_IN_ALL = 4,
};

static void clear_visit(void *pointer)
{
    struct visit *visit = pointer;
    g_free(visit->inbox);
    PQclear(visit->offsets);
    g_ptr_array_unref(visit->absent);
}

static void clear_tracing(struct tracing *self)
{
    g_clear_pointer(&self->events, events_close);
    g_clear_pointer(&self->reader, reader_close);
    g_free(self->id);
    g_array_unref(self->visits);
    g_array_unref(self->notes);
    g_ptr_array_unref(self->stories);
    g_hash_table_unref(self->failed_clusters);
}

static bool tell_stories(struct tracing *self, struct visit *visit, struct error *err)
{
    const struct events *events = self->events;
    for (guint i = 0; i < self->stories->len; i++) {
        struct story *story = tracing_story_at(self, i);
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

static bool open_pipeline(struct tracing *self, const struct folder_entry *entry, struct error *err)
{
    *err = entry->mistake;
    if (!entry->config)
        return false;
    if (clock_ms() >= self->end_ms)
        return FAIL(err, ERROR_TRANSIENT, "the time ran out");
    if (self->events && self->events->config == entry->config)
        return true;
    g_clear_pointer(&self->events, events_close);
    self->events = events_open(entry->config, self->query->timeout_ms, err);
    return self->events != NULL;
}

/* Returns whether any pipeline could be read. */
static bool visit_all(struct tracing *self,
                      bool (*action)(struct tracing *, struct visit *, struct error *))
{
    bool any = false;
    for (guint i = 0; i < self->visits->len; i++) {
        struct visit *visit = tracing_visit(self, i);
        struct error err;
        if (visit->is_over)
            continue;
        visit->is_over = !open_pipeline(self, visit->entry, &err) || !action(self, visit, &err);
        any |= !visit->is_over;
        if (!visit->is_over)
            continue;
        log_redact_error(&err);
        self->failure = err;
        g_clear_pointer(&self->events, events_close);
        notes_add(self->notes, NULL, "Pipeline %s was not read: %s%s%s.", visit->entry->name,
                  err.text, *err.hint ? "; " : "", err.hint);
    }
    return any;
}

/* Every table knows an event by its UUID, so a second look would find nothing new. Returns whether
 * any pipeline is left. */
static bool pass_over_strangers(const struct tracing *self)
{
    bool is_by_uuid = self->stories->len == 1 &&
                      g_strcmp0(tracing_story_at(self, 0)->id, self->id) == 0 &&
                      g_uuid_string_is_valid(self->id);
    bool any_left = false;
    for (guint i = 0; i < self->visits->len; i++) {
        struct visit *visit = tracing_visit(self, i);
        if (is_by_uuid && !visit->is_over && !visit->has_entries) {
            visit->is_over = true;
            g_ptr_array_add(visit->absent, tracing_story_at(self, 0));
        }
        any_left |= !visit->is_over;
    }
    return any_left;
}

static bool any_has_messages(const struct tracing *self)
{
    for (guint i = 0; i < self->visits->len; i++) {
        const struct config *config = tracing_visit(self, i)->entry->config;
        if (config && outbox_config_has_messages(&config->outbox))
            return true;
    }
    return false;
}

static void tell_missing_row(const struct tracing *self, struct story *story)
{
    if (story_has_stage(story, STAGE_WRITTEN) || story_has_stage(story, STAGE_SCHEDULED))
        return;
    story_add(story, (struct step){STAGE_WRITTEN, OUTCOME_UNKNOWN},
              "no outbox here has its row: %sit was deleted, or comes from elsewhere",
              any_has_messages(self) ? "events of walpost.emit have none, or " : "");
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
        story_put(out, tracing_story_at(self, i), !query->hides_errors, query->shows_payload);
    json_close(out, ']');
    json_put_bool(out, "more", self->has_more);
    notes_put(out, self->notes);
}

bool trace_run(const GPtrArray *entries, const struct trace_query *query, GString *out,
               struct error *err)
{
    __attribute__((cleanup(clear_tracing))) struct tracing tracing = {
        query,
        query->id ? event_id_normalize(query->id) : NULL,
        .end_ms = clock_ms() + TIMEOUTS_IN_ALL * query->timeout_ms,
        .visits = g_array_new(FALSE, FALSE, sizeof(struct visit)),
        .notes = notes_new(),
        .stories = g_ptr_array_new_with_free_func((GDestroyNotify)story_free),
        .failed_clusters = g_hash_table_new(g_str_hash, g_str_equal),
    };
    struct tracing *self = &tracing;
    g_array_set_clear_func(self->visits, clear_visit);
    for (guint i = 0; i < entries->len; i++) {
        const struct folder_entry *entry = entries->pdata[i];
        if (!query->pipeline || g_str_equal(query->pipeline, entry->name))
            g_array_append_val(self->visits, ((struct visit){entry, .absent = g_ptr_array_new()}));
    }
    if (self->visits->len == 0)
        return FAIL(err, ERROR_CONFIG, "there is no pipeline \"%s\"", query->pipeline);
    if (!visit_all(self, tracing_search_tables)) {
        *err = self->failure;
        return false;
    }
    tracing_search_kafka(self);
    /* What was found is told, even if the search has used up its time. */
    self->end_ms = MAX(self->end_ms, clock_ms() + 2 * query->timeout_ms);
    if (self->stories->len > 0 && pass_over_strangers(self) && !visit_all(self, tell_stories)) {
        *err = self->failure;
        return false;
    }
    g_clear_pointer(&self->events, events_close);
    for (guint i = 0; i < self->stories->len; i++) {
        tell_missing_row(self, tracing_story_at(self, i));
        tracing_tell_kafka(self, tracing_story_at(self, i));
    }
    if (any_has_messages(self) && (query->key || self->stories->len == 0))
        notes_add(
            self->notes, NULL,
            "An event of `walpost.emit` shows only once the relay has published or parked it.");
    g_ptr_array_sort(self->stories, compare_stories);
    put_stories(self, out);
    return true;
}
