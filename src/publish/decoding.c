#include "publish/decoding.h"

#include "base/text.h"
#include "publish/publisher.h"

/* A commit that the server sends later than this is part of a backlog. */
enum {
    LIVE_US = 100000
};

bool decoding_open(struct decoding *decoding, struct db *db, const struct slot_plan *plan,
                   struct error *err)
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
    decoding->plan = *plan;
    decoding->plan.config = outbox->config;
    decoding->table = (struct decoder_table){table->schema, table->name,
                                             oids,          (size_t)PQntuples(members),
                                             columns,       (size_t)table->column_count};
    decoding->decoder = strcmp(plan->plugin, "wal2json") == 0
                            ? wal2json_new(&decoding->table)
                            : pgoutput_new(&decoding->table, plan->publication);
    return true;
}

void decoding_clear(struct decoding *decoding)
{
    if (decoding->decoder)
        decoding->decoder->free(decoding->decoder);
    g_free((void *)decoding->table.oids);
    g_free((void *)decoding->table.columns);
}

/* From version 18 on, pgoutput only warns about WAL that is older than its publication, and leaves
 * those changes out. */
static void notice_warning(void *pointer, const PGresult *notice)
{
    struct decoding *decoding = pointer;
    if (g_strcmp0(PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED), "WARNING") != 0 ||
        g_strcmp0(PQresultErrorField(notice, PG_DIAG_SQLSTATE), "55000") != 0)
        return;
    error_set(&decoding->warning, ERROR_GAP,
              "publication \"%s\" does not exist at that point of the WAL",
              decoding->plan.publication);
}

bool decoding_attach(struct decoding *decoding, struct db *db, struct error *err G_GNUC_UNUSED)
{
    if (decoding->plan.publication && *decoding->plan.publication)
        PQsetNoticeReceiver(db->conn, notice_warning, decoding);
    return true;
}

static void begin(struct decoding *decoding, struct window *window, struct change change,
                  int64_t sent_us)
{
    if (decoding->plan.until_lsn && change.lsn > decoding->plan.until_lsn) {
        window_keepalive(window, change.lsn, change.commit_us);
        return;
    }
    decoding->in_transaction = true;
    decoding->late_us = sent_us ? sent_us - change.commit_us : 0;
    decoding->origin = (struct origin){change.lsn, change.commit_us, change.xid,
                                       sent_us && decoding->late_us < LIVE_US};
    window_begin(window, change.lsn, change.commit_us);
}

static bool take_data(struct decoding *decoding, struct publisher *publisher,
                      const struct stream_message *message, struct error *err)
{
    struct window *window = publisher_window(publisher);
    struct change change = decoding->decoder->decode(decoding->decoder, message->data);
    switch (change.kind) {
    case CHANGE_BEGIN:
        begin(decoding, window, change, message->sent_us);
        break;
    case CHANGE_INSERT:
        if (window_count(window))
            publisher_offer(publisher, change.row, decoding->origin, 0);
        break;
    case CHANGE_COMMIT:
        decoding->in_transaction = false;
        window_commit(window, change.lsn);
        break;
    case CHANGE_NONE:
        break;
    case CHANGE_INCOMPLETE:
        return FAIL(err, ERROR_GAP, "a row committed at %s was logged without column \"%s\"",
                    lsn_text(decoding->origin.commit_lsn).text, change.lacking);
    case CHANGE_MALFORMED:
        return FAIL(err, ERROR_OPERATOR, "%s sent a message that cannot be read, after %s",
                    decoding->plan.plugin, lsn_text(window_head(window).done_lsn).text);
    }
    return true;
}

enum pull decoding_take(struct decoding *decoding, struct publisher *publisher,
                        const struct stream_message *message, struct error *err)
{
    struct window *window = publisher_window(publisher);
    if (*decoding->warning.text) {
        *err = decoding->warning;
        return PULL_FAILED;
    }
    if (message->event == STREAM_KEEPALIVE) {
        /* One without a time of its own says nothing new about the lag. */
        window_keepalive(window, message->lsn,
                         message->sent_us ? message->sent_us : window_head(window).time_us);
    } else if (!take_data(decoding, publisher, message, err)) {
        return PULL_FAILED;
    }
    bool is_past_the_end = decoding->plan.until_lsn && !decoding->in_transaction &&
                           window_head(window).done_lsn > decoding->plan.until_lsn;
    return is_past_the_end ? PULL_END : PULL_MORE;
}
