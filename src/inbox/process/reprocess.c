#include "inbox/process/reprocess.h"

#include "base/text.h"
#include "db/sql.h"
#include "inbox/process/routes.h"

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

/* `groups` has a topic, a type and a count in each row. Lists those that are to run again. */
static void choose_groups(const struct config *config, const PGresult *groups,
                          struct reprocess *request, GString *topics, GString *types)
{
    for (int row = 0; row < PQntuples(groups); row++) {
        struct slice topic = db_slice(groups, row, 0);
        struct slice type = db_slice(groups, row, 1);
        if ((request->topics && !globs_match(request->topics, topic)) ||
            (request->types && !globs_match(request->types, type)))
            continue;
        const struct handler_config *handler = handler_for_type(config, type);
        if (handler && handler->kind != HANDLER_SQL && !request->resend) {
            request->withheld += db_number(groups, row, 2);
            continue;
        }
        request->chosen += db_number(groups, row, 2);
        sql_array_add(topics, topic);
        sql_array_add(types, type);
    }
}

bool reprocess_run(struct db *db, const struct inbox *inbox, struct reprocess *request,
                   struct error *err)
{
    g_autoptr(GString) id_array = list_ids(request->ids);
    const char *ids = request->ids ? id_array->str : NULL;
    g_autofree char *count = g_strdup_printf(
        "SELECT coalesce(topic, ''), type, count(*) FROM %s WHERE " CHOSEN " GROUP BY 1, 2",
        inbox->name);
    db->timeout_ms = 0;
    g_autoptr(PGresult) groups =
        db_begin(db, err) ? db_query(db, err, count, request->since, request->before, ids) : NULL;
    if (!groups)
        return false;
    g_autoptr(GString) topics = g_string_new("{}");
    g_autoptr(GString) types = g_string_new("{}");
    choose_groups(inbox->config, groups, request, topics, types);
    if (request->dry_run)
        return db_commit(db, err);

    /* One statement, or a processor could start on a key whose earlier rows are yet to come. */
    g_autofree char *reset = g_strdup_printf(
        "UPDATE %s SET is_processed = false, processed_at = NULL, attempts = 0, last_error = NULL,"
        " retry_at = NULL, run_alone = false WHERE " CHOSEN
        " AND (coalesce(topic, ''), type) IN (SELECT * FROM unnest($4::text[], $5::text[]))",
        inbox->name);
    g_autoptr(PGresult) changed =
        db_query(db, err, reset, request->since, request->before, ids, topics->str, types->str);
    if (!changed)
        return false;
    request->chosen = g_ascii_strtoll(PQcmdTuples(changed), NULL, 10);
    return db_exec(db, err, "NOTIFY " INBOX_CHANNEL) && db_commit(db, err);
}
