#include "inbox/store/arrival.h"

#include "format/format.h"
#include "inbox/store/fingerprint.h"

#include <inttypes.h>

/* Changing it would make every known event new again. */
UUID_DEFINE(token_namespace, 0x5f, 0x0c, 0x7a, 0x52, 0x9d, 0x3e, 0x4b, 0x61, 0x8a, 0x47, 0x1e, 0xb2,
            0xc6, 0xd0, 0x94, 0xf3);

static void make_token(struct arrival *arrival)
{
    struct slice id = arrival->event.id;
    if (id.size == UUID_STR_LEN - 1 && !memchr(id.data, '\0', id.size) &&
        uuid_parse_range(id.data, id.data + id.size, arrival->token) == 0)
        return;
    struct slice scope = arrival->event.source;
    if (id.size == 0 || scope.size == 0)
        scope = arrival->record.topic;
    g_autoptr(GString) name = g_string_new_len(scope.data, (gssize)scope.size);
    g_string_append_c(name, '\n');
    if (id.size > 0)
        g_string_append_len(name, id.data, (gssize)id.size);
    else
        g_string_append_printf(name, "%d\n%" PRId64, arrival->record.partition, arrival->offset);
    uuid_generate_sha1(arrival->token, token_namespace, name->str, name->len);
}

void arrival_derive_token(struct arrival *arrival)
{
    const struct received *event = &arrival->event;
    struct fingerprint parts[] = {
        fingerprint_of(event->payload),
        fingerprint_of(arrival_has_no_id(arrival) ? (struct slice){0} : event->type),
        fingerprint_of(arrival->source_identifies ? event->source : (struct slice){0}),
    };
    uuid_t known;
    uuid_copy(known, arrival->token);
    uuid_generate_sha1(arrival->token, known, (const char *)parts, sizeof parts);
    arrival->token_is_derived = true;
}

static struct slice choose_type(const struct inbox_config *config, const struct arrival *arrival)
{
    const char *header = config->type_header;
    struct record read = {.headers = arrival->event.headers,
                          .header_count = arrival->event.header_count};
    struct slice named = header ? record_header(&read, header) : (struct slice){0};
    struct slice decoded =
        format_get(config->format)->type_is_header ? (struct slice){0} : arrival->event.type;
    bool prefers_header = g_strcmp0(header, "type") != 0;
    if (named.size > 0 && (prefers_header || decoded.size == 0))
        return named;
    return decoded.size > 0 ? decoded : arrival->record.topic;
}

bool arrival_of_record(const struct config *config, struct deserializer *deserializer,
                       const struct record *record, int64_t offset, struct arena *arena,
                       struct arrival *arrival, struct error *err)
{
    const struct format *format = format_get(config->inbox.format);
    struct record plain = *record;
    const struct avro_schema *avro = NULL;
    bool is_readable =
        !deserializer || deserializer_decode(deserializer, &plain, &avro, arena, err);
    if (!is_readable && err->kind == ERROR_TRANSIENT)
        return false;
    *arrival = (struct arrival){
        .event = {.key = plain.key,
                  .payload = plain.value,
                  .headers = plain.headers,
                  .header_count = plain.header_count},
        .record = *record,
        .offset = offset,
        .source_identifies = format->source_identifies,
        .avro = avro,
    };
    /* The format finds the id also where the value cannot be read. */
    struct error misfit;
    bool fits = format->decode(config, &plain, &arrival->event, arena, &misfit);
    if (!is_readable || !fits)
        arrival->refusal = arrival->cause =
            arena_copy(arena, slice_of(is_readable ? misfit.text : err->text)).data;
    arrival->event.type = choose_type(&config->inbox, arrival);
    make_token(arrival);
    return true;
}

struct arrival arrival_of_event(const struct event *event, struct arena *arena)
{
    struct arrival arrival = {
        .event = {.id = arena_copy(arena, event->id),
                  .source = arena_copy(arena, event->source),
                  .key = arena_copy(arena, event->key),
                  .payload = arena_copy(arena, event->payload),
                  .headers = arena_alloc(arena, event->header_count * sizeof(struct header)),
                  .header_count = event->header_count},
        .record = {.topic = arena_copy(arena, event->topic), .partition = -1},
        .offset = -1,
    };
    struct slice type = event->type.data ? event->type : event->topic;
    arrival.event.type = arena_copy(arena, type.data ? type : slice_of(""));
    for (size_t i = 0; i < event->header_count; i++)
        arrival.event.headers[i] = (struct header){arena_copy(arena, event->headers[i].name),
                                                   arena_copy(arena, event->headers[i].value)};
    make_token(&arrival);
    return arrival;
}
