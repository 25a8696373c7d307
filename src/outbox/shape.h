/* Lays [outbox] over a table, which gives an outbox. For src/outbox alone. */
#pragma once

#include "outbox/outbox.h"

/* What the tables of one load share, so that the server is asked each question only once. */
struct shaping {
    struct db *db;
    const struct config *config;
    /* The table whose source is relay.source as it stands. NULL gives that to every table. */
    const char *plain_source_table;
    GHashTable *answers; /* starts as NULL */
};
void shaping_clear(struct shaping *shaping);

/* Takes over `table`. A table that does not fit the options is an ERROR_CONFIG. */
struct outbox *shape_table(struct shaping *shaping, struct table *table, struct error *err);

/* The result of a query that takes one parameter, which lasts until shaping_clear(). */
const PGresult *shaping_ask(struct shaping *shaping, const char *sql, const char *parameter,
                            struct error *err);
/* `text` as PostgreSQL prints it once it is a value of `sql_type`. Where it is none, this fails
 * with ERROR_CONFIG. */
const char *shaping_print(struct shaping *shaping, const char *sql_type, const char *text,
                          struct error *err);

/* Parts of shape_table(), each in the file of its name. */
MUST_CHECK bool shape_append(struct shaping *shaping, struct outbox *outbox, struct error *err);
MUST_CHECK bool shape_status(struct shaping *shaping, struct outbox *outbox, struct error *err);
MUST_CHECK bool shape_times(struct shaping *shaping, struct outbox *outbox, struct error *err);
