#include "relay/replay.h"

#include "base/progress.h"
#include "base/stop.h"
#include "base/text.h"
#include "publish/publisher.h"
#include "publish/source_slot.h"
#include "relay/preflight.h"
#include "relay/replay_rows.h"
#include "relay/session.h"

#include <stdio.h>

struct run {
    struct replay *replay;
    struct session *session;
    GHashTable *tables; /* the set of outboxes that were asked for */
    GHashTable *ids;    /* the set of ids that the rows are filtered by, or NULL */
    bool has_tables;    /* not only messages were asked for */
    char slot[64];
    struct source *source;
    struct publisher *publisher;
    struct progress progress;
};

/* A UUID is the same in either letter case. */
static char *normal_id(struct slice id)
{
    g_autofree char *text = g_strndup(id.data, id.size);
    return g_uuid_string_is_valid(text) ? g_ascii_strdown(text, -1) : g_steal_pointer(&text);
}

static bool has_id(GHashTable *ids, struct slice id)
{
    g_autofree char *normal = normal_id(id);
    return g_hash_table_contains(ids, normal);
}

static void print_field(struct slice text, char end)
{
    for (size_t i = 0; i < text.size; i++)
        (void)putchar(g_ascii_iscntrl(text.data[i]) ? '?' : text.data[i]);
    (void)putchar(end);
}

static bool choose(void *pointer, const struct event *event, struct record *record)
{
    const struct run *run = pointer;
    const struct replay *replay = run->replay;
    if ((replay->tables && !g_hash_table_contains(run->tables, event->outbox)) ||
        (replay->topics && !globs_match(replay->topics, record->topic)) ||
        (replay->types && !globs_match(replay->types, event->type)) ||
        (run->ids && !has_id(run->ids, event->id)))
        return false;
    if (replay->to_topic)
        record->topic = slice_of(replay->to_topic);
    if (!replay->dry_run || replay->is_quiet)
        return true;
    bool is_many = run->session->outboxes->is_many;
    print_field(event->id, '\t');
    print_field(record->topic, '\t');
    print_field(event->type, is_many ? '\t' : '\n');
    if (is_many)
        print_field(slice_of(event->outbox->name), '\n');
    return true;
}

/* A server that shuts down closes the ordinary connection, and then waits for the stream. */
static bool tend(void *pointer, struct error *err)
{
    struct run *run = pointer;
    run->replay->published = publisher_counts(run->publisher).published;
    if (!run->replay->from_wal)
        return true;
    if (!run->replay->is_quiet)
        progress_show(&run->progress, run->replay->published);
    return db_check(run->session->db, err) && source_slot_tend(run->source, err);
}

/* A temporary slot ends with its connection, however this process ends. */
static bool copy_slot(struct run *run, struct slot *copy, struct error *err)
{
    struct session *session = run->session;
    struct slot replay_slot;
    if (!state_read_slot(session->db, session->names.replay_slot, &replay_slot, err))
        return false;
    bool trails = replay_slot.exists && !replay_slot.invalidated;
    if (!trails && (!session->state.slot.exists || session->state.slot.invalidated)) {
        error_set(err, ERROR_FAILED, "no slot is left to replay from");
        return FAIL_HINT(err, "`walpost replay --since` reads the table instead");
    }
    g_snprintf(run->slot, sizeof run->slot, "walpost_replaying_%d",
               PQbackendPID(session->replication->conn));
    g_autofree char *sql =
        g_strdup_printf("SELECT pg_copy_logical_replication_slot('%s', '%s', true)",
                        trails ? session->names.replay_slot : session->names.slot, run->slot);
    if (!preflight_free_slots(session->db, 1, err) || !db_exec(session->replication, err, sql))
        return false;
    return state_read_slot(session->db, run->slot, copy, err);
}

/* What the slot did not pass on to the relay, it does not pass on to a replay either. */
static void note_blindness(const struct state *state, struct replay *replay)
{
    struct error *shortfall = &replay->shortfall;
    if (*state->drift)
        error_set(shortfall, ERROR_FAILED, "the replay may have missed events: %s", state->drift);
    else if (replay->from_lsn < state->blind_before)
        error_set(shortfall, ERROR_FAILED,
                  "the replay may have missed events before %s, where the table or its publication "
                  "had been changed",
                  lsn_text(state->blind_before).text);
    error_hint(shortfall, "`walpost replay --since` reads the table instead");
}

static struct source *open_wal(struct run *run, struct error *err)
{
    struct session *session = run->session;
    const struct replay *replay = run->replay;
    struct slot copy;
    lsn_t now = 0;
    if (!session_connect(session, err) || !preflight_asynchronous(session->db, err) ||
        !state_now(session->db, &now, err) || !copy_slot(run, &copy, err))
        return NULL;
    if (replay->from_lsn > now) {
        error_set(err, ERROR_FAILED, "%s lies in the future: the WAL ends at %s",
                  lsn_text(replay->from_lsn).text, lsn_text(now).text);
        return NULL;
    }
    if (replay->from_lsn < copy.confirmed_lsn) {
        error_set(err, ERROR_FAILED,
                  "cannot replay from %s: the WAL kept for replays reaches back to %s",
                  lsn_text(replay->from_lsn).text, lsn_text(copy.confirmed_lsn).text);
        error_hint(err, "start there, or read the table with --since; replay.window and "
                        "replay.max_wal say how much is kept");
        return NULL;
    }
    if (run->has_tables)
        note_blindness(&session->state, run->replay);
    struct slot_plan plan = {.outboxes = session->outboxes,
                             .slot = run->slot,
                             .plugin = copy.plugin,
                             .publication = session->state.publication,
                             .start_lsn = replay->from_lsn,
                             .until_lsn = replay->to_lsn ? MIN(replay->to_lsn, now) : now,
                             .stall_timeout_ms = G_MAXINT,
                             .columns_may_be_new = session->columns_may_be_new};
    return source_slot_open(session->replication, session->db, &plan, err);
}

static bool run_source(struct run *run, struct source *source, struct error *err)
{
    if (!source)
        return false;
    g_clear_pointer(&run->source, source_close);
    run->source = source;
    struct publisher_plan plan = {.outboxes = run->session->outboxes,
                                  .on_refusal = REFUSAL_IS_LOGGED,
                                  .dry_run = run->replay->dry_run,
                                  .choose = choose,
                                  .tend = tend,
                                  .context = run};
    if (!run->publisher && !(run->publisher = publisher_new(&plan, err)))
        return false;
    return publisher_run(run->publisher, source, err);
}

static bool replay_tables(struct run *run, const GPtrArray *tables, struct error *err)
{
    g_autoptr(GArray) selections = replay_select_rows(run->session->db, run->replay, tables, err);
    if (!selections)
        return false;
    for (guint next = 0; next < selections->len && !stop_requested();) {
        if (!run_source(run, replay_open_rows(run->session->outboxes, selections, &next, err), err))
            return false;
    }
    return true;
}

static void finish(struct run *run)
{
    progress_end(&run->progress);
    if (run->publisher) {
        run->replay->published = publisher_counts(run->publisher).published;
        run->replay->refused = publisher_counts(run->publisher).refused;
        int64_t waiting = publisher_counts(run->publisher).waiting;
        if (waiting > 0)
            log_warning("left out %s that had to wait for a due time, and may have been cancelled; "
                        "`replay --since` reads those that were sent from the table",
                        count_text(waiting, "row").text);
        publisher_free(run->publisher);
    }
    /* Waits until the server has dropped the copy, so that none is seen after a replay. */
    g_clear_pointer(&run->source, source_close);
    g_clear_pointer(&run->session->replication, db_close);
    struct error ignored;
    if (*run->slot && !state_drop_slot(run->session->db, run->slot, &ignored))
        log_debug("%s", ignored.text);
}

bool replay_run(const struct config *config, struct replay *replay, struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    if (!session || !session_load(session, err))
        return false;
    g_autoptr(GPtrArray) tables =
        (replay->from_wal ? replay_choose_streamed : replay_choose_tables)(session->outboxes,
                                                                           replay->tables, err);
    if (!tables)
        return false;
    g_autoptr(GHashTable) table_set = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < tables->len; i++)
        g_hash_table_add(table_set, tables->pdata[i]);
    g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char **id = replay->ids; id && *id; id++)
        g_hash_table_add(ids, normal_id(slice_of(*id)));

    struct run run = {replay, session, table_set, .progress = {.what = "replay"}};
    run.has_tables = ((const struct outbox *)tables->pdata[0])->rows != NULL;
    if (replay->ids && (replay->from_wal || replay->since))
        run.ids = ids;
    bool ok = replay->from_wal ? run_source(&run, open_wal(&run, err), err)
                               : replay_tables(&run, tables, err);
    finish(&run);
    if (ok && stop_requested())
        return FAIL(err, ERROR_FAILED, "stopped after %s",
                    count_text(replay->published, "event").text);
    return ok;
}
