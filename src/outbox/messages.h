/* Logical messages as outboxes. Each kind has a shape and a made-up table, whose row a message is
 * read into, but no row store. No I/O. */
#pragma once

#include "outbox/outboxes.h"

#define EMIT_OUTBOX "walpost.emit"
#define DEBEZIUM_OUTBOX "walpost.debezium"

/* The columns of walpost.emit's outbox, which are those of the default table. */
enum emit_column {
    EMIT_ID,
    EMIT_AGGREGATETYPE,
    EMIT_AGGREGATEID,
    EMIT_TYPE,
    EMIT_PAYLOAD,
    EMIT_DESTINATION,
    EMIT_HEADERS,
    EMIT_CREATED_AT,
    EMIT_COLUMNS
};

/* Fills outboxes->messages as the configuration says, once the tables are loaded. Fails with
 * ERROR_CONFIG. */
MUST_CHECK bool messages_add(struct outboxes *outboxes, const char *database, struct error *err);
void messages_free(struct outbox *outbox);

/* Whether `name`, which may be NULL, is that of an outbox of messages. */
static inline bool messages_have_name(const char *name)
{
    return g_strcmp0(name, EMIT_OUTBOX) == 0 || g_strcmp0(name, DEBEZIUM_OUTBOX) == 0;
}
