#include "inbox/claim.h"

#include "base/text.h"
#include "db/sql.h"
#include "inbox/plan.h"

#include <inttypes.h>

static bool plan_heads(struct db *db, const struct inbox *inbox, const char *const hints[2],
                       struct plan *plan, struct error *err)
{
    g_autoptr(GString) left = routes_left_types(plan->routes);
    g_autofree char *left_types = sql_literal(left->str);
    /* Two statements, so that the second sees the claims of whoever had the lock before. */
    g_autofree char *sql =
        g_strdup_printf("SELECT pg_advisory_xact_lock(hashtext('walpost.inbox'), hashtext(%1$s));"
                        "SELECT * FROM walpost.inbox_heads(%1$s, '%2$s', '%3$s', %4$s)",
                        inbox->literal, hints[0], hints[1], left_types);
    g_autoptr(PGresult) rows = db_query(db, err, sql);
    for (int row = 0; rows && row < PQntuples(rows); row++) {
        plan_offer(plan, &(struct head){.lane = db_number(rows, row, 0),
                                        .token = db_text(rows, row, 1),
                                        .sequence = db_number(rows, row, 2),
                                        .type = PQgetvalue(rows, row, 3),
                                        .attempts = db_number(rows, row, 4),
                                        .run_alone = db_bool(rows, row, 5),
                                        .failed_before = db_text(rows, row, 6) != NULL,
                                        .is_due = db_bool(rows, row, 6)});
    }
    return rows != NULL;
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
    g_autoptr(GString) tokens = g_string_new("{}");
    for (guint i = 0; i < jobs->len; i++) {
        const struct job *job = jobs->pdata[i];
        if (job->remote)
            sql_array_add(tokens, slice_of(job_item(job, 0)->token));
    }
    if (strcmp(tokens->str, "{}") == 0)
        return true;
    g_autoptr(PGresult) rows = db_query(db, err, "SELECT * FROM walpost.inbox_read($1, $2, $3)",
                                        inbox->name, tokens->str, number_text(bytes).text);
    int row = 0;
    for (guint i = 0; rows && i < jobs->len;) {
        struct job *job = jobs->pdata[i];
        if (!job->remote)
            i++;
        else if (row < PQntuples(rows) && slice_is(db_slice(rows, row, 0), job_item(job, 0)->token))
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

static void append_claim(GString *sql, struct job *job)
{
    g_array_sort(job->items, by_sequence);
    g_string_append_printf(sql, "('%s', '{", job->claim);
    for (guint i = 0; i < job->items->len; i++)
        g_string_append(g_string_append(sql, i ? "," : ""), job_item(job, i)->token);
    g_string_append(sql, "}', '{");
    for (guint i = 0; i < job->items->len; i++)
        g_string_append(g_string_append(sql, i ? "," : ""),
                        number_text(job_item(job, i)->lane).text);
    g_string_append(sql, "}')");
}

static bool commit_claims(struct db *db, const struct inbox *inbox, const GPtrArray *jobs,
                          struct error *err)
{
    if (jobs->len == 0)
        return db_commit(db, err);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql,
                    "INSERT INTO walpost.inbox_claim (id, inbox, tokens, lanes, expires_at)"
                    " SELECT id::uuid, %s, tokens::uuid[], lanes::bigint[],"
                    " clock_timestamp() + %" PRId64 " * interval '1 ms' FROM (VALUES ",
                    inbox->literal, inbox->config->inbox.lease_ms);
    for (guint i = 0; i < jobs->len; i++)
        append_claim(g_string_append(sql, i ? "," : ""), jobs->pdata[i]);
    g_string_append(sql, ") claim(id, tokens, lanes); COMMIT");
    return db_exec(db, err, sql->str);
}

bool claim_lanes(struct db *db, const struct inbox *inbox, struct routes *routes, struct room room,
                 const char *const lanes_and_counts[2], GPtrArray *jobs, bool *met_new_type,
                 struct error *err)
{
    struct plan plan = {routes, room.workers, jobs};
    bool ok = db_begin(db, err) && plan_heads(db, inbox, lanes_and_counts, &plan, err) &&
              read_remote_events(db, inbox, room.bytes, jobs, err) &&
              commit_claims(db, inbox, jobs, err);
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
