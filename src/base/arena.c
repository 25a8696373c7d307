#include "base/arena.h"

enum {
    BLOCK_BYTES = 32 * 1024
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + 15) & ~(size_t)15;
    if (size > BLOCK_BYTES - arena->used) {
        arena->extra = g_slist_prepend(arena->extra, g_malloc(size));
        return arena->extra->data;
    }
    if (!arena->block)
        arena->block = g_malloc(BLOCK_BYTES);
    arena->used += size;
    return arena->block + arena->used - size;
}

struct slice arena_copy(struct arena *arena, struct slice text)
{
    if (!text.data)
        return text;
    char *copy = arena_alloc(arena, text.size + 1);
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return (struct slice){copy, text.size};
}

/* GLib's decoder skips what is not base64, which would give other bytes without a word. */
bool arena_decode_base64(struct arena *arena, struct slice text, struct slice *bytes)
{
    char *plain = arena_alloc(arena, text.size + 4);
    size_t size = 0;
    bool is_padded = false;
    for (const char *c = text.data; c < text.data + text.size; c++) {
        is_padded |= *c == '=';
        if (*c == '=' || *c == '\n' || *c == '\r')
            continue;
        if (is_padded || !(g_ascii_isalnum(*c) || (*c && strchr("+/-_", *c))))
            return false;
        plain[size++] = (char)(*c == '-' ? '+' : *c == '_' ? '/' : *c);
    }
    if (size % 4 == 1)
        return false;
    while (size % 4 != 0)
        plain[size++] = '=';
    plain[size] = '\0';
    if (size > 0)
        g_base64_decode_inplace(plain, &size);
    *bytes = (struct slice){plain, size};
    return true;
}

void arena_reset(struct arena *arena)
{
    if (arena->extra)
        g_slist_free_full(g_steal_pointer(&arena->extra), g_free);
    arena->used = 0;
}

void arena_free(struct arena *arena)
{
    arena_reset(arena);
    g_free(g_steal_pointer(&arena->block));
}
