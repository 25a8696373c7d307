#include "parked/parked.h"

#include "base/text.h"
#include "db/sql.h"
#include "parked/columns.h"

/* A row that is parked again may differ from its copy in the columns that marking changes ($4). */
static const char add_events[] =
    "WITH given AS (SELECT * FROM unnest($5::text[], $6::text[], $7::text[], $8::text[],"
    " $9::text[], $10::text[], $11::pg_lsn[]) WITH ORDINALITY"
    " g (id, topic, type, key, reason, copy, commit_lsn, place)),"
    " known AS (UPDATE walpost.parked p SET outbox = $2, topic = g.topic, type = g.type,"
    " key = g.key, reason = g.reason FROM given g"
    " WHERE p.slot = $1 AND coalesce(p.event_id, p.repeated_id) = g.id"
    " AND " PARKED_OUTBOX(
        "p") " = $2 AND p.column_names = $3 AND NOT EXISTS ("
             "SELECT FROM unnest(p.column_names, p.column_values, g.copy::text[]) c (name, was, "
             "is_now)"
             " WHERE name <> ALL ($4) AND was IS DISTINCT FROM is_now) RETURNING g.place),"
             " others AS (SELECT g.*, row_number() OVER (PARTITION BY id ORDER BY place) > 1 OR "
             "EXISTS ("
             "SELECT FROM walpost.parked p WHERE p.slot = $1 AND p.event_id = g.id) AS is_taken"
             " FROM given g WHERE place NOT IN (SELECT place FROM known))"
             " INSERT INTO walpost.parked (slot, outbox, event_id, repeated_id, topic, type, key, "
             "reason,"
             " column_names, column_values, commit_lsn, filenode)"
             " SELECT $1, $2, CASE WHEN NOT is_taken THEN id END, CASE WHEN is_taken THEN id END, "
             "topic,"
             " type, key, reason, $3, copy::text[], commit_lsn, pg_relation_filenode($12) FROM "
             "others ORDER BY place";

/* PostgreSQL refuses a parameter that is not UTF-8, and such a row must still be parked. */
static void add_text(GString *array, struct slice text)
{
    if (!text.data || g_utf8_validate_len(text.data, text.size, NULL)) {
        sql_array_add(array, text);
        return;
    }
    g_autoptr(GString) escaped = g_string_new(NULL);
    const char *at = text.data;
    const char *end = at + text.size;
    for (const char *bad; !g_utf8_validate_len(at, (gsize)(end - at), &bad); at = bad + 1) {
        g_string_append_len(escaped, at, bad - at);
        g_string_append_printf(escaped, "\\x%02x", (unsigned char)*bad);
    }
    g_string_append_len(escaped, at, end - at);
    sql_array_add(array, slice_of(escaped->str));
}

static GString *copy_of(const struct parked_event *event)
{
    GString *copy = g_string_new("{}");
    for (int i = 0; i < event->outbox->table->column_count; i++)
        add_text(copy, event->row[i]);
    return copy;
}

static GString *names_of(const struct outbox *outbox)
{
    GString *names = g_string_new("{}");
    for (int i = 0; i < outbox->table->column_count; i++)
        sql_array_add(names, slice_of(outbox_column(outbox, i)->name));
    return names;
}

enum {
    IDS,
    TOPICS,
    TYPES,
    KEYS,
    REASONS,
    COPIES,
    LSNS,
    ARRAY_COUNT
};

/* The events are all of one outbox. */
static bool add_run(struct db *db, const char *slot, const struct parked_event *events,
                    size_t count, struct error *err)
{
    const struct outbox *outbox = events->outbox;
    g_autoptr(GString) names = names_of(outbox);
    g_autoptr(GString) marked = g_string_new("{}");
    for (int i = 0; i < outbox->table->column_count; i++) {
        if (outbox_column_is_marked(outbox, i))
            sql_array_add(marked, slice_of(outbox_column(outbox, i)->name));
    }
    GString *arrays[ARRAY_COUNT];
    for (int i = 0; i < ARRAY_COUNT; i++)
        arrays[i] = g_string_new("{}");
    for (const struct parked_event *event = events; event < events + count; event++) {
        g_autoptr(GString) copy = copy_of(event);
        struct lsn_text lsn = lsn_text(event->commit_lsn);
        add_text(arrays[IDS], slice_of(event->id));
        add_text(arrays[TOPICS], slice_of(event->topic));
        add_text(arrays[TYPES], slice_of(event->type));
        add_text(arrays[KEYS], slice_of(event->key));
        add_text(arrays[REASONS], slice_of(event->reason));
        sql_array_add(arrays[COPIES], slice_of(copy->str));
        sql_array_add(arrays[LSNS], slice_of(event->commit_lsn ? lsn.text : NULL));
    }
    bool ok =
        db_exec(db, err, add_events, slot, outbox->name, names->str, marked->str, arrays[IDS]->str,
                arrays[TOPICS]->str, arrays[TYPES]->str, arrays[KEYS]->str, arrays[REASONS]->str,
                arrays[COPIES]->str, arrays[LSNS]->str, number_text(outbox->table->oid).text);
    for (int i = 0; i < ARRAY_COUNT; i++)
        g_string_free(arrays[i], TRUE);
    return ok;
}

bool parked_add(struct db *db, const char *slot, const struct parked_event *events, size_t count,
                struct error *err)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && events[end].outbox == events[first].outbox)
            end++;
        if (!add_run(db, slot, events + first, end - first, err))
            return FAIL_PREFIX(err, "could not park an event");
    }
    return true;
}

bool parked_replace(struct db *db, const GString *numbers, const struct parked_event *events,
                    size_t count, struct error *err)
{
    if (count == 0)
        return true;
    g_autoptr(GString) names = names_of(events->outbox);
    g_autoptr(GString) ids = g_string_new("{}");
    g_autoptr(GString) copies = g_string_new("{}");
    for (size_t i = 0; i < count; i++) {
        g_autoptr(GString) copy = copy_of(&events[i]);
        sql_array_add(copies, slice_of(copy->str));
        add_text(ids, slice_of(events[i].id));
    }
    /* The id changes where outbox.id_column has. */
    return db_exec(db, err,
                   "UPDATE walpost.parked p SET outbox = $1, column_names = $2,"
                   " column_values = g.copy::text[],"
                   " event_id = CASE WHEN p.event_id = g.id THEN g.id END,"
                   " repeated_id = CASE WHEN p.event_id IS DISTINCT FROM g.id THEN g.id END"
                   " FROM unnest($3::bigint[], $4::text[], $5::text[]) g (number, id, copy)"
                   " WHERE p.number = g.number",
                   events->outbox->name, names->str, numbers->str, ids->str, copies->str);
}

bool parked_delete(struct db *db, const char *numbers, int64_t *count, struct error *err)
{
    g_autoptr(PGresult) result = db_query(
        db, err, "DELETE FROM walpost.parked WHERE number IN (SELECT unnest($1::bigint[]))",
        numbers);
    if (!result)
        return false;
    *count += g_ascii_strtoll(PQcmdTuples(result), NULL, 10);
    return true;
}

char *parked_query(const char *slot)
{
    g_autofree char *literal = sql_literal(slot);
    return g_strdup_printf(
        "SELECT number, coalesce(event_id, repeated_id) AS event_id, " PARKED_OUTBOX(
            "p") " AS outbox,"
                 " topic, type, key, parked_at, reason, octet_length(column_values::text) AS bytes,"
                 " json_build_object('number', number, 'lsn', commit_lsn,"
                 " 'row', json_object(column_names, column_values)) AS event"
                 " FROM walpost.parked p WHERE slot = %s",
        literal);
}

bool parked_count(struct db *db, const char *slot, int64_t *count, struct error *err)
{
    g_autoptr(PGresult) result =
        db_query(db, err, "SELECT count(*) FROM walpost.parked WHERE slot = $1", slot);
    if (!result)
        return false;
    *count = db_number(result, 0, 0);
    return true;
}
