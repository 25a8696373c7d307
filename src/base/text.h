/* Small jobs on text: numbers, units, globs, near misses and small files. */
#pragma once

#include "base/error.h"
#include "replication/slice.h"

#include <stdint.h>

/* Returned by value, so `number_text(x).text` can stand in an argument list. */
struct number_text {
    char text[32];
};

struct number_text number_text(int64_t number);
struct count_text {
    char text[80];
};

/* "1 event", "2 events". The plural of `noun` adds an s. */
struct count_text count_text(int64_t count, const char *noun);
/* For people: "1.5 GB", "2h 5m". */
struct number_text size_text(int64_t bytes);
struct number_text duration_text(int64_t ms);

/* A whole number and a unit in any letter case: ms, s, m or min, h, d; B, kB, MB, GB, TB (powers
 * of 1024, as in PostgreSQL). Only 0 needs no unit. */
bool duration_parse(const char *text, int64_t *ms);
bool size_parse(const char *text, int64_t *bytes);

/* Like g_strstrip(), and also for blanks that copied text brings, such as no-break spaces. */
char *text_trim(char *text);

/* Whether one of the NULL-terminated `globs`, with * and ?, matches all of `text`. */
bool globs_match(char *const *globs, struct slice text);

/* Whether `word` looks like a misspelling of `known`; `distance` may be NULL. */
bool text_is_near(const char *word, const char *known, int *distance);

/* Looks for the best "did you mean". Start with {.word = ...} and offer each known word. */
struct suggestion {
    const char *word;
    const char *best; /* NULL while nothing was near */
    int distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *known);

#define TEXT_FILE_MAX_BYTES (1024 * 1024)

/* Reads a UTF-8 file of at most TEXT_FILE_MAX_BYTES, without its BOM and with LF line ends.
 * Fails with ERROR_CONFIG. The caller frees the result. */
char *text_read_file(const char *path, struct error *err);
