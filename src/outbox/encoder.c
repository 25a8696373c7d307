#include "outbox/encoder.h"

#include "base/text.h"
#include "format/pieces.h"
#include "outbox/headers.h"
#include "outbox/member_types.h"
#include "outbox/messages.h"

struct encoder {
    const struct outbox *outbox;
    const struct format *format;
    void *format_state;
    struct member_types *member_types;                 /* only for Debezium's messages */
    struct row_template *topic, *key, *type, *payload; /* each NULL where it is not used */
    struct headers *headers;
    struct slice *json; /* for struct row_view */
    struct arena arena;
};

static bool prepare_topic(struct encoder *encoder, struct error *err)
{
    const struct config *config = encoder->outbox->config;
    const struct table *table = encoder->outbox->table;
    bool is_set = config_is_set(config, "outbox", "topic") && config->outbox.topic;
    if (encoder->format->routes && is_set)
        return FAIL(err, ERROR_CONFIG,
                    "outbox.topic has no meaning with this relay.format, which routes");
    if (encoder->format->routes)
        return true;
    if (!sink_kind_of(config)->needs_topic && !is_set &&
        (!config->outbox.topic || table_find_column(table, "destination") < 0))
        return true;
    if (!config->outbox.topic)
        return FAIL(err, ERROR_CONFIG, "outbox.topic cannot be empty");

    encoder->topic = row_template_new(table, config->outbox.topic, "outbox.topic", err);
    if (!encoder->topic)
        return false;
    if (!row_template_literals_within(encoder->topic,
                                      G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"))
        return FAIL(err, ERROR_CONFIG,
                    "outbox.topic \"%s\" may hold only letters, digits, . _ - and {column}",
                    config->outbox.topic);
    return true;
}

static bool prepare_template(const struct encoder *encoder, const char *text, const char *option,
                             struct row_template **template, struct error *err)
{
    if (!text)
        return true;
    *template = row_template_new(encoder->outbox->table, text, option, err);
    return *template != NULL;
}

static bool prepare_templates(struct encoder *encoder, struct error *err)
{
    const struct outbox_config *config = &encoder->outbox->config->outbox;
    if (encoder->format->reads_columns && (config->key || config->payload)) {
        error_set(err, ERROR_CONFIG,
                  "outbox.key and outbox.payload have no meaning with this "
                  "relay.format, which sends columns");
        return FAIL_HINT(err, "use outbox.key_column and outbox.payload_column");
    }
    return prepare_topic(encoder, err) &&
           prepare_template(encoder, config->key, "outbox.key", &encoder->key, err) &&
           prepare_template(encoder, config->type, "outbox.type", &encoder->type, err) &&
           prepare_template(encoder, config->payload, "outbox.payload", &encoder->payload, err);
}

struct encoder *encoder_new(const struct outbox *outbox, struct error *err)
{
    GUARD(encoder_free) struct encoder *encoder = g_new0(struct encoder, 1);
    encoder->outbox = outbox;
    encoder->format = format_get(outbox->config->relay.format);
    encoder->json = g_new0(struct slice, outbox->table->column_count);
    if (!prepare_templates(encoder, err))
        return NULL;
    encoder->headers = headers_new(outbox, err);
    if (!encoder->headers)
        return NULL;
    if (encoder->format->open) {
        encoder->format_state = encoder->format->open(outbox->config, &outbox->layout, err);
        if (!encoder->format_state)
            return NULL;
    }
    if (strcmp(outbox->name, DEBEZIUM_OUTBOX) == 0)
        encoder->member_types = member_types_new(outbox);
    return g_steal_pointer(&encoder);
}

void encoder_free(struct encoder *encoder)
{
    if (encoder->format_state)
        encoder->format->close(encoder->format_state);
    g_clear_pointer(&encoder->member_types, member_types_free);
    g_clear_pointer(&encoder->topic, row_template_free);
    g_clear_pointer(&encoder->key, row_template_free);
    g_clear_pointer(&encoder->type, row_template_free);
    g_clear_pointer(&encoder->payload, row_template_free);
    g_clear_pointer(&encoder->headers, headers_free);
    g_free(encoder->json);
    arena_free(&encoder->arena);
    g_free(encoder);
}

static struct slice value_at(const struct slice *row, int column)
{
    return column < 0 ? (struct slice){0} : row[column];
}

/* A column is always text, but a field may be decoded to any bytes. */
static bool require_text(struct slice *value, const char *what, struct error *err)
{
    if (!value->data || g_utf8_validate_len(value->data, value->size, NULL))
        return true;
    *value = (struct slice){0};
    return FAIL(err, ERROR_BAD_EVENT, "its %s is not UTF-8 text", what);
}

static bool render_topic(const struct encoder *encoder, const struct row_view *view,
                         struct event *event, struct error *err)
{
    if (!encoder->topic)
        return true;
    if (!row_template_render(encoder->topic, view, RENDER_NAME, &event->topic, err) ||
        !require_text(&event->topic, "topic", err))
        return false;
    event->topic = arena_copy(view->arena, event->topic); /* librdkafka takes it as a C string */
    return true;
}

static bool render(const struct row_template *template, const struct row_view *view,
                   struct slice *out, struct error *err)
{
    return !template || row_template_render(template, view, RENDER_VALUE, out, err);
}

static bool fill_event(struct encoder *encoder, const struct row_view *view, struct event *event,
                       struct error *err)
{
    const struct layout *layout = &encoder->outbox->layout;
    if (!event->id.data)
        return FAIL(err, ERROR_BAD_EVENT, "its id is NULL");
    bool has_type_column = event->type.data != NULL;
    bool ok = render(encoder->type, view, &event->type, err) &&
              headers_gather(encoder->headers, view, event, err);
    if ((!has_type_column && !require_text(&event->type, "type", err)) || !ok)
        return false;
    if (!globs_match(encoder->outbox->config->outbox.allow_types, event->type))
        return FAIL(err, ERROR_BAD_EVENT, "type \"%.*s\" is outside outbox.allow_types",
                    SLICE_ARGS(event->type));
    if (!render(encoder->key, view, &event->key, err) ||
        !render(encoder->payload, view, &event->payload, err))
        return false;
    if (layout->payload >= 0 && outbox_column(encoder->outbox, layout->payload)->type == TYPE_BYTEA)
        event->payload = bytea_bytes(event->payload, view->arena);
    if (encoder->key && encoder->format->needs_text_headers)
        return require_text(&event->key, "key", err);
    return true;
}

bool encoder_encode(struct encoder *encoder, const struct slice *row, struct origin origin,
                    struct event *event, struct record *record, struct error *err)
{
    const struct outbox *outbox = encoder->outbox;
    const struct layout *layout = &outbox->layout;
    const struct row_view view = {row, encoder->json, &encoder->arena};
    memset(encoder->json, 0, (size_t)outbox->table->column_count * sizeof *encoder->json);
    arena_reset(&encoder->arena);
    *event = (struct event){
        .outbox = outbox,
        .id = outbox_row_id(outbox, row, &encoder->arena),
        .type = value_at(row, layout->type),
        .key = value_at(row, layout->key),
        .source = slice_of(outbox->source),
        .payload = value_at(row, layout->payload),
        .time = value_at(row, layout->time),
        .time_format = &outbox->time_format,
        .origin = origin,
        .row = row,
    };
    bool ok = render_topic(encoder, &view, event, err) && fill_event(encoder, &view, event, err);
    *record = (struct record){.topic = event->topic,
                              .key = event->key,
                              .value = event->payload,
                              .partition = -1,
                              .timestamp_ms = origin.commit_us / 1000};
    void *state = encoder->format_state;
    if (ok && encoder->member_types) {
        state = member_types_state(encoder->member_types, row, err);
        ok = state != NULL;
    }
    if (!ok || !encoder->format->encode(state, event, record, &encoder->arena, err))
        return false;
    if (!globs_match(outbox->config->outbox.allow_topics, record->topic))
        return FAIL(err, ERROR_BAD_EVENT, "the topic is outside outbox.allow_topics");
    return true;
}

enum row_outcome encoder_take(struct encoder *encoder, const struct slice *row,
                              struct origin origin, enum row_checks checks, struct encoded *out,
                              struct error *err)
{
    const struct outbox *outbox = encoder->outbox;
    if (checks >= ROW_CHECK_ALL && !outbox_row_is_event(outbox, row))
        return ROW_NOT_EVENT;
    if (checks >= ROW_CHECK_DUE && outbox_row_due(outbox, row, &out->due_us) &&
        out->due_us > (origin.commit_us ? origin.commit_us : g_get_real_time())) {
        arena_reset(&encoder->arena);
        out->event = (struct event){
            .outbox = outbox, .id = outbox_row_id(outbox, row, &encoder->arena), .row = row};
        /* A row without an id could not be found again, so it is parked at once. */
        if (out->event.id.data)
            return ROW_NOT_DUE;
    }
    return encoder_encode(encoder, row, origin, &out->event, &out->record, err) ? ROW_EVENT
                                                                                : ROW_BAD;
}
