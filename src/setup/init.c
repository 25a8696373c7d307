#include "setup/init.h"

#include "base/text.h"
#include "relay/preflight.h"
#include "relay/provision.h"
#include "relay/trail.h"
#include "setup/plugin.h"
#include "setup/publication.h"
#include "setup/tables.h"

#include <stdio.h>

static bool make_publication(struct site *site, const char *name, struct error *err)
{
    bool changed = false;
    if (!publication_ensure(site->db, name, site->outbox->table, &changed, err))
        return false;
    if (changed)
        printf("publication \"%s\" now passes on the table's inserts\n", name);
    return true;
}

static bool finish_slot(struct site *site, struct error *err)
{
    int64_t listed = 0;
    if (!provision_slot(site, &listed, err))
        return false;
    printf("slot \"%s\" is ready at %s\n", site->state.name,
           lsn_text(site->state.position.done_lsn).text);
    if (listed > 0)
        printf("the relay will first publish %s older rows\n", number_text(listed).text);
    return true;
}

static bool make_slot(struct site *site, struct error *err)
{
    const struct config *config = site->config;
    g_autoptr(GString) why = g_string_new(NULL);
    if (!preflight_free_slots(site->db, config->replay.window_ms > 0 ? 2 : 1, err) ||
        !preflight_privileges(site->db, site->outbox, err))
        return false;
    const char *plugin = plugin_choose(site, site->outbox->table, why, err);
    if (!plugin)
        return false;
    printf("using %s: %s\n", plugin, why->str);
    /* A slot cannot read a publication that is younger than it. */
    const char *publication = strcmp(plugin, "pgoutput") == 0 ? site->names.publication : NULL;
    if ((publication && !make_publication(site, publication, err)) ||
        !provision_record(site, plugin, publication, config->relay.backfill, false, err))
        return false;
    if (finish_slot(site, err))
        return true;
    struct error ignored;
    if (!db_exec(site->db, &ignored,
                 "DELETE FROM walpost.relay WHERE slot = $1 AND owed IS NOT NULL",
                 site->names.slot))
        log_debug("%s", ignored.text);
    return false;
}

static bool check_adoptable(const struct site *site, struct error *err)
{
    const struct slot *slot = &site->state.slot;
    const char *name = site->names.slot;
    enum plugin_choice wanted = site->config->relay.plugin;
    if (!slot->exists) {
        error_set(err, ERROR_CONFIG, "there is no slot \"%s\" to adopt", name);
        return FAIL_HINT(err, "set relay.slot to the other tool's slot");
    }
    bool is_wal2json = strcmp(slot->plugin, "wal2json") == 0;
    if (!is_wal2json && strcmp(slot->plugin, "pgoutput") != 0)
        return FAIL(err, ERROR_OPERATOR, "slot \"%s\" uses %s, not wal2json or pgoutput", name,
                    slot->plugin);
    if (wanted != PLUGIN_AUTO && is_wal2json != (wanted == PLUGIN_WAL2JSON))
        return FAIL(err, ERROR_CONFIG, "slot \"%s\" uses %s, which relay.plugin contradicts", name,
                    slot->plugin);
    if (slot->invalidated)
        return FAIL(err, ERROR_OPERATOR, "the server has invalidated slot \"%s\"", name);
    if (!slot->holder)
        return true;
    error_set(err, ERROR_OPERATOR, "slot \"%s\" is in use by process %d", name, slot->holder);
    return FAIL_HINT(err, "stop the other tool first");
}

static bool adopt_slot(struct site *site, struct error *err)
{
    const struct table *table = site->outbox->table;
    struct slot slot = site->state.slot;
    if (!check_adoptable(site, err) || !preflight_table(site->db, table, slot.plugin, err) ||
        !preflight_privileges(site->db, site->outbox, err))
        return false;
    const char *publication = strcmp(slot.plugin, "pgoutput") == 0 ? site->names.publication : NULL;
    if (publication && !preflight_publication(site->db, table, publication, err)) {
        if (strstr(err->hint, "walpost init"))
            error_hint(err, "set relay.publication to the one that the other tool reads");
        return false;
    }
    printf("adopting the slot, which uses %s; older rows are not published\n", slot.plugin);
    return provision_record(site, slot.plugin, publication, BACKFILL_NONE, true, err) &&
           finish_slot(site, err);
}

static bool keep_slot(struct site *site, bool adopt, struct error *err)
{
    const struct state *state = &site->state;
    if (!site_load(site, err) ||
        (*state->publication && !state->adopted &&
         !make_publication(site, state->publication, err)) ||
        !site_reread(site, err))
        return false;
    /* Adopting anew would hide the gap from a deployment that runs this at every start. */
    if (!continuity_check(state, &site->history, err))
        return adopt && state->adopted && continuity_is_overtaken(state) &&
               FAIL_HINT(err,
                         "if the other tool has published them, run `walpost drop --force` and "
                         "adopt the slot again; otherwise `walpost recover`");
    if (*state->owed)
        return finish_slot(site, err);
    printf("slot \"%s\" is in place, and uses %s\n", state->name, state->plugin);
    return trail_ensure(site->db, site->config, &site->names, err);
}

static bool set_up_slot(struct site *site, bool adopt, struct error *err)
{
    const struct state *state = &site->state;
    if (!provision_lock(site, err) || !state_read(site->db, site->names.slot, &site->state, err))
        return false;
    if (state->slot.exists && strcmp(state->slot.database, site->db->database) != 0) {
        error_set(err, ERROR_CONFIG, "slot \"%s\" belongs to %s%s", state->name,
                  *state->slot.database ? "database " : "a standby", state->slot.database);
        return FAIL_HINT(err, "choose another name in relay.slot");
    }
    if (state->recorded)
        return keep_slot(site, adopt, err);
    if (adopt)
        return adopt_slot(site, err);
    if (!state->slot.exists)
        return make_slot(site, err);
    error_set(err, ERROR_OPERATOR, "slot \"%s\" exists, but walpost did not make it", state->name);
    return FAIL_HINT(err, "`walpost init --adopt` goes on from where it stands; or choose another "
                          "name in relay.slot");
}

static bool wants_outbox(struct site *site, enum parts parts, bool *wanted, struct error *err)
{
    *wanted = parts_have_outbox(parts, site->config);
    if (*wanted || parts != PARTS_AUTO)
        return true;
    g_autoptr(PGresult) found =
        db_query(site->db, err, "SELECT to_regclass($1)", site->config->outbox.table);
    *wanted = found && db_text(found, 0, 0);
    if (found && !*wanted)
        puts("only the inbox is configured, so there is no outbox or slot; `--only outbox` adds "
             "them");
    return found != NULL;
}

bool init_run(const struct config *config, enum parts parts, bool adopt, struct error *err)
{
    GUARD(site_close) struct site *site = site_open(config, err);
    bool outbox = false;
    if (!site || !wants_outbox(site, parts, &outbox, err))
        return false;
    if (outbox && (!site_connect(site, err) || !preflight_asynchronous(site->db, err) ||
                   !tables_make_outbox(site, err)))
        return false;
    if (parts_have_inbox(parts, config) && !tables_make_inbox(site->db, config, err))
        return false;
    return !outbox || set_up_slot(site, adopt, err);
}
