/* [postgres] */
#pragma once

#include "config/option.h"

struct postgres_config {
    char *url;
    char *replication_url;
    char *password;
    char *password_command;
    enum {
        POSTGRES_AUTH_PASSWORD,
        POSTGRES_AUTH_AWS_IAM
    } auth;
    char *aws_region;
};

extern const struct section postgres_section;

/* A new text that is equal for two relays whose URLs show that they share a slot. `slot` is NULL
 * for the default one, which is named after the database. */
char *postgres_slot_address(const struct postgres_config *postgres, const char *slot);
