#include "relay/replay_rows.h"

#include "base/text.h"
#include "db/moment.h"
#include "db/sql.h"
#include "due/waiting.h"
#include "outbox/patterns.h"
#include "outbox/row_store.h"
#include "parked/swept.h"
#include "publish/chunks.h"
#include "publish/source_table.h"

/* Tables share a source, and so a connection. Listing their rows locks them all, and the server's
 * table of locks is small. */
enum {
    TABLES_IN_SOURCE = 50
};

static GPtrArray *choose(const struct outboxes *outboxes, const char *tables, bool with_messages,
                         struct error *err)
{
    g_autoptr(GPtrArray) patterns = patterns_parse(tables ? tables : "*.*", err);
    if (!patterns) {
        error_prefix(err, "--table");
        return NULL;
    }
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (size_t i = 0; i < outboxes->count + (with_messages ? MESSAGE_KINDS : 0); i++) {
        struct outbox *outbox =
            i < outboxes->count ? outboxes->items[i] : outboxes->messages[i - outboxes->count];
        bool matches = outbox && !tables;
        for (guint k = 0; outbox && !matches && k < patterns->len; k++)
            matches =
                pattern_matches(patterns->pdata[k], outbox->table->schema, outbox->table->name);
        if (matches)
            g_ptr_array_add(chosen, outbox);
    }
    if (chosen->len > 0)
        return g_steal_pointer(&chosen);
    if (tables) {
        error_set(err, ERROR_CONFIG, "--table %s matches no table of this relay", tables);
        error_hint(err, "write it with its schema; outbox.table is %s",
                   outboxes->config->outbox.table);
    } else {
        error_set(err, ERROR_CONFIG, "outbox.table matches no table that can be relayed");
        error_hint(err, "`walpost doctor` says which tables are left out, and why");
    }
    return NULL;
}

GPtrArray *replay_choose_tables(const struct outboxes *outboxes, const char *tables,
                                struct error *err)
{
    if (outboxes->config->outbox.layout == LAYOUT_MESSAGES) {
        error_set(err, ERROR_CONFIG, "with outbox.layout = messages there is no table to read");
        error_hint(err, "`walpost replay --from LSN` reads the WAL, and with --dry-run only lists "
                        "its events");
        return NULL;
    }
    if (outboxes->messages[MESSAGES_OF_EMIT] && !tables)
        log_warning("messages are left out, as no table holds them; `walpost replay --from` reads "
                    "the WAL");
    return choose(outboxes, tables, false, err);
}

GPtrArray *replay_choose_streamed(const struct outboxes *outboxes, const char *tables,
                                  struct error *err)
{
    return choose(outboxes, tables, true, err);
}

bool replay_require_visible(struct db *db, const GPtrArray *tables, struct error *err)
{
    g_autoptr(GString) oids = g_string_new("{}");
    for (guint i = 0; i < tables->len; i++) {
        const struct outbox *outbox = tables->pdata[i];
        sql_array_add(oids, slice_of(number_text(outbox->table->oid).text));
    }
    return tables_require_visible(db, oids->str, err);
}

char *replay_row_condition(const struct outbox *outbox)
{
    const struct row_store *rows = outbox->rows;
    return g_strdup_printf("(%s OR %s OR %s OR %s)", rows->matches, rows->is_sent, rows->is_failed,
                           rows->is_skipped);
}

/* The rows of one table that are to be replayed. */
struct selection {
    const struct outbox *outbox;
    char *condition;
};

static void selection_clear(void *selection)
{
    g_free(((struct selection *)selection)->condition);
}

/* A row that waits for its due time has not been published, and must not be before then. */
static char *replayable(const struct outbox *outbox)
{
    g_autofree char *is_event = replay_row_condition(outbox);
    g_autofree char *waits = waiting_condition(outbox);
    return g_strdup_printf("%s AND NOT %s", is_event, waits);
}

static void select_rows(GArray *selections, const struct outbox *outbox, const char *condition)
{
    g_autofree char *may = replayable(outbox);
    struct selection selection = {outbox, g_strdup_printf("%s AND %s", condition, may)};
    g_array_append_val(selections, selection);
}

static bool select_by_time(struct db *db, struct replay *replay, const GPtrArray *tables,
                           GArray *selections, struct error *err)
{
    const char *end = replay->before ? replay->before : "infinity";
    g_autofree char *since = moment_parse(db, "--since", replay->since, err);
    g_autofree char *before = since ? moment_parse(db, "--before", end, err) : NULL;
    if (!before)
        return false;
    g_autofree char *since_sql = g_strdup_printf("'%s'::timestamptz", since);
    g_autofree char *before_sql =
        replay->before ? g_strdup_printf("'%s'::timestamptz", before) : NULL;
    for (guint i = 0; i < tables->len; i++) {
        const struct outbox *outbox = tables->pdata[i];
        if (!row_store_require_time(outbox, "--since", err))
            return false;
        if (outbox->after_publish == AFTER_DELETE) {
            error_set(err, ERROR_FAILED, "%s keeps no published row: relay.after_publish is delete",
                      outbox->name);
            return FAIL_HINT(err, "`walpost replay --from` reads the WAL instead");
        }
        if (!swept_check_reach(db, outbox, since, err))
            return false;
        g_autofree char *condition = row_store_time_between(outbox, since_sql, before_sql);
        select_rows(selections, outbox, condition);
    }
    return true;
}

/* Sets found[] at the place of each of the array `ids` that the table has. */
static bool find_ids(struct db *db, const struct outbox *outbox, bool is_one_of_many,
                     const char *ids, bool *found, GArray *selections, struct error *err)
{
    g_autofree char *has_id = row_store_id_is(outbox, "given.id");
    g_autofree char *may = replayable(outbox);
    g_autofree char *sql =
        g_strdup_printf("SELECT place - 1 FROM unnest($1::text[]) WITH ORDINALITY given (id, place)"
                        " WHERE EXISTS (SELECT FROM %s o WHERE %s AND %s)",
                        outbox->name, has_id, may);
    g_autoptr(PGresult) places = db_query(db, err, sql, ids);
    if (!places && g_str_has_prefix(err->sqlstate, "22")) {
        /* Tables can differ in the type of their ids. */
        if (is_one_of_many)
            return true;
        err->kind = ERROR_CONFIG;
    }
    if (!places)
        return FAIL_PREFIX(err, "--id");
    for (int row = 0; row < PQntuples(places); row++)
        found[db_number(places, row, 0)] = true;
    if (PQntuples(places) > 0) {
        g_autofree char *literal = sql_literal(ids);
        g_autofree char *condition = row_store_id_in(outbox, literal);
        select_rows(selections, outbox, condition);
    }
    return true;
}

static bool select_by_id(struct db *db, struct replay *replay, const GPtrArray *tables,
                         GArray *selections, struct error *err)
{
    char **given = replay->ids;
    g_autoptr(GString) ids = g_string_new("{}");
    for (char **id = given; *id; id++)
        sql_array_add(ids, slice_of(*id));
    g_autofree bool *found = g_new0(bool, g_strv_length(given));
    for (guint i = 0; i < tables->len; i++) {
        if (!find_ids(db, tables->pdata[i], tables->len > 1, ids->str, found, selections, err))
            return false;
    }
    g_autoptr(GString) absent = g_string_new(NULL);
    for (size_t i = 0; given[i]; i++) {
        if (!found[i])
            g_string_append_printf(absent, "%s%s", absent->len ? ", " : "", given[i]);
    }
    if (absent->len == 0)
        return true;
    const struct outbox *first = tables->pdata[0];
    struct error *shortfall = &replay->shortfall;
    error_set(shortfall, ERROR_FAILED, "%s has no row with id %s",
              tables->len == 1 ? first->name : "the outbox", absent->str);
    error_hint(shortfall, "add --from LSN to look for a deleted row in the WAL; rows that are not "
                          "due yet or are outside outbox.where are never replayed");
    return true;
}

GArray *replay_select_rows(struct db *db, struct replay *replay, const GPtrArray *tables,
                           struct error *err)
{
    db->timeout_ms = 0;
    if (!replay_require_visible(db, tables, err))
        return NULL;
    g_autoptr(GArray) selections = g_array_new(FALSE, FALSE, sizeof(struct selection));
    g_array_set_clear_func(selections, selection_clear);
    if (!(replay->since ? select_by_time : select_by_id)(db, replay, tables, selections, err))
        return NULL;
    for (guint i = 0; i < selections->len; i++) {
        const struct selection *selection = &g_array_index(selections, struct selection, i);
        if (!row_store_check_ids(db, selection->outbox, selection->condition, err))
            return NULL;
    }
    return g_steal_pointer(&selections);
}

struct source *replay_open_rows(const struct outboxes *outboxes, const GArray *selections,
                                guint *next, struct error *err)
{
    guint first = *next;
    *next = MIN(selections->len, first + TABLES_IN_SOURCE);
    g_autoptr(GString) sql = g_string_new(NULL);
    for (guint i = first; i < *next; i++) {
        const struct selection *selection = &g_array_index(selections, struct selection, i);
        g_autofree char *chunks = chunks_of_outbox(selection->outbox, selection->condition);
        g_string_append_printf(
            sql,
            "%sSELECT (%u::bigint << 32) + chunk AS chunk, ids, %u::oid AS table_oid FROM (%s) c",
            i > first ? " UNION ALL " : "", i, selection->outbox->table->oid, chunks);
    }
    struct table_plan plan = {.outboxes = outboxes, .what = "replay", .chunks = sql->str};
    return source_table_open(&plan, db_until_stop, NULL, err);
}
