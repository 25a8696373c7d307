/* Which transactions an ordinary session saw as finished at one moment. The stream sends a commit
 * as soon as it is flushed, which can be long before other sessions see it. No I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct snapshot;

/* `text` is as pg_current_snapshot() prints it. The result is freed with g_free(). */
struct snapshot *snapshot_parse(const char *text);
/* `xid` is as the stream gives it, without an epoch. */
bool snapshot_sees(const struct snapshot *snapshot, uint32_t xid);
