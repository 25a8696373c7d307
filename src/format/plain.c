#include "format/plain.h"

bool plain_owns_header(struct slice name)
{
    return slice_is(name, "id") || slice_is(name, "type") || slice_is(name, "source") ||
           slice_is(name, "lsn");
}

static bool encode(void *state G_GNUC_UNUSED, const struct event *event, struct record *record,
                   struct arena *arena, struct error *err G_GNUC_UNUSED)
{
    struct header *next = arena_alloc(arena, (4 + event->header_count) * sizeof *next);
    record->headers = next;
    *next++ = (struct header){slice_of("id"), event->id};
    if (event->type.data)
        *next++ = (struct header){slice_of("type"), event->type};
    *next++ = (struct header){slice_of("source"), event->source};
    if (event->origin.commit_lsn) {
        struct lsn_text lsn = lsn_text(event->origin.commit_lsn);
        *next++ = (struct header){slice_of("lsn"), arena_copy(arena, slice_of(lsn.text))};
    }
    for (size_t i = 0; i < event->header_count; i++) {
        if (!plain_owns_header(event->headers[i].name))
            *next++ = event->headers[i];
    }
    record->header_count = (size_t)(next - record->headers);
    return true;
}

static bool decode(const struct config *config G_GNUC_UNUSED, const struct record *record,
                   struct received *out, struct arena *arena G_GNUC_UNUSED,
                   struct error *err G_GNUC_UNUSED)
{
    out->id = record_header(record, "id");
    out->type = record_header(record, "type");
    out->source = record_header(record, "source");
    return true;
}

const struct format plain_format = {
    .sends_source = true, .type_is_header = true, .encode = encode, .decode = decode};
