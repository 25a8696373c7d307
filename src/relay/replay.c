#include "relay/replay.h"

#include "base/progress.h"
#include "base/stop.h"
#include "base/text.h"
#include "db/moment.h"
#include "db/sql.h"
#include "publish/chunks.h"
#include "publish/publisher.h"
#include "publish/source_slot.h"
#include "publish/source_table.h"
#include "relay/preflight.h"
#include "relay/session.h"

#include <stdio.h>

struct run {
    struct replay *replay;
    struct session *session;
    char slot[64];
    struct source *source;
    struct publisher *publisher;
    struct progress progress;
};

static bool has_id(char *const *ids, struct slice id)
{
    for (; *ids; ids++) {
        if (id.size == strlen(*ids) && (slice_is(id, *ids) || g_uuid_string_is_valid(*ids)) &&
            g_ascii_strncasecmp(id.data, *ids, id.size) == 0)
            return true;
    }
    return false;
}

static void print_field(struct slice text, char end)
{
    for (size_t i = 0; i < text.size; i++)
        (void)putchar(g_ascii_iscntrl(text.data[i]) ? '?' : text.data[i]);
    (void)putchar(end);
}

static bool choose(void *pointer, const struct event *event, struct record *record)
{
    const struct replay *replay = ((struct run *)pointer)->replay;
    if ((replay->topics && !globs_match(replay->topics, record->topic)) ||
        (replay->types && !globs_match(replay->types, event->type)) ||
        (replay->ids && (replay->from_wal || replay->since) && !has_id(replay->ids, event->id)))
        return false;
    if (replay->to_topic)
        record->topic = slice_of(replay->to_topic);
    if (replay->dry_run) {
        print_field(event->id, '\t');
        print_field(record->topic, '\t');
        print_field(event->type, '\n');
    }
    return true;
}

/* A server that shuts down closes the ordinary connection, and then waits for the stream. */
static bool tend_stream(void *pointer, struct error *err)
{
    struct run *run = pointer;
    progress_show(&run->progress, publisher_counts(run->publisher).published);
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
    return preflight_free_slots(session->db, 1, err) && db_exec(session->replication, err, sql) &&
           state_read_slot(session->db, run->slot, copy, err);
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
    note_blindness(&session->state, run->replay);
    struct slot_plan plan = {session->outbox,  run->slot,
                             copy.plugin,      session->state.publication,
                             replay->from_lsn, replay->to_lsn ? MIN(replay->to_lsn, now) : now,
                             G_MAXINT};
    return source_slot_open(session->replication, session->db, &plan, err);
}

static bool check_reach(const struct session *session, const char *since, struct error *err)
{
    const char *table = session->outbox->table->sql_name;
    if (session->outbox->after_publish == AFTER_DELETE) {
        error_set(err, ERROR_FAILED, "%s keeps no published row: relay.after_publish is delete",
                  table);
        return FAIL_HINT(err, "`walpost replay --from` reads the WAL instead");
    }
    g_autoptr(PGresult) swept = db_query(
        session->db, err, "SELECT before FROM walpost.swept WHERE outbox = $1 AND before > $2",
        table, since);
    if (!swept || PQntuples(swept) == 0)
        return swept != NULL;
    error_set(err, ERROR_FAILED, "cannot replay since %s: after clean-up, %s reaches back to %s",
              since, table, db_text(swept, 0, 0));
    return FAIL_HINT(err, "start there; cleanup.outbox_retention says how much is kept");
}

static char *rows_by_time(const struct run *run, struct error *err)
{
    struct session *session = run->session;
    const struct outbox *outbox = session->outbox;
    const struct column *time =
        outbox->layout.time < 0 ? NULL : outbox_column(outbox, outbox->layout.time);
    if (!time || (time->type != TYPE_TIMESTAMPTZ && time->type != TYPE_TIMESTAMP &&
                  time->type != TYPE_DATE)) {
        error_set(err, ERROR_CONFIG, "--since needs a timestamp in outbox.time_column");
        return NULL;
    }
    const char *end = run->replay->before ? run->replay->before : "infinity";
    g_autofree char *since = moment_parse(session->db, "--since", run->replay->since, err);
    g_autofree char *before = since ? moment_parse(session->db, "--before", end, err) : NULL;
    if (!before || !check_reach(session, since, err))
        return NULL;
    return g_strdup_printf("o.%1$s >= '%2$s'::timestamptz AND o.%1$s < '%3$s'::timestamptz",
                           time->sql_name, since, before);
}

static char *rows_by_id(const struct run *run, struct error *err)
{
    const struct outbox *outbox = run->session->outbox;
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    const char *table = outbox->table->sql_name;
    g_autoptr(GString) ids = g_string_new("{}");
    for (char **each = run->replay->ids; *each; each++)
        sql_array_add(ids, slice_of(*each));
    g_autofree char *sql =
        g_strdup_printf("SELECT string_agg(given::text, ', ') FROM unnest($1::%s[]) given"
                        " WHERE NOT EXISTS (SELECT FROM %s o WHERE o.%s = given)",
                        id->sql_type, table, id->sql_name);
    g_autoptr(PGresult) absent = db_query(run->session->db, err, sql, ids->str);
    if (!absent) {
        if (g_str_has_prefix(err->sqlstate, "22"))
            err->kind = ERROR_CONFIG;
        error_prefix(err, "--id");
        return NULL;
    }
    if (db_text(absent, 0, 0)) {
        struct error *shortfall = &run->replay->shortfall;
        error_set(shortfall, ERROR_FAILED, "%s has no row with id %s", table,
                  db_text(absent, 0, 0));
        error_hint(shortfall, "add --from LSN to look for a deleted row in the WAL");
    }
    g_autofree char *literal = sql_literal(ids->str);
    return g_strdup_printf("o.%s = ANY (%s::%s[])", id->sql_name, literal, id->sql_type);
}

static struct source *open_table(struct run *run, struct error *err)
{
    const struct outbox *outbox = run->session->outbox;
    g_autofree char *condition = run->replay->since ? rows_by_time(run, err) : rows_by_id(run, err);
    if (!condition)
        return NULL;
    g_autofree char *chunks = chunks_of_outbox(outbox, condition);
    g_autofree char *rows = chunks_rows_query(outbox);
    return source_table_open(&(struct table_plan){outbox, "replay", chunks, rows}, db_until_stop,
                             NULL, err);
}

bool replay_run(const struct config *config, struct replay *replay, struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    if (!session || !session_load(session, err))
        return false;
    struct run run = {replay, session, .progress = {.what = "replay"}};
    GUARD(source_close)
    struct source *source = replay->from_wal ? open_wal(&run, err) : open_table(&run, err);
    struct publisher_plan plan = {session->outbox,
                                  .on_refusal = REFUSAL_IS_LOGGED,
                                  .dry_run = replay->dry_run,
                                  .choose = choose,
                                  .tend = replay->from_wal ? tend_stream : NULL,
                                  .context = &run};
    GUARD(publisher_free) struct publisher *publisher = source ? publisher_new(&plan, err) : NULL;
    if (!publisher)
        return false;
    run.source = source;
    run.publisher = publisher;
    bool ok = publisher_run(publisher, source, err);
    progress_end(&run.progress);
    replay->published = publisher_counts(publisher).published;
    replay->refused = publisher_counts(publisher).refused;

    /* Waits until the server has dropped the copy, so that none is seen after a replay. */
    g_clear_pointer(&session->replication, db_close);
    struct error ignored;
    if (*run.slot && !state_drop_slot(session->db, run.slot, &ignored))
        log_debug("%s", ignored.text);
    return ok && (!stop_requested() || FAIL(err, ERROR_FAILED, "stopped after %s events",
                                            number_text(replay->published).text));
}
