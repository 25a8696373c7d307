#include "base/text.h"
#include "db/sql.h"
#include "ops/page.h"
#include "ops/trace/tables.h"

#define MOST_AHEAD "1000"

/* Processes renew their handlers' rows every 30 s, and workers ask at least every few seconds. */
#define LATELY "now() - interval '75 s'"

struct waiting {
    const struct events *events;
    const struct waiting_entry *entry;
    struct story *story;
    int count; /* of the steps that it has added */
};

/* The columns of read_handler(). */
enum {
    IS_RUNNING,
    PAUSED_AT,
    HELD_UNTIL,
    IS_SERVED,
    IS_WORKER,
    IS_ORDERED,
    MAX_ATTEMPTS,
    RATE_COUNT,
    RATE_PERIOD_MS,
    IS_AT_RATE,
};

static PGresult *read_handler(const struct waiting *self, struct error *err)
{
    const struct waiting_entry *entry = self->entry;
    g_autofree char *handler = sql_literal(entry->handler);
    g_autofree char *sql = g_strdup_printf(
        "SELECT EXISTS (SELECT FROM walpost.inbox_claim WHERE inbox = %1$s AND '%3$s' = ANY "
        "(tokens)"
        " AND expires_at > now()) OR EXISTS (SELECT FROM walpost.inbox_task t"
        " JOIN walpost.inbox_lease l USING (receipt) WHERE t.id = '%3$s' AND expires_at > now())"
        " OR EXISTS (SELECT FROM walpost.inbox_batch b WHERE inbox = %1$s AND '%3$s' = ANY (tokens)"
        " AND now() < coalesce((SELECT l.expires_at FROM walpost.inbox_lease l WHERE l.receipt ="
        " b.id || '/' || array_position(tokens, '%3$s')), b.expires_at)),"
        " s.paused_at, CASE WHEN s.held_until > now() THEN s.held_until END,"
        " CASE WHEN h.is_worker THEN s.claimed_at ELSE h.seen_at END > " LATELY ", h.is_worker,"
        " h.is_ordered IS NOT FALSE, h.max_attempts, h.rate_count, h.rate_period_ms,"
        " h.rate_count > 0 AND s.next_start_at > now() - interval '1 s' FROM (SELECT) one"
        " LEFT JOIN walpost.inbox_handler_state s ON s.inbox = %1$s AND s.handler = %2$s"
        " LEFT JOIN walpost.inbox_handler h ON h.inbox = %1$s AND h.name = %2$s"
        " ORDER BY h.seen_at DESC LIMIT 1",
        self->events->inbox->literal, handler, entry->task ? entry->task : entry->token);
    return page_query(self->events->db, sql, true, err);
}

/* The unfinished events of its key that come before it, in their order: each one's token, whether
 * it has failed before, and their number. */
static PGresult *read_first_ahead(const struct waiting *self, struct error *err)
{
    const struct waiting_entry *entry = self->entry;
    g_autofree char *ahead =
        entry->task
            ? g_strdup_printf(
                  "SELECT a.token, a.attempts, a.sequence FROM walpost.inbox_task own"
                  " JOIN walpost.inbox_task a ON a.lane = own.lane AND a.state = 'pending'"
                  " AND (a.sequence < own.sequence OR a.is_head) AND a.id <> own.id"
                  " WHERE own.id = '%s' AND NOT own.is_head",
                  entry->task)
            : g_strdup_printf(
                  "SELECT a.* FROM %1$s own, LATERAL (SELECT idempotent_token, attempts, sequence"
                  " FROM %1$s WHERE " INBOX_IS_PENDING " AND sequence < own.sequence"
                  " AND walpost.inbox_lane(topic, key, sequence)"
                  " = walpost.inbox_lane(own.topic, own.key, own.sequence)"
                  " ORDER BY sequence LIMIT " MOST_AHEAD ") a WHERE own.idempotent_token = '%2$s'",
                  self->events->inbox->name, entry->token);
    g_autofree char *sql =
        g_strdup_printf("SELECT token, attempts > 0, count(*) OVER () FROM (%s ORDER BY a.sequence"
                        " LIMIT " MOST_AHEAD ") ahead (token, attempts, sequence)"
                        " ORDER BY sequence LIMIT 1",
                        ahead);
    return page_query(self->events->db, sql, true, err);
}

static void add_wait(struct waiting *self, struct step step, const char *text)
{
    step.stage = STAGE_HANDLER;
    step.outcome = OUTCOME_WAITING;
    step.state = self->entry->retry_us ? STORY_RETRYING : STORY_PENDING;
    step.pipeline = self->events->config->pipeline;
    step.handler = self->entry->handler;
    story_add(self->story, step, "%s", text);
    self->count++;
}

static void tell_earlier(struct waiting *self, const PGresult *ahead)
{
    struct story *story = self->story;
    const char *token = db_text(ahead, 0, 0);
    const char *more = db_text(ahead, 0, 2);
    struct step step = {.waits_for = "earlier_event", .earlier_event = token};
    step.hint = story_text(story, "`walpost trace %s` tells what holds that one up", token);
    add_wait(self, step,
             story_text(story, "waits for %s%s of its key%s",
                        g_str_equal(more, MOST_AHEAD) ? "at least " : "",
                        count_text(db_number(ahead, 0, 2), "earlier event").text,
                        !db_bool(ahead, 0, 1)    ? ""
                        : g_str_equal(more, "1") ? ", which is being retried"
                                                 : ", of which the first is being retried"));
}

static void tell_retry(struct waiting *self, const PGresult *handler)
{
    struct story *story = self->story;
    const struct waiting_entry *entry = self->entry;
    const char *most = db_text(handler, 0, MAX_ATTEMPTS);
    struct step step = {
        .waits_for = "retry", .until_us = entry->retry_us, .attempt = entry->attempts + 1};
    step.hint =
        story_text(story, "%s makes it due now",
                   story_command(story, self->events->config, "events retry %s", entry->token));
    add_wait(self, step,
             story_text(story, "waits for attempt %s%s%s, which is due %s",
                        number_text(step.attempt).text, most ? " of " : "", most ? most : "",
                        story_from_now(story, entry->retry_us)));
}

static void tell_absence(struct waiting *self, const PGresult *handler)
{
    const struct config *config = self->events->config;
    struct story *story = self->story;
    if (db_bool(handler, 0, IS_WORKER)) {
        add_wait(self,
                 (struct step){.waits_for = "worker", .hint = "start the application's workers"},
                 "waits for a worker; none has asked for events lately");
        return;
    }
    struct step step = {.waits_for = "processor"};
    if (!self->entry->handler) {
        step.hint =
            story_text(story, "%s shows the handlers", story_command(story, config, "status"));
        add_wait(self, step, "waits for a processor; no handler is known that takes its type");
        return;
    }
    step.hint = story_text(story, "%s starts it", story_command(story, config, "run"));
    add_wait(self, step, "is not running in any process");
}

static void tell_pauses(struct waiting *self, const PGresult *handler)
{
    struct story *story = self->story;
    if (db_text(handler, 0, PAUSED_AT)) {
        struct step step = {.waits_for = "paused_handler"};
        step.hint = story_text(
            story, "%s lets it go on",
            story_command(story, self->events->config, "resume %s", self->entry->handler));
        int64_t paused_ms = (g_get_real_time() - tables_time(handler, 0, PAUSED_AT)) / 1000;
        add_wait(
            self, step,
            story_text(story, "has been paused for %s", duration_text(MAX(paused_ms, 0)).text));
    }
    int64_t held_us = tables_time(handler, 0, HELD_UNTIL);
    if (held_us)
        add_wait(self, (struct step){.waits_for = "receiver", .until_us = held_us},
                 story_text(story, "rests because its receiver asked for that, and goes on %s",
                            story_from_now(story, held_us)));
}

bool tables_tell_waits(const struct events *events, const struct waiting_entry *entry,
                       struct story *story, struct error *err)
{
    struct waiting self = {events, entry, story};
    g_autoptr(PGresult) handler = read_handler(&self, err);
    g_autoptr(PGresult) ahead = handler ? read_first_ahead(&self, err) : NULL;
    if (!ahead)
        return false;
    if (db_bool(handler, 0, IS_RUNNING)) {
        add_wait(&self, (struct step){.waits_for = "running", .attempt = entry->attempts + 1},
                 entry->handler ? "has taken it, and is at work" : "is being handled");
        return true;
    }
    tell_pauses(&self, handler);
    if (!db_bool(handler, 0, IS_SERVED))
        tell_absence(&self, handler);
    if (PQntuples(ahead) > 0 && db_bool(handler, 0, IS_ORDERED))
        tell_earlier(&self, ahead);
    if (entry->retry_us > g_get_real_time())
        tell_retry(&self, handler);
    if (self.count > 0)
        return true;
    if (db_bool(handler, 0, IS_AT_RATE))
        add_wait(&self, (struct step){.waits_for = "rate_limit"},
                 story_text(story, "waits for its rate limit of %s in %s",
                            db_text(handler, 0, RATE_COUNT),
                            duration_text(db_number(handler, 0, RATE_PERIOD_MS)).text));
    else
        add_wait(&self, (struct step){.waits_for = "turn"},
                 "has yet to take it; nothing but other work holds it up");
    return true;
}
