#include "config/debezium.h"

#include "config/config.h"

#define FIELD(name) offsetof(struct debezium_config, name)
#define CONVERTERS "json_schema|json|string|binary|binary+json_schema|binary+json|binary+string"

static const struct option options[] = {
    {"key_converter", OPTION_CHOICE, FIELD(key_converter), "json_schema",
     "`json_schema` and `json` are JsonConverter with schemas on and off. `binary` sends a bytea "
     "column's bytes; after a `+` stands its delegate for other columns.",
     .choices = CONVERTERS},
    {"value_converter", OPTION_CHOICE, FIELD(value_converter), "json_schema",
     "The same for the value.", .choices = CONVERTERS},
    {"header_converter", OPTION_CHOICE, FIELD(header_choice), "simple", "The same for headers.",
     .choices = "simple|json_schema|json|string"},
    {"topic_prefix", OPTION_TEXT, FIELD(topic_prefix), "",
     "The connector's name in headers and schema names. Empty is `relay.source`."},
    {"extended_headers", OPTION_BOOL, FIELD(extended_headers), "true",
     "Send the four `__debezium.context` headers."},
    {"route_column", OPTION_TEXT, FIELD(route_column), "aggregatetype",
     "The text column that chooses the topic."},
    {"route_regex", OPTION_TEXT, FIELD(route_regex), ROUTE_REGEX,
     "Matched against all of that column. A value that does not match is itself the topic."},
    {"route_replacement", OPTION_TEXT, FIELD(route_replacement), ROUTE_REPLACEMENT,
     "The topic, with `$1` or `${name}` for a group."},
    {"rename_topics", OPTION_TEXT, FIELD(rename_topics), "",
     "Pairs of a regular expression and its replacement, with blanks between. Each renames the "
     "topic in turn, as Connect's RegexRouter does."},
    {"insert_headers", OPTION_TEXT, FIELD(insert_headers), "",
     "A JSON object of strings, whose members become the last headers, as with Connect's "
     "InsertHeader."},
    {"placements", OPTION_LIST, FIELD(placements), "",
     "More columns to send, each as `column:place` or `column:place:name`, comma separated. The "
     "place is `header`, `envelope` or `partition`."},
    {"on_missing_placement", OPTION_CHOICE, FIELD(on_missing_placement), "error",
     "For a placement whose column the table lacks.", .choices = "error|ignore"},
    {"timestamp_column", OPTION_TEXT, FIELD(timestamp_column), "",
     "A `timestamp` column for the record's timestamp. Without one it is the commit time."},
    {"trace_column", OPTION_TEXT, FIELD(trace_column), "",
     "A column with a tracing context as Java properties, which become headers."},
    {"tombstone_on_empty", OPTION_BOOL, FIELD(tombstone_on_empty), "false",
     "A NULL, empty or blank payload becomes a tombstone."},
    {"expand_json", OPTION_BOOL, FIELD(expand_json), "false",
     "Send a payload that is a JSON object as an object, rewritten as Debezium does."},
    {"expand_keeps_nulls", OPTION_BOOL, FIELD(expand_keeps_nulls), "false",
     "Expanding keeps members that are null."},
    {"expand_keeps_empty_arrays", OPTION_BOOL, FIELD(expand_keeps_empty_arrays), "false",
     "Expanding keeps members that are empty arrays."},
    {"message_prefix", OPTION_TEXT, FIELD(message_prefix), "",
     "With messages: also relay those whose prefix matches this regular expression, in any letter "
     "case. Each is a JSON object, whose members stand for the columns."},
    {"message_keeps_nulls", OPTION_BOOL, FIELD(message_keeps_nulls), "false",
     "Members of such a message that are null are kept."},
    {"decimals", OPTION_CHOICE, FIELD(decimals), "precise", "Debezium's `decimal.handling.mode`.",
     .choices = "precise|double|string"},
    {"times", OPTION_CHOICE, FIELD(times), "adaptive", "Debezium's `time.precision.mode`.",
     .choices = "adaptive|adaptive_time_microseconds|connect"},
    {"binary", OPTION_CHOICE, FIELD(binary), "bytes", "Debezium's `binary.handling.mode`.",
     .choices = "bytes|base64|base64-url-safe|hex"},
    {0},
};

GRegex *debezium_message_prefix(const struct debezium_config *config)
{
    if (!config->message_prefix)
        return NULL;
    g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", config->message_prefix);
    return g_regex_new(whole, G_REGEX_CASELESS, 0, NULL);
}

enum converter debezium_header_converter(const struct debezium_config *config)
{
    return config->header_choice ? (enum converter)(config->header_choice - 1) : CONVERTER_SIMPLE;
}

enum converter converter_for(enum converter converter, bool is_bytes)
{
    if (converter < CONVERTER_BINARY_JSON_SCHEMA || converter > CONVERTER_BINARY_STRING)
        return converter;
    return is_bytes ? CONVERTER_BINARY : converter - CONVERTER_BINARY_JSON_SCHEMA;
}

char **placement_parse(const char *entry, enum place *place)
{
    static const char *const places[] = {"header", "envelope", "partition"};
    g_auto(GStrv) parts = g_strsplit(entry, ":", -1);
    guint count = g_strv_length(parts);
    if (count < 2 || count > 3)
        return NULL;
    char *column = g_strstrip(parts[0]);
    char *name = count == 3 && *g_strstrip(parts[2]) ? parts[2] : column;
    for (*place = PLACE_HEADER; *column && *place <= PLACE_PARTITION; ++*place) {
        if (g_ascii_strcasecmp(g_strstrip(parts[1]), places[*place]) == 0)
            return g_strdupv((char *[]){column, name, NULL});
    }
    return NULL;
}

static bool check_message_prefix(const struct config *config, struct error *err)
{
    if (!config->debezium.message_prefix)
        return true;
    if (config->relay.format != FORMAT_DEBEZIUM || !outbox_config_has_messages(&config->outbox))
        return FAIL(err, ERROR_CONFIG,
                    "debezium.message_prefix needs relay.format = debezium, and outbox.messages = "
                    "true or outbox.layout = messages");
    g_autoptr(GRegex) regex = debezium_message_prefix(&config->debezium);
    if (!regex)
        return FAIL(err, ERROR_CONFIG, "debezium.message_prefix is not a regular expression");
    return true;
}

static bool check(const struct config *config, const void *values, struct error *err)
{
    const struct debezium_config *debezium = values;
    if (config_is_set(config, "debezium", NULL) && config->relay.format != FORMAT_DEBEZIUM &&
        config->inbox.format != FORMAT_DEBEZIUM) {
        error_set(err, ERROR_CONFIG, "[debezium] is set, but nothing uses that format");
        return FAIL_HINT(err, "set relay.format or inbox.format to debezium");
    }
    if (!debezium->route_column || !debezium->route_regex || !debezium->route_replacement)
        return FAIL(err, ERROR_CONFIG,
                    "debezium.route_column, route_regex and route_replacement cannot be empty");
    for (char **entry = debezium->placements; *entry; entry++) {
        enum place place = PLACE_HEADER;
        g_auto(GStrv) names = placement_parse(*entry, &place);
        if (!names)
            return FAIL(
                err, ERROR_CONFIG,
                "debezium.placements: \"%s\" is not column:header|envelope|partition[:name]",
                *entry);
    }
    return check_message_prefix(config, err);
}

const struct section debezium_section = {
    "debezium",
    "The `debezium` format. `walpost import-debezium` writes this section from a connector's "
    "settings. An inbox reads the converters and `placements`.",
    options, check};
