/* The option table. It drives the INI file, the environment, --set, the _file twins and the
 * reference page. Each section's rows stand in the file named after it. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Says what C type the option's field has. */
enum option_type {
    OPTION_TEXT,     /* char *, NULL when empty */
    OPTION_LIST,     /* char **, split at commas and line breaks; never NULL */
    OPTION_CHOICE,   /* an enum or int: the index into `choices` */
    OPTION_BOOL,     /* bool */
    OPTION_NUMBER,   /* int64_t */
    OPTION_DURATION, /* int64_t, milliseconds */
    OPTION_SIZE,     /* int64_t, bytes */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of a row. */
struct option {
    const char *key;
    enum option_type type;
    size_t offset;        /* in the section's struct */
    const char *fallback; /* the default, as a user would write it */
    const char *help;
    const char *choices; /* "a|b|c" */
    int64_t least, most; /* bounds of a number, duration or size; most 0 is none */
    bool from_file;      /* has a _file twin */
    bool secret;         /* has one too, and no message or log line shows its value */
};

struct config;

struct section {
    const char *name;
    const char *help;
    const struct option *options; /* ends with {0} */
    /* Checks what spans options, once all sections are read. `values` is this section's struct.
     * May be NULL. */
    bool (*check)(const struct config *config, const void *values, struct error *err);
};

/* Stores `text` in the option's field of `values`. An empty text means the default, except for a
 * text or a list. */
MUST_CHECK bool option_assign(const struct option *option, void *values, const char *text,
                              struct error *err);
void option_clear(const struct option *option, void *values);
