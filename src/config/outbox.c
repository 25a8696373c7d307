#include "config/outbox.h"

#include "config/config.h"

#define FIELD(name) offsetof(struct outbox_config, name)

static const struct option options[] = {
    {"table", OPTION_TEXT, FIELD(table), "public.outbox",
     "One table or several, comma separated, each as in SQL: mixed-case names need double quotes. "
     "`*` and `?` make a glob, as in `tenant_*.outbox`."},
    {"layout", OPTION_CHOICE, FIELD(layout), "table",
     "`table` is an ordinary table. `append` is a partitioned one that is never updated. With "
     "`messages` there is no table, and events come only from `walpost.emit`.",
     .choices = "table|append|messages"},
    {"messages", OPTION_BOOL, FIELD(messages), "false",
     "Also relay what `walpost.emit` writes. `layout = messages` implies it."},
    {"trust_all_roles", OPTION_BOOL, FIELD(trust_all_roles), "false",
     "With messages: accept that every role may call `pg_logical_emit_message`, and so forge "
     "events. For servers where nobody can revoke that."},
    {"owners", OPTION_LIST, FIELD(owners), "",
     "The roles whose tables a glob takes. By default the role that ran `init` and the database's "
     "owner."},
    {"id_column", OPTION_TEXT, FIELD(id_column), "id",
     "The event's id: a column, or several with commas between them. Unique and indexed."},
    {"key_column", OPTION_TEXT, FIELD(key_column), "aggregateid",
     "The record's key. Events keep their order within a key."},
    {"type_column", OPTION_TEXT, FIELD(type_column), "type", "The event's type."},
    {"payload_column", OPTION_TEXT, FIELD(payload_column), "payload",
     "Text, json, jsonb or bytea."},
    {"time_column", OPTION_TEXT, FIELD(time_column), "created_at",
     "When the event was made. Orders a backfill and serves `--since` and retention."},
    {"sent_at_column", OPTION_TEXT, FIELD(sent_at_column), "",
     "Gets the time when a row is marked sent. Without a status column, NULL means pending."},
    {"due_column", OPTION_TEXT, FIELD(due_column), "",
     "A row is not published before this time. NULL means at once."},
    {"time_unit", OPTION_TEXT, FIELD(time_unit), "",
     "`seconds`, `milliseconds` or `microseconds` since 1970, for times that are numbers."},
    {"time_zone", OPTION_TEXT, FIELD(time_zone), "",
     "The zone of `timestamp` columns. By default the database's where such a column defaults to "
     "`now()`, and otherwise UTC."},
    {"where", OPTION_TEXT, FIELD(where), "",
     "Only rows that match are events. Compares columns with constants, as in SQL."},
    {"topic", OPTION_TEXT, FIELD(topic), "{destination}",
     "The topic, as a template: `{column}`, `{column.member}`, `{schema}` or `{table}`."},
    {"key", OPTION_TEXT, FIELD(key), "", "The key as a template, in place of `key_column`."},
    {"type", OPTION_TEXT, FIELD(type), "", "The type as a template, in place of `type_column`."},
    {"payload", OPTION_TEXT, FIELD(payload), "",
     "The payload as a template, in place of `payload_column`."},
    {"headers", OPTION_LIST, FIELD(headers), "",
     "Columns to send as headers, each as `column` or `column:name`, comma separated. A "
     "template such as `{schema}:tenant` works too. NULL gives no header, a boolean `true` or "
     "`false`, and a bytea its bytes (hex in an envelope)."},
    {"headers_column", OPTION_TEXT, FIELD(headers_column), "",
     "A column with a JSON object, or a path to one such as `content.Headers`. Its members become "
     "headers."},
    {"status_column", OPTION_TEXT, FIELD(status_column), "is_published",
     "The column that tells pending rows from sent ones."},
    {"status_pending", OPTION_TEXT, FIELD(status_pending), "false",
     "Its value in a pending row, or several with commas between them; empty for NULL."},
    {"status_sent", OPTION_TEXT, FIELD(status_sent), "true", "Its value in a published row."},
    {"status_failed", OPTION_TEXT, FIELD(status_failed), "",
     "Its value in a parked row. Without one, such a row stays pending."},
    {"status_skipped", OPTION_TEXT, FIELD(status_skipped), "",
     "With `relay.sink = handlers`, its value in a row that no handler takes. Without one, such a "
     "row is marked sent."},
    {"allow_types", OPTION_LIST, FIELD(allow_types), "*",
     "Globs, comma separated. An event of another type is parked."},
    {"allow_topics", OPTION_LIST, FIELD(allow_topics), "*", "The same for topics."},
    {0},
};

int64_t outbox_config_unit_us(const struct outbox_config *outbox)
{
    static const struct {
        const char *name, *symbol;
        int64_t us;
    } units[] = {
        {"seconds", "s", 1000000}, {"milliseconds", "ms", 1000}, {"microseconds", "us", 1}};
    for (size_t i = 0; outbox->time_unit && i < G_N_ELEMENTS(units); i++) {
        if (g_ascii_strcasecmp(outbox->time_unit, units[i].name) == 0 ||
            g_ascii_strcasecmp(outbox->time_unit, units[i].symbol) == 0)
            return units[i].us;
    }
    return 0;
}

bool outbox_config_has_messages(const struct outbox_config *outbox)
{
    return outbox->messages || outbox->layout == LAYOUT_MESSAGES;
}

static bool check_append(const struct config *config, const struct outbox_config *outbox,
                         struct error *err)
{
    static const char *const fixed[] = {
        "id_column",     "time_column",    "time_unit",   "where",         "sent_at_column",
        "status_column", "status_pending", "status_sent", "status_failed", "status_skipped"};
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++) {
        if (!config_is_set(config, "outbox", fixed[i]))
            continue;
        error_set(err, ERROR_CONFIG, "outbox.%s does not go with outbox.layout = append", fixed[i]);
        return FAIL_HINT(err, "remove it: each row of that table is an event, with an id, a "
                              "created_at and no status");
    }
    enum after_publish after = config->relay.after_publish;
    if (after == AFTER_MARK || after == AFTER_DELETE) {
        error_set(err, ERROR_CONFIG,
                  "the rows of an append-only table are neither marked nor deleted when they are "
                  "published");
        return FAIL_HINT(
            err, "remove relay.after_publish; cleanup.outbox_retention says how long they stay");
    }
    if (outbox->table &&
        g_regex_match_simple("^(\"[^\"]*\"|[^\"])*?[,*?\\n]", outbox->table, G_REGEX_RAW, 0)) {
        error_set(err, ERROR_CONFIG, "outbox.layout = append serves one table, not %s",
                  outbox->table);
        return FAIL_HINT(err, "give each table a pipeline of its own");
    }
    return true;
}

static bool check_layout(const struct config *config, struct outbox_config *outbox,
                         struct error *err)
{
    if (outbox->layout == LAYOUT_APPEND)
        return check_append(config, outbox, err);
    if (outbox->layout != LAYOUT_MESSAGES)
        return true;
    if (config_is_set(config, "outbox", "table")) {
        error_set(err, ERROR_CONFIG,
                  "outbox.layout = messages has no table, but outbox.table is set");
        return FAIL_HINT(err, "outbox.messages = true relays both a table and messages");
    }
    /* Logs, status and the relay's record show this in a table's place. */
    g_free(outbox->table);
    outbox->table = g_strdup("walpost.emit");
    return true;
}

static bool check(const struct config *config, const void *values, struct error *err)
{
    const struct outbox_config *outbox = values;
    if (!check_layout(config, (struct outbox_config *)values, err))
        return false;
    if (!outbox->table || !outbox->id_column || !outbox->payload_column || !outbox->status_sent ||
        !outbox->allow_types[0] || !outbox->allow_topics[0])
        return FAIL(err, ERROR_CONFIG,
                    "outbox.table, id_column, payload_column, status_sent, allow_types and "
                    "allow_topics cannot be empty");
    if (g_strcmp0(outbox->status_sent, outbox->status_pending) == 0 ||
        g_strcmp0(outbox->status_sent, outbox->status_failed) == 0)
        return FAIL(err, ERROR_CONFIG,
                    "outbox.status_sent must differ from status_pending and status_failed");
    if (outbox->time_unit && !outbox_config_unit_us(outbox))
        return FAIL(err, ERROR_CONFIG,
                    "outbox.time_unit must be seconds, milliseconds or microseconds, not \"%s\"",
                    outbox->time_unit);
    return true;
}

const struct section outbox_section = {
    "outbox",
    "The outbox table, which walpost never alters. A default column that the table lacks is "
    "unset, as is an empty option; a configured column that it lacks is an error.",
    options, check};
