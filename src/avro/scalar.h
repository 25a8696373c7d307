/* Encodes one JSON string, number, boolean or null as Avro. No I/O. */
#pragma once

#include "avro/schema.h"

struct scalar_encoder {
    GString *out;
    GString *text, *bytes; /* scratch space */
    /* The value is from the schema, which writes bytes as code points and may round numbers. */
    bool in_default;
};

/* A JSON string's text, or any other value as it is written. It lasts until the next call. */
struct slice scalar_text(struct scalar_encoder *encoder, struct slice value);

/* `value` is of a JSON type that the schema can take. Returns NULL, or a phrase that says what is
 * wrong with it. */
const char *scalar_encode(struct scalar_encoder *encoder, const struct avro_schema *schema,
                          struct slice value);
