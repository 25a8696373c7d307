#include "ops/events/reach.h"

#include "base/text.h"
#include "db/sql.h"
#include "ops/events/lookup.h"
#include "ops/page.h"
#include "outbox/row_store.h"
#include "replication/timestamp.h"

enum {
    MOST_ROWS = 10000,
    BROAD_ROWS = 1000,
};

/* A column of the table, and the SQL that a part knows it by. Both are NULL where there is none. */
struct field {
    const struct column *column;
    char *name;
};

enum {
    ID,
    TIME,
    KEY,
    TYPE,
    TOPIC,
    FIELD_COUNT
};

struct searched {
    const struct wanted *wanted;
    const struct table *table;
    const struct outbox *outbox;
    struct field fields[FIELD_COUNT];
    struct reach *reach;
};

static void searched_clear(struct searched *searched)
{
    for (int i = 0; i < FIELD_COUNT; i++)
        g_free(searched->fields[i].name);
}

static void describe_inbox(struct searched *searched)
{
    static const char *const columns[] = {"idempotent_token", "received_at", "key", "type",
                                          "topic"};
    const struct table *table = searched->table = searched->wanted->events->inbox->table;
    for (int i = 0; i < FIELD_COUNT; i++)
        searched->fields[i] =
            (struct field){&table->columns[table_find_column(table, columns[i])],
                           g_strconcat("e.", i == ID ? "token" : columns[i], NULL)};
}

static void describe_outbox(struct searched *searched)
{
    const struct outbox *outbox = searched->outbox;
    const struct layout *layout = &outbox->layout;
    const char *topic = outbox->config->outbox.topic;
    bool is_one_field = topic && topic[0] == '{' && g_str_has_suffix(topic, "}");
    g_autofree char *topic_column = is_one_field ? g_strndup(topic + 1, strlen(topic) - 2) : NULL;
    const int columns[] = {layout->id, outbox->rows->time ? layout->time : -1, layout->key,
                           layout->type,
                           topic_column ? table_find_column(outbox->table, topic_column) : -1};
    searched->table = outbox->table;
    for (int i = 0; i < FIELD_COUNT; i++) {
        const struct column *column = columns[i] < 0 ? NULL : outbox_column(outbox, columns[i]);
        if (column)
            searched->fields[i] = (struct field){column, g_strconcat("o.", column->sql_name, NULL)};
    }
}

/* Takes over `condition`. */
static void append_and(GString *sql, char *condition)
{
    g_string_append_printf(sql, " AND %s", condition);
    g_free(condition);
}

/* `first` and `second` are columns, of which one may be NULL. */
static char *index_statement(const struct table *table, const struct column *first,
                             const struct column *second)
{
    if (!first && !second)
        return NULL;
    /* PostgreSQL cannot index a partitioned table concurrently. */
    return g_strdup_printf(
        "CREATE INDEX %sON %s (%s%s%s)", table->partitioned ? "" : "CONCURRENTLY ", table->sql_name,
        first ? first->sql_name : "", first && second ? ", " : "", second ? second->sql_name : "");
}

static bool has_glob(char *const *values)
{
    for (; *values; values++) {
        if (strpbrk(*values, "*?"))
            return true;
    }
    return false;
}

/* Returns the column of the filter that an index would help most with, or NULL. */
static const struct column *narrow_to_values(const struct searched *searched)
{
    const struct event_filter *filter = searched->wanted->events->choice.filter;
    char *const *values[] = {
        [KEY] = filter->keys, [TYPE] = filter->types, [TOPIC] = filter->topics};
    const struct column *best = NULL;
    for (int i = KEY; i < FIELD_COUNT; i++) {
        const struct field *field = &searched->fields[i];
        if (!values[i] || !field->column || (i != KEY && has_glob(values[i])))
            continue;
        append_and(searched->reach->narrow, lookup_values(field->name, field->column, values[i]));
        if (!best)
            best = field->column;
    }
    return best;
}

static void find_outbox_id(const struct searched *searched, bool reads_all)
{
    struct reach *reach = searched->reach;
    append_and(reach->narrow, lookup_outbox_id(searched->outbox, searched->wanted->id));
    if (searched->outbox->rows->id_is_indexed)
        return;
    reach->statement = index_statement(searched->table, searched->fields[ID].column, NULL);
    if (reads_all)
        return;
    reach->limited_states = EVENT_ANY_STATE;
    g_string_append(reach->limit, " AND false");
    reach->note = g_strdup_printf("%s was not searched, because it has no index on its id.",
                                  searched->table->sql_name);
}

static void find_inbox_id(const struct searched *searched, bool reads_all)
{
    struct reach *reach = searched->reach;
    const struct table *table = searched->table;
    const char *id = searched->wanted->id;
    g_autofree char *literal = sql_literal(id);
    if (g_uuid_string_is_valid(id)) {
        g_string_append_printf(reach->narrow, " AND e.token = %s", literal);
        return;
    }
    g_string_append_printf(reach->narrow, " AND e.event_id = %s", literal);
    const struct column *event_id = &table->columns[table_find_column(table, "event_id")];
    if (event_id->leads_index)
        return;
    reach->statement = index_statement(table, event_id, NULL);
    if (reads_all)
        return;
    g_string_append(reach->limit, " AND false");
    reach->note =
        g_strdup_printf("%s was not searched for done events with that id, because it is no"
                        " UUID and the table has no index on event_id.",
                        table->sql_name);
}

/* An outbox that walpost did not make may lack an index of its pending rows. */
static bool check_pending_index(const struct searched *searched, struct error *err)
{
    const struct outbox *outbox = searched->outbox;
    const struct events *events = searched->wanted->events;
    if (!outbox || !(events->choice.states & (EVENT_PENDING | EVENT_SCHEDULED)))
        return true;
    g_autofree char *sql = g_strdup_printf("EXPLAIN (FORMAT JSON) SELECT FROM %s o WHERE %s",
                                           outbox->name, outbox->rows->is_pending);
    g_autoptr(PGresult) plan = page_query(events->db, sql, true, err);
    if (plan && strstr(db_text(plan, 0, 0), "\"Seq Scan\""))
        searched->reach->limited_states = EVENT_ANY_STATE;
    return plan != NULL;
}

static char *time_range(const struct searched *searched, const char *since)
{
    const char *before = searched->wanted->before;
    if (!searched->outbox)
        return g_strdup_printf("o.received_at >= %s AND o.received_at < %s",
                               since ? since : "'-infinity'", before ? before : "'infinity'");
    if (!searched->outbox->rows->time)
        return g_strdup("true");
    return row_store_time_between(searched->outbox, since, before);
}

/* Where nearly every row matches, a few fill the page. */
static int rows_to_read(const struct searched *searched)
{
    const struct events_choice *choice = &searched->wanted->events->choice;
    struct event_filter filter = *choice->filter;
    filter.since = filter.before = NULL;
    bool is_broad = (choice->states | EVENT_SCHEDULED) == EVENT_ANY_STATE;
    return is_broad && !event_filter_is_set(&filter) ? BROAD_ROWS : MOST_ROWS;
}

/* Limits the search to the last rows by that field, of those that meet `condition`. The result has
 * their number, the field's least and greatest value, and the least time. */
static PGresult *limit_to_newest(const struct searched *searched, const struct field *field,
                                 const char *condition, struct error *err)
{
    const char *time = searched->outbox ? searched->outbox->rows->time : "o.received_at";
    /* Without statistics the planner would expect few rows, and sort all of them. */
    g_autofree char *sql = g_strdup_printf(
        "SET LOCAL enable_sort = off; SELECT count(*), (array_agg(value))[count(*)],"
        " (array_agg(value))[1], min(at) FROM (SELECT o.%1$s AS value, %2$s AS at FROM %3$s o"
        " WHERE o.%1$s IS NOT NULL AND %4$s ORDER BY 1 DESC LIMIT %5$d) newest",
        field->column->sql_name, time ? time : "NULL::timestamptz", searched->table->sql_name,
        condition, rows_to_read(searched));
    PGresult *newest = page_query(searched->wanted->events->db, sql, true, err);
    if (!newest)
        return NULL;
    g_autofree char *least = sql_literal(db_text(newest, 0, 1));
    g_autofree char *greatest = sql_literal(db_text(newest, 0, 2));
    g_string_append_printf(searched->reach->limit, " AND %s BETWEEN %s AND %s", field->name, least,
                           greatest);
    return newest;
}

static bool limit_by_time(const struct searched *searched, struct error *err)
{
    struct reach *reach = searched->reach;
    g_autofree char *range = time_range(searched, searched->wanted->since);
    g_autoptr(PGresult) newest = limit_to_newest(searched, &searched->fields[TIME], range, err);
    if (!newest)
        return false;
    if (db_number(newest, 0, 0) < rows_to_read(searched))
        return true;
    (void)timestamp_parse(db_slice(newest, 0, 3), &reach->oldest_us);
    reach->note = g_strdup_printf(
        "Only %d rows of %s, back to %.19s UTC, were searched for done events, because no index"
        " serves this search. Give an earlier time to search on from there.",
        rows_to_read(searched), searched->table->sql_name, db_text(newest, 0, 3));
    return true;
}

/* The least UUID of version 7 that is made at the time `moment`. */
static char *uuid_at(const char *moment)
{
    return g_strdup_printf("rpad(lpad(to_hex(least(greatest(extract(epoch FROM %s) * 1000, 0),"
                           " 2e14)::bigint), 12, '0'), 32, '0')::uuid",
                           moment);
}

/* Ids that count up, or that start with their time, lead to the newest rows too. */
static bool limit_by_id(const struct searched *searched, struct error *err)
{
    struct reach *reach = searched->reach;
    const struct field *id = &searched->fields[ID];
    const char *name = searched->table->sql_name;
    g_autoptr(GString) range = g_string_new("true");
    if (id->column->type == TYPE_UUID) {
        const char *before = searched->wanted->before;
        g_autofree char *end = g_strdup_printf("least(%s, now()) + '1s'", before ? before : "NULL");
        g_autofree char *start = g_strconcat(end, " - interval '90 days'", NULL);
        g_autofree char *low = uuid_at(start);
        g_autofree char *high = uuid_at(end);
        /* A few random UUIDs fall into that range too. */
        g_string_printf(range, "o.%1$s BETWEEN %2$s AND %3$s AND substr(o.%1$s::text, 15, 1) = '7'",
                        id->column->sql_name, low, high);
        g_string_append_printf(reach->limit, " AND substr(%s::text, 15, 1) = '7'", id->name);
    } else if (!type_is_integer(id->column->type)) {
        g_string_assign(range, "false");
    }
    append_and(range, time_range(searched, NULL));
    g_autoptr(PGresult) newest =
        limit_to_newest(searched, id, id->column->leads_index ? range->str : "false", err);
    if (!newest)
        return false;
    /* Only there can no row have an id of another kind. */
    if (searched->outbox && outbox_is_appended(searched->outbox) && db_number(newest, 0, 0) > 0)
        (void)timestamp_parse(db_slice(newest, 0, 3), &reach->oldest_us);
    const char *which = reach->limited_states == EVENT_ANY_STATE ? "" : " for done events";
    if (db_number(newest, 0, 0) == 0)
        reach->note =
            g_strdup_printf("%s was not searched%s, because that needs an index.", name, which);
    else
        reach->note = g_strdup_printf("Only the newest %s of %s, going by their ids, were "
                                      "searched%s. The others need an index.",
                                      count_text(db_number(newest, 0, 0), "row").text, name, which);
    return true;
}

static bool find_by_filter(const struct searched *searched, bool reads_all, struct error *err)
{
    struct reach *reach = searched->reach;
    const struct column *time = searched->fields[TIME].column;
    const struct column *best = narrow_to_values(searched);
    if (best && best->leads_index)
        return true;
    /* The inbox's times are compared with their zone, which an index without one cannot do. */
    bool by_time =
        time && time->leads_index && (searched->outbox || time->type == TYPE_TIMESTAMPTZ);
    if (best || !by_time)
        reach->statement = index_statement(searched->table, best, time);
    if (reads_all)
        return true;
    if (!check_pending_index(searched, err))
        return false;
    if (!(searched->wanted->events->choice.states & reach->limited_states))
        return true;
    return by_time ? limit_by_time(searched, err) : limit_by_id(searched, err);
}

bool reach_find(const struct wanted *wanted, const struct outbox *outbox, bool is_large,
                struct reach *reach, struct error *err)
{
    *reach = (struct reach){g_string_new(NULL), g_string_new(NULL), EVENT_DONE | EVENT_DISCARDED};
    __attribute__((cleanup(searched_clear))) struct searched searched = {wanted, .outbox = outbox,
                                                                         .reach = reach};
    (outbox ? describe_outbox : describe_inbox)(&searched);
    bool reads_all = !is_large || wanted->is_thorough;
    if (!wanted->id)
        return find_by_filter(&searched, reads_all, err);
    (outbox ? find_outbox_id : find_inbox_id)(&searched, reads_all);
    return true;
}

void reach_clear(struct reach *reach)
{
    if (reach->narrow)
        g_string_free(reach->narrow, TRUE);
    if (reach->limit)
        g_string_free(reach->limit, TRUE);
    g_free(reach->note);
    g_free(reach->statement);
}
