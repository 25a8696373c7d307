#include "setup/init.h"

#include "base/text.h"
#include "relay/preflight.h"
#include "relay/provision.h"
#include "relay/replay_slot.h"
#include "setup/plugin.h"
#include "setup/publication.h"
#include "setup/tables.h"

#include <stdio.h>

static bool make_publication(struct session *session, const char *name, struct error *err)
{
    bool changed = false;
    if (!publication_ensure(session->db, name, session->outbox->table, &changed, err))
        return false;
    if (changed)
        printf("publication \"%s\" now passes on the table's inserts\n", name);
    return true;
}

static bool finish_slot(struct session *session, struct error *err)
{
    int64_t listed = 0;
    if (!provision_slot(session, &listed, err))
        return false;
    printf("slot \"%s\" is ready at %s\n", session->state.name,
           lsn_text(session->state.position.done_lsn).text);
    if (listed > 0)
        printf("the relay will first publish %s older rows\n", number_text(listed).text);
    return true;
}

static bool make_slot(struct session *session, struct error *err)
{
    const struct config *config = session->config;
    g_autoptr(GString) why = g_string_new(NULL);
    if (!preflight_free_slots(session->db, config->replay.window_ms > 0 ? 2 : 1, err) ||
        !preflight_privileges(session->db, session->outbox, err))
        return false;
    const char *plugin = plugin_choose(session, session->outbox->table, why, err);
    if (!plugin)
        return false;
    printf("using %s: %s\n", plugin, why->str);
    /* A slot cannot read a publication that is younger than it. */
    const char *publication = strcmp(plugin, "pgoutput") == 0 ? session->names.publication : NULL;
    if ((publication && !make_publication(session, publication, err)) ||
        !provision_record(session, plugin, publication, config->relay.backfill, false, err))
        return false;
    if (finish_slot(session, err))
        return true;
    struct error ignored;
    if (!db_exec(session->db, &ignored,
                 "DELETE FROM walpost.relay WHERE slot = $1 AND owed IS NOT NULL",
                 session->names.slot))
        log_debug("%s", ignored.text);
    return false;
}

static bool check_adoptable(const struct session *session, struct error *err)
{
    const struct slot *slot = &session->state.slot;
    const char *name = session->names.slot;
    enum plugin_choice wanted = session->config->relay.plugin;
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

static bool adopt_slot(struct session *session, struct error *err)
{
    const struct table *table = session->outbox->table;
    struct slot slot = session->state.slot;
    if (!check_adoptable(session, err) || !preflight_table(session->db, table, slot.plugin, err) ||
        !preflight_privileges(session->db, session->outbox, err))
        return false;
    const char *publication =
        strcmp(slot.plugin, "pgoutput") == 0 ? session->names.publication : NULL;
    if (publication && !preflight_publication(session->db, table, publication, err)) {
        if (strstr(err->hint, "walpost init"))
            error_hint(err, "set relay.publication to the one that the other tool reads");
        return false;
    }
    printf("adopting the slot, which uses %s; older rows are not published\n", slot.plugin);
    return provision_record(session, slot.plugin, publication, BACKFILL_NONE, true, err) &&
           finish_slot(session, err);
}

static bool keep_slot(struct session *session, bool adopt, struct error *err)
{
    const struct state *state = &session->state;
    if (!session_load(session, err) ||
        (*state->publication && !state->adopted &&
         !make_publication(session, state->publication, err)) ||
        !session_reread(session, err))
        return false;
    /* Adopting anew would hide the gap from a deployment that runs this at every start. */
    if (!continuity_check(state, &session->history, err))
        return adopt && state->adopted && continuity_is_overtaken(state) &&
               FAIL_HINT(err,
                         "if the other tool has published them, run `walpost drop --force` and "
                         "adopt the slot again; otherwise `walpost recover`");
    if (*state->owed)
        return finish_slot(session, err);
    printf("slot \"%s\" is in place, and uses %s\n", state->name, state->plugin);
    return replay_slot_ensure(session->db, session->config, &session->names, err);
}

static bool set_up_slot(struct session *session, bool adopt, struct error *err)
{
    const struct state *state = &session->state;
    if (!provision_lock(session, err) ||
        !state_read(session->db, session->names.slot, &session->state, err))
        return false;
    if (state->slot.exists && strcmp(state->slot.database, session->db->database) != 0) {
        error_set(err, ERROR_CONFIG, "slot \"%s\" belongs to %s%s", state->name,
                  *state->slot.database ? "database " : "a standby", state->slot.database);
        return FAIL_HINT(err, "choose another name in relay.slot");
    }
    if (state->recorded)
        return keep_slot(session, adopt, err);
    if (adopt)
        return adopt_slot(session, err);
    if (!state->slot.exists)
        return make_slot(session, err);
    error_set(err, ERROR_OPERATOR, "slot \"%s\" exists, but walpost did not make it", state->name);
    return FAIL_HINT(err, "`walpost init --adopt` goes on from where it stands; or choose another "
                          "name in relay.slot");
}

static bool wants_outbox(struct session *session, enum parts parts, bool *wanted, struct error *err)
{
    *wanted = parts_have_outbox(parts, session->config);
    if (*wanted || parts != PARTS_AUTO)
        return true;
    g_autoptr(PGresult) found =
        db_query(session->db, err, "SELECT to_regclass($1)", session->config->outbox.table);
    *wanted = found && db_text(found, 0, 0);
    if (found && !*wanted)
        puts("only the inbox is configured, so there is no outbox or slot; `--only outbox` adds "
             "them");
    return found != NULL;
}

bool init_run(const struct config *config, enum parts parts, bool adopt, struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    bool outbox = false;
    if (!session || !wants_outbox(session, parts, &outbox, err))
        return false;
    if (outbox && (!session_connect(session, err) || !preflight_asynchronous(session->db, err) ||
                   !tables_make_outbox(session, err)))
        return false;
    if (parts_have_inbox(parts, config) && !tables_make_inbox(session->db, config, err))
        return false;
    return !outbox || set_up_slot(session, adopt, err);
}
