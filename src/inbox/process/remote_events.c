#include "inbox/process/remote_events.h"

#include "db/array.h"
#include "inbox/process/plan.h"

#include <inttypes.h>

static bool is_row_of(const PGresult *rows, int row, const struct job *job)
{
    uuid_t id;
    if (row == PQntuples(rows) || uuid_parse(PQgetvalue(rows, row, 0), id) != 0)
        return false;
    return uuid_compare(id, job_item(job, 0)->id) == 0;
}

static void fill_delivery(struct job *job, const PGresult *rows, int row)
{
    const struct item *item = job_item(job, 0);
    struct inbox_event *event = &job->delivery.event;
    struct slice *texts[] = {&event->token,  &event->id,    &event->type, &event->payload,
                             &event->source, &event->topic, &event->key,  &event->headers};
    int column = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        *texts[i] = arena_copy(&job->texts, db_slice(rows, row, column++));
        job->bytes += texts[i]->size;
    }
    event->received_us = db_number(rows, row, column++);
    job->throttled_ms = db_number(rows, row, column);
    event->attempt = item->attempts + 1;
    job->delivery.handler = item->route->handler;
}

bool remote_events_read(struct db *db, const struct inbox *inbox, int64_t bytes, GPtrArray *jobs,
                        struct error *err)
{
    g_autoptr(GString) ids = array_new(TYPE_UUID);
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    bool any = false;
    for (guint i = 0; i < jobs->len; i++) {
        const struct job *job = jobs->pdata[i];
        if (job->kind != JOB_REMOTE)
            continue;
        array_add_uuid(ids, job_item(job, 0)->id);
        array_add_uuid(tokens, job_item(job, 0)->token);
        any = true;
    }
    if (!any)
        return true;
    g_autofree char *arguments = g_strdup_printf("$1, $2, %" PRId64, bytes);
    g_autofree char *sql = inbox_call(inbox, "inbox_read_events", arguments);
    g_autoptr(PGresult) rows = array_query(db, sql, (GString *[]){ids, tokens}, 2, err);
    int row = 0;
    for (guint i = 0; rows && i < jobs->len;) {
        struct job *job = jobs->pdata[i];
        if (job->kind != JOB_REMOTE)
            i++;
        else if (is_row_of(rows, row, job))
            fill_delivery(jobs->pdata[i++], rows, row++);
        else
            plan_drop_job(jobs, i);
    }
    return rows != NULL;
}
