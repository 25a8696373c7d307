/* What the relay's record says about messages, and what they need of the server. Once a slot
 * carries messages it does so until it is dropped, since nobody can know that the WAL holds no
 * more. */
#pragma once

#include "db/db.h"

/* The forms of walpost.emit, as a list for GRANT. */
#define EMIT_FUNCTIONS                                                                             \
    "walpost.emit(text, text, text, text, text, jsonb, text),\n"                                   \
    "    walpost.emit(text, text, walpost.text_payload, text, anycompatible, jsonb, text),\n"      \
    "    walpost.emit(text, text, jsonb, text, anycompatible, jsonb, text)"

struct message_state {
    bool is_on;        /* the slot carries messages */
    bool has_debezium; /* also those of debezium.message_prefix */
    bool takes_emit;   /* walpost.emit can write to it */
    bool is_default;   /* and does so in a call that names no slot */
};

MUST_CHECK bool messages_read_state(struct db *db, const char *slot, struct message_state *state,
                                    struct error *err);

/* Each check changes nothing, and fails with an ERROR_OPERATOR whose hint is the fix. */

/* That the configuration ignores none of the messages that the slot carries. */
MUST_CHECK bool messages_check_none_ignored(struct db *db, const struct config *config,
                                            const char *slot, struct error *err);
/* These three pass where the configuration has no messages. */
MUST_CHECK bool messages_check_plugin(const struct db *db, const struct config *config,
                                      const char *plugin, struct error *err);
/* That walpost.emit may write messages, and that not every role may. */
MUST_CHECK bool messages_check_rights(struct db *db, const struct config *config,
                                      struct error *err);
/* That, and that `init` has turned them on. */
MUST_CHECK bool messages_check_ready(struct db *db, const struct config *config, const char *slot,
                                     struct error *err);

/* The statements that messages_check_rights() asks for, in one row that is NULL for none. */
PGresult *messages_find_rights(struct db *db, const struct config *config, struct error *err);

/* A new statement that turns messages on for a slot that exists, and lets walpost.emit write to it.
 */
char *messages_turn_on_sql(const struct config *config, const char *slot);

/* Tells the fence that this epoch's relay reads them. It runs in the transaction that takes the
 * slot, before the position is read. */
MUST_CHECK bool messages_take_over(struct db *db, const struct config *config, const char *slot,
                                   struct error *err);

/* Opens or closes walpost.emit for the slot, as `state` says. */
MUST_CHECK bool messages_set_emit(struct db *db, const char *slot, struct message_state state,
                                  struct error *err);
