/* A column as Debezium hands it to Kafka Connect: its schema, and its values under a converter. */
#pragma once

#include "format/pieces.h"

enum field_kind {
    FIELD_TEXT,
    FIELD_INTEGER,
    FIELD_BOOL,
    FIELD_FLOAT,
    FIELD_DOUBLE,
    FIELD_BYTES,
    FIELD_BYTES_AS_TEXT,
    FIELD_DECIMAL,
    FIELD_VARIABLE_DECIMAL,
    FIELD_DECIMAL_AS_TEXT,
    FIELD_DATE,
    FIELD_TIME,
    FIELD_TIMESTAMP,
    FIELD_ZONED_TIME,
    FIELD_ZONED_TIMESTAMP,
};

struct field {
    const struct debezium_config *config;
    const struct column *column;
    int index;
    enum field_kind kind;
    int time_digits; /* after the second: 0 to 6 */
    char *fallback;  /* the column's default, which stands in for NULL; may be NULL */
    GString *schema; /* a JSON object that lacks its closing brace */
};

/* Fails with ERROR_CONFIG for a type that has no mapping. field_clear() is due even then. */
MUST_CHECK bool field_open(struct field *field, const struct debezium_config *config,
                           const struct table *table, int index, struct error *err);
void field_clear(struct field *field);

/* Fails with ERROR_CONFIG where Connect would refuse every value, or print only a Java object's
 * address. `converter` comes from converter_for(). */
MUST_CHECK bool field_check_converter(const struct field *field, enum converter converter,
                                      struct error *err);

/* The field's value in `row`, still as PostgreSQL prints it. Fails with ERROR_BAD_EVENT. */
MUST_CHECK bool field_read(const struct field *field, const struct slice *row, struct slice *text,
                           struct error *err);

/* Appends a result of field_read(), without any schema. NULL is taken only by the JSON converters.
 */
void field_append(const struct field *field, struct slice text, enum converter converter,
                  GString *out, struct arena *arena);

static inline bool converter_is_json(enum converter converter)
{
    return converter == CONVERTER_JSON || converter == CONVERTER_JSON_SCHEMA;
}
