/* The schema that Debezium infers when it expands a JSON payload. */
#pragma once

#include "format/pieces.h"

enum schema_type {
    SCHEMA_NULL, /* "bytes" in a schema */
    SCHEMA_BOOL,
    SCHEMA_INT32,
    SCHEMA_INT64,
    SCHEMA_DOUBLE,
    SCHEMA_STRING,
    SCHEMA_ARRAY,
    SCHEMA_OBJECT,
};

struct schema_member {
    struct slice name;
    size_t position;
    struct slice value;    /* the one that it was inferred from */
    struct schema *schema; /* NULL where the member is dropped */
    struct schema_member *next;
};

struct schema {
    enum schema_type type;
    struct schema *item;                /* of an array */
    struct schema_member *first, *last; /* of an object */
    size_t count;
    bool is_merged;    /* from objects that differ, which makes it refuse null */
    GHashTable *index; /* of the members, where they are many */
};

#define SCHEMAS_MAX_MEMBERS 250000

/* Owns the schemas of one payload. Set the first two, and end with schemas_clear(). */
struct schemas {
    const struct debezium_config *config;
    struct arena *arena;
    GSList *indexes;
    size_t member_count;
};
void schemas_clear(struct schemas *schemas);

/* False where Debezium gives up, and where member_count has passed SCHEMAS_MAX_MEMBERS. `*schema`
 * is NULL for a value that it drops. */
bool schema_infer(struct schemas *schemas, struct slice value, struct schema **schema);

enum schema_type schema_type_of(struct slice value);
/* Whether a number has no fraction or exponent and is too large for 64 bits. */
bool is_huge_integer(struct slice number);

/* The member of `object` with that name, or NULL. */
struct schema_member *schema_find(const struct schema *object, struct slice name);

/* Appends the schema, without its closing brace. Stops early once `out` has `most_bytes`. */
void schema_append(const struct schema *schema, const char *name, size_t most_bytes, GString *out);
