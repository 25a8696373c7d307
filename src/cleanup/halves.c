#include "cleanup/halves.h"

#include "outbox/names.h"

static bool has_default_relay(const struct config *config, struct db *db)
{
    struct error unseen;
    g_autoptr(PGresult) relay =
        db_query(db, &unseen, "SELECT FROM walpost.relay WHERE slot = $1 AND outbox = $2",
                 names_resolve(config, db->database).slot, config->outbox.table);
    return PQntuples(relay) > 0;
}

unsigned halves_of(const struct config *config, struct db *db)
{
    if (!config_uses_inbox(config))
        return HALF_OUTBOX;
    bool relays = config_is_set(config, "outbox", NULL) || config_is_set(config, "relay", NULL) ||
                  config_is_set(config, "replay", NULL) || (db && has_default_relay(config, db));
    return relays ? HALF_OUTBOX | HALF_INBOX : HALF_INBOX;
}
