#include "base/json.h"
#include "base/text.h"
#include "db/sql.h"
#include "inbox/store/events.h"
#include "inbox/store/rejected.h"
#include "ops/events/lookup.h"
#include "ops/page.h"
#include "ops/trace/tables.h"

/* The columns of read_entries(). The first six are also those of a rejected record. */
enum {
    TOKEN,
    PARTITION,
    OFFSET,
    PAYLOAD,
    BYTES,
    HEADERS,
    TOPIC,
    TYPE,
    KEY,
    TASK,
    STATE,
    HANDLER,
    ATTEMPTS,
    LAST_ERROR,
    RECEIVED_AT,
    RETRY_AT,
    ENDED_AT,
    FAILED_ATTEMPTS,
};

/* A row does not name its handler. Where this configuration has none for it, another process may.
 * Of several handlers, a discarded row does not say which gave it up. */
#define HANDLER_OF_ENTRY                                                                           \
    "CASE WHEN e.task IS NOT NULL OR e.state = 'skipped' THEN e.handler ELSE (SELECT"              \
    " CASE WHEN e.state <> 'discarded' OR bool_or(h.fan_out) IS NOT TRUE"                          \
    " THEN coalesce(e.handler, (array_agg(h.name ORDER BY h.fan_out, h.place))[1]) END"            \
    " FROM walpost.inbox_handler h WHERE h.inbox = %2$s AND e.type LIKE ANY (h.patterns)"          \
    " AND h.relay_slot IS NOT DISTINCT FROM e.relay_slot) END"

static PGresult *read_entries(const struct events *events, const char *tokens, struct error *err)
{
    g_autofree char *entries = inbox_events_by_token(events->inbox);
    g_autofree char *attempts = inbox_attempts_json(events->inbox);
    g_autofree char *sql = g_strdup_printf(
        "SELECT token, kafka_partition, kafka_offset, left(payload, %1$d), octet_length(payload),"
        " headers, topic, type, key, task, state, " HANDLER_OF_ENTRY ", attempts, last_error,"
        " received_at, retry_at, coalesce(processed_at, dead_at), %3$s FROM %4$s"
        " WHERE token = ANY ('%5$s'::uuid[]) ORDER BY token, handler",
        STORY_PAYLOAD_BYTES, events->inbox->literal, attempts, entries, tokens);
    return page_query(events->db, sql, true, err);
}

static void learn(const struct events *events, const PGresult *rows, int row, struct story *story)
{
    story_learn_payload(story, db_slice(rows, row, PAYLOAD), db_number(rows, row, BYTES));
    story_learn(story, &story->headers, db_slice(rows, row, HEADERS));
    story_learn(story, &story->topic, db_slice(rows, row, TOPIC));
    story_learn(story, &story->type, db_slice(rows, row, TYPE));
    story_learn(story, &story->key, db_slice(rows, row, KEY));
    if (story->offset >= 0 || !db_text(rows, row, OFFSET) || !db_text(rows, row, TOPIC))
        return;
    story->topic = story_copy(story, db_slice(rows, row, TOPIC));
    story->partition = (int32_t)db_number(rows, row, PARTITION);
    story->offset = db_number(rows, row, OFFSET);
    if (!story->config)
        story->config = events->config;
}

static int64_t time_in_json(const char *text)
{
    g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    return time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time)
                : 0;
}

/* Adds a step for each, and returns the last, or {0}. */
static struct step tell_attempts(struct story *story, struct step entry, struct slice attempts,
                                 int64_t *count)
{
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    struct step last = {0};
    for (struct json_items item = json_items(attempts); json_next(&item); ++*count) {
        const char *texts[5];
        const char *const names[] = {"failed_at", "attempt", "duration_ms", "error", "reply"};
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
            texts[i] = arena_copy(&arena, json_text(json_get(item.value, names[i]), &arena)).data;
        struct step step = entry;
        step.outcome = OUTCOME_FAILED;
        step.time_us = time_in_json(texts[0]);
        step.attempt = g_ascii_strtoll(texts[1], NULL, 10);
        step.duration_ms = texts[2] ? g_ascii_strtoll(texts[2], NULL, 10) : 0;
        step.error = texts[3];
        step.reply = texts[4];
        story_add(story, step, "failed at attempt %s%s", texts[1],
                  step.duration_ms
                      ? story_text(story, ", after %s", duration_text(step.duration_ms).text)
                      : "");
        last = g_array_index(story->steps, struct step, story->steps->len - 1);
    }
    return last;
}

static void tell_dead(const struct config *config, struct story *story, struct step step,
                      const char *token, const char *text)
{
    step.outcome = OUTCOME_FAILED;
    step.state = STORY_DEAD;
    const char *flag = step.handler ? story_text(story, " --handler %s", step.handler) : "";
    bool is_task = !g_str_has_suffix(step.dead_letter, token);
    step.hint =
        story_text(story, "mend the cause, then run %s",
                   story_command(story, config, "dead retry %s%s", token, is_task ? flag : ""));
    story_add(story, step, "%s", text);
}

static void tell_done(struct story *story, struct step step, int64_t failures, bool shares_time)
{
    step.state = STORY_DONE;
    const char *after =
        failures ? story_text(story, ", after %s", count_text(failures, "failed attempt").text)
                 : "";
    story_add(story, step, "%s%s%s", step.handler ? "handled it" : "handled", after,
              shares_time ? " (the time is that of its last handler)" : "");
}

static bool tell_entry(const struct events *events, const PGresult *rows, int row,
                       struct story *story, struct error *err)
{
    const struct config *config = events->config;
    const char *token = db_text(rows, row, TOKEN);
    const char *task = db_text(rows, row, TASK);
    const char *state = db_text(rows, row, STATE);
    struct step step = {STAGE_HANDLER, .pipeline = config->pipeline,
                        .handler = db_text(rows, row, HANDLER)};
    /* Pipelines can share an inbox, and each may know other handlers. */
    const char *name =
        story_text(story, "%s/%s/%s", events->inbox->name, token, step.handler ? step.handler : "");
    if (!g_hash_table_add(story->told, (char *)tables_name(story, events->db, name)))
        return true;
    int64_t failures = 0;
    struct step last = tell_attempts(story, step, db_slice(rows, row, FAILED_ATTEMPTS), &failures);
    if (g_str_equal(state, "pending") || g_str_equal(state, "retrying")) {
        struct waiting_entry entry = {token, task, step.handler, db_number(rows, row, ATTEMPTS),
                                      tables_time(rows, row, RETRY_AT)};
        return tables_tell_waits(events, &entry, story, err);
    }
    step.time_us = MAX(tables_time(rows, row, ENDED_AT), last.time_us);
    if (g_str_equal(state, "done")) {
        tell_done(story, step, failures, !task && PQntuples(rows) > 1);
    } else if (g_str_equal(state, "dead")) {
        step.dead_letter = task ? task : token;
        if (g_strcmp0(last.error, db_text(rows, row, LAST_ERROR)) != 0)
            step.error = db_text(rows, row, LAST_ERROR);
        tell_dead(config, story, step, token,
                  step.handler ? "gave up, so it is a dead letter" : "is a dead letter");
    } else if (g_str_equal(state, "skipped")) {
        step.state = STORY_SKIPPED;
        step.hint = story_text(story, "add one, then run %s",
                               story_command(story, config, "reprocess --skipped"));
        story_add(story, step, "skipped, because no handler takes its type");
    } else {
        step.outcome = OUTCOME_FAILED;
        step.state = STORY_DISCARDED;
        story_add(story, step, "%s",
                  step.handler ? "will not get it again: it was discarded or cancelled"
                               : "discarded or cancelled");
    }
    return true;
}

static bool tell_rejected(const struct events *events, const char *tokens, struct story *story,
                          bool *is_stored, struct error *err)
{
    enum {
        DEAD_AT = KEY + 1,
        REASON
    };
    g_autofree char *rejected = rejected_query(events->inbox);
    g_autofree char *sql = g_strdup_printf(
        "SELECT token, event ->> 'partition', event ->> 'offset', left(event ->> 'payload', %d),"
        " octet_length(event ->> 'payload'), event ->> 'headers', topic, type, key, dead_at, reason"
        " FROM (%s) r WHERE token = ANY ('%s'::uuid[])",
        STORY_PAYLOAD_BYTES, rejected, tokens);
    g_autoptr(PGresult) rows = page_query(events->db, sql, true, err);
    for (int row = 0; rows && row < PQntuples(rows); row++) {
        const char *token = db_text(rows, row, TOKEN);
        *is_stored = true;
        learn(events, rows, row, story);
        struct step step = {STAGE_STORED,
                            .time_us = tables_time(rows, row, DEAD_AT),
                            .pipeline = events->config->pipeline,
                            .table = events->inbox->name,
                            .error = db_text(rows, row, REASON),
                            .dead_letter = story_text(story, "record-%s", token)};
        tell_dead(
            events->config, story, step, token,
            story_text(story, "could not be stored in %s, so it is a dead letter", step.table));
    }
    return rows != NULL;
}

bool tables_tell_inbox(const struct events *events, struct story *story, bool *is_stored,
                       struct error *err)
{
    g_autoptr(GString) tokens = g_string_new(story->tokens->str);
    lookup_add_token(tokens, story->id, story->source ? story->source : story->topic);
    g_autoptr(PGresult) rows = read_entries(events, tokens->str, err);
    if (!rows)
        return false;
    *is_stored = PQntuples(rows) > 0;
    for (int row = 0; row < PQntuples(rows); row++) {
        const char *table = events->inbox->name;
        const char *name = story_text(story, "%s/%s", table, db_text(rows, row, TOKEN));
        learn(events, rows, row, story);
        struct step step = {STAGE_STORED, OUTCOME_OK, tables_time(rows, row, RECEIVED_AT),
                            .pipeline = events->config->pipeline, .table = table};
        if (g_hash_table_add(story->told, (char *)tables_name(story, events->db, name)))
            story_add(story, step, "stored in %s", table);
        if (!tell_entry(events, rows, row, story, err))
            return false;
    }
    return tell_rejected(events, tokens->str, story, is_stored, err);
}
