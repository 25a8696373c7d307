/* Logs the events that cannot be published. A deleted topic refuses thousands a second, so only the
 * first few of each cause get a line, and the rest are counted in one summary a minute. One thread
 * at a time. */
#pragma once

#include "base/log.h"

#include <stdint.h>

struct refusal_log;

/* `verb` says what became of the events, such as "parked". */
struct refusal_log *refusal_log_new(enum log_level level, const char *verb);
/* Logs the summaries that are still owed. */
void refusal_log_free(struct refusal_log *log);

/* `topic` may be NULL. `cause` must not quote the event. */
void refusal_log_add(struct refusal_log *log, const char *id, const char *topic, const char *cause);
/* Logs the summaries that are due. */
void refusal_log_tend(struct refusal_log *log, int64_t now_ms);

/* Fills `err` with the line for one event. */
void refusal_describe(struct error *err, const char *verb, const char *id, const char *topic,
                      const char *cause);
