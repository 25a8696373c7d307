#include "format/debezium/schema.h"

#include "format/debezium/java_text.h"

enum {
    MOST_UNINDEXED = 16
};

void schemas_clear(struct schemas *schemas)
{
    g_clear_slist(&schemas->indexes, (GDestroyNotify)g_hash_table_unref);
}

static bool is_integer(struct slice number)
{
    for (size_t i = 1; i < number.size; i++) {
        if (!g_ascii_isdigit(number.data[i]))
            return false;
    }
    return true;
}

/* JSON's integers have no leading zeros, so they compare as text. */
static bool is_within(struct slice integer, const char *least, const char *greatest)
{
    const char *bound = integer.data[0] == '-' ? least : greatest;
    return integer.size < strlen(bound) ||
           (integer.size == strlen(bound) && memcmp(integer.data, bound, integer.size) <= 0);
}

bool is_huge_integer(struct slice number)
{
    return is_integer(number) && !is_within(number, "-9223372036854775808", "9223372036854775807");
}

enum schema_type schema_type_of(struct slice value)
{
    static const enum schema_type types[] = {
        [JSON_NULL] = SCHEMA_NULL,     [JSON_BOOL] = SCHEMA_BOOL,   [JSON_NUMBER] = SCHEMA_DOUBLE,
        [JSON_STRING] = SCHEMA_STRING, [JSON_ARRAY] = SCHEMA_ARRAY, [JSON_OBJECT] = SCHEMA_OBJECT};
    if (json_type_of(value) != JSON_NUMBER || !is_integer(value) || is_huge_integer(value))
        return types[json_type_of(value)];
    return is_within(value, "-2147483648", "2147483647") ? SCHEMA_INT32 : SCHEMA_INT64;
}

static guint name_hash(gconstpointer pointer)
{
    const struct slice *name = pointer;
    guint hash = 2166136261U; /* FNV-1a */
    for (size_t i = 0; i < name->size; i++)
        hash = (hash ^ (guchar)name->data[i]) * 16777619U;
    return hash;
}

static gboolean name_equal(gconstpointer a, gconstpointer b)
{
    return slice_equal(*(const struct slice *)a, *(const struct slice *)b);
}

struct schema_member *schema_find(const struct schema *object, struct slice name)
{
    if (object->index)
        return g_hash_table_lookup(object->index, &name);
    struct schema_member *member = object->first;
    while (member && !slice_equal(member->name, name))
        member = member->next;
    return member;
}

static struct schema_member *find_or_add(struct schemas *schemas, struct schema *object,
                                         struct slice name)
{
    struct schema_member *member = schema_find(object, name);
    if (member)
        return member;
    schemas->member_count++;
    member = arena_alloc(schemas->arena, sizeof *member);
    *member = (struct schema_member){.name = arena_copy(schemas->arena, name),
                                     .position = object->count++};
    *(object->last ? &object->last->next : &object->first) = member;
    object->last = member;
    if (object->index) {
        g_hash_table_insert(object->index, &member->name, member);
    } else if (object->count > MOST_UNINDEXED) {
        object->index = g_hash_table_new(name_hash, name_equal);
        schemas->indexes = g_slist_prepend(schemas->indexes, object->index);
        for (struct schema_member *each = object->first; each; each = each->next)
            g_hash_table_insert(object->index, &each->name, each);
    }
    return member;
}

static struct schema *schema_new(struct schemas *schemas, enum schema_type type)
{
    struct schema *schema = arena_alloc(schemas->arena, sizeof *schema);
    *schema = (struct schema){.type = type};
    return schema;
}

static const struct schema_member *kept(const struct schema_member *member)
{
    while (member && !member->schema)
        member = member->next;
    return member;
}

static bool is_same(const struct schema *a, const struct schema *b)
{
    if (a->type != b->type || a->is_merged != b->is_merged)
        return false;
    if (a->type == SCHEMA_ARRAY)
        return is_same(a->item, b->item);
    const struct schema_member *left = kept(a->first);
    const struct schema_member *right = kept(b->first);
    for (; left && right; left = kept(left->next), right = kept(right->next)) {
        if (!slice_equal(left->name, right->name) || !is_same(left->schema, right->schema))
            return false;
    }
    return !left && !right;
}

static struct schema *copy(struct schemas *schemas, const struct schema *original)
{
    if (!original)
        return NULL;
    struct schema *schema = schema_new(schemas, original->type);
    schema->is_merged = original->is_merged;
    schema->item = copy(schemas, original->item);
    for (const struct schema_member *member = original->first; member; member = member->next)
        find_or_add(schemas, schema, member->name)->schema = copy(schemas, member->schema);
    return schema;
}

/* Only the top level is merged. Debezium's order of members differs from run to run; this one is
 * the order of first appearance. */
static void merge(struct schemas *schemas, struct schema *into, const struct schema *other)
{
    if (!into->is_merged && is_same(into, other))
        return;
    into->is_merged = true;
    for (const struct schema_member *from = kept(other->first); from; from = kept(from->next)) {
        struct schema_member *to = find_or_add(schemas, into, from->name);
        if (!to->schema || (to->schema->type == SCHEMA_NULL && from->schema->type != SCHEMA_NULL))
            to->schema = copy(schemas, from->schema);
    }
}

static bool infer_object(struct schemas *schemas, struct slice value, struct schema *object)
{
    /* Of two members with one name, the first gives the place and the last the value. */
    g_autoptr(GString) name = g_string_new(NULL);
    for (struct json_items item = json_items(value); json_next(&item);) {
        json_append_unquoted(g_string_truncate(name, 0), item.name);
        find_or_add(schemas, object, slice_of_string(name))->value = item.value;
        if (schemas->member_count > SCHEMAS_MAX_MEMBERS)
            return false;
    }
    for (struct schema_member *member = object->first; member; member = member->next) {
        if (!schema_infer(schemas, member->value, &member->schema) ||
            (member->schema && member->name.size == 0))
            return false;
    }
    return true;
}

/* Each object's own schema is dropped once it is merged, so that a long array takes no memory. */
static bool merge_items(struct schemas *schemas, struct json_items *others, struct schema *item)
{
    struct arena arena = {0};
    bool ok = true;
    while (ok && json_next(others)) {
        if (json_type_of(others->value) != JSON_OBJECT)
            continue;
        struct schemas own = {schemas->config, &arena, .member_count = schemas->member_count};
        struct schema *schema = NULL;
        ok = schema_infer(&own, others->value, &schema) && schema;
        if (ok)
            merge(schemas, item, schema);
        else
            schemas->member_count = own.member_count;
        schemas_clear(&own);
        arena_reset(&arena);
    }
    arena_free(&arena);
    return ok;
}

/* Items that do not fit the result are found when the payload is written. */
static bool infer_item(struct schemas *schemas, struct slice array, struct schema **item)
{
    struct json_items items = json_items(array);
    while (json_next(&items) && json_type_of(items.value) == JSON_NULL)
        continue;
    if (!schema_infer(schemas, items.value, item) || !*item)
        return false;
    return (*item)->type != SCHEMA_OBJECT || merge_items(schemas, &items, *item);
}

bool schema_infer(struct schemas *schemas, struct slice value, struct schema **schema)
{
    bool is_empty_array = json_type_of(value) == JSON_ARRAY && !json_get(value, "0").data;
    *schema = NULL;
    if ((json_type_of(value) == JSON_NULL && !schemas->config->expand_keeps_nulls) ||
        (is_empty_array && !schemas->config->expand_keeps_empty_arrays))
        return true;
    *schema = schema_new(schemas, schema_type_of(value));
    if (is_empty_array)
        (*schema)->item = schema_new(schemas, SCHEMA_STRING);
    else if (json_type_of(value) == JSON_ARRAY)
        return infer_item(schemas, value, &(*schema)->item);
    return json_type_of(value) != JSON_OBJECT || infer_object(schemas, value, *schema);
}

/* `path` is the schema's name, escaped. An array in an array starts it anew. */
static void append_schema(const struct schema *schema, const char *path, size_t most_bytes,
                          GString *out)
{
    static const char *const types[] = {"bytes",  "boolean", "int32", "int64",
                                        "double", "string",  "array", "struct"};
    g_string_append(g_string_append(out, "{\"type\":\""), types[schema->type]);
    g_string_append(out, "\",");
    if (schema->type == SCHEMA_ARRAY) {
        append_schema(schema->item, schema->item->type == SCHEMA_OBJECT ? path : "", most_bytes,
                      g_string_append(out, "\"items\":"));
        g_string_append(out, "},");
    }
    if (schema->type == SCHEMA_OBJECT) {
        g_autoptr(GString) below = g_string_new(NULL);
        g_string_append(out, "\"fields\":[");
        for (const struct schema_member *member = kept(schema->first);
             member && out->len < most_bytes; member = kept(member->next)) {
            g_string_append(g_string_assign(below, path), *path ? "." : "");
            java_append_escaped(below, member->name);
            append_schema(member->schema, below->str, most_bytes, out);
            java_append_string(g_string_append(out, ",\"field\":"), member->name);
            g_string_append(out, kept(member->next) ? "}," : "}");
        }
        g_string_append(out, "],");
    }
    g_string_append(out, schema->is_merged ? "\"optional\":false" : "\"optional\":true");
    if (schema->type == SCHEMA_OBJECT && *path && out->len < most_bytes)
        g_string_append_c(g_string_append(g_string_append(out, ",\"name\":\""), path), '"');
}

void schema_append(const struct schema *schema, const char *name, size_t most_bytes, GString *out)
{
    g_autoptr(GString) path = g_string_new(NULL);
    java_append_escaped(path, slice_of(name));
    append_schema(schema, path->str, most_bytes, out);
}
