/* Reads a file in which people deploy a connector or its worker: Kafka Connect's JSON or Java
 * properties, Strimzi's resources in YAML, or Debezium Server's properties. All come out under the
 * names that Kafka Connect uses. */
#pragma once

#include "base/error.h"
#include "base/guard.h"

/* Every table maps strings to strings, owns them, and may be empty. */
struct connect_file {
    GHashTable *settings;
    GHashTable *worker;    /* the worker's settings, where the file tells them apart */
    GHashTable *spellings; /* for messages: the name in the file of a key that was renamed */
    bool is_debezium_server;
};

struct connect_file *connect_file_new(void);
/* Fails with ERROR_CONFIG. */
struct connect_file *connect_file_read(const char *path, struct error *err);
void connect_file_free(struct connect_file *file);
GUARD_DEFINE(connect_file, connect_file_free)

GHashTable *settings_new(void);
/* Copies both strings. A NULL `value` adds nothing. */
void settings_put(GHashTable *settings, const char *key, const char *value);
