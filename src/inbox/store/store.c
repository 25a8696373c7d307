#include "inbox/store/store.h"

#include "base/json.h"
#include "db/array.h"

enum {
    TOKENS,
    TYPES,
    PAYLOADS,
    TOPICS,
    KEYS,
    IDS,
    SOURCES,
    HEADERS,
    PARTITIONS,
    OFFSETS,
    COLUMN_COUNT
};

struct store {
    struct db *db;
    struct arena *arena;
    char *sql;
    GString *columns[COLUMN_COUNT];
    GString *hex, *json;
    int64_t stored;
};

static bool is_text(struct slice bytes)
{
    return !bytes.data || g_utf8_validate_len(bytes.data, bytes.size, NULL);
}

/* Keys, ids and headers are often binary, which is no reason to refuse an event. Such bytes are
 * stored as PostgreSQL prints a bytea. The result lasts until the next call. */
static struct slice as_text(struct store *store, struct slice bytes)
{
    if (is_text(bytes))
        return bytes;
    g_string_assign(store->hex, "\\x");
    for (size_t i = 0; i < bytes.size; i++) {
        g_string_append_c(store->hex, "0123456789abcdef"[(guchar)bytes.data[i] >> 4]);
        g_string_append_c(store->hex, "0123456789abcdef"[bytes.data[i] & 15]);
    }
    return (struct slice){store->hex->str, store->hex->len};
}

/* Reading JSON is a good part of an insert's cost, so what has a column is not stored twice. */
static bool has_column(struct header header, const struct received *event)
{
    return (slice_is(header.name, "id") && slice_equal(header.value, event->id)) ||
           (slice_is(header.name, "type") && slice_equal(header.value, event->type)) ||
           (slice_is(header.name, "source") && slice_equal(header.value, event->source));
}

static struct slice headers_as_json(struct store *store, const struct received *event)
{
    GString *json = g_string_assign(store->json, "{");
    for (size_t i = 0; i < event->header_count; i++) {
        if (has_column(event->headers[i], event))
            continue;
        if (json->len > 1)
            g_string_append_c(json, ',');
        json_append_string(json, as_text(store, event->headers[i].name));
        g_string_append_c(json, ':');
        json_append_string(json, as_text(store, event->headers[i].value));
    }
    g_string_append_c(json, '}');
    return (struct slice){json->str, json->len};
}

static const char *find_fault(const struct received *event, int64_t type_characters)
{
    if (!is_text(event->payload))
        return memchr(event->payload.data, '\0', event->payload.size)
                   ? "the payload holds a NUL byte"
                   : "the payload is not valid UTF-8";
    if (!is_text(event->type))
        return "the type holds a NUL byte or is not valid UTF-8";
    if (type_characters > 0 && (int64_t)event->type.size > type_characters &&
        g_utf8_strlen(event->type.data, (gssize)event->type.size) > type_characters)
        return "the type is too long for the inbox's column";
    return NULL;
}

static void add_row(struct store *store, const struct arrival *arrival)
{
    const struct received *event = &arrival->event;
    GString **columns = store->columns;
    array_add_uuid(columns[TOKENS], arrival->token);
    array_add(columns[TYPES], event->type);
    array_add(columns[PAYLOADS], event->payload.data ? event->payload : slice_of(""));
    array_add(columns[TOPICS], arrival->record.topic);
    array_add(columns[KEYS], as_text(store, event->key));
    array_add(columns[IDS], as_text(store, event->id));
    array_add(columns[SOURCES], as_text(store, event->source));
    array_add(columns[HEADERS], headers_as_json(store, event));
    array_add_optional(columns[PARTITIONS], arrival->record.partition);
    array_add_optional(columns[OFFSETS], arrival->offset);
}

static bool insert(struct store *store, const struct arrival *arrivals, size_t count,
                   struct error *err)
{
    for (int i = 0; i < COLUMN_COUNT; i++)
        array_start(store->columns[i], i == TOKENS       ? TYPE_UUID
                                       : i >= PARTITIONS ? TYPE_INT8
                                                         : TYPE_TEXT);
    for (size_t i = 0; i < count; i++) {
        if (!arrivals[i].refusal)
            add_row(store, &arrivals[i]);
    }
    g_autoptr(PGresult) result =
        array_query(store->db, store->sql, store->columns, COLUMN_COUNT, err);
    if (result)
        store->stored += g_ascii_strtoll(PQcmdTuples(result), NULL, 10);
    return result != NULL;
}

/* A missing value is left out: it means a column that walpost does not fill, for every event. */
static bool is_about_a_row(const struct error *err)
{
    return strcmp(err->sqlstate, "23502") != 0 &&
           g_regex_match_simple("^(22|23|54|P0)", err->sqlstate, 0, 0);
}

/* The table refuses some of these, by a type, a constraint or a trigger. Halving finds which. */
static bool insert_by_halves(struct store *store, struct arrival *arrivals, size_t count,
                             struct error *err)
{
    if (!db_exec(store->db, err, "SAVEPOINT part"))
        return false;
    if (insert(store, arrivals, count, err))
        return db_exec(store->db, err, "RELEASE part");
    if (!is_about_a_row(err))
        return false;
    if (count == 1)
        arrivals->refusal = arena_copy(store->arena, slice_of(err->text)).data;
    return db_exec(store->db, err, "ROLLBACK TO part; RELEASE part") &&
           (count == 1 || (insert_by_halves(store, arrivals, count / 2, err) &&
                           insert_by_halves(store, arrivals + count / 2, count - count / 2, err)));
}

static bool insert_all(struct store *store, struct arrival *arrivals, size_t count,
                       struct error *err)
{
    if (!db_begin(store->db, err))
        return false;
    return insert(store, arrivals, count, err) ||
           (is_about_a_row(err) && db_rollback(store->db) && db_begin(store->db, err) &&
            insert_by_halves(store, arrivals, count, err));
}

static char *insert_statement(const struct inbox *inbox)
{
    /* A tombstone's empty payload is no JSON, so a JSON column gets null. */
    bool is_json = g_str_has_prefix(inbox->payload_type, "json");
    return g_strdup_printf(
        "INSERT INTO %s (idempotent_token, type, payload, topic, key, event_id, source, headers,"
        " kafka_partition, kafka_offset, is_processed, received_at)"
        " SELECT a, b, %s::%s, d, e, f, g, h::jsonb, i, j, false, now()"
        " FROM (SELECT unnest($1::uuid[]) a, unnest($2::text[]) b, unnest($3::text[]) c,"
        " unnest($4::text[]) d, unnest($5::text[]) e, unnest($6::text[]) f, unnest($7::text[]) g,"
        " unnest($8::text[]) h, unnest($9::bigint[]) i, unnest($10::bigint[]) j) batch"
        " ON CONFLICT (idempotent_token) DO NOTHING",
        inbox->name, is_json ? "coalesce(nullif(c, ''), 'null')" : "c", inbox->payload_type);
}

bool store_begin(struct db *db, const struct inbox *inbox, GArray *arrivals, struct arena *arena,
                 struct store_counts *counts, struct error *err)
{
    struct arrival *all = (struct arrival *)arrivals->data;
    /* A varchar's modifier is its length plus four. */
    const struct column *type = &inbox->table->columns[table_find_column(inbox->table, "type")];
    for (guint i = 0; i < arrivals->len; i++) {
        if (!all[i].refusal)
            all[i].refusal = find_fault(&all[i].event, type->type_modifier - 4);
    }

    g_autofree char *sql = insert_statement(inbox);
    g_autoptr(GString) hex = g_string_new(NULL);
    g_autoptr(GString) json = g_string_new(NULL);
    struct store store = {.db = db, .arena = arena, .sql = sql, .hex = hex, .json = json};
    for (int i = 0; i < COLUMN_COUNT; i++)
        store.columns[i] = g_string_new(NULL);
    bool ok = insert_all(&store, all, arrivals->len, err) &&
              (store.stored == 0 || inbox_notify(db, inbox, err));
    for (int i = 0; i < COLUMN_COUNT; i++)
        g_string_free(store.columns[i], TRUE);

    *counts = (struct store_counts){.stored = store.stored};
    for (guint i = 0; i < arrivals->len; i++)
        counts->refused += all[i].refusal != NULL;
    counts->repeated = arrivals->len - counts->stored - counts->refused;
    return ok || FAIL_PREFIX(err, "could not store events in %s", inbox->name);
}

static void count(const char *outcome, int64_t amount)
{
    metric_add(metric_get(METRIC_COUNTER, "walpost_inbox_received_total",
                          "Events that were stored, dropped as repeats, or could not be stored.",
                          "outcome", outcome, NULL),
               amount);
}

void store_report(struct store_counts counts)
{
    count("stored", counts.stored);
    count("repeat", counts.repeated);
    count("dead", counts.refused);
}
