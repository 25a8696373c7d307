/* What `walpost verify` prints: each event that is missing, the counts, and the commands that mend
 * it. */
#pragma once

#include "ops/verify/audit.h"

struct report;

struct report *report_new(const struct outboxes *outboxes);
void report_free(struct report *report);
GUARD_DEFINE(report, report_free)

/* A row_fn whose context is the report. */
void report_missing(void *context, const struct audited_row *row);
void report_repeated_id(const struct outbox *outbox, const char *id, int64_t rows);
void report_end(const struct report *report, const struct audit *audit);
