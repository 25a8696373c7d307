#include "format/debezium/decode.h"

#include "format/debezium/router.h"

/* What a JSON converter wrote. `schema` is NULL where schemas are off. */
struct datum {
    struct slice schema, value;
};

static bool parse(struct slice bytes, enum converter converter, struct datum *datum,
                  struct error *err)
{
    *datum = (struct datum){0};
    if (!json_read(bytes, &datum->value, err))
        return false;
    if (converter != CONVERTER_JSON_SCHEMA)
        return true;
    *datum = (struct datum){json_get(datum->value, "schema"), json_get(datum->value, "payload")};
    if (!datum->schema.data || !datum->value.data)
        return FAIL(err, ERROR_BAD_EVENT, "not an object with a schema and a payload");
    return true;
}

static bool read_datum(struct datum datum, struct slice *text, struct arena *arena,
                       struct error *err)
{
    if (slice_is(json_get(datum.schema, "type"), "\"bytes\"") &&
        !json_get(datum.schema, "name").data && json_type_of(datum.value) != JSON_NULL)
        return json_base64(datum.value, text, arena, err);
    *text = json_text(datum.value, arena);
    return true;
}

/* Nothing in a record says whether the binary converter or its delegate wrote it, so the delegate
 * is taken to have written what it can read. */
static bool unconvert(struct slice *bytes, enum converter configured, struct arena *arena,
                      struct error *err)
{
    enum converter converter = converter_for(configured, false);
    if (!bytes->data || !converter_is_json(converter))
        return true;
    struct datum datum;
    if (!parse(*bytes, converter, &datum, err))
        return converter != configured;
    return read_datum(datum, bytes, arena, err);
}

static bool has_envelope(const struct debezium_config *config)
{
    enum place place = PLACE_HEADER;
    for (char **entry = config->placements; *entry && place != PLACE_ENVELOPE; entry++)
        g_strfreev(placement_parse(*entry, &place));
    return place == PLACE_ENVELOPE;
}

static bool read_value(const struct debezium_config *config, struct received *out,
                       struct arena *arena, struct error *err)
{
    enum converter converter = converter_for(config->value_converter, false);
    if (!out->payload.data || !converter_is_json(converter) || !has_envelope(config))
        return unconvert(&out->payload, config->value_converter, arena, err);
    struct datum envelope;
    if (!parse(out->payload, converter, &envelope, err))
        return false;
    struct slice fields = json_get(envelope.schema, "fields");
    struct datum payload = {json_get(fields, "0"), json_get(envelope.value, "payload")};
    if (!payload.value.data)
        return FAIL(err, ERROR_BAD_EVENT, "not the envelope that debezium.placements describes");
    received_add_members(out, envelope.value, "", (const char *[]){"payload", NULL}, arena);
    return read_datum(payload, &out->payload, arena, err);
}

/* A header that an interceptor added is not in the converter's form, and stays as it is. */
static void read_headers(enum converter converter, struct received *out, struct arena *arena)
{
    if (!converter_is_json(converter) || out->header_count == 0)
        return;
    struct header *headers = arena_alloc(arena, out->header_count * sizeof *headers);
    for (size_t i = 0; i < out->header_count; i++) {
        struct error ignored;
        headers[i] = out->headers[i];
        (void)unconvert(&headers[i].value, converter, arena, &ignored);
    }
    out->headers = headers;
}

static bool blame(const char *part, struct error *err)
{
    error_hint(err, "check that debezium.%s_converter is the producer's", part);
    return FAIL_PREFIX(err, "the %s", part);
}

bool debezium_decode(const struct config *config, const struct record *record G_GNUC_UNUSED,
                     struct received *out, struct arena *arena, struct error *err)
{
    const struct debezium_config *debezium = &config->debezium;
    read_headers(debezium_header_converter(debezium), out, arena);
    struct record seen = {.headers = out->headers, .header_count = out->header_count};
    out->id = record_header(&seen, "id");
    out->source = record_header(&seen, SOURCE_HEADER);
    if (!out->source.data)
        out->source = record_header(&seen, CONTEXT_HEADER "connectorLogicalName");
    if (!unconvert(&out->key, debezium->key_converter, arena, err))
        return blame("key", err);
    if (!read_value(debezium, out, arena, err))
        return blame("value", err);
    seen = (struct record){.headers = out->headers, .header_count = out->header_count};
    out->type = record_header(&seen, "type");
    return true;
}
