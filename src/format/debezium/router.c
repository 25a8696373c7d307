#include "format/debezium/router.h"

static void placed_clear(void *pointer)
{
    struct placed *placed = pointer;
    field_clear(&placed->field);
    g_free(placed->name);
}

static GArray *placed_list(void)
{
    GArray *list = g_array_new(FALSE, TRUE, sizeof(struct placed));
    g_array_set_clear_func(list, placed_clear);
    return list;
}

static struct placed *add_placed(GArray *list, const char *name)
{
    struct placed *placed =
        &g_array_index(g_array_set_size(list, list->len + 1), struct placed, list->len - 1);
    placed->name = g_strdup(name);
    return placed;
}

/* Inside an envelope, a column is part of a value that is not bytes. */
static bool place(const struct router *router, struct placed *placed, int column,
                  enum converter converter, bool in_envelope, struct error *err)
{
    if (!field_open(&placed->field, router->config, router->table, column, err))
        return false;
    placed->converter = converter_for(converter, placed->field.kind == FIELD_BYTES && !in_envelope);
    if (in_envelope && placed->converter == CONVERTER_BINARY) {
        error_set(err, ERROR_CONFIG, "the binary converter cannot send an envelope");
        return FAIL_HINT(err, "place the columns in headers, or choose another value_converter");
    }
    return field_check_converter(&placed->field, placed->converter, err);
}

static bool open_column(const struct router *router, struct field *field, const char *name,
                        const char *option, struct error *err)
{
    int column = table_require_column(router->table, name, option, err);
    return column >= 0 && field_open(field, router->config, router->table, column, err);
}

static bool refuse_type(const struct field *field, const char *option, const char *wanted,
                        struct error *err)
{
    return FAIL(err, ERROR_CONFIG, "%s: column \"%s\" is %s, and Debezium takes only %s", option,
                field->column->name, field->column->sql_type, wanted);
}

static bool is_member(const struct router *router, const char *name)
{
    for (guint i = 0; i < router->members->len; i++) {
        if (strcmp(g_array_index(router->members, struct placed, i).name, name) == 0)
            return true;
    }
    return strcmp(name, "payload") == 0;
}

static bool add_placement(struct router *router, enum place where, const char *column_name,
                          const char *name, struct error *err)
{
    const char *option = "debezium.placements";
    const struct debezium_config *config = router->config;
    if (config->on_missing_placement == MISSING_PLACEMENT_IGNORE &&
        table_find_column(router->table, column_name) < 0)
        return true;
    int column = table_require_column(router->table, column_name, option, err);
    if (column < 0)
        return false;
    if (where == PLACE_HEADER)
        return place(router, add_placed(router->headers, name), column,
                     debezium_header_converter(config), false, err);
    if (where == PLACE_ENVELOPE && is_member(router, name))
        return FAIL(err, ERROR_CONFIG, "%s: the envelope has two members \"%s\"", option, name);
    if (where == PLACE_ENVELOPE)
        return place(router, add_placed(router->members, name), column, config->value_converter,
                     true, err);
    field_clear(&router->partition);
    if (!field_open(&router->partition, config, router->table, column, err))
        return false;
    if (router->partition.column->type != TYPE_INT4)
        return refuse_type(&router->partition, option, "integer for a partition", err);
    return true;
}

static bool place_columns(struct router *router, const struct layout *layout, struct error *err)
{
    const struct debezium_config *config = router->config;
    if (!router->has_joined_id && !place(router, add_placed(router->headers, "id"), layout->id,
                                         debezium_header_converter(config), false, err))
        return false;
    for (char **entry = config->placements; *entry; entry++) {
        enum place where = PLACE_HEADER;
        g_auto(GStrv) names = placement_parse(*entry, &where);
        router->has_envelope |= where == PLACE_ENVELOPE;
        if (!add_placement(router, where, names[0], names[1], err))
            return false;
    }
    router->payload.name = g_strdup("payload");
    if (layout->key >= 0 &&
        !place(router, &router->key, layout->key, config->key_converter, false, err))
        return false;
    return place(router, &router->payload, layout->payload, config->value_converter,
                 router->has_envelope, err);
}

static bool open_own_columns(struct router *router, struct error *err)
{
    const struct debezium_config *config = router->config;
    const char *option = "debezium.route_column";
    if (!open_column(router, &router->route_by, config->route_column, option, err))
        return false;
    if (router->route_by.kind != FIELD_TEXT)
        return refuse_type(&router->route_by, option, "text", err);

    option = "debezium.timestamp_column";
    if (config->timestamp_column) {
        if (!open_column(router, &router->timestamp, config->timestamp_column, option, err))
            return false;
        if (router->timestamp.kind != FIELD_TIMESTAMP)
            return refuse_type(&router->timestamp, option, "timestamp without time zone", err);
    }
    router->trace_column = -1;
    if (config->trace_column)
        router->trace_column =
            table_require_column(router->table, config->trace_column, "debezium.trace_column", err);
    return !config->trace_column || router->trace_column >= 0;
}

static bool read_inserted_headers(struct router *router, struct error *err)
{
    if (!router->config->insert_headers)
        return true;
    bool ok = json_read(slice_of(router->config->insert_headers), &router->inserted_headers, err) &&
              json_type_of(router->inserted_headers) == JSON_OBJECT;
    for (struct json_items item = json_items(router->inserted_headers); ok && json_next(&item);) {
        ok = json_type_of(item.value) == JSON_STRING;
        router->inserted_count++;
    }
    if (!ok)
        return FAIL(err, ERROR_CONFIG, "debezium.insert_headers is not a JSON object of strings");
    return true;
}

struct router *router_new(const struct config *config, const struct layout *layout,
                          struct error *err)
{
    GUARD(router_free) struct router *router = g_new(struct router, 1);
    *router = (struct router){
        .config = &config->debezium,
        .table = layout->table,
        .has_joined_id = layout->id_count > 1,
        .sends_source = layout->ids_need_source,
        .route = route_new(&config->debezium, err),
        .headers = placed_list(),
        .members = placed_list(),
        .scratch = g_string_new(NULL),
        .value = g_string_new(NULL),
        .expansion = {g_string_new(NULL), g_string_new(NULL)},
    };
    if (!router->route || !open_own_columns(router, err) || !place_columns(router, layout, err))
        return NULL;
    if (!read_inserted_headers(router, err))
        return NULL;
    return g_steal_pointer(&router);
}

void router_free(struct router *router)
{
    g_clear_pointer(&router->route, route_free);
    field_clear(&router->route_by);
    field_clear(&router->partition);
    field_clear(&router->timestamp);
    placed_clear(&router->key);
    placed_clear(&router->payload);
    g_array_unref(router->headers);
    g_array_unref(router->members);
    g_string_free(router->scratch, TRUE);
    g_string_free(router->value, TRUE);
    g_string_free(router->expansion.value, TRUE);
    g_string_free(router->expansion.schema, TRUE);
    g_free(router);
}
