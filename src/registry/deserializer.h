/* Takes Confluent's framing off a record's key and value, and turns Avro into JSON by the writer's
 * schema. It caches each schema by its id. One thread at a time. */
#pragma once

#include "avro/schema.h"
#include "format/format.h"

struct deserializer;

/* Borrows `config`. NULL where that has no registry. */
struct deserializer *deserializer_new(const struct config *config);
void deserializer_free(struct deserializer *self);
GUARD_DEFINE(deserializer, deserializer_free)

/* Changes `record`, with bytes from `arena`. What has no framing stays as it is. `*avro` is the
 * schema of an Avro value, else NULL, and lives as long as the deserializer. Fails with
 * ERROR_BAD_EVENT, or with ERROR_TRANSIENT while the registry is away. */
MUST_CHECK bool deserializer_decode(struct deserializer *self, struct record *record,
                                    const struct avro_schema **avro, struct arena *arena,
                                    struct error *err);
