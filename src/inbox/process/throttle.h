/* Decides from a remote handler's verdicts when to leave its receiver alone, and how fast to come
 * back. No I/O, and the time is an argument. */
#pragma once

#include "inbox/handlers/handler.h"

/* One key's trouble may be about that key, so it takes this many to stop the whole handler. */
#define THROTTLE_LANES 3

struct strikes {
    int64_t lanes[THROTTLE_LANES];
    int count;
};

/* Starts with its first three members set, and the rest 0. */
struct throttle {
    int concurrency;
    int64_t first_probe_ms, last_probe_ms; /* the shortest and the longest wait between probes */

    int window; /* calls at once while it is coming back; 0 at full speed */
    int64_t held_until_ms;
    struct strikes busy, down;
    int64_t busy_until_ms; /* when the first of the waits in `busy` ends */
    int failed_probes;     /* 0 unless the receiver is taken to be down */
};

enum throttle_news {
    THROTTLE_NO_NEWS,
    THROTTLE_BUSY, /* it asked for a rest until held_until_ms */
    THROTTLE_DOWN,
    THROTTLE_BACK,
};

enum throttle_news throttle_note(struct throttle *throttle, const struct verdict *verdict,
                                 int64_t lane, int64_t now_ms);

/* Adopts the rest that all processes are keeping; 0 means that there is none. */
void throttle_share_rest(struct throttle *throttle, int64_t rest_ms, int64_t now_ms);

/* How many calls may be under way. */
int throttle_limit(const struct throttle *throttle, int64_t now_ms);
