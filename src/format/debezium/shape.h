/* The schema that Debezium infers when it expands a JSON payload. */
#pragma once

#include "format/pieces.h"

enum shape_type {
    SHAPE_NULL, /* "bytes" in a schema */
    SHAPE_BOOL,
    SHAPE_INT32,
    SHAPE_INT64,
    SHAPE_DOUBLE,
    SHAPE_STRING,
    SHAPE_ARRAY,
    SHAPE_OBJECT,
};

struct shape_member {
    struct slice name;
    size_t position;
    struct slice value;  /* the one that it was inferred from */
    struct shape *shape; /* NULL where the member is dropped */
    struct shape_member *next;
};

struct shape {
    enum shape_type type;
    struct shape *item;                /* of an array */
    struct shape_member *first, *last; /* of an object */
    size_t count;
    bool is_merged;    /* from objects that differ, which makes it refuse null */
    GHashTable *index; /* of the members, where they are many */
};

#define SHAPES_MAX_MEMBERS 250000

/* Owns the shapes of one payload. Set the first two, and end with shapes_clear(). */
struct shapes {
    const struct debezium_config *config;
    struct arena *arena;
    GSList *indexes;
    size_t member_count;
};
void shapes_clear(struct shapes *shapes);

/* False where Debezium gives up, and where member_count has passed SHAPES_MAX_MEMBERS. `*shape` is
 * NULL for a value that it drops. */
bool shape_infer(struct shapes *shapes, struct slice value, struct shape **shape);

enum shape_type shape_type_of(struct slice value);
/* Whether a number has no fraction or exponent and is too large for 64 bits. */
bool is_huge_integer(struct slice number);

/* The member of `object` with that name, or NULL. */
struct shape_member *shape_find(const struct shape *object, struct slice name);

/* Appends the schema, without its closing brace. Stops early once `out` has `most_bytes`. */
void shape_append_schema(const struct shape *shape, const char *name, size_t most_bytes,
                         GString *out);
