/* The names of a relay's slots and publication, which by default follow the database's. No I/O. */
#pragma once

#include "config/config.h"

struct names {
    char slot[64];
    char replay_slot[64]; /* trails the slot by replay.window */
    char publication[64];
};

struct names names_resolve(const struct config *config, const char *database);
