#include "inbox/process/claim.h"

#include "base/text.h"
#include "db/array.h"
#include "db/sql.h"
#include "inbox/process/plan.h"

#include <inttypes.h>

static int64_t binary_number(const PGresult *rows, int row, int column)
{
    guint64 bytes = 0;
    memcpy(&bytes, PQgetvalue(rows, row, column), sizeof bytes);
    return (int64_t)GUINT64_FROM_BE(bytes);
}

static bool plan_heads(struct db *db, const struct inbox *inbox, struct hints hints,
                       struct plan *plan, struct error *err)
{
    /* A statement of its own, so that the next sees the claims of whoever had the lock before. */
    if (!db_exec(db, err, "SELECT pg_advisory_xact_lock(hashtext('walpost.inbox'), hashtext($1))",
                 inbox->name))
        return false;
    g_autoptr(GString) left = routes_left_types(plan->routes);
    g_autofree char *sql = inbox_call(inbox, "inbox_heads", "$1, $2, $3, $4, $5");
    struct number_text depth = number_text(hints.depth);
    struct number_text most = number_text(hints.most);
    const char *values[] = {hints.lanes, hints.counts, depth.text, most.text, left->str};
    g_autoptr(PGresult) rows = db_finish(
        db, PQsendQueryParams(db->conn, sql, G_N_ELEMENTS(values), NULL, values, NULL, NULL, 1),
        err);
    for (int row = 0; rows && row < PQntuples(rows); row++) {
        plan_offer(plan, &(struct head){.lane = binary_number(rows, row, 0),
                                        .token = (const unsigned char *)PQgetvalue(rows, row, 1),
                                        .sequence = binary_number(rows, row, 2),
                                        .type = PQgetvalue(rows, row, 3),
                                        .attempts = binary_number(rows, row, 4),
                                        .run_alone = *PQgetvalue(rows, row, 5),
                                        .failed_before = !PQgetisnull(rows, row, 6),
                                        .is_due = *PQgetvalue(rows, row, 6)});
    }
    return rows != NULL;
}

static bool is_row_of(const PGresult *rows, int row, const struct job *job)
{
    uuid_t token;
    return row < PQntuples(rows) && uuid_parse(PQgetvalue(rows, row, 0), token) == 0 &&
           uuid_compare(token, job_item(job, 0)->token) == 0;
}

static void fill_delivery(struct job *job, const PGresult *rows, int row)
{
    const struct item *item = job_item(job, 0);
    struct inbox_event *event = &job->delivery.event;
    struct slice *texts[] = {&event->token,  &event->id,    &event->type, &event->payload,
                             &event->source, &event->topic, &event->key,  &event->headers};
    int column = 0;
    for (; column < (int)G_N_ELEMENTS(texts); column++) {
        *texts[column] = arena_copy(&job->texts, db_slice(rows, row, column));
        job->bytes += texts[column]->size;
    }
    event->received_us = db_number(rows, row, column);
    event->attempt = item->attempts + 1;
    job->delivery.handler = item->route->handler;
}

static void drop_job(GPtrArray *jobs, guint index)
{
    struct job *job = g_ptr_array_steal_index(jobs, index);
    job_item(job, 0)->route->running -= job->remote;
    job_free(job);
}

/* Drops the remote jobs that there is no memory for. */
static bool read_remote_events(struct db *db, const struct inbox *inbox, int64_t bytes,
                               GPtrArray *jobs, struct error *err)
{
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    bool any = false;
    for (guint i = 0; i < jobs->len; i++) {
        const struct job *job = jobs->pdata[i];
        if (job->remote)
            array_add_uuid(tokens, job_item(job, 0)->token);
        any |= job->remote;
    }
    if (!any)
        return true;
    g_autofree char *arguments = g_strdup_printf("$1, %" PRId64, bytes);
    g_autofree char *sql = inbox_call(inbox, "inbox_read", arguments);
    g_autoptr(PGresult) rows = array_query(db, sql, &tokens, 1, err);
    int row = 0;
    for (guint i = 0; rows && i < jobs->len;) {
        struct job *job = jobs->pdata[i];
        if (!job->remote)
            i++;
        else if (is_row_of(rows, row, job))
            fill_delivery(jobs->pdata[i++], rows, row++);
        else
            drop_job(jobs, i);
    }
    return rows != NULL;
}

static int by_sequence(const void *a, const void *b)
{
    int64_t first = ((const struct item *)a)->sequence;
    int64_t second = ((const struct item *)b)->sequence;
    return (first > second) - (first < second);
}

static bool insert_claims(struct db *db, const struct inbox *inbox, const GPtrArray *jobs,
                          struct error *err)
{
    if (jobs->len == 0)
        return true;
    /* Each claim takes the tokens and lanes from its `first` to its `last`. */
    g_autoptr(GString) ids = array_new(TYPE_TEXT);
    g_autoptr(GString) firsts = array_new(TYPE_INT8);
    g_autoptr(GString) lasts = array_new(TYPE_INT8);
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    g_autoptr(GString) lanes = array_new(TYPE_INT8);
    int64_t count = 0;
    for (guint i = 0; i < jobs->len; i++) {
        struct job *job = jobs->pdata[i];
        g_array_sort(job->items, by_sequence);
        array_add(ids, slice_of(job->claim));
        array_add_number(firsts, count + 1);
        count += job->items->len;
        array_add_number(lasts, count);
        for (guint n = 0; n < job->items->len; n++) {
            array_add_uuid(tokens, job_item(job, n)->token);
            array_add_number(lanes, job_item(job, n)->lane);
        }
    }
    g_autofree char *sql = g_strdup_printf(
        "INSERT INTO walpost.inbox_claim (id, inbox, tokens, lanes, expires_at)"
        " SELECT id::uuid, %s, ($4::uuid[])[first:last], ($5::bigint[])[first:last],"
        " clock_timestamp() + %" PRId64 " * interval '1 ms'"
        " FROM unnest($1::text[], $2::bigint[], $3::bigint[]) claim(id, first, last)",
        inbox->literal, inbox->config->inbox.lease_ms);
    return db_discard(
        array_query(db, sql, (GString *[]){ids, firsts, lasts, tokens, lanes}, 5, err));
}

bool claim_lanes(struct db *db, const struct inbox *inbox, struct routes *routes, struct room room,
                 struct hints hints, GPtrArray *jobs, bool *met_new_type, struct error *err)
{
    struct plan plan = {routes, room.workers, jobs};
    bool ok = db_begin(db, err) && plan_heads(db, inbox, hints, &plan, err) &&
              read_remote_events(db, inbox, room.bytes, jobs, err) &&
              insert_claims(db, inbox, jobs, err) && db_commit(db, err);
    while (!ok && jobs->len > 0)
        drop_job(jobs, jobs->len - 1);
    *met_new_type = plan.met_new_type;
    return ok || FAIL_PREFIX(err, "could not claim rows of %s", inbox->name);
}

bool claim_renew(struct db *db, const struct inbox *inbox, GHashTable *held, const GString *lost,
                 bool *released, struct error *err)
{
    g_autoptr(GString) claims = g_string_new("{}");
    GHashTableIter each;
    g_hash_table_iter_init(&each, held);
    for (void *job; g_hash_table_iter_next(&each, &job, NULL);)
        sql_array_add(claims, slice_of(((struct job *)job)->claim));
    g_autoptr(PGresult) ready =
        db_begin(db, err)
            ? db_query(db, err, "SELECT walpost.inbox_renew($1, $2, $3, $4)", inbox->name,
                       claims->str, lost->str, number_text(inbox->config->inbox.lease_ms).text)
            : NULL;
    if (!ready || !db_commit(db, err))
        return FAIL_PREFIX(err, "could not renew the leases on %s", inbox->name);
    *released = db_number(ready, 0, 0) > 0;
    return true;
}
