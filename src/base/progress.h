/* Progress of a long job: a line that rewrites itself on a terminal, else a log line now and then.
 * One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as {.what = "backfill", .total = n}; a total of 0 is unknown. */
struct progress {
    const char *what;
    int64_t total;
    int64_t started_ms, shown_ms;
    bool on_terminal;
};

/* Cheap enough to call for every batch. */
void progress_show(struct progress *progress, int64_t done);
/* Clears the line, if one was shown. */
void progress_end(struct progress *progress);
