/* Feeds a decoder each piece of the input as a message, and frees it. */
#pragma once

#include "../unit/decoder_fixture.h"
#include "fuzz.h"

static inline int fuzz_decoder(struct decoder *decoder, const uint8_t *data, size_t size)
{
    g_autoptr(GString) row = g_string_new(NULL);
    for (struct slice rest = {(const char *)data, size}; rest.size > 0;) {
        struct change change = decode_copy(decoder, next_piece(&rest), row);
        g_assert((change.kind == CHANGE_INCOMPLETE) == (change.table && change.table->lacking));
    }
    decoder->free(decoder);
    return 0;
}
