/* Reads schemas from a registry that speaks Confluent's API. Each request blocks for a few seconds
 * at most. One thread at a time.
 *
 * A call fails with ERROR_BAD_EVENT where the registry says that it has no such schema, or gives
 * one that cannot be read. Anything else, a refused login included, is ERROR_TRANSIENT. */
#pragma once

#include "avro/schema.h"
#include "config/config.h"

struct registered_schema {
    int32_t id;
    int64_t version; /* 0 where it was found by its id */
    enum schema_format format;
    char *text;
    const struct avro_schema *avro; /* NULL for the other formats */
    struct avro_schemas *avro_owner;
};

void registered_schema_free(struct registered_schema *schema);
GUARD_DEFINE(registered_schema, registered_schema_free)

struct registry_client;

/* Borrows `config`. It connects at the first request. */
struct registry_client *registry_client_new(const struct config *config);
void registry_client_free(struct registry_client *client);
GUARD_DEFINE(registry_client, registry_client_free)

/* A `version` of 0 is the latest. A schema of another `format` is an ERROR_BAD_EVENT. */
struct registered_schema *registry_fetch_subject(struct registry_client *client,
                                                 const char *subject, int64_t version,
                                                 enum schema_format format, struct error *err);
struct registered_schema *registry_fetch_id(struct registry_client *client, int32_t id,
                                            struct error *err);
