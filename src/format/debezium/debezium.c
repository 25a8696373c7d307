#include "format/debezium/debezium.h"

#include "config/java.h"
#include "format/debezium/decode.h"
#include "format/debezium/field_time.h"
#include "format/debezium/value.h"

static void *open_router(const struct config *config, const struct layout *layout,
                         struct error *err)
{
    return router_new(config, layout, err);
}

static void close_router(void *router)
{
    router_free(router);
}

/* One for the process, as Debezium has one for each start of a task. */
static const char *run_id(void)
{
    static char *id;
    if (g_once_init_enter(&id))
        g_once_init_leave(&id, g_uuid_string_random());
    return id;
}

static void add_header(struct record *record, struct slice name, struct slice value)
{
    record->headers[record->header_count++] = (struct header){name, value};
}

static void add_context(struct router *router, struct slice prefix, struct record *record,
                        struct arena *arena)
{
    const struct header context[] = {
        {slice_of(CONTEXT_HEADER "connectorLogicalName"), prefix},
        {slice_of(CONTEXT_HEADER "taskId"), slice_of("0")},
        {slice_of(CONTEXT_HEADER "connectorName"), slice_of("postgresql")},
        {slice_of(CONTEXT_HEADER "runId"), slice_of(run_id())},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(context); i++)
        add_header(record, context[i].name, convert_header_text(router, context[i].value, arena));
}

/* In order of name, so that a repeat has the same bytes. */
static void add_trace(GHashTable *trace, struct record *record, struct arena *arena)
{
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(trace), (GCompareFunc)strcmp);
    for (const GList *name = names; name; name = name->next) {
        if (strcmp(name->data, "id") != 0)
            add_header(record, arena_copy(arena, slice_of(name->data)),
                       arena_copy(arena, slice_of(g_hash_table_lookup(trace, name->data))));
    }
}

static bool set_headers(struct router *router, const struct event *event, struct slice prefix,
                        struct record *record, struct arena *arena, struct error *err)
{
    g_autoptr(GHashTable) trace = NULL;
    if (router->trace_column >= 0 && event->row[router->trace_column].data)
        trace = java_properties_parse(arena_copy(arena, event->row[router->trace_column]).data);
    size_t most = 6 + router->inserted_count + router->headers->len +
                  (trace ? g_hash_table_size(trace) : 0) + event->header_count;
    record->headers = arena_alloc(arena, most * sizeof *record->headers);

    if (router->config->extended_headers)
        add_context(router, prefix, record, arena);
    if (router->has_joined_id)
        add_header(record, slice_of("id"), convert_header_text(router, event->id, arena));
    for (guint i = 0; i < router->headers->len; i++) {
        const struct placed *placed = &g_array_index(router->headers, struct placed, i);
        struct slice value;
        if (!convert_column(router, placed, event->row, &value, arena, err))
            return false;
        add_header(record, slice_of(placed->name), value);
    }
    if (trace)
        add_trace(trace, record, arena);
    for (size_t i = 0; i < event->header_count; i++) {
        if (!slice_is(event->headers[i].name, "id"))
            add_header(record, event->headers[i].name, event->headers[i].value);
    }
    if (router->sends_source)
        add_header(record, slice_of(SOURCE_HEADER),
                   convert_header_text(router, event->source, arena));
    for (struct json_items item = json_items(router->inserted_headers); json_next(&item);)
        add_header(record, json_text(item.name, arena), json_text(item.value, arena));
    return true;
}

static bool set_partition(const struct field *field, const struct slice *row, struct record *record,
                          struct arena *arena, struct error *err)
{
    struct slice text = {0};
    if (field->column && !field_read(field, row, &text, err))
        return false;
    if (!text.data)
        return true;
    record->partition = (int32_t)g_ascii_strtoll(arena_copy(arena, text).data, NULL, 10);
    if (record->partition < 0)
        return FAIL(err, ERROR_BAD_EVENT, "partition %d in column \"%s\" is negative",
                    record->partition, field->column->name);
    return true;
}

static bool set_timestamp(const struct field *field, const struct slice *row, struct record *record,
                          struct error *err)
{
    struct slice text = {0};
    if (field->column && !field_read(field, row, &text, err))
        return false;
    if (!text.data)
        return true;
    int64_t ms = field_time_number(field, text) / (field->time_digits == 6 ? 1000 : 1);
    /* To Connect, -1 means that there is no timestamp. */
    if (ms < -1)
        return FAIL(err, ERROR_BAD_EVENT, "the timestamp in column \"%s\" is before 1970",
                    field->column->name);
    record->timestamp_ms = MAX(ms, 0);
    return true;
}

static bool encode(void *state, const struct event *event, struct record *record,
                   struct arena *arena, struct error *err)
{
    struct router *router = state;
    struct slice route;
    if (!field_read(&router->route_by, event->row, &route, err))
        return false;
    if (!route.data)
        return FAIL(err, ERROR_BAD_EVENT, "column \"%s\", which chooses the topic, is NULL",
                    router->route_by.column->name);
    record->topic = route_topic(router->route, route);
    struct slice prefix =
        router->config->topic_prefix ? slice_of(router->config->topic_prefix) : event->source;
    if (router->key.field.column &&
        !convert_column(router, &router->key, event->row, &record->key, arena, err))
        return false;
    return convert_value(router, event->row, prefix, route, &record->value, arena, err) &&
           set_headers(router, event, prefix, record, arena, err) &&
           set_partition(&router->partition, event->row, record, arena, err) &&
           set_timestamp(&router->timestamp, event->row, record, err);
}

const struct format debezium_format = {.routes = true,
                                       .reads_columns = true,
                                       .open = open_router,
                                       .close = close_router,
                                       .encode = encode,
                                       .decode = debezium_decode};
