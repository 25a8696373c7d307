/* The part of outboxes_check() that reads rows. For src/outbox alone. */
#pragma once

#include "outbox/check.h"

MUST_CHECK bool check_rows(struct db *db, const struct outboxes *outboxes, GArray *findings,
                           struct error *err);

/* Appends a finding, and returns its error to be filled in before the next call. */
struct error *outbox_findings_add(GArray *findings, enum outbox_severity severity,
                                  const struct outbox *outbox);
