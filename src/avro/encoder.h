/* Turns JSON, as applications write it, into Avro's binary encoding. It never drops a field or
 * rounds a number. No I/O. One thread at a time. */
#pragma once

#include "avro/schema.h"

struct avro_encoder;

struct avro_encoder *avro_encoder_new(void);
void avro_encoder_free(struct avro_encoder *encoder);
GUARD_DEFINE(avro_encoder, avro_encoder_free)

/* Appends to `out`. Fails with an ERROR_BAD_EVENT that names the field's path and quotes no value.
 */
MUST_CHECK bool avro_encode(struct avro_encoder *encoder, const struct avro_schema *schema,
                            struct slice json, GString *out, struct error *err);

/* Writes `json`, which came from another version of the schema, as avro_decode() gives it under
 * this one: with its defaults, and without the fields that it lacks. False where it does not fit.
 */
bool avro_rewrite(const struct avro_schema *schema, struct slice json, GString *out);
