/* Avro's dates, times and timestamps as ISO 8601 text. No I/O. */
#pragma once

#include "avro/schema.h"

#include <stdint.h>

/* Returns NULL, or a phrase that says what is wrong with the text. */
const char *avro_time_read(struct slice text, const struct avro_schema *schema, int64_t *value);

/* Appends a JSON string. False, with nothing appended, where no such text stands for the value: for
 * a year outside 1 to 9999, or a time outside the day. */
bool avro_time_append(GString *out, const struct avro_schema *schema, int64_t value);
