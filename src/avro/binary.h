/* Avro's variable-length integers, which Confluent's Protobuf framing uses too. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>
#include <stdint.h>

static inline void avro_put_long(GString *out, int64_t value)
{
    uint64_t rest = value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
    for (; rest >= 0x80; rest >>= 7)
        g_string_append_c(out, (char)(rest | 0x80));
    g_string_append_c(out, (char)rest);
}

static inline void avro_put_bytes(GString *out, struct slice bytes)
{
    avro_put_long(out, (int64_t)bytes.size);
    g_string_append_len(out, bytes.data, (gssize)bytes.size);
}

/* These take from the front of `input`, and are false where that does not hold the value. */

static inline bool avro_take(struct slice *input, size_t size, struct slice *bytes)
{
    if (size > input->size)
        return false;
    *bytes = (struct slice){input->data, size};
    *input = (struct slice){input->data + size, input->size - size};
    return true;
}

static inline bool varint_take(struct slice *input, uint64_t *bits)
{
    *bits = 0;
    struct slice next;
    for (int shift = 0; shift < 64 && avro_take(input, 1, &next); shift += 7) {
        uint8_t byte = (uint8_t)next.data[0];
        if (shift == 63 && byte > 1)
            return false;
        *bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static inline bool avro_take_long(struct slice *input, int64_t *value)
{
    uint64_t bits = 0;
    bool ok = varint_take(input, &bits);
    *value = (int64_t)(bits & 1 ? ~(bits >> 1) : bits >> 1);
    return ok;
}

static inline bool avro_take_bytes(struct slice *input, struct slice *bytes)
{
    int64_t size = 0;
    return avro_take_long(input, &size) && size >= 0 && avro_take(input, (size_t)size, bytes);
}
