#include "suggest/preview.h"

#include "base/text.h"
#include "outbox/check.h"
#include "outbox/encoder.h"
#include "outbox/row_store.h"

enum {
    SHOWN_BYTES = 1000
};

/* Escapes what a terminal would act on. */
static void append_bytes(GString *out, struct slice bytes)
{
    if (!bytes.data) {
        g_string_append(out, "(none)");
        return;
    }
    const char *end = bytes.data + bytes.size;
    const char *at = bytes.data;
    while (at < end && at < bytes.data + SHOWN_BYTES) {
        gunichar letter = g_utf8_get_char_validated(at, end - at);
        if (g_unichar_validate(letter) && g_unichar_isprint(letter)) {
            g_string_append_unichar(out, letter);
            at = g_utf8_next_char(at);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*at++);
        }
    }
    if (at < end)
        g_string_append_printf(out, "... (%s in all)", size_text((int64_t)bytes.size).text);
}

static void append_part(GString *out, const char *label, struct slice bytes)
{
    g_string_append_printf(out, "\n  %-7s", label);
    append_bytes(out, bytes);
}

static void append_record(GString *out, const struct record *record)
{
    g_string_append(out, "The newest row would become this record:");
    append_part(out, "topic", record->topic);
    append_part(out, "key", record->key);
    for (size_t i = 0; i < record->header_count; i++) {
        append_part(out, "header", record->headers[i].name);
        g_string_append(out, ": ");
        append_bytes(out, record->headers[i].value);
    }
    append_part(out, "value", record->value);
    g_string_append_c(out, '\n');
}

static bool append_newest(GString *out, struct db *db, const struct outbox *outbox,
                          struct error *err)
{
    const struct row_store *rows = outbox->rows;
    GUARD(encoder_free) struct encoder *encoder = encoder_new(outbox, err);
    if (!encoder)
        return false;
    g_autofree char *sql =
        g_strdup_printf("SELECT %s FROM %s o WHERE %s ORDER BY ROW(%s) DESC LIMIT 1",
                        rows->select_list, outbox->name, rows->is_event, rows->oldest_first);
    g_autoptr(PGresult) newest = db_query(db, err, sql);
    if (!newest)
        return false;
    if (PQntuples(newest) == 0) {
        g_string_append(out, "The table has no event yet, so there is no record to show.\n");
        return true;
    }
    g_autofree struct slice *row = g_new(struct slice, outbox->table->column_count);
    for (int i = 0; i < outbox->table->column_count; i++)
        row[i] = db_slice(newest, 0, i);
    struct encoded encoded;
    struct error refusal;
    if (encoder_take(encoder, row, (struct origin){0}, ROW_CHECK_NOTHING, &encoded, &refusal) ==
        ROW_EVENT) {
        append_record(out, &encoded.record);
        return true;
    }
    g_string_append(out, "The newest row would be parked: ");
    append_bytes(out, slice_of(refusal.text));
    g_string_append_c(out, '\n');
    return true;
}

static bool append_backfill(GString *out, struct db *db, const struct outbox *outbox,
                            struct error *err)
{
    enum backfill backfill = outbox->config->relay.backfill;
    const char *is_sent =
        backfill == BACKFILL_ALL ? outbox->rows->is_event : outbox->rows->is_pending;
    g_autofree char *sql =
        g_strdup_printf("SELECT count(*) FILTER (WHERE %s), count(*) FROM %s o",
                        backfill == BACKFILL_NONE ? "false" : is_sent, outbox->name);
    g_autoptr(PGresult) counts = db_query(db, err, sql);
    if (!counts)
        return false;
    g_string_append_printf(out, "A backfill would send %s of %s.\n",
                           count_text(db_number(counts, 0, 0), "row").text, db_text(counts, 0, 1));
    return true;
}

bool preview_append(GString *out, struct db *db, const struct config *config, struct error *err)
{
    GUARD(outboxes_free) struct outboxes *outboxes = outboxes_load(db, config, err);
    if (!outboxes || !outboxes_require_visible(db, outboxes, err))
        return false;
    /* Both read the whole table, which takes as long as it is large. */
    db->timeout_ms = 0;
    if (!append_newest(out, db, outboxes->items[0], err))
        return false;
    return append_backfill(out, db, outboxes->items[0], err);
}
