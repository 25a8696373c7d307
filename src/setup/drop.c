#include "setup/drop.h"

#include "db/migration.h"
#include "due/waiting.h"
#include "publish/source_slot.h"
#include "relay/backlog.h"
#include "relay/features.h"
#include "relay/messages.h"
#include "relay/session.h"
#include "setup/messages.h"
#include "setup/publication.h"

#include <stdio.h>

struct peek {
    struct source *source;
    struct publisher *publisher;
    bool found;
};

static bool notice_event(void *peek, const struct event *event G_GNUC_UNUSED,
                         struct record *record G_GNUC_UNUSED)
{
    ((struct peek *)peek)->found = true;
    return false;
}

static bool check_nothing_found(void *pointer, struct error *err)
{
    const struct peek *peek = pointer;
    if (peek->found || publisher_counts(peek->publisher).waiting > 0)
        return FAIL(err, ERROR_OPERATOR, "the slot holds events that are not published");
    return source_slot_tend(peek->source, err);
}

/* Only the slot can tell, since rows may be unmarked or deleted. Nothing is confirmed. */
static bool check_slot_is_empty(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    g_autoptr(GHashTable) suspended = served_suspended(session->db, state, session->outboxes, err);
    if (!suspended)
        return false;
    struct slot_plan slot = {
        .outboxes = session->outboxes,
        .slot = state->name,
        .plugin = state->plugin,
        .publication = state->publication,
        .start_lsn = state->position.done_lsn,
        .stall_timeout_ms = G_MAXINT,
        .suspended = suspended,
    };
    if (!state_now(session->db, &slot.until_lsn, err))
        return false;
    GUARD(source_close)
    struct source *source = source_slot_open(session->replication, session->db, &slot, err);
    if (!source)
        return false;
    source->start = state->position;
    source->settled = NULL;
    struct peek peek = {source};
    struct publisher_plan plan = {.outboxes = session->outboxes,
                                  .dry_run = true,
                                  .choose = notice_event,
                                  .tend = check_nothing_found,
                                  .context = &peek};
    GUARD(publisher_free) struct publisher *publisher = publisher_new(&plan, err);
    peek.publisher = publisher;
    return publisher && publisher_run(publisher, source, err) && check_nothing_found(&peek, err);
}

static bool check_all_published(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    if (!session_load(session, err) || !session_connect(session, err) ||
        !continuity_check(state, &session->history, err))
        return false;
    int64_t older_rows = 0;
    bool has_waiting = false;
    if (!backlog_count(session->db, state->name, &older_rows, err) ||
        !waiting_exists(session->db, state->name, &has_waiting, err))
        return false;
    if (*state->owed || older_rows > 0)
        return FAIL(err, ERROR_OPERATOR, "rows that are older than the slot are not published");
    if (has_waiting)
        return FAIL(err, ERROR_OPERATOR, "events are waiting for their due time");
    return check_slot_is_empty(session, err);
}

static bool await_free_slot(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    for (int tries = 0; state->slot.holder; tries++) {
        if (tries == 20) {
            error_set(err, ERROR_OPERATOR, "slot \"%s\" is in use by process %d", state->name,
                      state->slot.holder);
            return FAIL_HINT(err, "stop the relays first");
        }
        g_usleep(100000);
        if (!session_reread(session, err))
            return false;
    }
    return true;
}

/* The slot is read again once nothing can add to it. Closing walpost.emit any earlier would fail
 * the application's calls for a drop that is refused anyway. */
static bool close_emit(struct session *session, bool force, struct error *err)
{
    struct db *db = session->db;
    const char *slot = session->names.slot;
    struct message_state before;
    if (!messages_read_state(db, slot, &before, err))
        return false;
    if (!before.is_on)
        return true;
    if (!messages_set_emit(db, slot, (struct message_state){0}, err))
        return false;
    g_clear_pointer(&session->replication, db_close);
    if (force || (messages_await_writers(db, err) && session_reread(session, err) &&
                  await_free_slot(session, err) && check_all_published(session, err)))
        return true;
    struct error later;
    if (!messages_set_emit(db, slot, before, &later))
        log_error("walpost.emit stays closed until `walpost init` is run: %s", later.text);
    return false;
}

static bool drop_slots(struct session *session, bool force, struct error *err)
{
    const struct state *state = &session->state;
    if (!state->adopted && !await_free_slot(session, err))
        return false;
    if (!force && !messages_check_none_ignored(session->db, session->config, state->name, err))
        return FAIL_PREFIX(err, "nothing was dropped");
    bool may_drop = force || (await_free_slot(session, err) && check_all_published(session, err));
    if (!may_drop || !close_emit(session, force, err)) {
        if (err->kind != ERROR_TRANSIENT && !state->slot.holder)
            error_hint(err,
                       "publish them with `walpost relay --until now` or `walpost recover`, or "
                       "give them up with --force");
        return FAIL_PREFIX(err, "nothing was dropped");
    }
    g_clear_pointer(&session->replication, db_close);
    if (!state_drop_slot(session->db, session->names.replay_slot, err) ||
        (!state->adopted && !state_drop_slot(session->db, state->name, err)) ||
        !state_delete(session->db, state->name, false, err) ||
        !features_record(session->db, state->name, NULL, err))
        return false;
    printf(state->adopted
               ? "left slot \"%s\", which another tool made; it holds WAL until that tool "
                 "reads or drops it\n"
               : "dropped slot \"%s\" and its replay slot\n",
           state->name);
    return true;
}

bool drop_run(const struct config *config, bool force, struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    bool is_installed = false;
    if (!session || !state_is_installed(session->db, &is_installed, err))
        return false;
    const struct state *state = &session->state;
    bool dropped = false;
    if (is_installed) {
        if (!migration_check(session->db, "relay", "", err) ||
            !state_read(session->db, session->names.slot, &session->state, err) ||
            (state->recorded && !drop_slots(session, force, err)))
            return false;
        const char *publication =
            *state->publication ? state->publication : session->names.publication;
        if (!publication_drop(session->db, publication, &dropped, err))
            return false;
        if (dropped)
            printf("dropped publication \"%s\"\n", publication);
    }
    if (!state->recorded && !dropped)
        printf("nothing to drop: walpost has no slot \"%s\" here\n", session->names.slot);
    return true;
}
