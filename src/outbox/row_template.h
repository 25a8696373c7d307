/* A template over an outbox's columns, with {schema} and {table} beside them. No I/O. */
#pragma once

#include "base/template.h"
#include "db/table.h"

struct row_template;

/* Borrows `table` and `option`. Fails with an ERROR_CONFIG that names `option`. */
struct row_template *row_template_new(const struct table *table, const char *text,
                                      const char *option, struct error *err);
void row_template_free(struct row_template *self);
GUARD_DEFINE(row_template, row_template_free)

/* Whether the text between its fields holds only bytes of `allowed`. */
bool row_template_literals_within(const struct row_template *self, const char *allowed);
/* Sets `used[i]` for each column that it reads. */
void row_template_mark_columns(const struct row_template *self, bool *used);

/* One row as templates see it. `json` has a slice for each column, all NULL at first; it remembers
 * which have passed as JSON, so that several fields check a column once. */
struct row_view {
    const struct slice *row;
    struct slice *json;
    struct arena *arena;
};

enum row_rendering {
    /* A bytea column gives its bytes. A template that is just a column which is NULL, or just a
     * field whose empty fallback is used, gives NULL. */
    RENDER_VALUE,
    /* Columns stay as PostgreSQL prints them, and the result is never NULL. */
    RENDER_NAME,
};

/* Fails with an ERROR_BAD_EVENT that names a field which is missing or cannot be read. The result
 * lasts for as long as the row and the arena. */
MUST_CHECK bool row_template_render(const struct row_template *self, const struct row_view *view,
                                    enum row_rendering rendering, struct slice *out,
                                    struct error *err);
