#include "format/debezium/shape.h"

#include "format/debezium/java_text.h"

enum {
    MOST_UNINDEXED = 16
};

void shapes_clear(struct shapes *shapes)
{
    g_clear_slist(&shapes->indexes, (GDestroyNotify)g_hash_table_unref);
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

enum shape_type shape_type_of(struct slice value)
{
    static const enum shape_type types[] = {
        [JSON_NULL] = SHAPE_NULL,     [JSON_BOOL] = SHAPE_BOOL,   [JSON_NUMBER] = SHAPE_DOUBLE,
        [JSON_STRING] = SHAPE_STRING, [JSON_ARRAY] = SHAPE_ARRAY, [JSON_OBJECT] = SHAPE_OBJECT};
    if (json_type_of(value) != JSON_NUMBER || !is_integer(value) || is_huge_integer(value))
        return types[json_type_of(value)];
    return is_within(value, "-2147483648", "2147483647") ? SHAPE_INT32 : SHAPE_INT64;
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

struct shape_member *shape_find(const struct shape *object, struct slice name)
{
    if (object->index)
        return g_hash_table_lookup(object->index, &name);
    struct shape_member *member = object->first;
    while (member && !slice_equal(member->name, name))
        member = member->next;
    return member;
}

static struct shape_member *find_or_add(struct shapes *shapes, struct shape *object,
                                        struct slice name)
{
    struct shape_member *member = shape_find(object, name);
    if (member)
        return member;
    shapes->member_count++;
    member = arena_alloc(shapes->arena, sizeof *member);
    *member =
        (struct shape_member){.name = arena_copy(shapes->arena, name), .position = object->count++};
    *(object->last ? &object->last->next : &object->first) = member;
    object->last = member;
    if (object->index) {
        g_hash_table_insert(object->index, &member->name, member);
    } else if (object->count > MOST_UNINDEXED) {
        object->index = g_hash_table_new(name_hash, name_equal);
        shapes->indexes = g_slist_prepend(shapes->indexes, object->index);
        for (struct shape_member *each = object->first; each; each = each->next)
            g_hash_table_insert(object->index, &each->name, each);
    }
    return member;
}

static struct shape *shape_new(struct shapes *shapes, enum shape_type type)
{
    struct shape *shape = arena_alloc(shapes->arena, sizeof *shape);
    *shape = (struct shape){.type = type};
    return shape;
}

static const struct shape_member *kept(const struct shape_member *member)
{
    while (member && !member->shape)
        member = member->next;
    return member;
}

static bool is_same(const struct shape *a, const struct shape *b)
{
    if (a->type != b->type || a->is_merged != b->is_merged)
        return false;
    if (a->type == SHAPE_ARRAY)
        return is_same(a->item, b->item);
    const struct shape_member *left = kept(a->first);
    const struct shape_member *right = kept(b->first);
    for (; left && right; left = kept(left->next), right = kept(right->next)) {
        if (!slice_equal(left->name, right->name) || !is_same(left->shape, right->shape))
            return false;
    }
    return !left && !right;
}

static struct shape *copy(struct shapes *shapes, const struct shape *original)
{
    if (!original)
        return NULL;
    struct shape *shape = shape_new(shapes, original->type);
    shape->is_merged = original->is_merged;
    shape->item = copy(shapes, original->item);
    for (const struct shape_member *member = original->first; member; member = member->next)
        find_or_add(shapes, shape, member->name)->shape = copy(shapes, member->shape);
    return shape;
}

/* Only the top level is merged. Debezium's order of members differs from run to run; this one is
 * the order of first appearance. */
static void merge(struct shapes *shapes, struct shape *into, const struct shape *other)
{
    if (!into->is_merged && is_same(into, other))
        return;
    into->is_merged = true;
    for (const struct shape_member *from = kept(other->first); from; from = kept(from->next)) {
        struct shape_member *to = find_or_add(shapes, into, from->name);
        if (!to->shape || (to->shape->type == SHAPE_NULL && from->shape->type != SHAPE_NULL))
            to->shape = copy(shapes, from->shape);
    }
}

static bool infer_object(struct shapes *shapes, struct slice value, struct shape *object)
{
    /* Of two members with one name, the first gives the place and the last the value. */
    g_autoptr(GString) name = g_string_new(NULL);
    for (struct json_items item = json_items(value); json_next(&item);) {
        json_append_unquoted(g_string_truncate(name, 0), item.name);
        find_or_add(shapes, object, slice_of_string(name))->value = item.value;
        if (shapes->member_count > SHAPES_MAX_MEMBERS)
            return false;
    }
    for (struct shape_member *member = object->first; member; member = member->next) {
        if (!shape_infer(shapes, member->value, &member->shape) ||
            (member->shape && member->name.size == 0))
            return false;
    }
    return true;
}

/* Each object's own shape is dropped once it is merged, so that a long array takes no memory. */
static bool merge_items(struct shapes *shapes, struct json_items *others, struct shape *item)
{
    struct arena arena = {0};
    bool ok = true;
    while (ok && json_next(others)) {
        if (json_type_of(others->value) != JSON_OBJECT)
            continue;
        struct shapes own = {shapes->config, &arena, .member_count = shapes->member_count};
        struct shape *shape = NULL;
        ok = shape_infer(&own, others->value, &shape) && shape;
        if (ok)
            merge(shapes, item, shape);
        else
            shapes->member_count = own.member_count;
        shapes_clear(&own);
        arena_reset(&arena);
    }
    arena_free(&arena);
    return ok;
}

/* Items that do not fit the result are found when the payload is written. */
static bool infer_item(struct shapes *shapes, struct slice array, struct shape **item)
{
    struct json_items items = json_items(array);
    while (json_next(&items) && json_type_of(items.value) == JSON_NULL)
        continue;
    if (!shape_infer(shapes, items.value, item) || !*item)
        return false;
    return (*item)->type != SHAPE_OBJECT || merge_items(shapes, &items, *item);
}

bool shape_infer(struct shapes *shapes, struct slice value, struct shape **shape)
{
    bool is_empty_array = json_type_of(value) == JSON_ARRAY && !json_get(value, "0").data;
    *shape = NULL;
    if ((json_type_of(value) == JSON_NULL && !shapes->config->expand_keeps_nulls) ||
        (is_empty_array && !shapes->config->expand_keeps_empty_arrays))
        return true;
    *shape = shape_new(shapes, shape_type_of(value));
    if (is_empty_array)
        (*shape)->item = shape_new(shapes, SHAPE_STRING);
    else if (json_type_of(value) == JSON_ARRAY)
        return infer_item(shapes, value, &(*shape)->item);
    return json_type_of(value) != JSON_OBJECT || infer_object(shapes, value, *shape);
}

/* `path` is the schema's name, escaped. An array in an array starts it anew. */
static void append_schema(const struct shape *shape, const char *path, size_t most_bytes,
                          GString *out)
{
    static const char *const types[] = {"bytes",  "boolean", "int32", "int64",
                                        "double", "string",  "array", "struct"};
    g_string_append(g_string_append(out, "{\"type\":\""), types[shape->type]);
    g_string_append(out, "\",");
    if (shape->type == SHAPE_ARRAY) {
        append_schema(shape->item, shape->item->type == SHAPE_OBJECT ? path : "", most_bytes,
                      g_string_append(out, "\"items\":"));
        g_string_append(out, "},");
    }
    if (shape->type == SHAPE_OBJECT) {
        g_autoptr(GString) below = g_string_new(NULL);
        g_string_append(out, "\"fields\":[");
        for (const struct shape_member *member = kept(shape->first);
             member && out->len < most_bytes; member = kept(member->next)) {
            g_string_append(g_string_assign(below, path), *path ? "." : "");
            java_append_escaped(below, member->name);
            append_schema(member->shape, below->str, most_bytes, out);
            java_append_string(g_string_append(out, ",\"field\":"), member->name);
            g_string_append(out, kept(member->next) ? "}," : "}");
        }
        g_string_append(out, "],");
    }
    g_string_append(out, shape->is_merged ? "\"optional\":false" : "\"optional\":true");
    if (shape->type == SHAPE_OBJECT && *path && out->len < most_bytes)
        g_string_append_c(g_string_append(g_string_append(out, ",\"name\":\""), path), '"');
}

void shape_append_schema(const struct shape *shape, const char *name, size_t most_bytes,
                         GString *out)
{
    g_autoptr(GString) path = g_string_new(NULL);
    java_append_escaped(path, slice_of(name));
    append_schema(shape, path->str, most_bytes, out);
}
