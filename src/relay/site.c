#include "relay/site.h"

#include "relay/preflight.h"

struct site *site_open(const struct config *config, struct error *err)
{
    GUARD(site_close) struct site *site = g_new0(struct site, 1);
    site->config = config;
    site->db = db_open(config, DB_DIRECT, err);
    /* A limit set on the role would cut the long jobs short. The client keeps its own. */
    if (!site->db || !db_exec(site->db, err, "SET statement_timeout = 0; SET lock_timeout = 0"))
        return NULL;
    site->db->keep_waiting = db_until_stop;
    site->names = names_resolve(config, site->db->database);
    return g_steal_pointer(&site);
}

void site_close(struct site *site)
{
    g_clear_pointer(&site->replication, db_close);
    g_clear_pointer(&site->db, db_close);
    g_clear_pointer(&site->outbox, outbox_free);
    g_free(site);
}

bool site_connect(struct site *site, struct error *err)
{
    if (!preflight_server(site->db, err))
        return false;
    site->replication = preflight_connect(site->config, err);
    if (!site->replication)
        return false;
    site->replication->keep_waiting = db_until_stop;
    return db_exec(site->replication, err, "SET statement_timeout = 0; SET lock_timeout = 0") &&
           history_read(site->replication, &site->history, err);
}

bool site_reread(struct site *site, struct error *err)
{
    return state_require(site->db, site->names.slot, &site->state, err);
}

bool site_load(struct site *site, struct error *err)
{
    const struct state *state = &site->state;
    if (!site_reread(site, err))
        return false;
    /* As in a copy of the database, which has the original's record. */
    if (state->slot.exists && strcmp(state->slot.database, site->db->database) != 0) {
        error_set(err, ERROR_CONFIG, "slot \"%s\" belongs to another database", state->name);
        return FAIL_HINT(err, "choose another name in relay.slot, and run `walpost init`");
    }
    g_clear_pointer(&site->outbox, outbox_free);
    site->outbox = outbox_load(site->db, site->config, err);
    if (!site->outbox && strcmp(err->sqlstate, "42P01") == 0 && *state->drift) {
        error_set(err, ERROR_OPERATOR, "%s", state->drift);
        return FAIL_HINT(err,
                         "set outbox.table to its new name, or make it again; `walpost recover` "
                         "then heals any gap");
    }
    if (!site->outbox || !continuity_check_config(state, site->outbox, err))
        return false;
    const char *table = site->outbox->table->sql_name;
    /* The same table under a new name. The fingerprint tells whether the slot has followed it. */
    return strcmp(table, state->outbox) == 0 ||
           (db_exec(site->db, err, "UPDATE walpost.relay SET outbox = $2 WHERE slot = $1",
                    state->name, table) &&
            site_reread(site, err));
}
