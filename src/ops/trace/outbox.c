#include "base/clock.h"
#include "db/sql.h"
#include "due/scheduled.h"
#include "due/waiting.h"
#include "ops/events/lookup.h"
#include "ops/page.h"
#include "ops/rows.h"
#include "ops/trace/tables.h"
#include "outbox/row_store.h"
#include "parked/discarded.h"
#include "parked/parked.h"
#include "relay/state.h"
#include "replication/timestamp.h"

const char *tables_name(struct story *story, const struct db *db, const char *table)
{
    return story_text(story, "%s:%s/%s/%s", PQhost(db->conn), PQport(db->conn), db->database,
                      table);
}

int64_t tables_time(const PGresult *rows, int row, int column)
{
    int64_t time_us = 0;
    struct slice text = db_slice(rows, row, column);
    return text.data && timestamp_parse(text, &time_us) ? time_us : 0;
}

/* Ends a step that waits for the relay with how the relay is. */
static bool add_relay_wait(const struct events *events, struct story *story, struct step step,
                           const char *opening, struct error *err)
{
    g_autoptr(PGresult) relay = db_query(
        events->db, err,
        "SELECT active, gap IS NOT NULL, done_time, owed IS NOT NULL"
        " OR EXISTS (SELECT FROM walpost.backlog b WHERE b.slot = r.slot) FROM walpost.relay r"
        " JOIN pg_replication_slots ON slot_name = r.slot WHERE r.slot = $1",
        events->names.slot);
    if (!relay)
        return false;
    const char *how = NULL;
    const char *command = "status";
    if (PQntuples(relay) == 0) {
        how = "has no slot";
    } else if (db_bool(relay, 0, 1)) {
        how = "has stopped at a gap";
    } else if (!db_bool(relay, 0, 0)) {
        how = "is not running";
        command = "run";
    } else if (db_bool(relay, 0, 3)) {
        how = "is publishing older rows first";
    } else {
        how = story_text(story, "has settled the commits up to %s",
                         story_from_now(story, tables_time(relay, 0, 2)));
    }
    step.outcome = OUTCOME_WAITING;
    step.state = STORY_PENDING;
    step.waits_for = "relay";
    step.hint = story_text(story, "%s %s", story_command(story, events->config, "%s", command),
                           g_str_equal(command, "run") ? "starts it" : "tells more");
    story_add(story, step, "%s the relay, which %s", opening, how);
    return true;
}

static bool tell_scheduled(const struct events *events, struct story *story, struct error *err)
{
    enum {
        OUTBOX,
        NAME,
        CREATED,
        DELIVER,
        DUE,
        IS_DUE,
        REASON,
        PAYLOAD,
        BYTES,
        HEADERS
    };
    if (!g_uuid_string_is_valid(story->id))
        return true;
    g_autofree char *listing = scheduled_listing(events->names.slot);
    g_autofree char *sql = g_strdup_printf(
        "SELECT outbox, name, created_at, deliver_at, due_at, due_at <= now(), reason,"
        " left(payload, %d), octet_length(payload), headers FROM (%s) s WHERE id = '%s'",
        STORY_PAYLOAD_BYTES, listing, story->id);
    g_autoptr(PGresult) row = page_query(events->db, sql, true, err);
    if (!row || PQntuples(row) == 0)
        return row != NULL;
    story_learn_payload(story, db_slice(row, 0, PAYLOAD), db_number(row, 0, BYTES));
    story_learn(story, &story->headers, db_slice(row, 0, HEADERS));
    const struct config *config = events->config;
    const char *name = db_text(row, 0, NAME);
    struct step step = {STAGE_SCHEDULED, OUTCOME_OK, tables_time(row, 0, CREATED),
                        .pipeline = config->pipeline, .table = db_text(row, 0, OUTBOX)};
    story_add(story, step, "scheduled for %.19s UTC%s", db_text(row, 0, DELIVER),
              name ? story_text(story, ", as \"%s\"", name) : "");

    step.time_us = 0;
    step.scheduled = story->id;
    step.error = db_text(row, 0, REASON);
    if (db_bool(row, 0, IS_DUE))
        return add_relay_wait(events, story, step, "is due, and waits for", err);
    step.outcome = OUTCOME_WAITING;
    step.state = step.error ? STORY_RETRYING : STORY_SCHEDULED;
    step.waits_for = step.error ? "retry" : "time";
    step.until_us = tables_time(row, 0, DUE);
    step.hint = story_text(story, "%s delivers it now, and `cancel` withdraws it",
                           story_command(story, config, "events retry %s", story->id));
    story_add(story, step, "%s, %s",
              step.error ? "was refused by its outbox, and waits for another try"
                         : "waits for its time",
              story_from_now(story, step.until_us));
    return true;
}

/* The same id in another outbox is another event, unless it is a UUID. */
static bool is_own_letter(const struct events *events, const struct story *story, const char *table)
{
    const struct outbox *outbox = table ? outboxes_by_name(events->outboxes, table) : NULL;
    return !outbox || !story->source || g_uuid_string_is_valid(story->id) ||
           g_str_equal(outbox->source, story->source);
}

static bool tell_parked(const struct events *events, struct story *story, bool *is_parked,
                        struct error *err)
{
    enum {
        REF,
        OUTBOX,
        PARKED,
        REASON,
        PAYLOAD,
        BYTES
    };
    const struct config *config = events->config;
    g_autofree char *parked = parked_query(events->names.slot);
    g_autofree char *id = sql_literal(story->id);
    g_autofree char *column = sql_literal(config->outbox.payload_column);
    g_autofree char *sql =
        g_strdup_printf("SELECT 'number-' || number, outbox, parked_at, reason, left(payload, %d),"
                        " octet_length(payload) FROM (%s) p, LATERAL (SELECT event -> 'row' ->> "
                        "%s::text) c (payload)"
                        " WHERE event_id = %s ORDER BY number DESC LIMIT 10",
                        STORY_PAYLOAD_BYTES, parked, column, id);
    g_autoptr(PGresult) rows = page_query(events->db, sql, true, err);
    for (int row = 0; rows && row < PQntuples(rows); row++) {
        const char *ref = db_text(rows, row, REF);
        if (!is_own_letter(events, story, db_text(rows, row, OUTBOX)))
            continue;
        *is_parked = true;
        story_learn_payload(story, db_slice(rows, row, PAYLOAD), db_number(rows, row, BYTES));
        struct step step = {STAGE_RELAY,
                            OUTCOME_FAILED,
                            tables_time(rows, row, PARKED),
                            STORY_DEAD,
                            .pipeline = config->pipeline,
                            .table = db_text(rows, row, OUTBOX),
                            .error = db_text(rows, row, REASON),
                            .dead_letter = ref};
        step.hint = story_text(story, "mend the cause, then run %s",
                               story_command(story, config, "dead retry %s", ref));
        story_add(story, step, "parked by the relay as a dead letter");
    }
    return rows != NULL;
}

static void learn_row(void *context, const struct audited_row *row)
{
    struct story *story = context;
    const struct event *event = &row->event;
    story_learn(story, &story->source, event->source);
    story_learn(story, &story->type, event->type);
    story_learn(story, &story->key, event->key);
    story_learn(story, &story->topic, row->record.topic);
    story_learn_payload(story, event->payload, (int64_t)event->payload.size);
    if (!row->encodes)
        return;
    story_learn_headers(story, row->record.headers, row->record.header_count);
    struct slice key = row->record.key;
    if (key.data && row->outbox->config->registry.key.format == SCHEMA_NONE)
        story->record_key = (struct slice){
            g_string_chunk_insert_len(story->texts, key.data, (gssize)key.size), key.size};
}

enum {
    WRITTEN_AT,
    DUE_AT,
    SENT_AT,
    IS_EVENT,
    IS_EARLY,
    IS_WAITING,
    IS_SENT,
    IS_FAILED,
    IS_SKIPPED,
    IS_DISCARDED,
    IS_PASSED,
};

static PGresult *read_state(const struct events *events, const struct outbox *outbox,
                            const char *has_id, struct error *err)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *is_waiting = waiting_condition(outbox);
    g_autofree char *is_discarded = discarded_holds_row(outbox);
    g_autofree char *is_passed = state_passed_condition(events->names.slot);
    g_autofree char *sql = g_strdup_printf(
        "SELECT %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s FROM %s o WHERE %s LIMIT 1",
        rows->time ? rows->time : "NULL", rows->due ? rows->due : "NULL",
        rows->sent_at ? rows->sent_at : "NULL", rows->is_event, rows->is_waiting, is_waiting,
        rows->is_sent, rows->is_failed, rows->is_skipped, is_discarded, is_passed, outbox->name,
        has_id);
    return page_query(events->db, sql, true, err);
}

/* For a row that is neither marked nor parked. */
static bool tell_unmarked(const struct events *events, const struct outbox *outbox,
                          const PGresult *row, struct story *story, struct error *err)
{
    const struct config *config = events->config;
    struct step step = {STAGE_RELAY, .pipeline = config->pipeline, .is_provisional = true};
    if (db_bool(row, 0, IS_EARLY)) {
        step.outcome = OUTCOME_WAITING;
        step.state = STORY_SCHEDULED;
        step.waits_for = "time";
        step.until_us = tables_time(row, 0, DUE_AT);
        step.hint = "the application can change or delete the row";
        story_add(story, step, "waits for its time, %s", story_from_now(story, step.until_us));
        return true;
    }
    bool is_kept = !outbox_knows_pending(outbox);
    story->may_be_unsent = db_bool(row, 0, IS_WAITING) || !db_bool(row, 0, IS_PASSED);
    if (story->may_be_unsent)
        return add_relay_wait(
            events, story, step,
            is_kept ? "is not known to be published, and may wait for" : "waits for", err);
    step.outcome = OUTCOME_UNKNOWN;
    step.hint = story_replay_hint(story, config);
    story_add(story, step, "the relay is past its commit, %s",
              is_kept ? "but rows that are kept as they are do not show whether they were published"
                      : "yet the row is pending: it is older than the slot, or was changed since");
    return true;
}

static bool tell_fate(const struct events *events, const struct outbox *outbox, const PGresult *row,
                      struct story *story, struct error *err)
{
    const struct config *config = events->config;
    const struct sink_kind *sink = sink_kind_of(config);
    struct step step = {STAGE_RELAY, .pipeline = config->pipeline};
    if (!db_bool(row, 0, IS_EVENT)) {
        step.state = STORY_SKIPPED;
        step.is_provisional = true;
        story_add(story, step, "is no event, because it does not match outbox.where");
        return true;
    }
    if (db_bool(row, 0, IS_DISCARDED) || (db_bool(row, 0, IS_FAILED) && !sink->runs_handlers)) {
        step.outcome = OUTCOME_FAILED;
        step.state = STORY_DISCARDED;
        step.is_provisional = true;
        story_add(story, step, "could not be published, and its dead letter was discarded");
        return true;
    }
    if (sink->uses_kafka && !db_bool(row, 0, IS_EARLY) && !story->is_relayed) {
        story->config = config;
        story->is_relayed = true;
        story->sent_from_us = MAX(tables_time(row, 0, WRITTEN_AT), tables_time(row, 0, DUE_AT));
    }
    if (!db_bool(row, 0, IS_SENT) && !db_bool(row, 0, IS_FAILED) && !db_bool(row, 0, IS_SKIPPED))
        return tell_unmarked(events, outbox, row, story, err);
    step.time_us = tables_time(row, 0, SENT_AT);
    step.is_provisional = sink->runs_handlers || !step.time_us;
    step.state = sink->runs_handlers ? STORY_UNKNOWN : STORY_PUBLISHED;
    story_add(story, step, "%s",
              sink->runs_handlers ? "its row is marked, and the inbox no longer has it"
                                  : "published, as its outbox records");
    return true;
}

static bool tell_row(const struct events *events, const struct outbox *outbox, bool is_parked,
                     struct story *story, struct error *err)
{
    g_autofree char *has_id = lookup_outbox_id(outbox, story->id);
    g_autoptr(PGresult) row = read_state(events, outbox, has_id, err);
    if (!row || PQntuples(row) == 0)
        return row != NULL;
    g_autofree char *one_row = g_strconcat(has_id, " LIMIT 1", NULL);
    if (!rows_read_where(events->db, outbox, one_row, learn_row, story, err))
        return false;
    struct step step = {STAGE_WRITTEN, OUTCOME_OK, tables_time(row, 0, WRITTEN_AT),
                        .pipeline = events->config->pipeline, .table = outbox->name};
    const char *due = db_text(row, 0, DUE_AT);
    story_add(story, step, "written to %s%s%s", outbox->name,
              step.time_us ? "" : ", which does not say when",
              due ? story_text(story, ", to be sent at %.19s UTC", due) : "");
    return is_parked || tell_fate(events, outbox, row, story, err);
}

bool tables_tell_outbox(const struct events *events, struct story *story, struct error *err)
{
    bool is_parked = false;
    if (!tell_scheduled(events, story, err) || !tell_parked(events, story, &is_parked, err))
        return false;
    for (size_t i = 0; i < events->outboxes->count; i++) {
        const struct outbox *outbox = events->outboxes->items[i];
        bool was_seen =
            g_hash_table_contains(story->rows, tables_name(story, events->db, outbox->name));
        bool is_source = outbox->rows->id_is_indexed && !g_strcmp0(story->source, outbox->source);
        if ((was_seen || is_source) && !tell_row(events, outbox, is_parked, story, err))
            return false;
    }
    return true;
}
