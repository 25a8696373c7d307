/* The list in outbox.table: names as in SQL, in which * and ? make a glob. No I/O. */
#pragma once

#include "base/error.h"

struct pattern {
    char *text;   /* as it was written */
    char *schema; /* NULL where none was written */
    char *table;  /* both without their quotes, and in lower case where they had none */
    bool is_glob;
};

/* Returns an array of struct pattern that frees its elements, or fails with ERROR_CONFIG. */
GPtrArray *patterns_parse(const char *text, struct error *err);

/* Whether they can stand for more than one table. */
bool patterns_are_many(const GPtrArray *patterns);

/* A pattern without a schema matches in public. */
bool pattern_matches(const struct pattern *pattern, const char *schema, const char *table);
