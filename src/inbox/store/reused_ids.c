#include "inbox/store/reused_ids.h"

#include "avro/encoder.h"
#include "db/array.h"
#include "inbox/store/fingerprint.h"

/* A stored payload that is larger than this allows is no rewriting of the new one. It is not
 * fetched, which bounds the memory. */
enum {
    MOST_GROWTH_FACTOR = 16,
    MOST_GROWTH_BYTES = 4096,
};

enum {
    PLACE,
    TYPE,
    SOURCE,
    IS_MUCH_LARGER,
    PAYLOAD
};

static struct arrival *arrival_at(const struct store_batch *batch, int64_t index)
{
    return &g_array_index(batch->arrivals, struct arrival, index);
}

/* The row of each arrival, except those that the arrival itself has just inserted. */
static PGresult *read_known_rows(struct db *db, const struct inbox *inbox,
                                 const struct store_batch *batch, struct error *err)
{
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    g_autoptr(GString) places = array_new(TYPE_INT8);
    g_autoptr(GString) limits = array_new(TYPE_INT8);
    for (guint i = 0; i < batch->arrivals->len; i++) {
        const struct arrival *arrival = arrival_at(batch, i);
        if (arrival->refusal)
            continue;
        array_add_uuid(tokens, arrival->token);
        array_add_number(places, i);
        array_add_number(limits, MOST_GROWTH_BYTES +
                                     MOST_GROWTH_FACTOR * (int64_t)arrival->event.payload.size);
    }
    g_autofree char *sql = g_strdup_printf(
        "SELECT place, type, source, octet_length(payload) > most,"
        " CASE WHEN octet_length(payload) <= most THEN payload END"
        " FROM (SELECT *, place = min(place) OVER (PARTITION BY token) AS is_first"
        " FROM unnest($1::uuid[], $2::bigint[], $3::bigint[]) given(token, place, most)) batch,"
        " LATERAL (SELECT type, source, payload::text FROM %s i WHERE i.idempotent_token ="
        " batch.token AND (batch.is_first AND i.received_at = now()) IS NOT TRUE LIMIT 1) known",
        inbox->name);
    return array_query(db, sql, (GString *[]){tokens, places, limits}, 3, err);
}

static bool is_same_payload(const struct inbox *inbox, struct slice stored,
                            const struct arrival *arrival)
{
    struct slice given = arrival->event.payload;
    if (given.size == 0)
        given = slice_of(store_holds_json(inbox) ? "null" : "");
    if (slice_equal(stored, given))
        return true;
    /* The first copy may have been encoded with another version of the schema. */
    g_autoptr(GString) rewritten = g_string_new(NULL);
    if (arrival->avro && avro_rewrite(arrival->avro, stored, rewritten))
        stored = (struct slice){rewritten->str, rewritten->len};
    struct fingerprint prints[] = {fingerprint_of(stored), fingerprint_of(given)};
    return memcmp(&prints[0], &prints[1], sizeof *prints) == 0;
}

/* What differs between the arrival and its row, or NULL. What the row lacks does not differ. */
static const char *find_difference(const struct inbox *inbox, const struct arrival *arrival,
                                   const PGresult *rows, int row)
{
    const struct received *event = &arrival->event;
    struct slice source = db_slice(rows, row, SOURCE);
    struct slice payload = db_slice(rows, row, PAYLOAD);
    if (arrival->source_identifies && source.data && !slice_equal(source, event->source))
        return "source";
    if (!arrival_has_no_id(arrival) && !slice_equal(db_slice(rows, row, TYPE), event->type))
        return "type";
    if (db_bool(rows, row, IS_MUCH_LARGER))
        return "payload";
    return payload.data && !is_same_payload(inbox, payload, arrival) ? "payload" : NULL;
}

struct reuse {
    struct arrival *arrival;
    const char *difference;
    char known_token[UUID_STR_LEN];
};

static void refuse(const struct reuse *reuse, struct arena *arena)
{
    g_autofree char *why = g_strdup_printf(
        "its id is that of event %s, which has another %s; a retry runs it as a new "
        "event",
        reuse->known_token, reuse->difference);
    reuse->arrival->refusal = arena_copy(arena, slice_of(why)).data;
    reuse->arrival->cause = "its id is that of another event";
}

bool reused_ids_find(struct db *db, const struct inbox *inbox, const struct store_batch *batch,
                     bool *must_insert_again, struct error *err)
{
    g_autoptr(PGresult) rows = read_known_rows(db, inbox, batch, err);
    if (!rows)
        return false;
    g_autoptr(GArray) reuses = g_array_new(FALSE, FALSE, sizeof(struct reuse));
    g_autoptr(GString) derived = array_new(TYPE_UUID);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct reuse reuse = {arrival_at(batch, db_number(rows, row, PLACE))};
        reuse.difference = find_difference(inbox, reuse.arrival, rows, row);
        if (!reuse.difference || reuse.arrival->token_is_derived)
            continue;
        uuid_unparse_lower(reuse.arrival->token, reuse.known_token);
        arrival_derive_token(reuse.arrival);
        array_add_uuid(derived, reuse.arrival->token);
        g_array_append_val(reuses, reuse);
    }
    if (reuses->len == 0)
        return true;

    g_autofree char *sql = g_strdup_printf(
        "SELECT place FROM unnest($1::uuid[]) WITH ORDINALITY given(token, place)"
        " WHERE (SELECT true FROM %s i WHERE i.idempotent_token = given.token) IS NULL",
        inbox->name);
    g_autoptr(PGresult) unknown = array_query(db, sql, &derived, 1, err);
    for (int row = 0; unknown && row < PQntuples(unknown); row++) {
        const struct reuse *reuse =
            &g_array_index(reuses, struct reuse, db_number(unknown, row, 0) - 1);
        /* A record without an id is known by its offset, which a recreated topic uses again. */
        if (batch->is_retry || arrival_has_no_id(reuse->arrival))
            *must_insert_again = true;
        else
            refuse(reuse, batch->arena);
    }
    return unknown != NULL;
}
