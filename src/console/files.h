/* The files of pages/ and openapi.json, built into the binary. */
#pragma once

#include <stddef.h>

struct console_file {
    const char *path, *content_type;
    const unsigned char *data;
    size_t size;
};

/* Ends with {0}. */
extern const struct console_file console_files[];
