/* Array parameters in PostgreSQL's binary form, which spares both halves the escaping of payloads
 * and carries any bytes. No I/O. */
#pragma once

#include "db/table.h"

#include <uuid.h>

/* An empty array of `type`. It is whole after each call. */
GString *array_new(Oid type);
/* Makes `array` such an array again. */
void array_start(GString *array, Oid type);
/* A text or bytea element is its bytes. */
void array_add(GString *array, struct slice element);
void array_add_uuid(GString *array, const uuid_t uuid);
/* For an array of bigint. To the second, a negative number is NULL. */
void array_add_number(GString *array, int64_t number);
void array_add_optional(GString *array, int64_t number);

/* Runs `sql` with those arrays as its parameters. */
PGresult *array_query(struct db *db, const char *sql, GString *const *arrays, int count,
                      struct error *err);
