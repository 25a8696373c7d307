/* A trace under way, as the files of this folder share it. */
#pragma once

#include "ops/events/events.h"
#include "ops/notes.h"
#include "ops/trace/story.h"
#include "ops/trace/trace.h"

struct visit {
    const struct folder_entry *entry;
    bool is_over;     /* it has failed, or has nothing more to tell */
    bool has_entries; /* its tables have something under that id or key, or may have */
    bool relays_to_kafka;
    bool lacks_rows; /* its outbox may not have a row of every event, or not by that key */
    /* Of an inbox that consumes: its table, its offsets, and the stories that it has no row of. */
    char *inbox;
    PGresult *offsets;
    GPtrArray *absent;
};

struct tracing {
    const struct trace_query *query;
    char *id; /* normalized */
    int64_t since_us, end_ms;
    GArray *visits, *notes;
    GPtrArray *stories;
    bool has_more;

    struct events *events; /* the one database that is open */
    struct error failure;  /* of the last pipeline that had one */

    /* The one cluster that is open, and the servers of those that have failed. */
    struct reader *reader;
    const struct config *reader_config;
    bool reads_as_relay;
    GHashTable *failed_clusters;
};

static inline struct visit *tracing_visit(const struct tracing *self, guint index)
{
    return &g_array_index(self->visits, struct visit, index);
}

static inline struct story *tracing_story_at(const struct tracing *self, guint index)
{
    return self->stories->pdata[index];
}

/* The story of that event, which is added if it is new. Returns NULL where there are enough newer
 * ones. `source` may be NULL. */
struct story *tracing_story(struct tracing *self, const char *id, const char *source,
                            int64_t time_us);

/* Describes the open pipeline, and adds a story without steps for each event that it has. */
MUST_CHECK bool tracing_search_tables(struct tracing *self, struct visit *visit, struct error *err);
/* Adds the stories of events that only Kafka may know. */
void tracing_search_kafka(struct tracing *self);
/* Adds its record to a story that the tables have told, and the consumers that have yet to store
 * it.
 */
void tracing_tell_kafka(struct tracing *self, struct story *story);
