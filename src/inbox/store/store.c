#include "inbox/store/store.h"

#include "base/json.h"
#include "db/array.h"
#include "db/sql.h"
#include "inbox/store/reused_ids.h"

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
    ATTEMPTS,
    COLUMN_COUNT
};

struct store {
    struct db *db;
    struct arena *arena;
    char *sql;
    GString *columns[COLUMN_COUNT];
    GString *hex, *json;
    int64_t stored;
    bool any_processed;
};

static bool is_text(struct slice bytes)
{
    return !bytes.data || g_utf8_validate_len(bytes.data, bytes.size, NULL);
}

struct slice store_as_text(GString *hex, struct slice bytes)
{
    if (is_text(bytes))
        return bytes;
    g_string_assign(hex, "\\x");
    for (size_t i = 0; i < bytes.size; i++) {
        g_string_append_c(hex, "0123456789abcdef"[(guchar)bytes.data[i] >> 4]);
        g_string_append_c(hex, "0123456789abcdef"[bytes.data[i] & 15]);
    }
    return (struct slice){hex->str, hex->len};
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
    GString *json = g_string_truncate(store->json, 0);
    json_open(json, NULL, '{');
    for (size_t i = 0; i < event->header_count; i++) {
        if (has_column(event->headers[i], event))
            continue;
        json_put_name(json, store_as_text(store->hex, event->headers[i].name));
        json_put_slice(json, NULL, store_as_text(store->hex, event->headers[i].value));
    }
    json_close(json, '}');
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
    array_add(columns[KEYS], store_as_text(store->hex, event->key));
    array_add(columns[IDS], store_as_text(store->hex, event->id));
    array_add(columns[SOURCES], store_as_text(store->hex, event->source));
    array_add(columns[HEADERS], headers_as_json(store, event));
    array_add_optional(columns[PARTITIONS], arrival->record.partition);
    array_add_optional(columns[OFFSETS], arrival->offset);
    array_add_number(columns[ATTEMPTS], arrival->is_processed);
}

/* The tokens come back in the order of their arrivals. */
static void note_new(struct arrival *arrivals, size_t count, const PGresult *inserted)
{
    int row = 0;
    for (size_t i = 0; i < count; i++) {
        arrivals[i].is_new = !arrivals[i].refusal && row < PQntuples(inserted);
        if (arrivals[i].is_new && (size_t)PQntuples(inserted) < count) {
            char token[UUID_STR_LEN];
            uuid_unparse_lower(arrivals[i].token, token);
            arrivals[i].is_new = strcmp(token, db_text(inserted, row, 0)) == 0;
        }
        row += arrivals[i].is_new;
    }
}

static bool insert(struct store *store, struct arrival *arrivals, size_t count, struct error *err)
{
    for (int i = 0; i < COLUMN_COUNT; i++)
        array_start(store->columns[i], i == TOKENS       ? TYPE_UUID
                                       : i >= PARTITIONS ? TYPE_INT8
                                                         : TYPE_TEXT);
    for (size_t i = 0; i < count; i++) {
        arrivals[i].is_new = false;
        if (!arrivals[i].refusal)
            add_row(store, &arrivals[i]);
    }
    g_autoptr(PGresult) result =
        array_query(store->db, store->sql, store->columns, COLUMN_COUNT, err);
    if (!result)
        return false;
    store->stored += g_ascii_strtoll(PQcmdTuples(result), NULL, 10);
    note_new(arrivals, count, result);
    return true;
}

/* These are bad data, a constraint, a limit, and what a trigger raises, also under a code of its
 * own. A missing value is left out: it means a column that walpost does not fill, for every event.
 */
static bool is_about_a_row(const struct error *err)
{
    return strcmp(err->sqlstate, "23502") != 0 &&
           g_regex_match_simple("^(22|23|4[45]|54|P0|[6-9I-OQ-VYZ])", err->sqlstate, 0, 0);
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
    if (count == 1) {
        arrivals->refusal = arena_copy(store->arena, slice_of(error_text_for_event(err))).data;
        arrivals->cause = arena_copy(store->arena, slice_of(err->text)).data;
    }
    if (!db_exec(store->db, err, "ROLLBACK TO part; RELEASE part"))
        return false;
    if (count == 1)
        return true;
    return insert_by_halves(store, arrivals, count / 2, err) &&
           insert_by_halves(store, arrivals + count / 2, count - count / 2, err);
}

/* Ends the transaction, if one is open, and starts one in which the table's triggers can run. */
static bool start_again(struct store *store, struct error *err)
{
    store->stored = 0;
    if (!db_rollback(store->db))
        return FAIL(err, ERROR_TRANSIENT, "lost the connection to PostgreSQL");
    return db_begin(store->db, err) && db_use_application_path(store->db, err);
}

static bool insert_all(struct store *store, const GArray *batch, struct error *err)
{
    struct arrival *arrivals = (struct arrival *)batch->data;
    if (!start_again(store, err))
        return false;
    if (!insert(store, arrivals, batch->len, err)) {
        /* The table may refuse a row as processed that it would take as pending. */
        if (store->any_processed || !is_about_a_row(err) || !start_again(store, err) ||
            !insert_by_halves(store, arrivals, batch->len, err))
            return false;
    }
    return db_use_own_path(store->db, err);
}

static int64_t count_refused(const GArray *arrivals)
{
    int64_t refused = 0;
    for (guint i = 0; i < arrivals->len; i++)
        refused += g_array_index(arrivals, struct arrival, i).refusal != NULL;
    return refused;
}

static bool store_all(struct store *store, const struct inbox *inbox,
                      const struct store_batch *batch, struct error *err)
{
    if (!insert_all(store, batch->arrivals, err))
        return false;
    bool has_known_ids = store->stored + count_refused(batch->arrivals) < batch->arrivals->len;
    bool must_insert_again = false;
    if (has_known_ids && !reused_ids_find(store->db, inbox, batch, &must_insert_again, err))
        return false;
    /* All of it, so that the events with derived tokens keep their places in the order. */
    if (must_insert_again && !insert_all(store, batch->arrivals, err))
        return false;
    int64_t pending = store->stored;
    for (guint i = 0; i < batch->arrivals->len; i++) {
        const struct arrival *arrival = &g_array_index(batch->arrivals, struct arrival, i);
        pending -= arrival->is_processed && arrival->is_new;
    }
    return pending == 0 || inbox_notify(store->db, inbox, err);
}

static char *insert_statement(const struct inbox *inbox, const char *relay_slot, bool returns)
{
    g_autofree char *slot = sql_literal(relay_slot);
    return g_strdup_printf(
        "INSERT INTO %s (idempotent_token, type, payload, topic, key, event_id, source, headers,"
        " kafka_partition, kafka_offset, is_processed, attempts, processed_at, received_at,"
        " relay_slot)"
        " SELECT a, b, %s::%s, d, e, f, g, h::jsonb, i, j, k = 1, k,"
        " CASE k WHEN 1 THEN pg_catalog.now() END, pg_catalog.now(), %s"
        " FROM (SELECT pg_catalog.unnest($1::uuid[]) a, pg_catalog.unnest($2::text[]) b, "
        "pg_catalog.unnest($3::text[]) c,"
        " pg_catalog.unnest($4::text[]) d, pg_catalog.unnest($5::text[]) e, "
        "pg_catalog.unnest($6::text[]) f, pg_catalog.unnest($7::text[]) g,"
        " pg_catalog.unnest($8::text[]) h, pg_catalog.unnest($9::bigint[]) i, "
        "pg_catalog.unnest($10::bigint[]) j, pg_catalog.unnest($11::bigint[]) k) batch"
        " ON CONFLICT (idempotent_token) DO NOTHING%s",
        inbox->name, store_holds_json(inbox) ? "coalesce(nullif(c, ''), 'null')" : "c",
        inbox->payload_type, slot, returns ? " RETURNING idempotent_token" : "");
}

bool store_begin(struct db *db, const struct inbox *inbox, const struct store_batch *batch,
                 struct store_counts *counts, struct error *err)
{
    const GArray *arrivals = batch->arrivals;
    struct arrival *all = (struct arrival *)arrivals->data;
    /* A varchar's modifier is its length plus four. */
    const struct column *type = &inbox->table->columns[table_find_column(inbox->table, "type")];
    bool any_processed = false;
    for (guint i = 0; i < arrivals->len; i++) {
        any_processed |= all[i].is_processed;
        if (!all[i].refusal)
            all[i].refusal = all[i].cause = find_fault(&all[i].event, type->type_modifier - 4);
    }

    g_autofree char *sql = insert_statement(inbox, batch->relay_slot, any_processed);
    g_autoptr(GString) hex = g_string_new(NULL);
    g_autoptr(GString) json = g_string_new(NULL);
    struct store store = {.db = db,
                          .arena = batch->arena,
                          .sql = sql,
                          .hex = hex,
                          .json = json,
                          .any_processed = any_processed};
    for (int i = 0; i < COLUMN_COUNT; i++)
        store.columns[i] = g_string_new(NULL);
    bool ok = store_all(&store, inbox, batch, err);
    for (int i = 0; i < COLUMN_COUNT; i++)
        g_string_free(store.columns[i], TRUE);

    if (!ok)
        return FAIL_PREFIX(err, "could not store events in %s", inbox->name);

    int64_t refused = count_refused(arrivals);
    *counts = (struct store_counts){store.stored, arrivals->len - store.stored - refused, refused};
    return true;
}

enum store_state *store_states(struct db *db, const struct inbox *inbox, const GArray *arrivals,
                               struct error *err)
{
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    for (guint i = 0; i < arrivals->len; i++)
        array_add_uuid(tokens, g_array_index(arrivals, struct arrival, i).token);
    g_autofree char *sql = g_strdup_printf(
        "SELECT (SELECT CASE WHEN " INBOX_IS_DEAD " THEN %d WHEN dead_at IS NOT NULL THEN %d"
        " WHEN " INBOX_IS_SKIPPED
        " THEN %d WHEN is_processed THEN %d END FROM %s i WHERE i.idempotent_token = batch.token)"
        " FROM unnest($1::uuid[]) WITH ORDINALITY batch(token, place) ORDER BY place",
        STORE_DEAD, STORE_OTHER, STORE_SKIPPED, STORE_DONE, inbox->name);
    g_autoptr(PGresult) rows = array_query(db, sql, &tokens, 1, err);
    if (!rows)
        return NULL;
    enum store_state *states = g_new0(enum store_state, arrivals->len + 1);
    for (guint i = 0; i < arrivals->len; i++) {
        if (!g_array_index(arrivals, struct arrival, i).refusal)
            states[i] = (enum store_state)db_number(rows, (int)i, 0);
    }
    return states;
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
