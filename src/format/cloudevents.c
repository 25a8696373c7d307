#include "format/cloudevents.h"

#include "format/pieces.h"

/* RFC 3339 has the years 0000 to 9999, and many readers start at 0001. */
#define FIRST_US (-62135596800LL * G_USEC_PER_SEC)
#define END_US (253402300800LL * G_USEC_PER_SEC)

struct cloudevents {
    Oid payload_type; /* InvalidOid where a template makes the payload */
    char *source;     /* escaped once: every event of an outbox has the same */
    GString *time;
};

static void *open_state(const struct config *config, const struct layout *layout, struct error *err)
{
    if (layout->type < 0 && !config->outbox.type && !config->outbox.headers_column) {
        error_set(err, ERROR_CONFIG, "a CloudEvent needs a type, and %s has no type column",
                  layout->table->sql_name);
        error_hint(err, "set outbox.type_column or outbox.type");
        return NULL;
    }
    struct cloudevents *state = g_new0(struct cloudevents, 1);
    state->payload_type =
        layout->payload < 0 ? InvalidOid : layout->table->columns[layout->payload].type;
    state->time = g_string_new(NULL);
    return state;
}

static void close_state(void *pointer)
{
    struct cloudevents *state = pointer;
    g_free(state->source);
    g_string_free(state->time, TRUE);
    g_free(state);
}

static const char *content_type(Oid type, struct slice payload)
{
    struct error ignored;
    if (type == TYPE_BYTEA ||
        (type == InvalidOid && !g_utf8_validate_len(payload.data, payload.size, NULL)))
        return "application/octet-stream";
    if (type == TYPE_JSON || type == TYPE_JSONB || json_check(payload, &ignored))
        return "application/json";
    return "text/plain; charset=utf-8";
}

static bool is_own_header(struct slice name)
{
    return slice_is(name, "ce_specversion") || slice_is(name, "ce_id") ||
           slice_is(name, "ce_source") || slice_is(name, "ce_type") || slice_is(name, "ce_time") ||
           slice_is(name, "ce_lsn");
}

static bool encode(void *pointer, const struct event *event, struct record *record,
                   struct arena *arena, struct error *err)
{
    struct cloudevents *state = pointer;
    if (event->id.size == 0 || event->type.size == 0)
        return FAIL(err, ERROR_BAD_EVENT, "a CloudEvent's %s cannot be NULL or empty",
                    event->id.size ? "type" : "id");
    if (!state->source) {
        g_autofree char *source = g_strndup(event->source.data, event->source.size);
        state->source = g_uri_escape_string(source, "%:/?#@!$&'()*+,;=", FALSE);
    }

    struct header *next = arena_alloc(arena, (7 + event->header_count) * sizeof *next);
    record->headers = next;
    *next++ = (struct header){slice_of("ce_specversion"), slice_of("1.0")};
    *next++ = (struct header){slice_of("ce_id"), event->id};
    *next++ = (struct header){slice_of("ce_source"), slice_of(state->source)};
    *next++ = (struct header){slice_of("ce_type"), event->type};
    int64_t time_us = event_time_us(event);
    if (time_us >= FIRST_US && time_us < END_US) {
        append_instant(g_string_truncate(state->time, 0), time_us);
        *next++ = (struct header){slice_of("ce_time"), slice_of_string(state->time)};
    }
    if (event->origin.commit_lsn) {
        struct lsn_text lsn = lsn_text(event->origin.commit_lsn);
        *next++ = (struct header){slice_of("ce_lsn"), arena_copy(arena, slice_of(lsn.text))};
    }

    bool needs_content_type = event->payload.data != NULL;
    for (size_t i = 0; i < event->header_count; i++) {
        /* An attribute is absent or has a value, and SDKs fail on a null one. */
        if (!event->headers[i].value.data || is_own_header(event->headers[i].name))
            continue;
        needs_content_type &= !slice_is(event->headers[i].name, "content-type");
        *next++ = event->headers[i];
    }
    if (needs_content_type)
        *next++ = (struct header){slice_of("content-type"),
                                  slice_of(content_type(state->payload_type, event->payload))};
    record->header_count = (size_t)(next - record->headers);
    return true;
}

static bool media_type_matches(const char *pattern, struct slice media_type)
{
    g_autofree char *lower =
        g_ascii_strdown(media_type.data ? media_type.data : "", (gssize)media_type.size);
    lower[strcspn(lower, "; ")] = '\0';
    return g_utf8_validate(lower, -1, NULL) && g_pattern_match_simple(pattern, lower);
}

static bool decode_structured(struct slice value, struct received *out, struct arena *arena,
                              struct error *err)
{
    struct slice event;
    if (!json_read(value, &event, err))
        return FAIL_PREFIX(err, "the structured CloudEvent");
    out->id = json_text(json_get(event, "id"), arena);
    out->type = json_text(json_get(event, "type"), arena);
    out->source = json_text(json_get(event, "source"), arena);
    received_add_members(out, event, "ce_", (const char *[]){"data", "data_base64", NULL}, arena);

    struct slice binary = json_get(event, "data_base64");
    if (json_type_of(binary) != JSON_NULL)
        return json_base64(binary, &out->payload, arena, err);
    struct slice data = json_get(event, "data");
    struct slice media_type = json_text(json_get(event, "datacontenttype"), arena);
    bool is_json = !media_type.data || media_type_matches("*json", media_type);
    out->payload = is_json ? data : json_text(data, arena);
    return true;
}

static bool decode(const struct config *config G_GNUC_UNUSED, const struct record *record,
                   struct received *out, struct arena *arena, struct error *err)
{
    out->id = record_header(record, "ce_id");
    out->type = record_header(record, "ce_type");
    out->source = record_header(record, "ce_source");
    if (!record->value.data)
        return true;
    if (media_type_matches("application/cloudevents*", record_header(record, "content-type")) &&
        !decode_structured(record->value, out, arena, err))
        return false;
    if (out->id.size && out->type.size && out->source.size)
        return true;
    error_set(err, ERROR_BAD_EVENT, "the record is no CloudEvent: it lacks an id, type or source");
    return FAIL_HINT(err, "check that inbox.format is the producer's format");
}

const struct format cloudevents_format = {.sends_source = true,
                                          .source_identifies = true,
                                          .open = open_state,
                                          .close = close_state,
                                          .encode = encode,
                                          .decode = decode};
