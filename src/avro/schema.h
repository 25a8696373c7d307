/* Avro schemas, parsed from their JSON. libavro is of no use here, because it drops the defaults
 * and the logical types. No I/O. A parsed schema never changes, so threads may share it. */
#pragma once

#include "base/error.h"
#include "base/guard.h"
#include "replication/slice.h"

/* Of a schema's definitions, and of the values that are encoded or decoded. */
#define AVRO_MAX_DEPTH 100
#define AVRO_MAX_SCHEMA_BYTES (1024 * 1024)
#define AVRO_MAX_PRECISION 1000

enum avro_type {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_RECORD,
    AVRO_ENUM,
    AVRO_FIXED,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
};

/* As Avro prescribes, a logical type that is unknown or invalid counts as none. */
enum avro_logical_type {
    AVRO_PLAIN,
    AVRO_DECIMAL,
    AVRO_UUID,
    AVRO_DATE,
    AVRO_TIME,
    AVRO_TIMESTAMP,
    AVRO_LOCAL_TIMESTAMP,
};

/* A record's field, an enum's symbol (a name alone) or a union's branch (a schema alone). */
struct avro_member {
    struct slice name;
    const struct avro_schema *schema;
    struct slice default_value; /* JSON; NULL where the field has none */
};

struct avro_schema {
    enum avro_type type;
    enum avro_logical_type logical_type;
    int scale;     /* digits after the point: of a decimal, or of a time's seconds */
    int precision; /* of a decimal */
    size_t size;   /* of a fixed */
    const struct avro_schema *items; /* of an array or a map */
    struct avro_member *members;
    size_t member_count;
};

/* Schemas that may refer to each other's named types. */
struct avro_schemas;

struct avro_schemas *avro_schemas_new(void);
void avro_schemas_free(struct avro_schemas *schemas);
GUARD_DEFINE(avro_schemas, avro_schemas_free)

/* Parses `text`, which may use the names of those added before. The result lives as long as
 * `schemas`. Fails with ERROR_BAD_EVENT, after which `schemas` can only be freed. */
const struct avro_schema *avro_schemas_add(struct avro_schemas *schemas, struct slice text,
                                           struct error *err);

/* Such as "long" or "timestamp", for messages. */
const char *avro_type_name(const struct avro_schema *schema);
