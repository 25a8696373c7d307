/* The properties of the connector's Kafka producer. */
#pragma once

#include "import/draft.h"

struct property {
    enum setting_owner owner;
    const char *key;
};

/* A property can be set in three places. Returns the one that wins, and lists the others as
 * ignored. */
struct property producer_find(struct draft *draft, const char *name);
/* These are draft_take() and draft_take_choice() on that place. */
const char *producer_take(struct draft *draft, const char *name);
const char *producer_take_choice(struct draft *draft, const char *name, const char *map);
