/* [registry] */
#pragma once

#include "config/option.h"

#include <stdint.h>

enum schema_format {
    SCHEMA_NONE,
    SCHEMA_AVRO,
    SCHEMA_JSON,
    SCHEMA_PROTOBUF,
};

/* What is done with one part of a record: its key or its value. */
struct registry_part_config {
    enum schema_format format;
    char *subject;
    int64_t version; /* 0 is the latest */
};

struct registry_config {
    char *url; /* NULL where no registry is used */
    char *username, *password, *token, *ca;
    struct registry_part_config key, value;
    char *message;
    char **topics;
    int64_t refresh_ms;
};

extern const struct section registry_section;
