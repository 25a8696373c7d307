/* Long lists, read a page at a time. Their rows have the columns `at` (a time), `number` and `ref`
 * (text). None is NULL, and together they tell the rows apart. A page starts after the last row of
 * the one before, so rows that come or go meanwhile shift nothing. */
#pragma once

#include "db/db.h"

struct page {
    const char *cursor; /* the `next` of the page before, or NULL */
    int64_t limit;
    bool is_oldest_first;
};

/* What a cursor says. */
struct page_start {
    char at[64];     /* a SQL expression; empty on the first page */
    char *condition; /* for the rows that follow; the caller frees it */
};

/* Fails with ERROR_CONFIG. */
MUST_CHECK bool page_start_of(const struct page *page, struct page_start *start, struct error *err);

/* Appends ORDER BY and a LIMIT of one more than the page holds. `at` may be any column that sorts
 * as the one of that name. */
void page_append_order(GString *sql, const struct page *page, const char *at);

/* The query of a page selects a row's JSON, and then this. */
#define PAGE_CURSOR "concat_ws(',', at, number, ref)"

/* Adds the members `name` and "next" to an open JSON object. */
void page_put(GString *out, const char *name, const struct page *page, const PGresult *rows);

/* Runs a query in a transaction of its own, so that the server ends it at the time limit. With
 * `by_index`, stale statistics cannot tempt the planner to read a whole table. */
PGresult *page_query(struct db *db, const char *sql, bool by_index, struct error *err);

/* For an action on the number of rows that a person has confirmed. `query` selects a text that
 * tells the rows apart, which `*condition` knows as `column`. That condition is narrowed to the
 * present rows, so that no later one can join them. Fails with ERROR_FAILED where there is none, or
 * more than `most`. */
MUST_CHECK bool page_confirm(struct db *db, const char *query, const char *column, int64_t most,
                             char **condition, struct error *err);
