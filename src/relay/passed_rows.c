#include "relay/passed_rows.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "db/sql.h"
#include "due/waiting.h"
#include "outbox/row_store.h"
#include "parked/parked.h"

enum {
    SAMPLE_EVERY_MS = 60000,
    SAMPLE_FOR_MS = 500,
};

struct sample {
    const struct outbox *outbox;
    char *ids; /* an array */
};

static void sample_clear(void *sample)
{
    g_free(((struct sample *)sample)->ids);
}

/* The FROM and WHERE for rows that the relay should settle once it has passed them. NULL where a
 * pending row says nothing about the relay. */
static char *describe_unsettled(const struct session *session, const struct outbox *outbox)
{
    const struct row_store *rows = outbox->rows;
    bool has_older_rows =
        session->state.adopted || session->config->relay.backfill == BACKFILL_NONE;
    if (outbox->after_publish == AFTER_KEEP || !sink_kind_of(session->config)->marks_rows ||
        (has_older_rows && !rows->time))
        return NULL;
    g_autofree char *is_parked = parked_holds_row(session->names.slot, outbox);
    g_autofree char *is_waiting = waiting_condition(outbox);
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "FROM %s o WHERE %s AND NOT (%s) AND NOT (%s)", outbox->name,
                    rows->is_pending, is_parked, is_waiting);
    if (has_older_rows) {
        g_autofree char *slot = sql_literal(session->names.slot);
        g_string_append_printf(sql,
                               " AND %s > (SELECT created_at FROM walpost.relay WHERE slot = %s)",
                               rows->time, slot);
    }
    return g_string_free(sql, FALSE);
}

static void set_gauge(int64_t count)
{
    metric_set(metric_get(METRIC_GAUGE, "walpost_passed_pending_rows",
                          "Sampled rows that were still pending after the stream had passed them.",
                          NULL),
               (double)count);
}

static bool sample_outbox(struct passed_rows *self, const struct session *session,
                          const struct outbox *outbox, struct error *err)
{
    g_autofree char *unsettled = describe_unsettled(session, outbox);
    if (!unsettled)
        return true;
    /* Without an index on the status, a large table takes too long to be worth it. The two
     * statements are one transaction, which ends the limit. */
    g_autofree char *sql = g_strdup_printf("SET LOCAL statement_timeout = '2s';"
                                           "SELECT array_agg(id), pg_current_wal_insert_lsn()"
                                           " FROM (SELECT %s AS id %s LIMIT 1000) s",
                                           outbox->rows->id, unsettled);
    g_autoptr(PGresult) found = db_query(session->db, err, sql);
    if (!found)
        return strcmp(err->sqlstate, "57014") == 0;
    self->lsn = db_lsn(found, 0, 1);
    if (!self->samples) {
        self->samples = g_array_new(FALSE, FALSE, sizeof(struct sample));
        g_array_set_clear_func(self->samples, sample_clear);
    }
    struct sample sample = {outbox, g_strdup(db_text(found, 0, 0))};
    if (sample.ids)
        g_array_append_val(self->samples, sample);
    return true;
}

static bool take_samples(struct passed_rows *self, const struct session *session, struct error *err)
{
    const struct outboxes *outboxes = session->outboxes;
    int64_t started_ms = clock_ms();
    self->due_ms = started_ms + SAMPLE_EVERY_MS;
    for (size_t i = 0; i < outboxes->count && clock_ms() - started_ms < SAMPLE_FOR_MS; i++) {
        if (!sample_outbox(self, session, outboxes->items[self->next_outbox++ % outboxes->count],
                           err))
            return false;
    }
    if (self->samples && self->samples->len == 0) {
        set_gauge(0);
        passed_rows_clear(self);
    }
    return true;
}

static bool judge_sample(const struct session *session, const struct sample *sample, int64_t *count,
                         struct error *err)
{
    const struct outbox *outbox = sample->outbox;
    g_autofree char *unsettled = describe_unsettled(session, outbox);
    g_autofree char *was_sampled = row_store_id_in(outbox, "$1");
    g_autofree char *sql = g_strdup_printf("SELECT count(*), min(%s) %s AND %s", outbox->rows->id,
                                           unsettled, was_sampled);
    g_autoptr(PGresult) left = db_query(session->db, err, sql, sample->ids);
    if (!left)
        return false;
    *count += db_number(left, 0, 0);
    if (db_number(left, 0, 0) > 0)
        log_error("%s or more rows of %s are still pending after the stream has passed them, such "
                  "as %s (hint: stop the relay and run `walpost recover` to publish them)",
                  db_text(left, 0, 0), outbox->name, db_text(left, 0, 1));
    return true;
}

static bool judge_samples(struct passed_rows *self, const struct session *session,
                          struct error *err)
{
    bool is_running = false;
    bool has_passed = false;
    if (!state_has_passed(session->db, session->names.slot, self->lsn, &is_running, &has_passed,
                          err))
        return false;
    if (!has_passed)
        return true;
    g_autoptr(GArray) samples = g_steal_pointer(&self->samples);
    int64_t count = 0;
    for (guint i = 0; i < samples->len; i++) {
        if (!judge_sample(session, &g_array_index(samples, struct sample, i), &count, err))
            return false;
    }
    set_gauge(count);
    return true;
}

bool passed_rows_watch(struct passed_rows *self, const struct session *session, struct error *err)
{
    if (!self->samples && clock_ms() < self->due_ms)
        return true;
    bool ok = self->samples ? judge_samples(self, session, err) : take_samples(self, session, err);
    if (!ok)
        return FAIL_PREFIX(err, "could not look for rows that the stream has missed");
    return true;
}

void passed_rows_clear(struct passed_rows *self)
{
    g_clear_pointer(&self->samples, g_array_unref);
}
