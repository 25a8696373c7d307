#include "base/progress.h"

#include "base/clock.h"
#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

void progress_show(struct progress *progress, int64_t done)
{
    int64_t now_ms = clock_ms();
    if (!progress->started_ms) {
        progress->on_terminal = isatty(STDERR_FILENO);
        progress->started_ms = now_ms;
        progress->shown_ms = progress->on_terminal ? 0 : now_ms;
    }
    if (now_ms - progress->shown_ms < (progress->on_terminal ? 200 : 10000))
        return;
    progress->shown_ms = now_ms;

    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s: %" PRId64, progress->what, done);
    if (progress->total > 0)
        g_string_append_printf(line, " of %" PRId64 " (%" PRId64 "%%)", progress->total,
                               MIN(done * 100 / progress->total, 100));
    if (now_ms > progress->started_ms)
        g_string_append_printf(line, ", %" PRId64 "/s",
                               done * 1000 / (now_ms - progress->started_ms));
    /* The cursor goes back to the start, so that a log line overwrites the progress. */
    if (progress->on_terminal)
        (void)fprintf(stderr, "%s\033[K\r", line->str);
    else
        log_info("%s", line->str);
}

void progress_end(struct progress *progress)
{
    if (progress->on_terminal)
        (void)fputs("\033[K", stderr);
}
