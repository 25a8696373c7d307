/* A borrowed view of bytes, not NUL-terminated. `data == NULL` is SQL's NULL and Kafka's null,
 * which differ from the empty slice. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

/* The arguments of a "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, ((slice).data ? (slice).data : "")

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text ? strlen(text) : 0};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    if (!a.data || !b.data)
        return a.data == b.data;
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of(text));
}
