/* The publisher's inside: publisher.c carries events to the sink, and pump.c is the loop. */
#pragma once

#include "base/metrics.h"
#include "outbox/encoder.h"
#include "publish/checkpointer.h"
#include "publish/publisher.h"
#include "publish/sink.h"

struct publisher {
    struct publisher_plan plan;
    struct encoder *encoder;
    struct sink *sink;
    struct checkpointer *checkpointer;
    struct publish_counts counts;
    struct metric *published, *parked, *latency;
    GArray *refused; /* tickets that publisher_judge_refusals() has not seen yet */
    int64_t now_us;  /* the wall clock at this turn of the loop */

    /* Of the current run. */
    struct source *source;
    struct window *window;
    uint64_t end_ticket; /* the run is over once all before it are settled */
    bool halted;         /* by the event at `end_ticket` */
    struct error halt;
    int64_t tended_ms;

    /* The batch that the checkpointer has, or had last. */
    bool settling;
    struct span span;
    struct checkpoint batch;
    int64_t settled_ms;
};

/* Parks, logs or halts at the events refused since the last call. */
void publisher_judge_refusals(struct publisher *publisher);
