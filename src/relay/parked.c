#include "relay/parked.h"

#include "base/stop.h"
#include "base/text.h"
#include "db/sql.h"
#include "outbox/messages.h"
#include "outbox/row_store.h"
#include "parked/discarded.h"
#include "parked/parked.h"
#include "publish/chunks.h"
#include "publish/publisher.h"
#include "publish/source_table.h"
#include "relay/session.h"

/* A row for each table: its name, its letters' numbers, and how many those are. */
static PGresult *group_by_table(struct db *db, const char *chosen, struct error *err)
{
    g_autofree char *sql = g_strdup_printf("SELECT outbox, array_agg(number), count(*)"
                                           " FROM (%s) chosen GROUP BY outbox ORDER BY min(number)",
                                           chosen);
    return db_query(db, err, sql);
}

/* A relay's only table keeps its letters when it is renamed. */
static const struct outbox *outbox_named(const struct outboxes *outboxes, const char *name)
{
    if (!outboxes)
        return NULL;
    if (messages_have_name(name))
        return outboxes
            ->messages[strcmp(name, EMIT_OUTBOX) == 0 ? MESSAGES_OF_EMIT : MESSAGES_OF_DEBEZIUM];
    if (!outboxes->is_many)
        return outboxes->items[0];
    return name ? outboxes_by_name(outboxes, name) : NULL;
}

/* The checkpoint parks the refused events again. It finds their letters by id and copy, so a letter
 * with an id first gets the row that was tried as its copy, and one without an id makes way. */
static bool unpark(void *unused G_GNUC_UNUSED, struct db *db, const struct checkpoint *batch,
                   struct error *err)
{
    g_autoptr(GString) gone = g_string_new("{}");
    g_autoptr(GString) kept = g_string_new("{}");
    g_autofree struct parked_event *refused = g_new(struct parked_event, batch->count);
    size_t refused_count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        struct pending_event *pending = batch->events[i];
        pending->leaves_row = pending->tag < 0;
        bool stays = pending->refusal && pending->id.data;
        sql_array_add(stays ? kept : gone, slice_of(number_text(ABS(pending->tag)).text));
        if (stays)
            refused[refused_count++] =
                (struct parked_event){pending->outbox, pending->row, pending->id.data};
    }
    if (!parked_delete(db, gone->str, &(int64_t){0}, err))
        return false;
    return parked_replace(db, kept, refused, refused_count, err);
}

static struct source *open_letters(const struct outbox *outbox, const char *chosen,
                                   const char *table, struct error *err)
{
    g_autofree char *literal = sql_literal(table);
    g_autofree char *letters = g_strdup_printf(
        "SELECT number AS id, bytes FROM (%s) chosen WHERE outbox = %s", chosen, literal);
    g_autofree char *chunks = chunks_query(letters, "id");
    g_autofree char *rows = parked_events_query(outbox);
    struct table_plan plan = {
        .outbox = outbox, .what = "retry", .chunks = chunks, .rows = rows, .record = unpark};
    return source_table_open(&plan, db_until_stop, NULL, err);
}

bool parked_retry(const struct config *config, const char *chosen, struct parked_outcome *outcome,
                  struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    if (!session || !session_load(session, err))
        return false;
    g_autoptr(PGresult) tables = group_by_table(session->db, chosen, err);
    if (!tables)
        return false;
    struct publisher_plan plan = {.outboxes = session->outboxes,
                                  .target = {.db = session->db, .slot = session->state.name},
                                  .is_retry = true};
    GUARD(source_close) struct source *source = NULL;
    GUARD(publisher_free) struct publisher *publisher = publisher_new(&plan, err);
    if (!publisher)
        return false;
    bool ok = true;
    for (int row = 0; ok && row < PQntuples(tables) && !stop_requested(); row++) {
        const char *table = db_text(tables, row, 0);
        const struct outbox *outbox = outbox_named(session->outboxes, table);
        if (!outbox) {
            log_warning("%s of %s cannot be retried, because that table is not relayed any more",
                        count_text(db_number(tables, row, 2), "dead letter").text, table);
            outcome->refused += db_number(tables, row, 2);
            continue;
        }
        g_clear_pointer(&source, source_close);
        ok = table_require_visible(session->db, outbox->table, err) &&
             (source = open_letters(outbox, chosen, table, err)) &&
             publisher_run(publisher, source, err);
    }
    outcome->published += publisher_counts(publisher).published;
    outcome->refused += publisher_counts(publisher).refused;
    return ok;
}

static bool give_up_rows(struct db *db, const struct outbox *outbox, const char *numbers,
                         struct error *err)
{
    if (!outbox->rows || outbox->config->outbox.status_failed)
        return true;
    if (!table_require_visible(db, outbox->table, err))
        return false;
    g_autofree char *sql = parked_row_ids_query(outbox);
    g_autoptr(PGresult) ids = db_query(db, err, sql, numbers);
    if (!ids || !discarded_add(db, outbox, db_text(ids, 0, 0), err))
        return false;
    return row_store_mark(db, outbox, MARK_SENT, db_text(ids, 0, 0), err) &&
           db_use_own_path(db, err);
}

bool parked_discard(struct db *db, const struct outboxes *outboxes, const char *chosen,
                    int64_t *count, struct error *err)
{
    g_autoptr(PGresult) tables = group_by_table(db, chosen, err);
    if (!tables)
        return false;
    for (int row = 0; row < PQntuples(tables); row++) {
        const struct outbox *outbox = outbox_named(outboxes, db_text(tables, row, 0));
        const char *numbers = db_text(tables, row, 1);
        if (outbox && !give_up_rows(db, outbox, numbers, err))
            return false;
        if (!parked_delete(db, numbers, count, err))
            return false;
    }
    return true;
}
