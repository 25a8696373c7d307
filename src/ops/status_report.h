/* The status as a screen and as JSON. No I/O. */
#pragma once

#include "ops/status.h"

/* The oldest event is this late, or less, while a half counts as keeping up. */
enum {
    STATUS_BEHIND_MS = 60000
};

/* The words in docs/checks.md. */
const char *status_relay_state(const struct relay_status *relay);
const char *status_inbox_state(const struct inbox_status *inbox);
/* The table, or the list or glob that stands for many. */
const char *status_relay_table(const struct status *status);

/* What to do about a half that is behind. */
#define STATUS_RELAY_ADVICE "if the lag does not shrink, see the relay's log and `walpost doctor`"
const char *status_inbox_advice(const struct status *status);

void status_put_text(GString *out, const struct status *status);
/* Adds the members "relay" and "inbox" to an open object. */
void status_put_json(GString *out, const struct status *status);
/* The same for the figures in a row of inbox_handler_counts(). */
void status_put_handler(GString *out, const struct handler_config *handler,
                        const PGresult *handlers, int row);
