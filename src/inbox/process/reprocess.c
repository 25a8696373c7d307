#include "inbox/process/reprocess.h"

#include "base/text.h"
#include "db/sql.h"
#include "inbox/process/routes.h"
#include "inbox/store/events.h"

#define CHOSEN                                                                                     \
    "is_processed AND dead_at IS NULL AND received_at >= coalesce($1::timestamptz, '-infinity')"   \
    " AND received_at < coalesce($2::timestamptz, 'infinity')"                                     \
    " AND ($3::text[] IS NULL OR ARRAY[idempotent_token::text, event_id::text] && $3)"

static GString *list_ids(char *const *ids)
{
    GString *array = g_string_new("{}");
    for (; ids && *ids; ids++) {
        g_autofree char *lower = g_ascii_strdown(*ids, -1);
        sql_array_add(array, slice_of(g_uuid_string_is_valid(*ids) ? lower : NULL));
        sql_array_add(array, slice_of(*ids));
    }
    return array;
}

/* The rows that are to run again, as SQL arrays of their topics, their types, and whether they were
 * skipped; and the types and names of the handlers that are not to run on them again. */
struct choice {
    GString *topics, *types, *skipped;
    GString *withheld_types, *withheld_handlers;
};

static void choose_group(const struct config *config, const PGresult *groups, int row,
                         struct reprocess *request, const struct choice *choice)
{
    struct slice type = db_slice(groups, row, 1);
    /* Nothing was sent for a skipped event, so nothing would be sent again. */
    bool was_skipped = db_bool(groups, row, 2);
    int64_t count = db_number(groups, row, 3);
    const struct handler_config *first = handler_for_type(config, type);
    bool any_runs = false;
    bool any_withheld = false;
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (handler != first && !(handler->fan_out && globs_match(handler->types, type)))
            continue;
        if (!handler_traits(handler)->is_remote || request->resend || was_skipped) {
            any_runs = true;
            continue;
        }
        any_withheld = true;
        sql_array_add(choice->withheld_types, type);
        sql_array_add(choice->withheld_handlers, slice_of(handler->name));
    }
    request->withheld += any_withheld ? count : 0;
    if (!any_runs && any_withheld)
        return;
    if (!any_runs && request->skipped && config->inbox.on_unhandled == ON_UNHANDLED_SKIP) {
        request->unhandled += count;
        return;
    }
    request->chosen += count;
    sql_array_add(choice->topics, db_slice(groups, row, 0));
    sql_array_add(choice->types, type);
    sql_array_add(choice->skipped, slice_of(was_skipped ? "t" : "f"));
}

/* `filter` is the condition that CHOSEN starts. */
static bool reset_rows(struct db *db, const struct inbox *inbox, const char *filter,
                       const char *ids, struct reprocess *request, const struct choice *choice,
                       struct error *err)
{
    /* It is one statement, or a processor could start on a key whose earlier rows are yet to come.
     * A handler that is withheld gets a task that is done already. */
    g_autofree char *sql =
        g_strdup_printf("WITH chosen AS (SELECT idempotent_token AS token, skipped_at IS NOT NULL "
                        "AS was_skipped FROM %1$s WHERE %2$s"
                        " AND (coalesce(topic, ''), type, skipped_at IS NOT NULL) IN (SELECT * "
                        "FROM unnest($4::text[], $5::text[], $6::boolean[]))),"
                        " reset AS (UPDATE %1$s SET is_processed = false, processed_at = NULL, "
                        "attempts = 0, last_error = NULL,"
                        " retry_at = NULL, run_alone = false, skipped_at = NULL FROM chosen WHERE "
                        "idempotent_token = token AND is_processed"
                        " RETURNING token, was_skipped, relay_slot, type),"
                        " withheld AS (INSERT INTO walpost.inbox_task (inbox, token, handler, "
                        "relay_slot, type, fan_out, lane, sequence, state, ended_at)"
                        " SELECT DISTINCT %3$s, token, handler, relay_slot, type, (SELECT "
                        "bool_or(fan_out) FROM walpost.inbox_handler"
                        " WHERE inbox = %3$s AND name = handler) IS TRUE, 0, 0, 'done', now()"
                        " FROM reset JOIN unnest($7::text[], $8::text[]) w(type, handler) USING "
                        "(type) WHERE NOT was_skipped ON CONFLICT DO NOTHING)"
                        " SELECT count(*) FROM reset",
                        inbox->name, filter, inbox->literal);
    if (!inbox_lock_and_route(db, inbox, err) || !db_use_application_path(db, err))
        return false;
    g_autoptr(PGresult) changed = db_query(
        db, err, sql, request->since, request->before, ids, choice->topics->str, choice->types->str,
        choice->skipped->str, choice->withheld_types->str, choice->withheld_handlers->str);
    if (!changed)
        return false;
    request->chosen = db_number(changed, 0, 0);
    return db_exec(db, err, "NOTIFY " INBOX_CHANNEL);
}

bool reprocess_run(struct db *db, const struct inbox *inbox, struct reprocess *request,
                   struct error *err)
{
    g_autoptr(GString) id_array = list_ids(request->ids);
    const char *ids = request->ids ? id_array->str : NULL;
    /* Which handlers another relay has, only its own configuration says. */
    g_autofree char *relay = sql_literal(inbox->relay_slot);
    g_autofree char *filter =
        g_strdup_printf(CHOSEN " AND (relay_slot IS NULL OR relay_slot = %s)%s", relay,
                        request->skipped ? " AND " INBOX_IS_SKIPPED : "");
    g_autofree char *count = g_strdup_printf("SELECT coalesce(topic, ''), type, skipped_at IS NOT "
                                             "NULL, count(*) FROM %s WHERE %s GROUP BY 1, 2, 3",
                                             inbox->name, filter);
    db->timeout_ms = 0;
    if (!db_begin(db, err))
        return false;
    g_autoptr(PGresult) groups = db_query(db, err, count, request->since, request->before, ids);
    if (!groups)
        return false;

    g_autoptr(GString) topics = g_string_new("{}");
    g_autoptr(GString) types = g_string_new("{}");
    g_autoptr(GString) skipped = g_string_new("{}");
    g_autoptr(GString) withheld_types = g_string_new("{}");
    g_autoptr(GString) withheld_handlers = g_string_new("{}");
    struct choice choice = {topics, types, skipped, withheld_types, withheld_handlers};
    for (int row = 0; row < PQntuples(groups); row++) {
        if ((!request->topics || globs_match(request->topics, db_slice(groups, row, 0))) &&
            (!request->types || globs_match(request->types, db_slice(groups, row, 1))))
            choose_group(inbox->config, groups, row, request, &choice);
    }
    if (!request->dry_run && !reset_rows(db, inbox, filter, ids, request, &choice, err))
        return false;
    return db_commit(db, err);
}
