/* Which halves of walpost a database is to get. */
#pragma once

#include "config/config.h"

enum parts {
    PARTS_AUTO, /* the inbox if it is configured; the outbox unless the inbox is all there is */
    PARTS_OUTBOX,
    PARTS_INBOX,
};

static inline bool parts_have_inbox(enum parts parts, const struct config *config)
{
    return parts == PARTS_AUTO ? config_uses_inbox(config) : parts == PARTS_INBOX;
}

/* As far as the configuration tells. An outbox table that is there already counts too. */
static inline bool parts_have_outbox(enum parts parts, const struct config *config)
{
    return parts == PARTS_AUTO
               ? !config_uses_inbox(config) || config_is_set(config, "outbox", NULL) ||
                     config_is_set(config, "relay", NULL) || config_is_set(config, "replay", NULL)
               : parts == PARTS_OUTBOX;
}
