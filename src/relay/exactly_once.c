#include "relay/exactly_once.h"

#include "base/text.h"
#include "kafka/position_topic.h"
#include "kafka/topic.h"

static bool fail_replaced(const struct exactly_once *self, struct error *err)
{
    return FAIL(err, ERROR_TRANSIENT, "another relay has taken slot %s", self->slot);
}

/* It runs only when a Kafka client is made, so it keeps no connection. */
static bool check_owner(const struct exactly_once *self, bool has_position, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(self->config, DB_POOLED, err);
    if (!db)
        return false;
    struct number_text epoch = number_text(self->epoch);
    g_autoptr(PGresult) row =
        has_position
            ? db_query(
                  db, err,
                  "UPDATE walpost.relay SET position_topics = array_remove(position_topics, $3)"
                  " || $3::text WHERE slot = $1 AND epoch = $2 RETURNING true",
                  self->slot, epoch.text, self->topic)
            : db_query(db, err, "SELECT FROM walpost.relay WHERE slot = $1 AND epoch = $2",
                       self->slot, epoch.text);
    if (!row)
        return false;
    return PQntuples(row) > 0 ? true : fail_replaced(self, err);
}

bool exactly_once_plan(struct exactly_once *storage, const struct session *session,
                       enum exactly_once_use use, struct publisher_plan *plan, struct error *err)
{
    const struct config *config = session->config;
    const struct state *state = &session->state;
    if (config->relay.delivery != DELIVERY_EXACTLY_ONCE)
        return true;
    const char *suffix = use == EXACTLY_ONCE_DUE_ROWS ? ".due" : "";
    g_autofree char *topic = position_topic_name(config, state->name, suffix);
    if (!topic_name_is_legal(slice_of(topic)))
        return FAIL(err, ERROR_CONFIG, "relay.position_topic: \"%s\" is not a topic's name", topic);
    *storage = (struct exactly_once){
        .config = config,
        .timeline = session->history.timeline,
        .recorded_lsn = state->position.commit_lsn,
        .repeats_rows = use == EXACTLY_ONCE_RECOVERY,
        .check_owner = check_owner,
        .epoch = state->epoch,
    };
    g_strlcpy(storage->topic, topic, sizeof storage->topic);
    g_strlcpy(storage->slot, state->name, sizeof storage->slot);
    g_strlcpy(storage->system_id, session->history.system_id, sizeof storage->system_id);

    /* An id that a crash of the database took back would leave its position unread. */
    struct db *db = plan->target.db;
    if (!db_begin(db, err))
        return false;
    g_autoptr(PGresult) row =
        db_query(db, err,
                 "UPDATE walpost.relay SET kafka_id = coalesce(kafka_id, gen_random_uuid())"
                 " WHERE slot = $1 AND epoch = $2"
                 " RETURNING kafka_id, $3 = ANY (position_topics), pg_current_wal_insert_lsn()",
                 state->name, number_text(state->epoch).text, topic);
    if (!row || !db_commit(db, err))
        return false;
    if (PQntuples(row) == 0)
        return fail_replaced(storage, err);
    g_snprintf(storage->transactional_id, sizeof storage->transactional_id, "walpost-%s-%s%s",
               state->name, db_text(row, 0, 0), suffix);
    storage->had_position = db_bool(row, 0, 1);
    storage->wal_lsn = db_lsn(row, 0, 2);
    plan->exactly_once = storage;
    return true;
}
