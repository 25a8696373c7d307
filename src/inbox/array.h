/* Array parameters in PostgreSQL's binary form, which spares both sides the escaping of payloads
 * and carries any bytes. No I/O. */
#pragma once

#include "db/db.h"

/* Makes `array` an empty array of `type`. It is whole after each call. */
void array_start(GString *array, Oid type);
/* A text or bytea element is its bytes. */
void array_add(GString *array, struct slice element);
/* For an array of bigint. A negative number is NULL. */
void array_add_number(GString *array, int64_t number);

/* Runs `sql` with those arrays as its parameters. */
PGresult *array_query(struct db *db, const char *sql, GString *const *arrays, int count,
                      struct error *err);
