/* Reads a message in network byte order. A read past the end gives zero and sets `failed`, which
 * stays set, so a decoder checks once. */
#pragma once

#include "replication/slice.h"

#include <stdint.h>

/* PostgreSQL counts time from 2000. */
#define POSTGRES_EPOCH_US 946684800000000LL

struct cursor {
    struct slice rest;
    bool failed;
};

static inline struct slice cursor_bytes(struct cursor *cursor, size_t size)
{
    if (cursor->failed || size > cursor->rest.size) {
        cursor->failed = true;
        return (struct slice){"", 0};
    }
    struct slice bytes = {cursor->rest.data, size};
    cursor->rest = (struct slice){bytes.data + size, cursor->rest.size - size};
    return bytes;
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
    struct slice bytes = cursor_bytes(cursor, size);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (unsigned char)bytes.data[i];
    return number;
}

/* Microseconds since 1970. */
static inline int64_t cursor_time(struct cursor *cursor)
{
    return (int64_t)(cursor_number(cursor, 8) + POSTGRES_EPOCH_US);
}

/* A NUL-terminated string, without its NUL. */
static inline struct slice cursor_string(struct cursor *cursor)
{
    struct slice text = cursor_bytes(cursor, strnlen(cursor->rest.data, cursor->rest.size));
    cursor_bytes(cursor, 1);
    return text;
}
