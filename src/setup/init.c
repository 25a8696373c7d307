#include "setup/init.h"

#include "base/text.h"
#include "due/setup.h"
#include "relay/admission.h"
#include "relay/features.h"
#include "relay/joining.h"
#include "relay/messages.h"
#include "relay/preflight.h"
#include "relay/provision.h"
#include "relay/replay_slot.h"
#include "setup/messages.h"
#include "setup/plugin.h"
#include "setup/publication.h"
#include "setup/tables.h"
#include "suggest/suggest.h"

#include <stdio.h>

static bool check_tables(struct session *session, unsigned checks, const char *plugin,
                         struct error *err)
{
    return admission_run(session->db, session->outboxes,
                         (struct admission){checks | OUTBOX_CHECK_ROWS, plugin}, err);
}

/* It fails where a table is not passed on after all, since init is what the relay asks for then. */
static bool check_publication(struct session *session, const char *name, struct error *err)
{
    if (!admission_check_publication(session->db, name, err))
        return false;
    g_autoptr(GArray) findings =
        admission_find_unpublished(session->db, session->outboxes, name, err);
    if (!findings)
        return false;
    if (findings->len > 0)
        *err = g_array_index(findings, struct outbox_finding, 0).what;
    return findings->len == 0;
}

static bool make_publication(struct session *session, const char *name, struct error *err)
{
    int added = 0;
    if (!publication_ensure(session->db, name, session->outboxes, session->state.slot.exists,
                            &added, err) ||
        !check_publication(session, name, err))
        return false;
    if (added > 0 && session->outboxes->is_many)
        printf("added %s to publication \"%s\"\n", count_text(added, "table").text, name);
    else if (added > 0)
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
        printf("the relay will first publish %s\n", count_text(listed, "older row").text);
    return true;
}

static bool make_slot(struct session *session, struct error *err)
{
    const struct config *config = session->config;
    g_autoptr(GString) why = g_string_new(NULL);
    if (!preflight_free_slots(session->db, config->replay.window_ms > 0 ? 2 : 1, err) ||
        !check_tables(session, OUTBOX_CHECK_ROLE, NULL, err))
        return false;
    for (size_t i = 0; i < session->outboxes->count; i++) {
        if (!suggest_check_backfill(session->db, session->outboxes->items[i], err))
            return false;
    }
    const char *plugin = plugin_for_session(session, why, err);
    if (!plugin || !messages_check_plugin(session->db, config, plugin, err))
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
    if (!state_delete(session->db, session->names.slot, true, &ignored))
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
    struct slot slot = session->state.slot;
    if (!check_adoptable(session, err) ||
        !messages_check_plugin(session->db, session->config, slot.plugin, err) ||
        !check_tables(session, OUTBOX_CHECK_ROLE, slot.plugin, err))
        return false;
    const char *publication =
        strcmp(slot.plugin, "pgoutput") == 0 ? session->names.publication : NULL;
    if (publication && !admission_check_publication(session->db, publication, err)) {
        if (strcmp(err->sqlstate, "42704") == 0)
            error_hint(err, "set relay.publication to the one that the other tool reads");
        return false;
    }
    if (publication && !check_publication(session, publication, err))
        return false;
    printf("adopting the slot, which uses %s; older rows are not published\n", slot.plugin);
    return provision_record(session, slot.plugin, publication, BACKFILL_NONE, true, err) &&
           finish_slot(session, err);
}

/* A list that keeps none of the slot's tables is more likely another pipeline's than a wish. */
static bool release_unnamed(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    g_autoptr(PGresult) unnamed = served_unnamed(session->db, state->name, session->outboxes, err);
    bool keeps_any = false;
    if (!unnamed || !served_has_any(session->db, state->name, session->outboxes, &keeps_any, err))
        return false;
    if (PQntuples(unnamed) > 0 && !keeps_any) {
        error_set(err, ERROR_CONFIG,
                  "slot \"%s\" serves %s, and outbox.table names none of those tables", state->name,
                  state->outbox);
        return FAIL_HINT(err, "list them too, or choose another relay.slot and relay.publication");
    }
    for (int row = 0; row < PQntuples(unnamed); row++) {
        if (!joining_release(session->db, state->name, (Oid)db_number(unnamed, row, 0), err))
            return false;
        printf("no longer serving table %s; any events in it that are not published yet stay so\n",
               db_text(unnamed, row, 1));
    }
    return true;
}

static bool keep_slot(struct session *session, bool adopt, struct error *err)
{
    const struct state *state = &session->state;
    if (state->has_many && !release_unnamed(session, err))
        return false;
    if (!session_load(session, err) || !check_tables(session, 0, state->plugin, err))
        return false;
    if (*state->publication && !state->adopted &&
        !make_publication(session, state->publication, err))
        return false;
    if (!session_reread(session, err))
        return false;
    if (!continuity_check(state, &session->history, err)) {
        /* Adopting anew would hide the gap from a deployment that runs this at every start. */
        if (adopt && state->adopted && continuity_is_overtaken(state))
            error_hint(err, "if the other tool has published them, run `walpost drop --force` and "
                            "adopt the slot again; otherwise `walpost recover`");
        return false;
    }
    if (!messages_check_plugin(session->db, session->config, state->plugin, err) ||
        !features_record(session->db, state->name, session->outboxes, err))
        return false;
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
    struct error absent;
    GUARD(outboxes_free)
    struct outboxes *outboxes = outboxes_load(session->db, session->config, &absent);
    if (!outboxes && absent.kind == ERROR_TRANSIENT) {
        *err = absent;
        return false;
    }
    *wanted = outboxes || strcmp(absent.sqlstate, "42P01") != 0;
    if (!*wanted)
        puts("only the inbox is configured, so there is no outbox or slot; `--only outbox` adds "
             "them");
    return true;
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
    if (!outbox)
        return true;
    if (!messages_secure(session, err) || !set_up_slot(session, adopt, err) ||
        !messages_turn_on(session, err))
        return false;
    if (session->outboxes->is_many && config->outbox.layout != LAYOUT_MESSAGES)
        printf("outbox.table stands for %s\n",
               count_text((int64_t)session->outboxes->count, "table").text);
    return state_set_init_role(session->db, session->names.slot, err) &&
           due_setup(session->db, session->names.slot, session->outboxes, err);
}
