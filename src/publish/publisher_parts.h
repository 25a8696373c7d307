/* The publisher's inside: publisher.c carries events to the sink, refusals.c deals with those that
 * cannot be published, and loop.c is the loop. */
#pragma once

#include "base/health.h"
#include "base/metrics.h"
#include "outbox/encoder.h"
#include "publish/checkpointer.h"
#include "publish/pace.h"
#include "publish/publisher.h"
#include "publish/refusal_log.h"
#include "publish/sink.h"

/* What relay.park_limit needs. */
struct parking {
    int64_t stored;    /* dead letters in the table, as last counted, and those settled since */
    int64_t unsettled; /* refused events that a checkpoint is going to park */
    GArray *held;      /* tickets of refused events for which there is no room */
    /* From the first event that is held until none is held or under way, nothing is read. */
    bool is_waiting;
    int64_t count_due_ms, resend_due_ms;
    struct health *health; /* set once the wait has been reported */
};

struct publisher {
    struct publisher_plan plan;
    const struct config *config;
    struct pace pace;
    GPtrArray *encoders; /* by the outbox's index; each is made for its first row */
    struct sink *sink;
    int64_t under_way; /* events that the sink has not answered for */
    size_t under_way_bytes;
    struct checkpointer *checkpointer;
    struct publish_counts counts;
    struct metric *published, *parked, *latency;
    GArray *refused; /* tickets that refusals_judge() has not seen yet */
    struct refusal_log *refusal_log;
    struct parking parking;
    bool is_stale;
    int64_t now_us; /* the wall clock at this turn of the loop */

    /* Of the current run. */
    struct source *source;
    struct window *window;
    uint64_t end_ticket; /* the run is over once all before it are settled */
    bool halted;         /* by the event at `end_ticket` */
    struct error halt;
    int64_t tended_ms;
    struct pace_load load;

    /* The batch that the checkpointer has, or had last. */
    bool settling;
    struct span span;
    struct checkpoint batch;
    int64_t settled_ms, settled_wall_ms; /* when it began */
    int64_t busy_ms;                     /* when the last one with events began, or the run */
};

/* Opens the sink, in place of the one that there may be. */
MUST_CHECK bool publisher_open_sink(struct publisher *publisher, struct error *err);
/* Encodes a pending event again. Where that fails, `out` holds as much as was reached. */
bool publisher_encode_again(struct publisher *publisher, const struct pending_event *pending,
                            struct encoded *out);
void publisher_send(struct publisher *publisher, uint64_t ticket, const struct encoded *encoded);

void refusals_add(struct publisher *publisher, uint64_t ticket, const struct error *why,
                  bool by_sink);
/* Parks, logs, holds or halts at the events refused since the last call. */
void refusals_judge(struct publisher *publisher);
/* Looks whether the events that are held can be parked or published by now. */
MUST_CHECK bool refusals_tend(struct publisher *publisher, struct error *err);
