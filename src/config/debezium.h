/* [debezium] */
#pragma once

#include "config/option.h"

#define ROUTE_REGEX "(?<routedByValue>.*)"
#define ROUTE_REPLACEMENT "outbox.event.${routedByValue}"

/* How Kafka Connect turns a value into bytes. */
enum converter {
    CONVERTER_JSON_SCHEMA,
    CONVERTER_JSON,
    CONVERTER_STRING,
    /* Bytes as they are. The first takes nothing else; the others hand it to their delegate. */
    CONVERTER_BINARY,
    CONVERTER_BINARY_JSON_SCHEMA,
    CONVERTER_BINARY_JSON,
    CONVERTER_BINARY_STRING,
    CONVERTER_SIMPLE, /* for headers only */
};

struct debezium_config {
    enum converter key_converter, value_converter;
    int header_choice; /* see debezium_header_converter() */
    char *topic_prefix;
    bool extended_headers;
    char *route_column, *route_regex, *route_replacement;
    char *rename_topics, *insert_headers;
    char **placements;
    enum {
        MISSING_PLACEMENT_ERROR,
        MISSING_PLACEMENT_IGNORE
    } on_missing_placement;
    char *timestamp_column, *trace_column;
    char *message_prefix;
    bool message_keeps_nulls;
    bool tombstone_on_empty;
    bool expand_json, expand_keeps_nulls, expand_keeps_empty_arrays;
    enum {
        DECIMALS_PRECISE,
        DECIMALS_DOUBLE,
        DECIMALS_STRING
    } decimals;
    enum {
        TIMES_ADAPTIVE,
        TIMES_ADAPTIVE_MICROSECONDS,
        TIMES_CONNECT
    } times;
    enum {
        BINARY_BYTES,
        BINARY_BASE64,
        BINARY_BASE64_URL,
        BINARY_HEX
    } binary;
};

extern const struct section debezium_section;

/* A new expression that matches the whole of a prefix. NULL where the option is not set or not
 * valid, which it is in a loaded configuration. */
GRegex *debezium_message_prefix(const struct debezium_config *config);

enum converter debezium_header_converter(const struct debezium_config *config);
/* The converter that does the work for a value that is, or is not, bytes. */
enum converter converter_for(enum converter converter, bool is_bytes);

enum place {
    PLACE_HEADER,
    PLACE_ENVELOPE,
    PLACE_PARTITION,
};

/* Reads one entry of `placements`. Returns its column and its name as a new vector of two, or NULL
 * where it is malformed, which no entry of a loaded configuration is. */
char **placement_parse(const char *entry, enum place *place);
