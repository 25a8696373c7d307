#include "format/debezium/field.h"

#include "format/debezium/field_default.h"
#include "format/debezium/field_time.h"
#include "format/debezium/java_text.h"

#define DEBEZIUM_DATA "io.debezium.data."
#define DEBEZIUM_TIME "io.debezium.time."
#define CONNECT_DATA "org.apache.kafka.connect.data."

enum {
    TYPE_XML = 142,
    TYPE_CIDR = 650,
    TYPE_INET = 869,
};

struct mapping {
    enum field_kind kind;
    const char *type; /* in the schema; NULL where there is no mapping */
    const char *name; /* of the logical type, or NULL */
};

static const struct {
    Oid oid;
    struct mapping mapping;
} fixed_mappings[] = {
    {TYPE_TEXT, {FIELD_TEXT, "string"}},
    {TYPE_VARCHAR, {FIELD_TEXT, "string"}},
    {TYPE_BPCHAR, {FIELD_TEXT, "string"}},
    {TYPE_INET, {FIELD_TEXT, "string"}},
    {TYPE_CIDR, {FIELD_TEXT, "string"}},
    {TYPE_JSON, {FIELD_TEXT, "string", DEBEZIUM_DATA "Json"}},
    {TYPE_JSONB, {FIELD_TEXT, "string", DEBEZIUM_DATA "Json"}},
    {TYPE_XML, {FIELD_TEXT, "string", DEBEZIUM_DATA "Xml"}},
    {TYPE_UUID, {FIELD_TEXT, "string", DEBEZIUM_DATA "Uuid"}},
    {TYPE_INT2, {FIELD_INTEGER, "int16"}},
    {TYPE_INT4, {FIELD_INTEGER, "int32"}},
    {TYPE_INT8, {FIELD_INTEGER, "int64"}},
    {TYPE_BOOL, {FIELD_BOOL, "boolean"}},
    {TYPE_FLOAT4, {FIELD_FLOAT, "float"}},
    {TYPE_FLOAT8, {FIELD_DOUBLE, "double"}},
    {TYPE_TIMETZ, {FIELD_ZONED_TIME, "string", DEBEZIUM_TIME "ZonedTime"}},
    {TYPE_TIMESTAMPTZ, {FIELD_ZONED_TIMESTAMP, "string", DEBEZIUM_TIME "ZonedTimestamp"}},
};

static struct mapping map_numeric(const struct field *field)
{
    if (field->config->decimals == DECIMALS_DOUBLE)
        return (struct mapping){FIELD_DOUBLE, "double"};
    if (field->config->decimals == DECIMALS_STRING)
        return (struct mapping){FIELD_DECIMAL_AS_TEXT, "string"};
    if (field->column->type_modifier < 0)
        return (struct mapping){FIELD_VARIABLE_DECIMAL, "struct",
                                DEBEZIUM_DATA "VariableScaleDecimal"};
    bool negative_scale = numeric_scale(field->column) < 0;
    return (struct mapping){FIELD_DECIMAL, negative_scale ? NULL : "bytes", CONNECT_DATA "Decimal"};
}

/* Sets time_digits to 3 or 6, the unit that the value is counted in. */
static struct mapping map_local_time(struct field *field)
{
    Oid type = field->column->type;
    bool connect = field->config->times == TIMES_CONNECT;
    bool micros = (field->time_digits > 3 && !connect) ||
                  (type == TYPE_TIME && field->config->times == TIMES_ADAPTIVE_MICROSECONDS);
    field->time_digits = micros ? 6 : 3;
    if (type == TYPE_DATE)
        return (struct mapping){FIELD_DATE, "int32",
                                connect ? CONNECT_DATA "Date" : DEBEZIUM_TIME "Date"};
    if (type == TYPE_TIME && micros)
        return (struct mapping){FIELD_TIME, "int64", DEBEZIUM_TIME "MicroTime"};
    if (type == TYPE_TIME)
        return (struct mapping){FIELD_TIME, "int32",
                                connect ? CONNECT_DATA "Time" : DEBEZIUM_TIME "Time"};
    if (micros)
        return (struct mapping){FIELD_TIMESTAMP, "int64", DEBEZIUM_TIME "MicroTimestamp"};
    return (struct mapping){FIELD_TIMESTAMP, "int64",
                            connect ? CONNECT_DATA "Timestamp" : DEBEZIUM_TIME "Timestamp"};
}

static struct mapping map_type(struct field *field)
{
    const struct column *column = field->column;
    for (size_t i = 0; i < G_N_ELEMENTS(fixed_mappings); i++) {
        if (fixed_mappings[i].oid == column->type)
            return fixed_mappings[i].mapping;
    }
    if (column->type == TYPE_NUMERIC)
        return map_numeric(field);
    if (column->type == TYPE_DATE || column->type == TYPE_TIME || column->type == TYPE_TIMESTAMP)
        return map_local_time(field);
    if (column->type == TYPE_BYTEA && field->config->binary == BINARY_BYTES)
        return (struct mapping){FIELD_BYTES, "bytes"};
    if (column->type == TYPE_BYTEA)
        return (struct mapping){FIELD_BYTES_AS_TEXT, "string"};
    if (column->enum_labels)
        return (struct mapping){FIELD_TEXT, "string", DEBEZIUM_DATA "Enum"};
    return (struct mapping){FIELD_TEXT,
                            g_str_has_suffix(column->sql_type, "citext") ? "string" : NULL};
}

static void describe(struct field *field, struct mapping mapping)
{
    const struct column *column = field->column;
    GString *out = field->schema;
    g_string_printf(out, "{\"type\":\"%s\",", mapping.type);
    if (field->kind == FIELD_VARIABLE_DECIMAL)
        g_string_append(out,
                        "\"fields\":[{\"type\":\"int32\",\"optional\":false,\"field\":\"scale\"},"
                        "{\"type\":\"bytes\",\"optional\":false,\"field\":\"value\"}],");
    g_string_append_printf(out, "\"optional\":%s", column->not_null ? "false" : "true");
    if (mapping.name)
        g_string_append_printf(out, ",\"name\":\"%s\",\"version\":1", mapping.name);
    if (field->kind == FIELD_VARIABLE_DECIMAL)
        g_string_append(out, ",\"doc\":\"Variable scaled decimal\"");
    if (field->kind == FIELD_DECIMAL)
        g_string_append_printf(
            out, ",\"parameters\":{\"scale\":\"%d\",\"connect.decimal.precision\":\"%d\"}",
            numeric_scale(column), (column->type_modifier - 4) >> 16);
    if (column->enum_labels) {
        g_string_append(out, ",\"parameters\":{\"allowed\":");
        java_append_string(out, slice_of(column->enum_labels));
        g_string_append_c(out, '}');
    }
    /* Only bytea uses the arena, and it has no fallback. */
    if (field->fallback)
        field_append(field, slice_of(field->fallback), CONVERTER_JSON,
                     g_string_append(out, ",\"default\":"), NULL);
}

bool field_open(struct field *field, const struct debezium_config *config,
                const struct table *table, int index, struct error *err)
{
    const struct column *column = &table->columns[index];
    *field = (struct field){
        .config = config,
        .column = column,
        .index = index,
        .time_digits = column->type_modifier < 0 ? 6 : MIN(column->type_modifier, 6),
        .schema = g_string_new(NULL),
    };
    struct mapping mapping = map_type(field);
    if (!mapping.type) {
        error_set(err, ERROR_CONFIG, "the debezium format cannot send column \"%s\" of type %s",
                  column->name, column->sql_type);
        return FAIL_HINT(err, "outbox.headers sends any column as PostgreSQL prints it");
    }
    field->kind = mapping.kind;
    field->fallback = field->kind == FIELD_VARIABLE_DECIMAL ? NULL : column_default(column);
    describe(field, mapping);
    return true;
}

void field_clear(struct field *field)
{
    g_free(field->fallback);
    if (field->schema)
        g_string_free(field->schema, TRUE);
}

bool field_check_converter(const struct field *field, enum converter converter, struct error *err)
{
    bool is_object = field->kind == FIELD_BYTES || field->kind == FIELD_VARIABLE_DECIMAL ||
                     field_is_java_date(field);
    if (converter == CONVERTER_BINARY ? field->kind == FIELD_BYTES
                                      : converter != CONVERTER_STRING || !is_object)
        return true;
    error_set(err, ERROR_CONFIG, "the %s converter cannot send column \"%s\" of type %s",
              converter == CONVERTER_BINARY ? "binary" : "string", field->column->name,
              field->column->sql_type);
    return FAIL_HINT(err, "in [debezium], choose binary for bytea, string for text, or json");
}

/* Not NaN or an infinity. */
static bool is_finite(struct slice number)
{
    return number.size && g_ascii_isdigit(number.data[number.size - 1]);
}

bool field_read(const struct field *field, const struct slice *row, struct slice *text,
                struct error *err)
{
    *text = row[field->index];
    bool is_exact = field->kind == FIELD_DECIMAL || field->kind == FIELD_VARIABLE_DECIMAL;
    if (is_exact && text->data && !is_finite(*text)) {
        if (field->column->not_null && !field->fallback)
            return FAIL(err, ERROR_BAD_EVENT,
                        "column \"%s\" is NaN or infinite, which needs debezium.decimals = string",
                        field->column->name);
        *text = (struct slice){0};
    }
    if (!text->data)
        *text = slice_of(field->fallback);
    return true;
}

static void append_bytes_as_text(const struct field *field, struct slice bytes, GString *out)
{
    size_t start = out->len;
    if (field->config->binary != BINARY_HEX) {
        append_base64(out, bytes);
        if (field->config->binary == BINARY_BASE64_URL)
            g_strdelimit(g_strdelimit(out->str + start, "+", '-'), "/", '_');
        return;
    }
    for (size_t i = 0; i < bytes.size; i++) {
        g_string_append_c(out, "0123456789abcdef"[(guchar)bytes.data[i] >> 4]);
        g_string_append_c(out, "0123456789abcdef"[bytes.data[i] & 15]);
    }
}

static void append_variable_decimal(struct slice text, GString *out)
{
    size_t scale = decimal_scale(text);
    for (; scale && text.data[text.size - 1] == '0'; scale--)
        text.size--;
    g_string_append_printf(out, "{\"scale\":%zu,\"value\":\"", scale);
    java_append_unscaled(out, text);
    g_string_append(out, "\"}");
}

static struct slice decimal_word(struct slice text)
{
    if (is_finite(text))
        return text;
    if (slice_is(text, "NaN"))
        return slice_of("NAN");
    return slice_of(text.data[0] == '-' ? "NEGATIVE_INFINITY" : "POSITIVE_INFINITY");
}

static void append_floating(const struct field *field, struct slice text, bool json, GString *out)
{
    g_autofree char *string = g_strndup(text.data, text.size);
    bool is_float = field->kind == FIELD_FLOAT;
    java_append_floating(out, is_float ? strtof(string, NULL) : strtod(string, NULL), is_float,
                         json);
}

/* The values that JSON puts in quotes but that never need an escape. */
static void append_word(const struct field *field, struct slice text, enum converter converter,
                        GString *out, struct arena *arena)
{
    if (field->kind == FIELD_DECIMAL && converter_is_json(converter))
        java_append_unscaled(out, text);
    else if (field->kind == FIELD_DECIMAL)
        java_append_decimal(out, text);
    else if (field->kind == FIELD_DECIMAL_AS_TEXT)
        append_slice(out, decimal_word(text));
    else if (field->kind == FIELD_ZONED_TIME || field->kind == FIELD_ZONED_TIMESTAMP)
        field_append_zoned(field, text, out);
    else if (converter == CONVERTER_BINARY)
        append_slice(out, bytea_bytes(text, arena));
    else
        append_bytes_as_text(field, bytea_bytes(text, arena), out);
}

void field_append(const struct field *field, struct slice text, enum converter converter,
                  GString *out, struct arena *arena)
{
    bool json = converter_is_json(converter);
    if (!text.data) {
        g_string_append(out, "null");
        return;
    }
    switch (field->kind) {
    case FIELD_TEXT:
        (json ? java_append_string : append_slice)(out, text);
        break;
    case FIELD_INTEGER:
        append_slice(out, text);
        break;
    case FIELD_BOOL:
        g_string_append(out, text.size && text.data[0] == 't' ? "true" : "false");
        break;
    case FIELD_FLOAT:
    case FIELD_DOUBLE:
        append_floating(field, text, json, out);
        break;
    case FIELD_VARIABLE_DECIMAL:
        append_variable_decimal(text, out);
        break;
    case FIELD_DATE:
    case FIELD_TIME:
    case FIELD_TIMESTAMP:
        field_append_local(field, text, converter, out);
        break;
    default:
        g_string_append(out, json ? "\"" : "");
        append_word(field, text, converter, out, arena);
        g_string_append(out, json ? "\"" : "");
    }
}
