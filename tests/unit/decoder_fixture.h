/* A table for a decoder to follow, and a way to feed one. */
#pragma once

#include "replication/decoder.h"

#include <glib.h>

enum {
    TABLE_OID = 7,
    PARTITION_OID = 8,
    TABLE_WIDTH = 4,
};

static const struct decoder_table sample_table = {
    "my schema",
    "Out.box",
    (const uint32_t[]){TABLE_OID, PARTITION_OID},
    2,
    (const struct decoder_column[]){{"id", .required = true},
                                    {"payload", .required = true},
                                    {"k\"y"},
                                    {"raw", .is_bytea = true}},
    TABLE_WIDTH,
};

static const struct decoder_plan one_table = {&sample_table, 1, .publication = "My \"pub\""};

static const struct decoder_plan with_messages = {&sample_table, 1, .publication = "publication",
                                                  .has_messages = true};

static const struct decoder_plan many_tables = {
    (const struct decoder_table[]){
        {"a.b", "c", (const uint32_t[]){20}, 1, (const struct decoder_column[]){{"x"}, {"y"}}, 2},
        {"a", "b.c", (const uint32_t[]){21}, 1, (const struct decoder_column[]){{"y"}, {"x"}}, 2},
    },
    2,
    (const struct decoder_pattern[]){{NULL, "c"}, {"a", NULL}},
    2,
    "publication",
};

/* Decodes a copy that ends where its allocation does, so that a sanitizer sees a read beyond it.
 * An insert's row is written to `row`, with | between the values and ~ for NULL. */
static inline struct change decode_copy(struct decoder *decoder, struct slice message, GString *row)
{
    g_autofree char *copy = g_malloc(message.size + 1);
    memcpy(copy + 1, message.data, message.size);
    struct change change = decoder->decode(decoder, (struct slice){copy + 1, message.size});
    g_string_truncate(row, 0);
    for (size_t i = 0; change.row && i < change.table->width; i++) {
        struct slice value = change.row[i].data ? change.row[i] : slice_of("~");
        g_string_append(row, i ? "|" : "");
        g_string_append_len(row, value.data, (gssize)value.size);
    }
    return change;
}
