/* What a trace has learnt of one event. No I/O. */
#pragma once

#include "format/record.h"

#include <glib.h>

/* In the order of the story. */
enum stage {
    STAGE_SCHEDULED,
    STAGE_WRITTEN,
    STAGE_RELAY,
    STAGE_KAFKA,
    STAGE_STORED,
    STAGE_HANDLER,
};

enum outcome {
    OUTCOME_OK,
    OUTCOME_WAITING,
    OUTCOME_FAILED,
    OUTCOME_UNKNOWN,
};

/* An event has the last of the states that its steps give it. */
enum story_state {
    STORY_UNKNOWN,
    STORY_PUBLISHED,
    STORY_SKIPPED,
    STORY_DONE,
    STORY_DISCARDED,
    STORY_SCHEDULED,
    STORY_PENDING,
    STORY_RETRYING,
    STORY_DEAD,
};

/* Members that do not apply are NULL or 0. */
struct step {
    enum stage stage;
    enum outcome outcome;
    int64_t time_us; /* since 1970 */
    enum story_state state;
    const char *text; /* after a handler's name, if there is one */
    const char *pipeline, *handler, *table, *hint, *error, *reply;
    const char *waits_for, *earlier_event, *dead_letter, *scheduled;
    int64_t until_us, attempt, duration_ms;
    bool has_place; /* it is about the story's topic, partition and offset */
    /* It holds only for an event that is not found at a later stage. */
    bool is_provisional;
};

/* It owns its texts, and those of its steps. */
struct story {
    const char *id, *source, *type, *key, *topic;
    int64_t time_us;  /* the earliest that is known of it, or 0 */
    GString *tokens;  /* a SQL array: what inboxes are known to call it */
    GHashTable *rows; /* the outboxes that were seen to have its row */
    GArray *steps;
    GHashTable *told; /* the tables that have had their say; pipelines can share one */

    /* What leads to its record. */
    const struct config *config; /* of a pipeline with that Kafka; NULL where none is known */
    bool is_relayed;             /* by that pipeline, rather than consumed */
    bool may_be_unsent;
    struct slice record_key; /* as it is sent; NULL where that is not known */
    int64_t sent_from_us;    /* it cannot have been sent before this; 0 is unknown */
    int32_t partition;       /* this and the offset are -1 until they are known */
    int64_t offset;
    bool has_record;

    const char *headers; /* JSON */
    const char *payload;
    int64_t payload_bytes;

    GStringChunk *texts;
};

enum {
    STORY_PAYLOAD_BYTES = 256 * 1024
};

struct story *story_new(const char *id);
void story_free(struct story *story);

/* Both return a text that lasts as long as the story. The first makes it valid UTF-8. */
const char *story_copy(struct story *story, struct slice text);
const char *story_text(struct story *story, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Sets one of the story's texts, unless it is known already. */
void story_learn(struct story *story, const char **member, struct slice value);
void story_learn_payload(struct story *story, struct slice payload, int64_t bytes);
void story_learn_headers(struct story *story, const struct header *headers, size_t count);

/* It copies the step's texts. */
void story_add(struct story *story, struct step step, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool story_has_stage(const struct story *story, enum stage stage);

/* "in 38s" or "2m 5s ago" */
const char *story_from_now(struct story *story, int64_t time_us);
/* "`walpost WORDS`", for that pipeline of a folder. */
const char *story_command(struct story *story, const struct config *config, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
const char *story_replay_hint(struct story *story, const struct config *config);

/* Puts the steps in order, and the story into an open JSON array. Without `shows_texts` it has no
 * error and no reply. */
void story_put(GString *out, struct story *story, bool shows_texts, bool shows_payload);
