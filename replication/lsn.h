/* Positions in the write-ahead log, and their text form, such as 16/B374D848. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 0 is no position. */
typedef uint64_t lsn_t;

/* Returned by value, so `lsn_text(x).text` can stand in an argument list. */
struct lsn_text {
    char text[18];
};

struct lsn_text lsn_text(lsn_t lsn);

/* Takes either letter case, and nothing before or after the position. */
bool lsn_parse(const char *text, size_t size, lsn_t *lsn);
