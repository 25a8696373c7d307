#include "outbox/encoder.h"

#include "base/json.h"
#include "base/template.h"
#include "base/text.h"
#include "format/pieces.h"
#include "format/plain.h"

struct column_header {
    int column;
    const char *name;
};

struct encoder {
    const struct outbox *outbox;
    const struct format *format;
    void *format_state;
    struct template_part *topic; /* NULL where none is needed */
    GArray *topic_columns;       /* of int, one for each field of the template */
    GArray *column_headers;
    int headers_column;
    struct arena arena;
    GString *scratch;
    GArray *headers;
};

static bool prepare_topic(struct encoder *encoder, struct error *err)
{
    const struct config *config = encoder->outbox->config;
    bool is_set = config_is_set(config, "outbox", "topic") && config->outbox.topic;
    if (encoder->format->routes)
        return !is_set || FAIL(err, ERROR_CONFIG,
                               "outbox.topic has no meaning with this relay.format, which routes");
    if (config->relay.sink == SINK_HANDLERS && !is_set &&
        (!config->outbox.topic || table_find_column(encoder->outbox->table, "destination") < 0))
        return true;
    if (!config->outbox.topic)
        return FAIL(err, ERROR_CONFIG, "outbox.topic cannot be empty");

    encoder->topic = template_parse(config->outbox.topic);
    for (const struct template_part *part = encoder->topic;; part++) {
        if (part->literal[strspn(part->literal, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-")])
            return FAIL(err, ERROR_CONFIG,
                        "outbox.topic \"%s\" may hold only letters, digits, . _ - and {column}",
                        config->outbox.topic);
        if (!part->field)
            return true;
        int column = table_require_column(encoder->outbox->table, part->field, "outbox.topic", err);
        if (column < 0)
            return false;
        g_array_append_val(encoder->topic_columns, column);
    }
}

static bool prepare_headers(struct encoder *encoder, struct error *err)
{
    const struct table *table = encoder->outbox->table;
    const struct outbox_config *config = &encoder->outbox->config->outbox;
    for (char **entry = config->headers; *entry; entry++) {
        const char *colon = strchrnul(*entry, ':');
        g_autofree char *name = g_strstrip(g_strndup(*entry, (size_t)(colon - *entry)));
        struct column_header header = {table_require_column(table, name, "outbox.headers", err)};
        if (header.column < 0)
            return false;
        header.name =
            *colon ? colon + 1 + strspn(colon + 1, " ") : table->columns[header.column].name;
        if (!*header.name || plain_owns_header(slice_of(header.name))) {
            error_set(err, ERROR_CONFIG, "outbox.headers: a header cannot be named \"%s\"",
                      header.name);
            return FAIL_HINT(err, "walpost sets id, type, source and lsn; write %s:another_name",
                             name);
        }
        g_array_append_val(encoder->column_headers, header);
    }
    encoder->headers_column = -1;
    if (!config->headers_column)
        return true;
    encoder->headers_column =
        table_require_column(table, config->headers_column, "outbox.headers_column", err);
    return encoder->headers_column >= 0;
}

struct encoder *encoder_new(const struct outbox *outbox, struct error *err)
{
    GUARD(encoder_free) struct encoder *encoder = g_new0(struct encoder, 1);
    encoder->outbox = outbox;
    encoder->format = format_get(outbox->config->relay.format);
    encoder->topic_columns = g_array_new(FALSE, FALSE, sizeof(int));
    encoder->column_headers = g_array_new(FALSE, FALSE, sizeof(struct column_header));
    encoder->headers = g_array_new(FALSE, FALSE, sizeof(struct header));
    encoder->scratch = g_string_new(NULL);
    if (!prepare_topic(encoder, err) || !prepare_headers(encoder, err))
        return NULL;
    if (encoder->format->open) {
        encoder->format_state = encoder->format->open(outbox->config, &outbox->layout, err);
        if (!encoder->format_state)
            return NULL;
    }
    return g_steal_pointer(&encoder);
}

void encoder_free(struct encoder *encoder)
{
    if (encoder->format_state)
        encoder->format->close(encoder->format_state);
    template_free(encoder->topic);
    g_array_unref(encoder->topic_columns);
    g_array_unref(encoder->column_headers);
    g_array_unref(encoder->headers);
    g_string_free(encoder->scratch, TRUE);
    arena_free(&encoder->arena);
    g_free(encoder);
}

static struct slice take_scratch(struct encoder *encoder)
{
    struct slice text = {encoder->scratch->str, encoder->scratch->len};
    text = arena_copy(&encoder->arena, text);
    g_string_truncate(encoder->scratch, 0);
    return text;
}

static bool render_topic(struct encoder *encoder, struct event *event, struct error *err)
{
    const struct template_part *part = encoder->topic;
    if (!part)
        return true;
    for (guint i = 0; part->field; part++, i++) {
        struct slice value = event->row[g_array_index(encoder->topic_columns, int, i)];
        if (!value.data)
            return FAIL(err, ERROR_BAD_EVENT, "column \"%s\" of the topic is NULL", part->field);
        g_string_append(encoder->scratch, part->literal);
        g_string_append_len(encoder->scratch, value.data, (gssize)value.size);
    }
    g_string_append(encoder->scratch, part->literal);
    event->topic = take_scratch(encoder);
    return true;
}

static bool add_json_headers(struct encoder *encoder, struct slice text, struct error *err)
{
    g_autofree struct json *object = json_parse(text, err);
    if (!object)
        return FAIL_PREFIX(err, "the headers column");
    if (object->type != JSON_OBJECT && object->type != JSON_NULL)
        return FAIL(err, ERROR_BAD_EVENT, "the headers column is not a JSON object");
    for (const struct json *member = object->first; member; member = member->next) {
        json_append_text(encoder->scratch, member->name);
        struct header header = {.name = take_scratch(encoder)};
        if (member->type != JSON_NULL) {
            json_append_text(encoder->scratch, member);
            header.value = take_scratch(encoder);
        }
        g_array_append_val(encoder->headers, header);
    }
    return true;
}

static struct slice header_value(struct encoder *encoder, const struct event *event, int column)
{
    struct slice text = event->row[column];
    Oid type = outbox_column(encoder->outbox, column)->type;
    if (text.data && type == TYPE_BOOL)
        return slice_of(slice_is(text, "t") ? "true" : "false");
    if (type == TYPE_BYTEA && !encoder->format->needs_text_headers)
        return bytea_bytes(text, &encoder->arena);
    return text;
}

static bool gather_headers(struct encoder *encoder, struct event *event, struct error *err)
{
    if (encoder->column_headers->len == 0 && encoder->headers_column < 0)
        return true;
    g_array_set_size(encoder->headers, 0);
    for (guint i = 0; i < encoder->column_headers->len; i++) {
        struct column_header from = g_array_index(encoder->column_headers, struct column_header, i);
        struct header header = {slice_of(from.name), header_value(encoder, event, from.column)};
        if (header.value.data)
            g_array_append_val(encoder->headers, header);
    }
    if (encoder->headers_column >= 0 && event->row[encoder->headers_column].data &&
        !add_json_headers(encoder, event->row[encoder->headers_column], err))
        return false;
    event->headers = (struct header *)(void *)encoder->headers->data;
    event->header_count = encoder->headers->len;
    return true;
}

static struct slice value_at(const struct slice *row, int column)
{
    return column < 0 ? (struct slice){0} : row[column];
}

bool encoder_encode(struct encoder *encoder, const struct slice *row, struct origin origin,
                    struct event *event, struct record *record, struct error *err)
{
    const struct outbox *outbox = encoder->outbox;
    const struct layout *layout = &outbox->layout;
    arena_reset(&encoder->arena);
    g_string_truncate(encoder->scratch, 0);
    *event = (struct event){
        .outbox = outbox,
        .id = outbox_row_id(outbox, row, &encoder->arena),
        .type = value_at(row, layout->type),
        .key = value_at(row, layout->key),
        .source = slice_of(outbox->source),
        .payload = row[layout->payload],
        .time = value_at(row, layout->time),
        .time_format = &outbox->time_format,
        .origin = origin,
        .row = row,
    };
    if (outbox_column(outbox, layout->payload)->type == TYPE_BYTEA)
        event->payload = bytea_bytes(event->payload, &encoder->arena);
    *record = (struct record){.key = event->key,
                              .value = event->payload,
                              .partition = -1,
                              .timestamp_ms = origin.commit_us / 1000};
    if (!render_topic(encoder, event, err))
        return false;
    record->topic = event->topic;
    if (!event->id.data)
        return FAIL(err, ERROR_BAD_EVENT, "its id is NULL");
    if (!globs_match(outbox->config->outbox.allow_types, event->type))
        return FAIL(err, ERROR_BAD_EVENT, "type \"%.*s\" is outside outbox.allow_types",
                    SLICE_ARGS(event->type));
    if (!gather_headers(encoder, event, err) ||
        !encoder->format->encode(encoder->format_state, event, record, &encoder->arena, err))
        return false;
    return globs_match(outbox->config->outbox.allow_topics, record->topic) ||
           FAIL(err, ERROR_BAD_EVENT, "the topic is outside outbox.allow_topics");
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
        if (out->event.id.data)
            return ROW_NOT_DUE;
    }
    return encoder_encode(encoder, row, origin, &out->event, &out->record, err) ? ROW_EVENT
                                                                                : ROW_BAD;
}
