/* What exactly-once delivery writes inside each Kafka transaction: the events that it publishes.
 *
 * The relay resumes from its record in the database, which lags behind Kafka, and leaves out the
 * events that the position names. It names them one by one, and not as "all up to this LSN". So a
 * position that is lost, stale or from another history can never skip an event, and a refused
 * event is never passed.
 *
 * It is kept in numbered parts, each under a key of its own in a compacted topic. A part is written
 * over once its events are settled in the database. No I/O. One thread at a time. */
#pragma once

#include "base/guard.h"
#include "replication/lsn.h"
#include "replication/slice.h"

#include <glib.h>

/* The most events in one part, which keeps its record well below a broker's usual limit. */
#define POSITION_PART_EVENTS 16384

struct event_digest {
    lsn_t commit_lsn; /* 0 for a row that was read from a table */
    uint64_t hash;
};

/* The database's history, and how far the events in a part reach. */
struct position_origin {
    char system_id[24];
    int timeline;
    lsn_t commit_lsn;
};

struct kafka_position;

struct kafka_position *kafka_position_new(void);
void kafka_position_free(struct kafka_position *position);
GUARD_DEFINE(kafka_position, kafka_position_free)

/* Takes the topic's records in order. False means that the value cannot be read; the part is then
 * empty. Otherwise `origin` is filled in. */
bool kafka_position_load(struct kafka_position *position, unsigned part, struct slice value,
                         struct position_origin *origin);
/* Call it after the last record. With `without_rows`, events from tables are forgotten. */
void kafka_position_seal(struct kafka_position *position, bool without_rows);

/* Whether an earlier run has published that event. Each entry answers once. */
bool kafka_position_take(struct kafka_position *position, struct event_digest digest);

/* The number of a part that may be written over, for events up to that ticket and commit. */
unsigned kafka_position_reserve(struct kafka_position *position, uint64_t last_ticket,
                                lsn_t commit_lsn);
/* The events before `end_ticket` are settled. */
void kafka_position_settle(struct kafka_position *position, uint64_t end_ticket);

/* Appends a part's value. `digests` is an array of struct event_digest. */
void kafka_position_write(GString *out, const struct position_origin *origin,
                          const GArray *digests);
