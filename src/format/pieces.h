/* What several formats need to put a record together or take it apart. */
#pragma once

#include "base/json.h"
#include "format/format.h"

static inline struct slice slice_of_string(const GString *string)
{
    return (struct slice){string->str, string->len};
}

static inline void append_slice(GString *out, struct slice text)
{
    g_string_append_len(out, text.data, (gssize)text.size);
}

/* In decimal, padded with zeros to `width` digits. printf would cost more than a whole record. */
void append_number(GString *out, int64_t number, int width);
/* As "2026-03-04T03:06:07.120000Z". A year outside 0 to 9999 has a sign. */
void append_instant(GString *out, int64_t unix_us);
void append_base64(GString *out, struct slice bytes);

/* Rounds down, also below zero. */
int64_t floor_div(int64_t number, int64_t divisor);

/* When the event was made: by its time column, else its commit, else now. */
int64_t event_time_us(const struct event *event);

/* The bytes behind PostgreSQL's hex output. */
struct slice bytea_bytes(struct slice text, struct arena *arena);

/* The bytes behind a base64 string. Fails with ERROR_BAD_EVENT. */
MUST_CHECK bool json_base64(struct slice value, struct slice *bytes, struct arena *arena,
                            struct error *err);

/* Adds the members of `object` to the headers, but for those named in the NULL-terminated
 * `except`. Each name gets `prefix`. */
void received_add_members(struct received *out, struct slice object, const char *prefix,
                          const char *const *except, struct arena *arena);
