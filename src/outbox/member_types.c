#include "outbox/member_types.h"

#include "format/debezium/schema.h"

enum {
    MOST_VARIANTS = 64
};

struct member_types {
    const struct outbox *outbox;
    GHashTable *variants; /* from the letters to a struct variant */
};

/* The outbox as it would be if its columns had those types. */
struct variant {
    struct config config;
    struct table table;
    struct layout layout;
    void *state;
};

char member_type_of(struct slice value)
{
    if (json_type_of(value) == JSON_NULL)
        return value.data ? 'n' : '-';
    static const char letters[] = {
        [SCHEMA_STRING] = 's', [SCHEMA_BOOL] = 'b',   [SCHEMA_INT32] = 'i', [SCHEMA_INT64] = 'l',
        [SCHEMA_DOUBLE] = 'd', [SCHEMA_OBJECT] = 'o', [SCHEMA_ARRAY] = 'a'};
    return letters[schema_type_of(value)];
}

static void variant_free(void *pointer)
{
    struct variant *variant = pointer;
    if (variant->state)
        format_get(variant->config.relay.format)->close(variant->state);
    g_free(variant->table.columns);
    g_free(variant);
}

struct member_types *member_types_new(const struct outbox *outbox)
{
    struct member_types *self = g_new(struct member_types, 1);
    *self = (struct member_types){
        outbox, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, variant_free)};
    return self;
}

void member_types_free(struct member_types *self)
{
    g_hash_table_unref(self->variants);
    g_free(self);
}

static bool set_type(struct variant *variant, int index, char letter, struct error *err)
{
    static const char scalars[] = "sbild";
    static const Oid types[] = {TYPE_TEXT, TYPE_BOOL, TYPE_INT4, TYPE_INT8, TYPE_FLOAT8};
    struct debezium_config *router = &variant->config.debezium;
    struct column *column = &variant->table.columns[index];
    const char *scalar = memchr(scalars, letter, G_N_ELEMENTS(types));
    if (scalar) {
        column->type = types[scalar - scalars];
    } else if (letter == 'o' && index == variant->layout.payload) {
        router->expand_json = true;
        router->expand_keeps_nulls = router->message_keeps_nulls;
        router->expand_keeps_empty_arrays = false;
    } else if (letter == '-' || (letter == 'n' && !router->message_keeps_nulls)) {
        if (g_strcmp0(column->name, router->trace_column) == 0)
            router->trace_column = NULL;
        column->name = column->sql_name = "(missing)";
    } else if (letter != 'n' && index != variant->layout.type) {
        return FAIL(err, ERROR_BAD_EVENT, "member \"%s\" is an %s, which walpost cannot send there",
                    column->name, letter == 'o' ? "object" : "array");
    }
    return true;
}

static bool open_variant(struct variant *variant, struct slice letters, struct error *err)
{
    if (letters.size + 1 != (size_t)variant->table.column_count)
        return FAIL(err, ERROR_BAD_EVENT, "it was read under other [debezium] options");
    for (size_t i = 0; i < letters.size; i++) {
        if (!set_type(variant, (int)i, letters.data[i], err))
            return false;
    }
    const struct format *format = format_get(variant->config.relay.format);
    variant->state = format->open(&variant->config, &variant->layout, err);
    if (variant->state)
        return true;
    err->kind = ERROR_BAD_EVENT;
    return FAIL_HINT(err, "the members of a message stand for the columns");
}

void *member_types_state(struct member_types *self, const struct slice *row, struct error *err)
{
    const struct outbox *outbox = self->outbox;
    const struct table *table = outbox->table;
    struct slice letters = row[table->column_count - 1];
    g_autofree char *key = g_strdup_printf("%.*s", SLICE_ARGS(letters));
    struct variant *variant = g_hash_table_lookup(self->variants, key);
    if (variant)
        return variant->state;

    variant = g_new(struct variant, 1);
    *variant = (struct variant){*outbox->config, *table, outbox->layout};
    variant->layout.table = &variant->table;
    variant->table.schema = NULL; /* which tells the format that it is no table */
    variant->table.columns =
        g_memdup2(table->columns, (size_t)table->column_count * sizeof *table->columns);
    if (!open_variant(variant, letters, err)) {
        variant_free(variant);
        return NULL;
    }
    if (g_hash_table_size(self->variants) == MOST_VARIANTS)
        g_hash_table_remove_all(self->variants);
    g_hash_table_insert(self->variants, g_steal_pointer(&key), variant);
    return variant->state;
}
