/* The source that catches up. Far behind, the SQL decoding functions are about twice as fast
 * as the stream, so the relay reads stretches of WAL through them, on temporary copies of its slot:
 * the server decodes one stretch while the relay reads the one before. The stream stays open and
 * unread. It holds the slot, and positions are recorded and confirmed through it. */
#pragma once

#include "publish/source_slot.h"

struct catch_up {
    lsn_t end_lsn; /* 0 where the relay should stream instead */
    int copies;
};

/* Decides whether to catch up from where `stream` stands, and how far in this round. */
MUST_CHECK bool catch_up_plan(struct db *db, struct source *stream, struct catch_up *plan,
                              struct error *err);

/* The source ends early, and logs why, where the stream would be quicker after all or there is
 * trouble with the copies. */
struct source *source_catch_up_open(struct source *stream, struct catch_up plan,
                                    struct publisher *publisher);

struct catch_up_outcome {
    /* It ended early and before any message. Otherwise only a new stream can go on from there. */
    bool stream_is_usable;
    int64_t pause_ms; /* before catching up is worth another try */
};

/* Call it when the source has been run. */
struct catch_up_outcome source_catch_up_outcome(const struct source *source);
