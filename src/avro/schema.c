#include "avro/schema.h"

#include "base/json.h"

static const char *const type_names[] = {"null",   "boolean", "int",    "long",   "float",
                                         "double", "bytes",   "string", "record", "enum",
                                         "fixed",  "array",   "map",    "union"};

static const struct logical_type {
    const char *name;
    enum avro_type type;
    enum avro_logical_type logical_type;
    int scale;
} logical_types[] = {
    {"decimal", AVRO_BYTES, AVRO_DECIMAL},
    {"decimal", AVRO_FIXED, AVRO_DECIMAL},
    {"uuid", AVRO_STRING, AVRO_UUID},
    {"uuid", AVRO_FIXED, AVRO_UUID},
    {"date", AVRO_INT, AVRO_DATE},
    {"time-millis", AVRO_INT, AVRO_TIME, 3},
    {"time-micros", AVRO_LONG, AVRO_TIME, 6},
    {"timestamp-millis", AVRO_LONG, AVRO_TIMESTAMP, 3},
    {"timestamp-micros", AVRO_LONG, AVRO_TIMESTAMP, 6},
    {"timestamp-nanos", AVRO_LONG, AVRO_TIMESTAMP, 9},
    {"local-timestamp-millis", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, 3},
    {"local-timestamp-micros", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, 6},
    {"local-timestamp-nanos", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, 9},
};

struct avro_schemas {
    GPtrArray *memory;   /* every allocation that the schemas point to */
    GHashTable *by_name; /* from full names to named types */
};

struct parser {
    struct avro_schemas *schemas;
    int depth;
    struct error *err;
};

struct avro_schemas *avro_schemas_new(void)
{
    struct avro_schemas *schemas = g_new(struct avro_schemas, 1);
    schemas->memory = g_ptr_array_new_with_free_func(g_free);
    schemas->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    return schemas;
}

void avro_schemas_free(struct avro_schemas *schemas)
{
    g_hash_table_unref(schemas->by_name);
    g_ptr_array_unref(schemas->memory);
    g_free(schemas);
}

const char *avro_type_name(const struct avro_schema *schema)
{
    for (size_t i = 0; i < G_N_ELEMENTS(logical_types); i++) {
        const struct logical_type *known = &logical_types[i];
        if (known->logical_type == schema->logical_type &&
            (known->scale == 0 || known->scale == schema->scale))
            return known->name;
    }
    return type_names[schema->type];
}

static void *keep(struct parser *parser, void *memory)
{
    g_ptr_array_add(parser->schemas->memory, memory);
    return memory;
}

static struct avro_schema *new_schema(struct parser *parser, enum avro_type type)
{
    struct avro_schema *schema = keep(parser, g_new0(struct avro_schema, 1));
    schema->type = type;
    return schema;
}

/* NULL unless `value` is a string. */
static char *string_of(struct parser *parser, const struct json *value)
{
    return value && value->type == JSON_STRING ? keep(parser, json_dup_text(value)) : NULL;
}

/* -1 unless it is a whole number from 0 to `most`. */
static int number_of(const struct json *value, int most)
{
    g_autofree char *text = json_dup_text(value);
    guint64 number = 0;
    if (!text || !g_ascii_string_to_unsigned(text, 10, 0, (guint64)most, &number, NULL))
        return -1;
    return (int)number;
}

static char *full_name(struct parser *parser, const char *name, const char *namespace)
{
    bool stands_alone = strchr(name, '.') || !*namespace;
    return keep(parser, stands_alone ? g_strdup(name) : g_strconcat(namespace, ".", name, NULL));
}

static const struct avro_schema *find_type(struct parser *parser, const char *name,
                                           const char *namespace)
{
    GHashTable *by_name = parser->schemas->by_name;
    const struct avro_schema *found =
        g_hash_table_lookup(by_name, full_name(parser, name, namespace));
    if (!found)
        found = g_hash_table_lookup(by_name, name);
    if (!found)
        error_set(parser->err, ERROR_BAD_EVENT, "type \"%.200s\" is not defined", name);
    return found;
}

static void read_logical_type(struct parser *parser, const struct json *object,
                              struct avro_schema *schema)
{
    const char *name = string_of(parser, json_member(object, "logicalType"));
    const struct logical_type *known = NULL;
    for (size_t i = 0; name && i < G_N_ELEMENTS(logical_types); i++) {
        if (logical_types[i].type == schema->type && strcmp(logical_types[i].name, name) == 0)
            known = &logical_types[i];
    }
    if (!known ||
        (known->logical_type == AVRO_UUID && known->type == AVRO_FIXED && schema->size != 16))
        return;
    schema->scale = known->scale;
    if (known->logical_type == AVRO_DECIMAL) {
        const struct json *scale = json_member(object, "scale");
        schema->precision = number_of(json_member(object, "precision"), AVRO_MAX_PRECISION);
        schema->scale = scale ? number_of(scale, AVRO_MAX_PRECISION) : 0;
        if (schema->precision < 1 || schema->scale < 0 || schema->scale > schema->precision)
            return;
    }
    schema->logical_type = known->logical_type;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by AVRO_MAX_DEPTH */
static const struct avro_schema *parse(struct parser *parser, const struct json *value,
                                       const char *namespace);

static bool parse_member(struct parser *parser, const struct json *value, const char *namespace,
                         enum avro_type of, struct avro_member *member)
{
    if (of == AVRO_UNION) {
        member->schema = parse(parser, value, namespace);
        return member->schema != NULL;
    }
    const char *name = string_of(parser, of == AVRO_ENUM ? value : json_member(value, "name"));
    if (!name || !g_utf8_validate(name, -1, NULL))
        return FAIL(parser->err, ERROR_BAD_EVENT, "a field or a symbol has no name");
    member->name = slice_of(name);
    if (of == AVRO_ENUM)
        return true;
    const struct json *default_value = json_member(value, "default");
    if (default_value)
        member->default_value = default_value->raw;
    member->schema = parse(parser, json_member(value, "type"), namespace);
    return member->schema != NULL;
}

static bool parse_members(struct parser *parser, const struct json *list, const char *namespace,
                          struct avro_schema *schema)
{
    if (!list || list->type != JSON_ARRAY)
        return FAIL(parser->err, ERROR_BAD_EVENT, "a record or an enum has no list of members");
    for (const struct json *item = list->first; item; item = item->next)
        schema->member_count++;
    schema->members = keep(parser, g_new0(struct avro_member, schema->member_count + 1));
    struct avro_member *member = schema->members;
    for (const struct json *item = list->first; item; item = item->next) {
        if (!parse_member(parser, item, namespace, schema->type, member++))
            return false;
    }
    return true;
}

static bool parse_named(struct parser *parser, const struct json *object, const char *namespace,
                        struct avro_schema *schema)
{
    const char *name = string_of(parser, json_member(object, "name"));
    const char *own_namespace = string_of(parser, json_member(object, "namespace"));
    if (!name)
        return FAIL(parser->err, ERROR_BAD_EVENT, "a record, an enum or a fixed has no name");
    char *full = full_name(parser, name, own_namespace ? own_namespace : namespace);
    /* It is known before its fields are read, so that they can refer to it. */
    g_hash_table_insert(parser->schemas->by_name, full, schema);

    if (schema->type == AVRO_FIXED) {
        int size = number_of(json_member(object, "size"), AVRO_MAX_SCHEMA_BYTES);
        if (size < 0)
            return FAIL(parser->err, ERROR_BAD_EVENT, "fixed \"%.200s\" has no valid size", full);
        schema->size = (size_t)size;
        return true;
    }
    const char *last_dot = strrchr(full, '.');
    g_autofree char *inner = g_strndup(full, last_dot ? (size_t)(last_dot - full) : 0);
    const char *list = schema->type == AVRO_ENUM ? "symbols" : "fields";
    return parse_members(parser, json_member(object, list), inner, schema);
}

static const struct avro_schema *parse_definition(struct parser *parser, const struct json *value,
                                                  const char *namespace)
{
    if (value && value->type == JSON_ARRAY) {
        struct avro_schema *choice = new_schema(parser, AVRO_UNION);
        return parse_members(parser, value, namespace, choice) ? choice : NULL;
    }
    bool is_object = value && value->type == JSON_OBJECT;
    const struct json *type = is_object ? json_member(value, "type") : value;
    if (is_object && type && type->type != JSON_STRING)
        return parse(parser, type, namespace);
    const char *name = string_of(parser, type);
    if (!name) {
        error_set(parser->err, ERROR_BAD_EVENT, "a type is missing");
        return NULL;
    }

    enum avro_type last = is_object ? AVRO_MAP : AVRO_STRING;
    enum avro_type found = AVRO_NULL;
    while (found <= last && strcmp(type_names[found], name) != 0)
        found++;
    if (found > last)
        return find_type(parser, name, namespace);

    struct avro_schema *schema = new_schema(parser, found);
    if (found == AVRO_ARRAY || found == AVRO_MAP) {
        const char *items = found == AVRO_ARRAY ? "items" : "values";
        schema->items = parse(parser, json_member(value, items), namespace);
        return schema->items ? schema : NULL;
    }
    if (found >= AVRO_RECORD && !parse_named(parser, value, namespace, schema))
        return NULL;
    read_logical_type(parser, value, schema);
    return schema;
}

static const struct avro_schema *parse(struct parser *parser, const struct json *value,
                                       const char *namespace)
{
    if (parser->depth == AVRO_MAX_DEPTH) {
        error_set(parser->err, ERROR_BAD_EVENT, "it is nested deeper than %d levels",
                  AVRO_MAX_DEPTH);
        return NULL;
    }
    parser->depth++;
    const struct avro_schema *schema = parse_definition(parser, value, namespace);
    parser->depth--;
    return schema;
}
/* NOLINTEND(misc-no-recursion) */

const struct avro_schema *avro_schemas_add(struct avro_schemas *schemas, struct slice text,
                                           struct error *err)
{
    if (text.size > AVRO_MAX_SCHEMA_BYTES) {
        error_set(err, ERROR_BAD_EVENT, "it is larger than %d bytes", AVRO_MAX_SCHEMA_BYTES);
        return NULL;
    }
    struct parser parser = {schemas, 0, err};
    /* The defaults point into this copy. */
    text.data = keep(&parser, g_memdup2(text.data, text.size));
    g_autofree struct json *root = json_parse(text, err);
    return root ? parse(&parser, root, "") : NULL;
}
