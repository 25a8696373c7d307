/* [debezium] laid over a table: which column goes where, under which converter. */
#pragma once

#include "format/debezium/expand.h"
#include "format/debezium/route.h"

#define CONTEXT_HEADER "__debezium.context."

/* Keeps the ids of one table apart from those of another that goes through the same slot. */
#define SOURCE_HEADER "walpost_source"

/* A column and where it goes. */
struct placed {
    struct field field;
    char *name; /* of the header or the envelope's member */
    enum converter converter;
};

/* A field whose `column` is NULL is not configured. */
struct router {
    const struct debezium_config *config;
    const struct table *table;
    struct route *route;
    struct field route_by, partition, timestamp;
    struct placed key, payload;
    GArray *headers; /* of struct placed; the id comes first */
    GArray *members; /* the same, of the envelope, after the payload */
    bool has_envelope;
    int trace_column;
    bool has_joined_id; /* of several columns, which is sent as text and is not in `headers` */
    bool sends_source;
    struct slice inserted_headers; /* a JSON object, or NULL */
    size_t inserted_count;

    /* Scratch space for encoding. */
    GString *scratch, *value;
    struct expansion expansion;
};

/* Fails with ERROR_CONFIG, also on settings under which every row would kill Debezium's task. */
struct router *router_new(const struct config *config, const struct layout *layout,
                          struct error *err);
void router_free(struct router *router);
GUARD_DEFINE(router, router_free)
