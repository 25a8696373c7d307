/* Scratch memory for one event: many small pieces, freed together. One thread at a time. */
#pragma once

#include "replication/slice.h"

#include <glib.h>

/* Starts as {0}. */
struct arena {
    char *block;
    size_t used;
    GSList *extra; /* pieces that did not fit the block */
};

void *arena_alloc(struct arena *arena, size_t size);
/* A NUL-terminated copy; NULL stays NULL. */
struct slice arena_copy(struct arena *arena, struct slice text);
/* Decodes either alphabet of base64, with or without padding and line breaks. False where `text` is
 * anything else. */
bool arena_decode_base64(struct arena *arena, struct slice text, struct slice *bytes);
/* Ends the life of every piece. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
