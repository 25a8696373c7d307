#include "ops/events/search.h"

#include "base/text.h"
#include "db/sql.h"
#include "ops/events/reach.h"
#include "outbox/row_store.h"
#include "replication/timestamp.h"

/* A table up to this size is read whole in a few tens of milliseconds. */
#define SMALL_TABLE_BYTES "8388608"

enum {
    /* Of a part that no index sorts, the page is drawn from this many. */
    UNSORTED_ROWS = 3000
};

#define LISTED                                                                                     \
    "ref, id, event_id, name, source, side, place, state, handler, topic, type, key, at, due_at,"  \
    " attempts, reason, number"

struct searching {
    const struct search *search;
    struct wanted wanted;
    char *id, *since, *before, *follows;
    GArray *reaches; /* the inbox's, then one for each outbox */
};

static void searching_clear(struct searching *self)
{
    g_free(self->id);
    g_free(self->since);
    g_free(self->before);
    g_free(self->follows);
    g_array_unref(self->reaches);
}

/* `*bound` becomes SQL for the nearer of a filter's time and the cursor's, or stays NULL. */
static bool read_bound(struct db *db, const char *given, const char *nearer, const char *cursor,
                       char **bound, struct error *err)
{
    g_autofree char *moment = given ? moment_parse(db, "the time", given, err) : NULL;
    if (given && !moment)
        return false;
    g_autofree char *literal = sql_literal(moment);
    if (moment || cursor)
        *bound =
            g_strdup_printf("%s(%s::timestamptz, %s)", nearer, literal, cursor ? cursor : "NULL");
    return true;
}

static bool read_wanted(struct searching *self, struct error *err)
{
    const struct events *events = self->wanted.events;
    const struct event_filter *filter = events->choice.filter;
    struct page_start start;
    if (!page_start_of(&self->search->page, &start, err))
        return false;
    self->follows = start.condition;
    bool goes_on = *start.at && self->search->page.is_oldest_first;
    g_autofree char *goes_back =
        *start.at && !goes_on ? g_strconcat(start.at, " + '1 us'", NULL) : NULL;
    if (!read_bound(events->db, filter->since, "greatest", goes_on ? start.at : NULL, &self->since,
                    err) ||
        !read_bound(events->db, filter->before, "least", goes_back, &self->before, err))
        return false;
    char *const *ids = events->choice.ids;
    self->id = ids && !ids[1] ? event_id_normalize(ids[0]) : NULL;
    self->wanted.id = self->id;
    self->wanted.since = self->since;
    self->wanted.before = self->before;
    return true;
}

/* An outbox's row has neither a handler nor an error. */
static bool can_match(const struct events *events, const struct event_part *part)
{
    const struct event_filter *filter = events->choice.filter;
    return !part->outbox || (!filter->handlers && !filter->error);
}

static struct reach *reach_of(const struct searching *self, const struct event_part *part)
{
    if (!part->outbox && part->kind != PART_INBOX_ROWS && part->kind != PART_INBOX_TASKS)
        return NULL;
    return &g_array_index(self->reaches, struct reach, part->outbox ? part->outbox->index + 1 : 0);
}

/* A row for each of `reaches`: whether the table is large. */
static PGresult *read_sizes(const struct events *events, struct error *err)
{
    g_autoptr(GString) oids = g_string_new("{}");
    sql_array_add(oids, slice_of(number_text(events->inbox ? events->inbox->table->oid : 0).text));
    for (size_t i = 0; events->outboxes && i < events->outboxes->count; i++)
        sql_array_add(oids, slice_of(number_text(events->outboxes->items[i]->table->oid).text));
    g_autofree char *sql = g_strdup_printf(
        "SELECT (SELECT sum(pg_relation_size(relid)) > " SMALL_TABLE_BYTES " FROM (SELECT"
        " oid::regclass UNION SELECT relid FROM pg_partition_tree(oid)) tree (relid))"
        " FROM unnest('%s'::oid[]) WITH ORDINALITY given (oid, place) ORDER BY place",
        oids->str);
    return page_query(events->db, sql, false, err);
}

static bool find_reaches(struct searching *self, const GArray *parts, struct error *err)
{
    g_autoptr(PGresult) sizes = read_sizes(self->wanted.events, err);
    if (!sizes)
        return false;
    g_array_set_size(self->reaches, (guint)PQntuples(sizes));
    for (guint i = 0; i < parts->len; i++) {
        const struct event_part *part = &g_array_index(parts, struct event_part, i);
        struct reach *reach = reach_of(self, part);
        if (!reach || reach->narrow || !can_match(self->wanted.events, part))
            continue;
        bool is_large = db_bool(sizes, part->outbox ? (int)part->outbox->index + 1 : 0, 0);
        if (!reach_find(&self->wanted, part->outbox, is_large, reach, err))
            return false;
    }
    return true;
}

static bool is_limited(const struct reach *reach, const struct event_part *part)
{
    return part->kind != PART_INBOX_TASKS && part->state & reach->limited_states;
}

/* Says again, in terms that an index can serve, what the choice and the cursor say of `at`. */
static void append_range(GString *sql, const struct searching *self, const struct event_part *part)
{
    if (part->outbox) {
        bool by_due = part->state == EVENT_SCHEDULED;
        if (!by_due && !part->outbox->rows->time)
            return;
        g_autofree char *range = (by_due ? row_store_due_between : row_store_time_between)(
            part->outbox, self->since, self->before);
        g_string_append_printf(sql, " AND %s", range);
    } else if (part->order && !part->order_is_rough) {
        if (self->since)
            g_string_append_printf(sql, " AND %s >= %s", part->order, self->since);
        if (self->before)
            g_string_append_printf(sql, " AND %s < %s", part->order, self->before);
    }
}

static void append_rows(GString *sql, const struct searching *self, const struct event_part *part)
{
    g_string_append_printf(sql, "SELECT %s, %s FROM %s", part->columns,
                           part->order ? part->order : "0", part->from);
    append_range(sql, self, part);
    const struct reach *reach = reach_of(self, part);
    if (reach)
        g_string_append_printf(sql, "%s%s", reach->narrow->str,
                               is_limited(reach, part) ? reach->limit->str : "");
    if (part->kind == PART_SCHEDULED && self->id) {
        g_autofree char *literal = sql_literal(self->id);
        g_string_append_printf(sql, " AND (id = %s OR name = %s)",
                               g_uuid_string_is_valid(self->id) ? literal : "NULL", literal);
    }
}

/* Each part gives only the rows that can be on the page, and says whether it had to leave some of
 * those out. */
static void append_part(GString *sql, const struct searching *self, const struct event_part *part)
{
    bool is_sorted = part->order && !self->id;
    bool is_capped = !self->search->is_thorough && (!is_sorted || part->order_is_rough);
    g_string_append_printf(sql,
                           " UNION ALL SELECT *, %s FROM (SELECT " LISTED " FROM (SELECT *,"
                           " concat_ws('/', place, id, handler, number) AS ref FROM (",
                           is_capped && !is_sorted ? "count(*) OVER ()" : "0");
    append_rows(sql, self, part);
    g_string_append_printf(sql, ") event (" EVENT_PART_COLUMNS ", sorted)) event WHERE %s AND %s",
                           self->wanted.events->condition, self->follows);
    if (is_sorted && !part->order_is_rough)
        page_append_order(g_string_append(sql, " AND sorted IS NOT NULL"), &self->search->page,
                          "sorted");
    else if (is_capped)
        g_string_append_printf(sql, "%s LIMIT %d", is_sorted ? " ORDER BY sorted DESC" : "",
                               UNSORTED_ROWS);
    g_string_append(sql, ") part");
}

static char *page_statement(const struct searching *self, const GArray *parts)
{
    GString *sql = g_string_new(NULL);
    g_string_printf(
        sql,
        "SELECT (SELECT row_to_json(shown) FROM (SELECT ref, id, event_id, name, source, side,"
        " place AS table, state, handler, topic, type, key, nullif(at, '-infinity') AS time, "
        "due_at,"
        " attempts, %s AS error, state = 'scheduled' AND source IS NULL AS can_cancel) shown),"
        " " PAGE_CURSOR ", at, is_cut FROM (SELECT *, max(found) OVER () >= %d AS is_cut"
        " FROM (SELECT " LISTED
        ", 0::bigint AS found FROM (SELECT *, ''::text AS ref FROM (" NO_EVENTS
        ") none (" EVENT_PART_COLUMNS ")) none",
        self->search->hides_errors ? "NULL" : "left(reason, 1000)", UNSORTED_ROWS);
    for (guint i = 0; i < parts->len; i++) {
        const struct event_part *part = &g_array_index(parts, struct event_part, i);
        if (can_match(self->wanted.events, part))
            append_part(sql, self, part);
    }
    page_append_order(g_string_append(sql, ") event"), &self->search->page, "at");
    page_append_order(g_string_append(sql, ") event"), &self->search->page, "at");
    return g_string_free(sql, FALSE);
}

static void note_limits(const struct searching *self, const PGresult *rows)
{
    GArray *notes = self->search->notes;
    int count = PQntuples(rows);
    int64_t last_us = 0;
    if (count > self->search->page.limit)
        (void)timestamp_parse(db_slice(rows, count - 1, SEARCH_AT), &last_us);
    for (guint i = 0; i < self->reaches->len; i++) {
        const struct reach *reach = &g_array_index(self->reaches, struct reach, i);
        bool is_beyond_page = reach->oldest_us && reach->oldest_us < last_us;
        if (reach->note && !is_beyond_page)
            notes_add(notes, reach->statement, "%s", reach->note);
    }
    if (count > 0 && db_bool(rows, 0, SEARCH_IS_CUT))
        notes_add(notes, NULL,
                  "More than %d events of one state match, and the list is drawn from only that"
                  " many. Narrow the search to see the others.",
                  UNSORTED_ROWS);
}

static void note_outbox(const struct searching *self, const struct outbox *outbox)
{
    GArray *notes = self->search->notes;
    const struct events_choice *choice = &self->wanted.events->choice;
    const struct outbox_config *config = &outbox->config->outbox;
    g_autofree char *topic = event_part_topic(outbox);
    if (!outbox_knows_pending(outbox))
        notes_add(notes, NULL,
                  "The rows of %s are not listed, because they do not show whether they were"
                  " published. A trace finds them.",
                  outbox->name);
    else if (outbox->after_publish == AFTER_DELETE && choice->states & EVENT_DONE)
        notes_add(notes, NULL, "The rows of %s are deleted once published. A trace looks in Kafka.",
                  outbox->name);
    const struct {
        const char *name;
        bool is_unknown;
    } filters[] = {
        {"topic", choice->filter->topics && !topic},
        {"key", choice->filter->keys && config->key},
        {"type", choice->filter->types && config->type},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(filters); i++) {
        if (filters[i].is_unknown)
            notes_add(notes, NULL,
                      "The rows of %s cannot be found by the %s that the relay works out for them.",
                      outbox->name, filters[i].name);
    }
}

static void note_outboxes(const struct searching *self)
{
    const struct events *events = self->wanted.events;
    if (!events->outboxes || events->choice.has_every_row ||
        !(events->choice.states & (EVENT_PENDING | EVENT_DONE)))
        return;
    if (outbox_config_has_messages(&events->config->outbox))
        notes_add(self->search->notes, NULL,
                  "Events of `walpost.emit` have no row in an outbox. A trace looks in Kafka.");
    for (size_t i = 0; i < events->outboxes->count; i++)
        note_outbox(self, events->outboxes->items[i]);
}

static void explain_time_limit(const struct searching *self, struct error *err)
{
    error_set(err, ERROR_TRANSIENT, "the search did not end within %s",
              duration_text(self->wanted.events->db->timeout_ms).text);
    error_hint(err, "narrow it by state or time");
    for (guint i = 0; i < self->reaches->len; i++) {
        const char *statement = g_array_index(self->reaches, struct reach, i).statement;
        if (statement)
            error_hint(err, "narrow it by state or time, or run `%s`", statement);
    }
}

PGresult *events_search(struct events *events, const struct search *search, struct error *err)
{
    __attribute__((cleanup(searching_clear))) struct searching self = {
        search,
        {events, .is_thorough = search->is_thorough},
        .reaches = g_array_new(FALSE, TRUE, sizeof(struct reach))};
    g_array_set_clear_func(self.reaches, (GDestroyNotify)reach_clear);
    if (!read_wanted(&self, err))
        return NULL;
    g_autoptr(GArray) parts = event_parts(events, self.id);
    if (!find_reaches(&self, parts, err))
        return NULL;
    g_autofree char *sql = page_statement(&self, parts);
    PGresult *rows = page_query(events->db, sql, !search->is_thorough, err);
    if (rows) {
        note_limits(&self, rows);
        note_outboxes(&self);
    } else if (g_str_equal(err->sqlstate, "57014")) {
        explain_time_limit(&self, err);
    }
    return rows;
}
