/* Which tables and rows a replay reads. `walpost verify` audits the same rows, so that a replay can
 * mend what it finds. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/source.h"
#include "relay/replay.h"

#define REPLAY_TABLE_HELP "Only these of the relay's tables, written as in outbox.table"

/* The outboxes that --table names, or all for NULL. Fails with ERROR_CONFIG where it names none. */
GPtrArray *replay_choose_tables(const struct outboxes *outboxes, const char *tables,
                                struct error *err);

/* The same for a replay from the WAL, which has messages too. They come last. */
GPtrArray *replay_choose_streamed(const struct outboxes *outboxes, const char *tables,
                                  struct error *err);

/* table_require_visible() for each of those. */
MUST_CHECK bool replay_require_visible(struct db *db, const GPtrArray *tables, struct error *err);

/* A new condition on the row `o`: outbox.where lets it be published, or did before it was marked.
 */
char *replay_row_condition(const struct outbox *outbox);

/* Checks every table, so that nothing fails after the first event has gone out, and returns what to
 * read of each. Ids that no table has go into replay->shortfall. */
GArray *replay_select_rows(struct db *db, struct replay *replay, const GPtrArray *tables,
                           struct error *err);

/* Opens a source for some of those selections, from `*next` on, and moves that past them. */
struct source *replay_open_rows(const struct outboxes *outboxes, const GArray *selections,
                                guint *next, struct error *err);
