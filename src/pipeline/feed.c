#include "pipeline/feed.h"

#include "base/text.h"
#include "pipeline/pipeline.h"

/* A commit that the server sends later than this is part of a backlog. */
enum {
    LIVE_US = 100000
};

bool feed_open(struct feed *feed, struct db *db, const struct slot_plan *plan, struct error *err)
{
    const struct outbox *outbox = plan->outbox;
    const struct table *table = outbox->table;
    /* A publication may once have named the partitions instead of their root. */
    g_autoptr(PGresult) members =
        db_query(db, err, "SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid)",
                 number_text(table->oid).text);
    if (!members)
        return false;
    uint32_t *oids = g_new(uint32_t, PQntuples(members));
    for (int i = 0; i < PQntuples(members); i++)
        oids[i] = (uint32_t)db_number(members, i, 0);
    struct decoder_column *columns = g_new(struct decoder_column, table->column_count);
    for (int i = 0; i < table->column_count; i++) {
        columns[i] =
            (struct decoder_column){table->columns[i].name, table->columns[i].type == TYPE_BYTEA,
                                    i == outbox->layout.id || i == outbox->layout.payload};
    }
    feed->plan = *plan;
    feed->table = (struct decoder_table){table->schema, table->name,
                                         oids,          (size_t)PQntuples(members),
                                         columns,       (size_t)table->column_count};
    feed->decoder = strcmp(plan->plugin, "wal2json") == 0
                        ? wal2json_new(&feed->table)
                        : pgoutput_new(&feed->table, plan->publication);
    return true;
}

void feed_clear(struct feed *feed)
{
    if (feed->decoder)
        feed->decoder->free(feed->decoder);
    g_free((void *)feed->table.oids);
    g_free((void *)feed->table.columns);
}

static void begin(struct feed *feed, struct window *window, struct change change, int64_t sent_us)
{
    if (feed->plan.until_lsn && change.lsn > feed->plan.until_lsn) {
        window_keepalive(window, change.lsn, change.commit_us);
        return;
    }
    feed->in_transaction = true;
    feed->late_us = sent_us ? sent_us - change.commit_us : 0;
    feed->origin = (struct origin){change.lsn, change.commit_us, change.xid,
                                   sent_us && feed->late_us < LIVE_US};
    window_begin(window, change.lsn, change.commit_us);
}

static bool take_data(struct feed *feed, struct pipeline *pipeline,
                      const struct stream_message *message, struct error *err)
{
    struct window *window = pipeline_window(pipeline);
    struct change change = feed->decoder->decode(feed->decoder, message->data);
    switch (change.kind) {
    case CHANGE_BEGIN:
        begin(feed, window, change, message->sent_us);
        break;
    case CHANGE_INSERT:
        if (window_count(window))
            pipeline_offer(pipeline, change.row, feed->origin, 0);
        break;
    case CHANGE_COMMIT:
        feed->in_transaction = false;
        window_commit(window, change.lsn);
        break;
    case CHANGE_NONE:
        break;
    case CHANGE_INCOMPLETE:
        return FAIL(err, ERROR_GAP, "a row committed at %s was logged without column \"%s\"",
                    lsn_text(feed->origin.commit_lsn).text, change.lacking);
    case CHANGE_MALFORMED:
        return FAIL(err, ERROR_OPERATOR, "%s sent a message that cannot be read, after %s",
                    feed->plan.plugin, lsn_text(window_head(window).done_lsn).text);
    }
    return true;
}

enum pull feed_take(struct feed *feed, struct pipeline *pipeline,
                    const struct stream_message *message, struct error *err)
{
    struct window *window = pipeline_window(pipeline);
    if (message->event == STREAM_KEEPALIVE) {
        /* One without a time of its own says nothing new about the lag. */
        window_keepalive(window, message->lsn,
                         message->sent_us ? message->sent_us : window_head(window).time_us);
    } else if (!take_data(feed, pipeline, message, err)) {
        return PULL_FAILED;
    }
    bool is_past_the_end = feed->plan.until_lsn && !feed->in_transaction &&
                           window_head(window).done_lsn > feed->plan.until_lsn;
    return is_past_the_end ? PULL_END : PULL_MORE;
}
