#include "inbox/store/rejected.h"

#include "base/progress.h"
#include "base/text.h"
#include "db/array.h"
#include "db/sql.h"
#include "inbox/store/store.h"

enum {
    TOKENS,
    REASONS,
    TOPICS,
    PARTITIONS,
    OFFSETS,
    KEYS,
    VALUES,
    HEADER_PLACES,
    HEADER_NAMES,
    HEADER_VALUES,
    PARAMETER_COUNT
};

/* The records that add_record() has put into the parameters. */
#define GIVEN_RECORDS                                                                              \
    "(SELECT r.*, coalesce(h.names, '{}') AS names, coalesce(h.texts, '{}') AS texts"              \
    " FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bytea[],"    \
    " $7::bytea[]) WITH ORDINALITY r(token, reason, topic, part, position, key, value, place)"     \
    " LEFT JOIN (SELECT place, array_agg(name ORDER BY n) AS names,"                               \
    " array_agg(value ORDER BY n) AS texts FROM unnest($8::bigint[], $9::bytea[], $10::bytea[])"   \
    " WITH ORDINALITY h(place, name, value, n) GROUP BY place) h USING (place)) given"

static void add_record(GString **parameters, const struct arrival *arrival, guint place)
{
    const struct record *record = &arrival->record;
    array_add_uuid(parameters[TOKENS], arrival->token);
    array_add(parameters[REASONS], slice_of(arrival->refusal));
    array_add(parameters[TOPICS], record->topic);
    array_add_number(parameters[PARTITIONS], record->partition);
    array_add_number(parameters[OFFSETS], arrival->offset);
    array_add(parameters[KEYS], record->key);
    array_add(parameters[VALUES], record->value);
    for (size_t i = 0; i < record->header_count; i++) {
        array_add_number(parameters[HEADER_PLACES], place);
        array_add(parameters[HEADER_NAMES], record->headers[i].name);
        array_add(parameters[HEADER_VALUES], record->headers[i].value);
    }
}

static PGresult *query_records(struct db *db, const char *sql, const GPtrArray *arrivals,
                               struct error *err)
{
    static const Oid types[] = {TYPE_UUID,  TYPE_TEXT,  TYPE_TEXT, TYPE_INT8,  TYPE_INT8,
                                TYPE_BYTEA, TYPE_BYTEA, TYPE_INT8, TYPE_BYTEA, TYPE_BYTEA};
    GString *parameters[PARAMETER_COUNT];
    for (int i = 0; i < PARAMETER_COUNT; i++)
        parameters[i] = array_new(types[i]);
    for (guint i = 0; i < arrivals->len; i++)
        add_record(parameters, arrivals->pdata[i], i + 1);
    PGresult *result = array_query(db, sql, parameters, PARAMETER_COUNT, err);
    for (int i = 0; i < PARAMETER_COUNT; i++)
        g_string_free(parameters[i], TRUE);
    return result;
}

static bool keep(struct db *db, const struct inbox *inbox, const GPtrArray *refused,
                 struct error *err)
{
    g_autofree char *insert = g_strdup_printf(
        "INSERT INTO walpost.inbox_rejected (inbox, token, reason, topic, kafka_partition,"
        " kafka_offset, key, value, header_names, header_values)"
        " SELECT %s, token, reason, topic, part, position, key, value, names, texts"
        " FROM " GIVEN_RECORDS " ORDER BY place ON CONFLICT (inbox, token) DO NOTHING",
        inbox->literal);
    g_autoptr(PGresult) inserted = query_records(db, insert, refused, err);
    if (!inserted)
        return false;
    if (g_ascii_strtoull(PQcmdTuples(inserted), NULL, 10) == refused->len)
        return true;

    g_autofree char *compare = g_strdup_printf(
        "SELECT place FROM " GIVEN_RECORDS " WHERE (SELECT (kept.value, kept.header_values)"
        " IS DISTINCT FROM (given.value, given.texts) FROM walpost.inbox_rejected kept"
        " WHERE kept.inbox = %s AND kept.token = given.token)",
        inbox->literal);
    g_autoptr(PGresult) differing = query_records(db, compare, refused, err);
    if (!differing)
        return false;
    g_autoptr(GPtrArray) displaced = g_ptr_array_new();
    for (int row = 0; row < PQntuples(differing); row++) {
        struct arrival *arrival = refused->pdata[db_number(differing, row, 0) - 1];
        if (arrival->token_is_derived)
            continue;
        arrival_derive_token(arrival);
        g_ptr_array_add(displaced, arrival);
    }
    return displaced->len == 0 || db_discard(query_records(db, insert, displaced, err));
}

bool rejected_keep(struct db *db, const struct inbox *inbox, GArray *arrivals, struct error *err)
{
    g_autoptr(GPtrArray) refused = g_ptr_array_new();
    for (guint i = 0; i < arrivals->len; i++) {
        struct arrival *arrival = &g_array_index(arrivals, struct arrival, i);
        if (arrival->refusal)
            g_ptr_array_add(refused, arrival);
    }
    if (refused->len > 0 && !keep(db, inbox, refused, err))
        return FAIL_PREFIX(err, "could not keep a dead letter");
    return true;
}

static void report_cause(const struct arrival *first, int64_t others)
{
    char token[UUID_STR_LEN];
    uuid_unparse_lower(first->token, token);
    g_autofree char *more =
        others ? g_strdup_printf(", and %s like it", count_text(others, "record").text) : NULL;
    log_error("could not store the record at offset %s of \"%.*s\" partition %d%s: %s (hint: it is "
              "kept; see `walpost dead show %s`)",
              number_text(first->offset).text, SLICE_ARGS(first->record.topic),
              first->record.partition, more ? more : "", first->cause, token);
}

void rejected_report(const GArray *arrivals)
{
    g_autoptr(GHashTable) by_cause = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree int64_t *counts = g_new0(int64_t, arrivals->len);
    for (guint i = 0; i < arrivals->len; i++) {
        const struct arrival *arrival = &g_array_index(arrivals, struct arrival, i);
        if (!arrival->refusal)
            continue;
        /* Causes that differ only in a number, such as a byte's position, are one. */
        char *key = g_strdup_printf("%.*s %.*s", SLICE_ARGS(arrival->record.topic),
                                    (int)strcspn(arrival->cause, "0123456789"), arrival->cause);
        int64_t *count = g_hash_table_lookup(by_cause, key);
        count = count ? count : &counts[i];
        g_hash_table_insert(by_cause, key, count);
        (*count)++;
    }
    for (guint i = 0; i < arrivals->len; i++) {
        if (counts[i] > 0)
            report_cause(&g_array_index(arrivals, struct arrival, i), counts[i] - 1);
    }
}

char *rejected_query(const struct inbox *inbox)
{
    return g_strdup_printf(
        "SELECT token, NULL::text AS event_id, NULL::text AS handler, topic, NULL::text AS type,"
        " encode(key, 'escape') AS key, 0 AS attempts, dead_at, reason,"
        " json_build_object('partition', kafka_partition, 'offset', kafka_offset,"
        " 'key', encode(key, 'escape'), 'headers', (SELECT json_object_agg(encode(n, 'escape'),"
        " encode(v, 'escape')) FROM unnest(header_names, header_values) h(n, v)),"
        " 'payload', encode(value, 'escape')) AS event FROM walpost.inbox_rejected WHERE inbox = "
        "%s",
        inbox->literal);
}

static char *condition_for(const struct inbox *inbox, const char *chosen)
{
    return g_strdup_printf("inbox = %s AND token IN (SELECT token::uuid FROM (%s) chosen(token))",
                           inbox->literal, chosen);
}

bool rejected_discard(struct db *db, const struct inbox *inbox, const char *chosen, int64_t *count,
                      struct error *err)
{
    g_autofree char *condition = condition_for(inbox, chosen);
    g_autofree char *sql =
        g_strconcat("DELETE FROM walpost.inbox_rejected WHERE ", condition, NULL);
    g_autoptr(PGresult) deleted = db_query(db, err, sql);
    if (!deleted)
        return false;
    *count += g_ascii_strtoll(PQcmdTuples(deleted), NULL, 10);
    return true;
}

/* `rows` is binary. Each has the number of the record's headers, its topic, partition and offset as
 * text, then a name and a value: the record's key and value in its first row, and a header in each
 * of the others. */
static struct record read_again(const PGresult *rows, int first, struct arena *arena)
{
    struct record record = {
        .header_count = (size_t)db_number(rows, first, 0),
        .topic = db_slice(rows, first, 1),
        .partition = (int32_t)db_number(rows, first, 2),
        .key = db_slice(rows, first, 4),
        .value = db_slice(rows, first, 5),
    };
    record.headers = arena_alloc(arena, record.header_count * sizeof *record.headers);
    for (int i = 0; i < (int)record.header_count; i++)
        record.headers[i] =
            (struct header){db_slice(rows, first + 1 + i, 4), db_slice(rows, first + 1 + i, 5)};
    return record;
}

static bool retry_batch(struct db *db, const struct inbox *inbox, const char *tokens,
                        struct store_counts *counts, struct error *err)
{
    struct db_statement select = {
        "SELECT cardinality(header_names)::text, topic, kafka_partition::text, kafka_offset::text,"
        " part.name, part.value FROM walpost.inbox_rejected r, unnest(array_prepend(key,"
        " header_names), array_prepend(r.value, header_values)) WITH ORDINALITY part(name, value, "
        "n)"
        " WHERE inbox = $1 AND token = ANY ($2::uuid[])"
        " ORDER BY r.topic, r.kafka_partition, r.kafka_offset, token, n",
        2, (const char *[]){inbox->name, tokens}, .binary_result = true};
    g_autoptr(PGresult) rows = db_run(db, &select, err);
    if (!rows)
        return false;
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    GUARD(deserializer_free) struct deserializer *deserializer = deserializer_new(inbox->config);
    g_autoptr(GArray) arrivals = g_array_new(FALSE, FALSE, sizeof(struct arrival));
    for (int row = 0; row < PQntuples(rows);) {
        struct record record = read_again(rows, row, &arena);
        struct arrival arrival;
        if (!arrival_of_record(inbox->config, deserializer, &record, db_number(rows, row, 3),
                               &arena, &arrival, err))
            return false;
        g_array_append_val(arrivals, arrival);
        row += 1 + (int)arrival.record.header_count;
    }
    struct store_batch batch = {arrivals, &arena, .is_retry = true};
    if (!store_begin(db, inbox, &batch, counts, err) ||
        !db_exec(db, err,
                 "DELETE FROM walpost.inbox_rejected WHERE inbox = $1 AND token = ANY ($2::uuid[])",
                 inbox->name, tokens) ||
        !rejected_keep(db, inbox, arrivals, err) || !db_commit(db, err))
        return false;
    rejected_report(arrivals);
    return true;
}

bool rejected_retry_chosen(struct db *db, const struct inbox *inbox, const char *chosen,
                           int64_t *stored, int64_t *refused, struct error *err)
{
    g_autofree char *condition = condition_for(inbox, chosen);
    g_autofree char *sql = g_strdup_printf(
        "SELECT token, coalesce(octet_length(value), 0) FROM walpost.inbox_rejected WHERE %s"
        " ORDER BY topic, kafka_partition, kafka_offset",
        condition);
    g_autoptr(PGresult) all = db_query(db, err, sql);
    if (!all)
        return false;
    __attribute__((cleanup(progress_end))) struct progress progress = {
        .what = "retry of rejected records", .total = PQntuples(all)};
    for (int row = 0; row < PQntuples(all); progress_show(&progress, row)) {
        g_autoptr(GString) tokens = g_string_new("{}");
        int end = MIN(row + STORE_BATCH_EVENTS, PQntuples(all));
        for (int64_t bytes = 0; row < end && bytes < STORE_BATCH_BYTES; row++) {
            sql_array_add(tokens, db_slice(all, row, 0));
            bytes += db_number(all, row, 1);
        }
        struct store_counts counts = {0};
        if (!retry_batch(db, inbox, tokens->str, &counts, err))
            return false;
        *stored += counts.stored + counts.repeated;
        *refused += counts.refused;
    }
    return true;
}
