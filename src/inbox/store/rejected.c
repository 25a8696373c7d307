#include "inbox/store/rejected.h"

#include "base/text.h"
#include "db/array.h"
#include "inbox/store/store.h"

static bool keep(struct db *db, const struct inbox *inbox, const struct arrival *arrival,
                 struct error *err)
{
    const struct record *record = &arrival->record;
    g_autoptr(GString) texts = array_new(TYPE_TEXT);
    g_autoptr(GString) bytes = array_new(TYPE_BYTEA);
    g_autoptr(GString) names = array_new(TYPE_BYTEA);
    g_autoptr(GString) values = array_new(TYPE_BYTEA);
    char token[UUID_STR_LEN];
    uuid_unparse_lower(arrival->token, token);
    array_add(texts, slice_of(inbox->name));
    array_add(texts, slice_of(token));
    array_add(texts, slice_of(arrival->refusal));
    array_add(texts, record->topic);
    array_add(texts, slice_of(number_text(record->partition).text));
    array_add(texts, slice_of(number_text(arrival->offset).text));
    array_add(bytes, record->key);
    array_add(bytes, record->value);
    for (size_t i = 0; i < record->header_count; i++) {
        array_add(names, record->headers[i].name);
        array_add(values, record->headers[i].value);
    }
    return db_discard(array_query(
        db,
        "INSERT INTO walpost.inbox_rejected (inbox, token, reason, topic, kafka_partition,"
        " kafka_offset, key, value, header_names, header_values)"
        " SELECT t[1], t[2]::uuid, t[3], t[4], t[5]::integer, t[6]::bigint, b[1], b[2],"
        " $3::bytea[], $4::bytea[] FROM (VALUES ($1::text[], $2::bytea[])) given(t, b)"
        " ON CONFLICT (inbox, token) DO UPDATE SET reason = excluded.reason",
        (GString *[]){texts, bytes, names, values}, 4, err));
}

bool rejected_keep(struct db *db, const struct inbox *inbox, const GArray *arrivals,
                   struct error *err)
{
    for (guint i = 0; i < arrivals->len; i++) {
        const struct arrival *arrival = &g_array_index(arrivals, struct arrival, i);
        if (arrival->refusal && !keep(db, inbox, arrival, err))
            return FAIL_PREFIX(err, "could not keep a dead letter");
    }
    return true;
}

void rejected_report(const GArray *arrivals)
{
    for (guint i = 0; i < arrivals->len; i++) {
        const struct arrival *arrival = &g_array_index(arrivals, struct arrival, i);
        if (!arrival->refusal)
            continue;
        char token[UUID_STR_LEN];
        uuid_unparse_lower(arrival->token, token);
        log_error("could not store the record at offset %s of \"%.*s\" partition %d: %s (hint: it "
                  "is kept; see `walpost dead show %s`)",
                  number_text(arrival->offset).text, SLICE_ARGS(arrival->record.topic),
                  arrival->record.partition, arrival->refusal, token);
    }
}

/* `rows` is binary: the topic, partition and offset as text, then a name and a value in each row.
 * The first row's are the record's key and value, the others' a header. */
static struct arrival read_again(const struct config *config, const PGresult *rows,
                                 struct arena *arena)
{
    struct record record = {
        .topic = db_slice(rows, 0, 0),
        .partition = (int32_t)db_number(rows, 0, 1),
        .key = db_slice(rows, 0, 3),
        .value = db_slice(rows, 0, 4),
        .header_count = (size_t)PQntuples(rows) - 1,
    };
    record.headers = arena_alloc(arena, record.header_count * sizeof *record.headers);
    for (int row = 1; row < PQntuples(rows); row++)
        record.headers[row - 1] = (struct header){db_slice(rows, row, 3), db_slice(rows, row, 4)};
    return arrival_of_record(config, &record, db_number(rows, 0, 2), arena);
}

bool rejected_retry(struct db *db, const struct inbox *inbox, const char *token, bool *stored,
                    struct error *err)
{
    const char *sql =
        "SELECT topic, kafka_partition::text, kafka_offset::text, part.name, part.value"
        " FROM walpost.inbox_rejected r, unnest(key || header_names, r.value || header_values)"
        " part(name, value) WHERE inbox = $1 AND token = $2";
    const char *parameters[] = {inbox->name, token};
    g_autoptr(PGresult) rows =
        db_finish(db, PQsendQueryParams(db->conn, sql, 2, NULL, parameters, NULL, NULL, 1), err);
    *stored = false;
    if (!rows || PQntuples(rows) == 0)
        return rows != NULL;

    struct arena arena = {0};
    struct arrival arrival = read_again(inbox->config, rows, &arena);
    g_autoptr(GArray) arrivals = g_array_new(FALSE, FALSE, sizeof arrival);
    g_array_append_val(arrivals, arrival);
    struct store_counts counts = {0};
    bool ok = store_begin(db, inbox, arrivals, &arena, &counts, err) &&
              db_exec(db, err, "DELETE FROM walpost.inbox_rejected WHERE inbox = $1 AND token = $2",
                      inbox->name, token) &&
              rejected_keep(db, inbox, arrivals, err) && db_commit(db, err);
    if (ok)
        rejected_report(arrivals);
    *stored = counts.refused == 0;
    arena_free(&arena);
    return ok;
}
