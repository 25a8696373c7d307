/* Numbers between JSON's text and Avro's types, with all their digits. No I/O.
 *
 * The calls that read text return NULL, or a phrase that says what is wrong with the value. */
#pragma once

#include "avro/schema.h"

#include <stdint.h>

const char *number_read_integer(struct slice text, int64_t least, int64_t most, int64_t *value);

/* It refuses a number that would not read the same if it were printed again, such as 16777217 for
 * a float, unless `may_round`. It also takes NaN, Infinity and -Infinity. */
const char *number_read_real(struct slice text, bool is_float, bool may_round, double *value);
/* Appends JSON: the shortest number that reads back the same, or one of those three as a string. */
void number_append_real(GString *out, double value, bool is_float);

/* Appends the unscaled value in two's complement, in as few bytes as the schema allows. */
const char *number_read_decimal(struct slice text, const struct avro_schema *schema, GString *out);
/* The reverse. False where `bytes` are none, or more than any precision takes. */
bool number_append_decimal(GString *out, struct slice bytes, int scale);
