/* What the targets share. An input is cut into pieces at each SEPARATOR. */
#pragma once

#include "replication/slice.h"

#include <glib.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define SEPARATOR "\x1e"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The pieces of an input that is UTF-8 without NUL, as walpost's files and PostgreSQL's text are.
 * NULL for any other input, and for one with fewer than `count` pieces. */
static inline char **text_pieces(const uint8_t *data, size_t size, guint count)
{
    if (!g_utf8_validate_len((const char *)data, size, NULL))
        return NULL;
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) pieces = g_strsplit(text, SEPARATOR, (gint)count);
    return g_strv_length(pieces) == count ? g_steal_pointer(&pieces) : NULL;
}

/* Takes the next piece, of any bytes, off `rest`. */
static inline struct slice next_piece(struct slice *rest)
{
    const char *end = memchr(rest->data, *SEPARATOR, rest->size);
    struct slice piece = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    size_t used = piece.size + (end != NULL);
    *rest = (struct slice){rest->data + used, rest->size - used};
    return piece;
}

/* The path of a file in memory that holds the input until the next call. */
static inline const char *as_file(const uint8_t *data, size_t size)
{
    static int fd;
    static char path[32];
    if (!fd) {
        fd = memfd_create("input", 0);
        g_snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    g_assert(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    return path;
}
