/* [postgres] */
#pragma once

#include "config/option.h"

struct postgres_config {
    char *url;
    char *replication_url;
    char *password;
};

extern const struct section postgres_section;

/* A new text that is equal for two relays whose URLs show that they share a slot. `slot` is NULL
 * for the default one, which is named after the database. */
char *postgres_slot_address(const struct postgres_config *postgres, const char *slot);
