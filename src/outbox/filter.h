/* outbox.where: a condition on a row, which means the same here and in SQL. It compares columns
 * with constants, and has IN, BETWEEN, LIKE, IS, AND, OR and NOT. Once bound it never changes. */
#pragma once

#include "outbox/shape.h"

#define FILTER_MAX_BYTES 16384
#define FILTER_MAX_DEPTH 50

/* Reads `text` against the table's columns. No I/O. Fails with ERROR_CONFIG. */
struct filter *filter_parse(const char *text, const struct table *table, struct error *err);
void filter_free(struct filter *filter);
GUARD_DEFINE(filter, filter_free)

/* Has the server read each constant as a value of its column's type. The calls below need it. */
MUST_CHECK bool filter_bind(struct filter *filter, struct shaping *shaping, struct error *err);

/* Whether the condition is true, which is neither false nor NULL. */
bool filter_matches(const struct filter *filter, const struct slice *row);

/* The condition on the alias `o`, for the caller to free. With `marked`, terms on the columns that
 * its marks write count as met. */
char *filter_sql(const struct filter *filter, const struct outbox *marked);

/* Sets `used[i]` for each column that it reads. */
void filter_mark_columns(const struct filter *filter, bool *used);

/* The rest is for filter_*.c. */

enum filter_kind {
    FILTER_AND,
    FILTER_OR,
    FILTER_NOT,
    FILTER_COMPARE,
    FILTER_IN,
    FILTER_LIKE,
    FILTER_IS_NULL,
    FILTER_IS, /* IS TRUE and IS FALSE: like = but never NULL */
};

/* A comparison is the set of orders under which it holds. */
enum {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
};

/* How two values of a column are compared. */
enum filter_values {
    VALUES_NONE,
    VALUES_TEXT,
    VALUES_PADDED_TEXT, /* char(n), whose trailing spaces do not count */
    VALUES_PRINTED,     /* uuid and boolean, which sort as their printed text does */
    VALUES_ENUM,
    VALUES_DECIMAL,
    VALUES_FLOAT,
    VALUES_TIME,
};

struct filter_constant {
    enum {
        CONSTANT_STRING,
        CONSTANT_NUMBER,
        CONSTANT_BOOL
    } kind;
    char *text;           /* as written; once bound, as PostgreSQL prints it */
    const char *sql_type; /* once bound */
};

struct filter {
    enum filter_kind kind;
    GPtrArray *children; /* of AND, OR and NOT; otherwise empty */
    const struct column *column;
    int index;
    enum filter_values values;
    unsigned orders;
    GArray *constants;
};

const char *filter_operator(unsigned orders);
