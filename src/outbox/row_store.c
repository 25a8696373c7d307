#include "outbox/row_store.h"

#include "db/sql.h"
#include "outbox/filter.h"
#include "outbox/row_time.h"

static char *select_list(const struct table *table)
{
    GString *list = g_string_new(NULL);
    for (int i = 0; i < table->column_count; i++)
        g_string_append_printf(list, "%so.%s", i ? ", " : "", table->columns[i].sql_name);
    return g_string_free(list, FALSE);
}

static char *id_text(const struct outbox *outbox)
{
    const struct layout *layout = &outbox->layout;
    GString *sql = g_string_new("(");
    for (int i = 0; i < layout->id_count; i++) {
        g_autofree char *text = row_store_column_text(outbox, layout->ids[i]);
        if (layout->id_count == 1)
            g_string_append(sql, text);
        else
            g_string_append_printf(
                sql, "%spg_catalog.replace(pg_catalog.replace(%s, '%%', '%%25'), '/', '%%2F')",
                i ? " || '/' || " : "", text);
    }
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

static char *row_bytes(const struct table *table)
{
    GString *sql = g_string_new("(0");
    for (int i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (!type_is_integer(column->type) && column->type != TYPE_UUID &&
            column->type != TYPE_BOOL && column->type != TYPE_TIMESTAMPTZ)
            g_string_append_printf(sql, " + coalesce(octet_length(o.%s::text), 0)",
                                   column->sql_name);
    }
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

/* The rows of one transaction share a time. A serial id tells them apart, and otherwise their
 * statements and their places in the table do. */
static char *oldest_first(const struct outbox *outbox)
{
    const struct layout *layout = &outbox->layout;
    const struct column *last_id = outbox_column(outbox, layout->ids[layout->id_count - 1]);
    GString *sql = g_string_new(NULL);
    if (layout->time >= 0)
        g_string_printf(sql, "o.%s, ", outbox_column(outbox, layout->time)->sql_name);
    if (type_is_integer(last_id->type))
        g_string_append_printf(sql, "o.%s", last_id->sql_name);
    else
        g_string_append(sql, "-age(o.xmin), o.cmin::text::bigint, o.ctid");
    return g_string_free(sql, FALSE);
}

static void append_status_is(GString *sql, const struct outbox *outbox, const char *value)
{
    const struct column *status = outbox_column(outbox, outbox->layout.status);
    g_autofree char *literal = sql_literal(value);
    g_string_append_printf(sql, "o.%s %s %s", status->sql_name, value ? status->sql_equals : "IS",
                           literal);
}

static char *within(const char *filter, const char *condition)
{
    if (strcmp(filter, "true") == 0)
        return g_strdup_printf("(%s)", condition);
    return g_strdup_printf("((%s) AND %s)", condition, filter);
}

static char *status_is(const struct outbox *outbox, const char *value)
{
    if (!value)
        return g_strdup("false");
    GString *sql = g_string_new(NULL);
    append_status_is(sql, outbox, value);
    return g_string_free(sql, FALSE);
}

static char *sent_at_is(const struct outbox *outbox, const char *what)
{
    return g_strdup_printf("o.%s IS %s", outbox_column(outbox, outbox->layout.sent_at)->sql_name,
                           what);
}

static char *looks_pending(const struct outbox *outbox)
{
    if (outbox->layout.status < 0)
        return outbox->layout.sent_at < 0 ? g_strdup("true") : sent_at_is(outbox, "NULL");
    GString *sql = g_string_new(NULL);
    for (guint i = 0; i < outbox->pending_values->len; i++)
        append_status_is(g_string_append(sql, i ? " OR " : ""), outbox,
                         outbox->pending_values->pdata[i]);
    return g_string_free(sql, FALSE);
}

static char *looks_sent(const struct outbox *outbox)
{
    if (outbox->layout.status >= 0)
        return status_is(outbox, outbox->config->outbox.status_sent);
    return outbox->layout.sent_at < 0 ? g_strdup("false") : sent_at_is(outbox, "NOT NULL");
}

/* The condition that a table of walpost's has the row's id. */
static char *is_listed(const struct outbox *outbox, const char *table)
{
    g_autofree char *name = sql_literal(outbox->name);
    return g_strdup_printf(
        "EXISTS (SELECT FROM walpost.%s l WHERE l.outbox = %s AND l.event_id = o.id::text)", table,
        name);
}

/* A row that the relay has passed was sent, unless it waits, is parked or was discarded. */
static void describe_appended(struct row_store *rows, const struct outbox *outbox)
{
    g_autofree char *waits = is_listed(outbox, "waiting");
    g_autofree char *discarded = is_listed(outbox, "discarded");
    g_free(rows->is_pending);
    g_free(rows->is_done);
    g_free(rows->is_sent);
    /* No index serves the second part, so it is left out where it cannot hold. */
    rows->is_pending = g_strdup_printf("(%s OR %s)", outbox->is_ahead_of_relay,
                                       outbox->may_have_waiting_rows ? waits : "false");
    /* A dead letter keeps its table's old name after a rename, so its id alone decides. */
    rows->is_done = g_strdup_printf("(%s IS NOT TRUE AND NOT EXISTS (SELECT FROM walpost.waiting l "
                                    "WHERE l.event_id = o.id::text)"
                                    " AND NOT EXISTS (SELECT FROM walpost.parked l"
                                    " WHERE coalesce(l.event_id, l.repeated_id) = o.id::text))",
                                    outbox->is_ahead_of_relay);
    rows->is_sent = g_strdup_printf("(%s AND NOT %s)", rows->is_done, discarded);
}

static void describe_states(struct row_store *rows, const struct outbox *outbox)
{
    const struct outbox_config *config = &outbox->config->outbox;
    rows->matches = outbox->filter ? filter_sql(outbox->filter, NULL) : g_strdup("true");
    g_autofree char *matches_unless_marked =
        outbox->filter ? filter_sql(outbox->filter, outbox) : g_strdup("true");
    g_autofree char *pending = looks_pending(outbox);
    g_autofree char *sent = looks_sent(outbox);
    g_autofree char *failed = status_is(outbox, config->status_failed);
    g_autofree char *skipped = status_is(outbox, config->status_skipped);
    rows->is_pending = within(rows->matches, pending);
    rows->is_sent = within(matches_unless_marked, sent);
    rows->is_failed = within(matches_unless_marked, failed);
    rows->is_skipped = within(matches_unless_marked, skipped);
    rows->is_done = g_strdup_printf("(%s OR %s)", rows->is_sent, rows->is_skipped);
    /* A mark can end a row's match with outbox.where, but not its being an event. */
    if (strcmp(rows->matches, matches_unless_marked) == 0)
        rows->is_event = g_strdup(rows->matches);
    else
        rows->is_event = g_strdup_printf("(%s OR %s OR %s OR %s)", rows->matches, rows->is_sent,
                                         rows->is_failed, rows->is_skipped);
    g_autofree char *unlisted =
        g_strdup_printf("(%s OR %s OR %s OR %s) IS NOT TRUE", pending, sent, failed, skipped);
    rows->is_unlisted = within(matches_unless_marked, unlisted);
    rows->is_waiting = rows->due ? g_strdup_printf("((%s > pg_catalog.now()) IS TRUE)", rows->due)
                                 : g_strdup("false");
}

/* The status and the sent time change in one statement, so that a CHECK which ties them holds. */
static char *assignments(const struct outbox *outbox, const char *status, bool is_sent)
{
    const struct layout *layout = &outbox->layout;
    GString *sql = g_string_new(NULL);
    if (layout->status >= 0) {
        g_autofree char *literal = sql_literal(status);
        g_string_printf(sql, "%s = %s", outbox_column(outbox, layout->status)->sql_name, literal);
    }
    if (layout->sent_at < 0)
        return g_string_free(sql, FALSE);
    const struct column *sent_at = outbox_column(outbox, layout->sent_at);
    const char *comma = sql->len ? ", " : "";
    if (is_sent) {
        /* A row that is published again keeps the time of its first sending. */
        g_autofree char *sent = looks_sent(outbox);
        g_autofree char *now =
            row_time_value(outbox, layout->sent_at, "pg_catalog.clock_timestamp()");
        g_string_append_printf(sql, "%1$s%2$s = coalesce(CASE WHEN %3$s THEN o.%2$s END, %4$s)",
                               comma, sent_at->sql_name, sent, now);
    } else if (!sent_at->not_null) {
        g_string_append_printf(sql, "%s%s = NULL", comma, sent_at->sql_name);
    }
    return g_string_free(sql, FALSE);
}

static void describe_marks(struct row_store *rows, const struct outbox *outbox)
{
    const struct outbox_config *config = &outbox->config->outbox;
    const struct layout *layout = &outbox->layout;
    if (outbox->after_publish == AFTER_MARK)
        rows->assignments[MARK_SENT] = assignments(outbox, config->status_sent, true);
    if (config->status_failed)
        rows->assignments[MARK_FAILED] = assignments(outbox, config->status_failed, false);
    if (config->status_skipped)
        rows->assignments[MARK_SKIPPED] = assignments(outbox, config->status_skipped, false);
    rows->wants_sent_ids = outbox->after_publish != AFTER_KEEP || !rows->id_is_unique;
    if (outbox->after_publish != AFTER_MARK && !config->status_failed && !config->status_skipped)
        return;
    const char *status =
        layout->status < 0 ? NULL : outbox_column(outbox, layout->status)->sql_name;
    const char *sent_at =
        layout->sent_at < 0 ? NULL : outbox_column(outbox, layout->sent_at)->sql_name;
    rows->marked_columns = status ? g_strjoin(", ", status, sent_at, NULL) : g_strdup(sent_at);
}

struct row_store *row_store_new(const struct outbox *outbox)
{
    const struct layout *layout = &outbox->layout;
    struct row_store *rows = g_new(struct row_store, 1);
    *rows = (struct row_store){
        .select_list = select_list(outbox->table),
        .id = id_text(outbox),
        .time =
            row_time_is_known(outbox, layout->time) ? row_time_read(outbox, layout->time) : NULL,
        .sent_at = layout->sent_at >= 0 ? row_time_read(outbox, layout->sent_at) : NULL,
        .due = layout->due >= 0 ? row_time_read(outbox, layout->due) : NULL,
        .bytes = row_bytes(outbox->table),
        .oldest_first = oldest_first(outbox),
        .id_is_uuid = layout->id_count == 1 && outbox_column(outbox, layout->id)->type == TYPE_UUID,
        .id_is_unique = table_is_unique(outbox->table, layout->ids, layout->id_count),
    };
    for (int i = 0; i < layout->id_count; i++)
        rows->id_is_indexed |= outbox_column(outbox, layout->ids[i])->leads_index;
    describe_states(rows, outbox);
    if (outbox_is_appended(outbox))
        describe_appended(rows, outbox);
    describe_marks(rows, outbox);
    return rows;
}

void row_store_free(struct row_store *rows)
{
    char *texts[] = {rows->select_list, rows->id,           rows->time,           rows->due,
                     rows->is_event,    rows->is_pending,   rows->is_sent,        rows->is_failed,
                     rows->is_skipped,  rows->is_unlisted,  rows->is_waiting,     rows->matches,
                     rows->bytes,       rows->oldest_first, rows->marked_columns, rows->sent_at,
                     rows->is_done};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    for (int mark = 0; mark < MARK_COUNT; mark++)
        g_free(rows->assignments[mark]);
    g_free(rows);
}

char *row_store_column_text(const struct outbox *outbox, int index)
{
    const struct column *column = outbox_column(outbox, index);
    Oid type = column->type;
    if (type_is_integer(type) || type == TYPE_UUID || type == TYPE_TEXT || type == TYPE_VARCHAR)
        return g_strdup_printf("o.%s::text", column->sql_name);
    /* The cast of some types, such as boolean and char(n), differs from what the stream prints. */
    return g_strdup_printf(
        "CASE WHEN pg_catalog.num_nonnulls(o.%1$s) = 1 THEN pg_catalog.concat(o.%1$s) END",
        column->sql_name);
}

/* Any integer column can be compared with a bigint through its index, so the SQL stays right when a
 * serial id is widened. */
static const char *id_type(const struct column *column)
{
    return type_is_integer(column->type) ? "bigint" : column->sql_type;
}

char *row_store_id_is(const struct outbox *outbox, const char *id)
{
    const struct layout *layout = &outbox->layout;
    GString *sql = g_string_new("(");
    for (int i = 0; i < layout->id_count; i++) {
        const struct column *column = outbox_column(outbox, layout->ids[i]);
        g_string_append_printf(sql, "%so.%s %s ", i ? " AND " : "", column->sql_name,
                               column->sql_equals);
        if (layout->id_count == 1)
            g_string_append_printf(sql, "(%s)::text", id);
        else
            g_string_append_printf(
                sql,
                "pg_catalog.replace(pg_catalog.replace((pg_catalog.string_to_array"
                "((%s)::text, '/'))[%d], '%%2F', '/'), '%%25', '%%')",
                id, i + 1);
        g_string_append_printf(sql, "::%s", id_type(column));
    }
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

char *row_store_id_in(const struct outbox *outbox, const char *ids)
{
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    if (outbox->layout.id_count == 1)
        return g_strdup_printf("(o.%s %s ANY ((%s)::text[]::%s[]))", id->sql_name, id->sql_equals,
                               ids, id_type(id));
    g_autofree char *is_given = row_store_id_is(outbox, "given.id");
    return g_strdup_printf(
        "EXISTS (SELECT FROM pg_catalog.unnest((%s)::text[]) given (id) WHERE %s)", ids, is_given);
}

char *row_store_time_between(const struct outbox *outbox, const char *since, const char *before)
{
    return row_time_between(outbox, outbox->layout.time, since, before);
}

char *row_store_due_between(const struct outbox *outbox, const char *since, const char *before)
{
    return row_time_between(outbox, outbox->layout.due, since, before);
}

char *row_store_older_than(const struct outbox *outbox, const char *before)
{
    int column = outbox->rows->time ? outbox->layout.time : outbox->layout.sent_at;
    return column < 0 ? NULL : row_time_between(outbox, column, NULL, before);
}

bool row_store_require_time(const struct outbox *outbox, const char *flag, struct error *err)
{
    int time = outbox->layout.time;
    if (outbox->rows->time)
        return true;
    error_set(err, ERROR_CONFIG, "%s needs a timestamp in outbox.time_column", flag);
    if (time >= 0 && type_is_number(outbox_column(outbox, time)->type))
        return FAIL_HINT(err, "set outbox.time_unit to say what its numbers count");
    return FAIL_HINT(err, "name the column of %s that says when a row was made", outbox->name);
}
