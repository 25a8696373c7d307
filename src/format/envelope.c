#include "format/envelope.h"

#include "format/pieces.h"
#include "format/plain.h"

static void *open_buffer(const struct config *config G_GNUC_UNUSED,
                         const struct layout *layout G_GNUC_UNUSED, struct error *err G_GNUC_UNUSED)
{
    return g_string_new(NULL);
}

static void close_buffer(void *buffer)
{
    g_string_free(buffer, TRUE);
}

/* Seconds with nine decimals, as Jackson writes an Instant. */
static void append_seconds(GString *out, int64_t unix_us)
{
    if (unix_us < 0)
        g_string_append_c(out, '-');
    append_number(out, ABS(unix_us / G_USEC_PER_SEC), 1);
    g_string_append_c(out, '.');
    append_number(out, ABS(unix_us % G_USEC_PER_SEC) * 1000, 9);
}

static void append_header(GString *out, struct slice name, struct slice value)
{
    if (!value.data)
        return;
    json_put_name(out, name);
    json_append_string(out, value);
}

/* The starter always sends these two. Its trace id is random; the event's id keeps a repeat equal.
 */
static void append_headers(GString *out, const struct event *event)
{
    struct header usual[] = {{slice_of("x-trace-id"), event->id}, {slice_of("x-key"), event->key}};
    for (size_t i = 0; i < event->header_count; i++) {
        struct header header = event->headers[i];
        append_header(out, header.name, header.value);
        for (size_t j = 0; j < G_N_ELEMENTS(usual); j++) {
            if (header.value.data && slice_equal(header.name, usual[j].name))
                usual[j].value = (struct slice){0};
        }
    }
    for (size_t j = 0; j < G_N_ELEMENTS(usual); j++)
        append_header(out, usual[j].name, usual[j].value);
}

static bool may_reach_depth_limit(struct slice json)
{
    if (json.size / 2 < JSON_MAX_DEPTH)
        return false;
    size_t openers = 0;
    for (size_t i = 0; i < json.size; i++)
        openers += json.data[i] == '{' || json.data[i] == '[';
    return openers >= JSON_MAX_DEPTH;
}

static bool encode(void *buffer, const struct event *event, struct record *record,
                   struct arena *arena, struct error *err)
{
    if (!json_check(event->payload, err))
        return FAIL_PREFIX(err, "the payload");
    GString *out = g_string_truncate(buffer, 0);
    json_open(out, NULL, '{');
    json_put_slice(out, "id", event->id);
    json_put_slice(out, "type", event->type);
    json_put_slice(out, "source", event->source);
    json_put_name(out, slice_of("time"));
    append_seconds(out, event_time_us(event));
    json_put_raw(out, "event", event->payload);
    json_open(out, "headers", '{');
    append_headers(out, event);
    json_close(out, '}');
    json_close(out, '}');
    record->value = slice_of_string(out);

    /* The envelope adds a level, and an inbox must still be able to read it. */
    if (may_reach_depth_limit(event->payload) && !json_check(record->value, err))
        return FAIL_PREFIX(err, "the payload in its envelope");
    return plain_format.encode(NULL, event, record, arena, err);
}

static void take_member(struct slice *field, struct slice envelope, const char *name,
                        struct arena *arena)
{
    struct slice text = json_text(json_get(envelope, name), arena);
    if (text.data)
        *field = text;
}

static bool decode(const struct config *config, const struct record *record, struct received *out,
                   struct arena *arena, struct error *err)
{
    if (!plain_format.decode(config, record, out, arena, err))
        return false;
    if (!record->value.data)
        return true;
    struct slice envelope;
    if (!json_read(record->value, &envelope, err))
        return FAIL_PREFIX(err, "the value is no envelope");
    struct slice payload = json_get(envelope, "event");
    if (!payload.data) {
        error_set(err, ERROR_BAD_EVENT, "the value is no envelope: it has no member \"event\"");
        return FAIL_HINT(err, "check that inbox.format is the producer's format");
    }
    out->payload = payload;
    take_member(&out->id, envelope, "id", arena);
    take_member(&out->type, envelope, "type", arena);
    take_member(&out->source, envelope, "source", arena);
    received_add_members(out, json_get(envelope, "headers"), "", (const char *[]){NULL}, arena);
    return true;
}

const struct format envelope_format = {.sends_source = true,
                                       .wraps_payload = true,
                                       .needs_text_headers = true,
                                       .open = open_buffer,
                                       .close = close_buffer,
                                       .encode = encode,
                                       .decode = decode};
