/* Whether catching up beats the stream, and in which stretches. No I/O and no clock.
 *
 * Catching up saves the walsender's system calls, one for each WAL record and each message. It pays
 * for that twice: every byte of an answer passes through a temporary file, and every request makes
 * the server read the WAL again from the slot's restart_lsn. */
#pragma once

#include "replication/lsn.h"

/* A sample of this many messages is enough to go by. */
enum {
    CATCH_UP_SAMPLE_MESSAGES = 1000
};

/* What some WAL was decoded into. */
struct catch_up_sample {
    uint64_t wal_bytes, messages, bytes;
};

struct catch_up_facts {
    uint64_t budget_bytes;  /* relay.catch_up */
    uint64_t left_bytes;    /* of WAL, to the end of the round */
    uint64_t reread_bytes;  /* from the slot's restart_lsn to its position */
    uint64_t spilled_bytes; /* of transactions too large for the server's memory, last time */
    bool is_pinned;         /* an open transaction keeps restart_lsn where it is */
    bool changes_rows;      /* the relay marks or deletes them, which is slower than decoding */
    struct catch_up_sample sample; /* the latest; zeros where there is none */
};

struct catch_up_step {
    const char *objection; /* why the stream is quicker; else NULL, and the rest is set */
    uint64_t stretch_bytes;
    int32_t most_messages;
};

struct catch_up_step catch_up_next_step(struct catch_up_facts facts);

/* Whether the step from there is worth starting while the stretch before it is being decoded. */
bool catch_up_should_overlap(struct catch_up_facts facts);
