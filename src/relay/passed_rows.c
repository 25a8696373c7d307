#include "relay/passed_rows.h"

#include "base/clock.h"
#include "base/metrics.h"

enum {
    SAMPLE_MS = 60000
};

/* NULL where a pending row says nothing about the relay. */
static char *describe_waiting(const struct session *session)
{
    const struct outbox *outbox = session->outbox;
    const struct relay_config *relay = &session->config->relay;
    if (outbox->after_publish == AFTER_KEEP || relay->sink != SINK_KAFKA)
        return NULL;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql,
                    "FROM %s o WHERE %s AND NOT EXISTS (SELECT FROM walpost.parked p"
                    " WHERE p.slot = $1 AND p.event_id = o.%s::text)",
                    outbox->table->sql_name, outbox->is_pending,
                    outbox_column(outbox, outbox->layout.id)->sql_name);
    if (session->state.adopted || relay->backfill == BACKFILL_NONE) {
        const struct column *time =
            outbox->layout.time < 0 ? NULL : outbox_column(outbox, outbox->layout.time);
        if (!time || time->type != TYPE_TIMESTAMPTZ)
            return NULL;
        g_string_append_printf(sql,
                               " AND o.%s > (SELECT created_at FROM walpost.relay WHERE slot = $1)",
                               time->sql_name);
    }
    return g_string_free(g_steal_pointer(&sql), FALSE);
}

static void report(const char *table, int64_t count, const char *example)
{
    metric_set(metric_get(METRIC_GAUGE, "walpost_passed_pending_rows",
                          "Sampled rows that were still pending after the stream had passed them.",
                          NULL),
               (double)count);
    if (count > 0)
        log_error("%" G_GINT64_FORMAT " or more rows of %s are still pending after the stream has "
                  "passed them, such as %s (hint: stop the relay and run `walpost recover` to "
                  "publish them)",
                  count, table, example);
}

static bool sample(struct passed_rows *self, const struct session *session, const char *waiting,
                   struct error *err)
{
    const char *id = outbox_column(session->outbox, session->outbox->layout.id)->sql_name;
    g_autofree char *sql = g_strdup_printf("SELECT array_agg(id), pg_current_wal_insert_lsn() FROM "
                                           "(SELECT o.%s AS id %s LIMIT 1000) s",
                                           id, waiting);
    self->due_ms = clock_ms() + SAMPLE_MS;
    /* Without an index on the status, a large table takes too long to be worth it. */
    if (!db_exec(session->db, err, "SET statement_timeout = '2s'"))
        return false;
    g_autoptr(PGresult) found = db_query(session->db, err, sql, session->names.slot);
    bool ok = found || strcmp(err->sqlstate, "57014") == 0;
    if (found) {
        self->ids = g_strdup(db_text(found, 0, 0));
        self->lsn = db_lsn(found, 0, 1);
        if (!self->ids)
            report(NULL, 0, NULL);
    }
    return db_exec(session->db, err, "SET statement_timeout = 0") && ok;
}

static bool judge(struct passed_rows *self, const struct session *session, const char *waiting,
                  struct error *err)
{
    g_autoptr(PGresult) passed =
        db_query(session->db, err,
                 "SELECT FROM walpost.relay WHERE slot = $1 AND done_lsn >= $2"
                 " AND NOT EXISTS (SELECT FROM walpost.backlog WHERE slot = $1)",
                 session->names.slot, lsn_text(self->lsn).text);
    if (!passed || PQntuples(passed) == 0)
        return passed != NULL;
    const struct column *id = outbox_column(session->outbox, session->outbox->layout.id);
    g_autofree char *sql =
        g_strdup_printf("SELECT count(*), min(o.%1$s::text) %2$s AND o.%1$s = ANY ($2::%3$s[])",
                        id->sql_name, waiting, id->sql_type);
    g_autoptr(PGresult) left = db_query(session->db, err, sql, session->names.slot, self->ids);
    passed_rows_clear(self);
    if (left)
        report(session->outbox->table->sql_name, db_number(left, 0, 0), db_text(left, 0, 1));
    return left != NULL;
}

bool passed_rows_watch(struct passed_rows *self, const struct session *session, struct error *err)
{
    if (!self->ids && clock_ms() < self->due_ms)
        return true;
    g_autofree char *waiting = describe_waiting(session);
    return !waiting || (self->ids ? judge : sample)(self, session, waiting, err) ||
           FAIL_PREFIX(err, "could not look for rows that the stream has missed");
}

void passed_rows_clear(struct passed_rows *self)
{
    g_clear_pointer(&self->ids, g_free);
}
