#include "config/outbox.h"

#define FIELD(name) offsetof(struct outbox_config, name)

static const struct option options[] = {
    {"table", OPTION_TEXT, FIELD(table), "public.outbox",
     "As in SQL: mixed-case names need double quotes."},
    {"id_column", OPTION_TEXT, FIELD(id_column), "id", "The event's id. Unique and indexed."},
    {"key_column", OPTION_TEXT, FIELD(key_column), "aggregateid",
     "The record's key. Events keep their order within a key."},
    {"type_column", OPTION_TEXT, FIELD(type_column), "type", "The event's type."},
    {"payload_column", OPTION_TEXT, FIELD(payload_column), "payload",
     "Text, json, jsonb or bytea."},
    {"time_column", OPTION_TEXT, FIELD(time_column), "created_at",
     "When the event was made. Orders a backfill and serves `--since` and retention."},
    {"topic", OPTION_TEXT, FIELD(topic), "{destination}",
     "The topic. `{column}` stands for that column's value."},
    {"headers", OPTION_LIST, FIELD(headers), "",
     "Columns to send as headers, each as `column` or `column:name`, comma separated. NULL "
     "gives no header, a boolean `true` or `false`, and a bytea its bytes (hex in an envelope)."},
    {"headers_column", OPTION_TEXT, FIELD(headers_column), "",
     "A column with a JSON object, whose members become headers."},
    {"status_column", OPTION_TEXT, FIELD(status_column), "is_published",
     "The column that tells pending rows from sent ones."},
    {"status_pending", OPTION_TEXT, FIELD(status_pending), "false",
     "Its value in a pending row; empty for NULL."},
    {"status_sent", OPTION_TEXT, FIELD(status_sent), "true", "Its value in a published row."},
    {"status_failed", OPTION_TEXT, FIELD(status_failed), "",
     "Its value in a parked row. Without one, such a row stays pending."},
    {"allow_types", OPTION_LIST, FIELD(allow_types), "*",
     "Globs, comma separated. An event of another type is parked."},
    {"allow_topics", OPTION_LIST, FIELD(allow_topics), "*", "The same for topics."},
    {0},
};

static bool check(const struct config *config G_GNUC_UNUSED, const void *values, struct error *err)
{
    const struct outbox_config *outbox = values;
    if (!outbox->table || !outbox->id_column || !outbox->payload_column || !outbox->status_sent ||
        !outbox->allow_types[0] || !outbox->allow_topics[0])
        return FAIL(err, ERROR_CONFIG,
                    "outbox.table, id_column, payload_column, status_sent, allow_types and "
                    "allow_topics cannot be empty");
    if (g_strcmp0(outbox->status_sent, outbox->status_pending) == 0 ||
        g_strcmp0(outbox->status_sent, outbox->status_failed) == 0)
        return FAIL(err, ERROR_CONFIG,
                    "outbox.status_sent must differ from status_pending and status_failed");
    return true;
}

const struct section outbox_section = {
    "outbox",
    "The outbox table, which walpost never alters. A default column that the table lacks is "
    "unset, as is an empty option; a configured column that it lacks is an error.",
    options, check};
