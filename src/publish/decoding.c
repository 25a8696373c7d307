#include "publish/decoding.h"

#include "outbox/patterns.h"
#include "publish/decoder_plan.h"
#include "publish/gone_table.h"
#include "publish/publisher.h"

/* A commit that the server sends later than this is part of a backlog. */
enum {
    LIVE_US = 100000
};

bool decoding_open(struct decoding *decoding, struct db *db, const struct slot_plan *plan,
                   struct error *err)
{
    const struct outboxes *outboxes = plan->outboxes;
    decoding->plan = *plan;
    decoding->plan.config = outboxes->config;
    decoding->gone_tables = g_ptr_array_new_with_free_func(gone_table_free);
    if (outboxes->is_many) {
        decoding->patterns = patterns_parse(outboxes->config->outbox.table, err);
        if (!decoding->patterns)
            return false;
    }
    if (!encoding_load(db, &decoding->encoding, err) ||
        !decoder_plan_fill(&decoding->tables, db, outboxes, decoding->patterns,
                           plan->columns_may_be_new, err))
        return false;
    if (outboxes->messages[MESSAGES_OF_EMIT]) {
        decoding->messages = message_reader_new(db, outboxes, &decoding->tables, err);
        if (!decoding->messages)
            return false;
    }
    decoding->tables.publication = plan->publication;
    decoding->tables.charset = encoding_charset(decoding->encoding);
    decoding->decoder = strcmp(plan->plugin, "wal2json") == 0 ? wal2json_new(&decoding->tables)
                                                              : pgoutput_new(&decoding->tables);
    return true;
}

void decoding_clear(struct decoding *decoding)
{
    if (decoding->decoder)
        decoding->decoder->free(decoding->decoder);
    decoder_plan_clear(&decoding->tables);
    g_clear_pointer(&decoding->messages, message_reader_free);
    g_clear_pointer(&decoding->encoding, encoding_free);
    g_clear_pointer(&decoding->patterns, g_ptr_array_unref);
    g_clear_pointer(&decoding->gone_tables, g_ptr_array_unref);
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

bool decoding_attach(struct decoding *decoding, struct db *db, struct error *err)
{
    if (!decoding->plan.publication || !*decoding->plan.publication)
        return true;
    PQsetNoticeReceiver(db->conn, notice_warning, decoding);
    return db_exec(db, err, "SET client_min_messages = warning") &&
           encoding_attach(decoding->encoding, db, err);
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

/* Whether the transaction may have made a table, or changed its columns, after they were read. */
static bool is_newer_than_outboxes(const struct decoding *decoding)
{
    return decoding->plan.loaded && !snapshot_sees(decoding->plan.loaded, decoding->origin.xid);
}

static const struct outbox *outbox_at(const struct decoding *decoding, int index)
{
    return decoding->plan.outboxes->items[index];
}

/* `known` is why the row cannot be published, or NULL. */
static void offer_row(struct decoding *decoding, struct publisher *publisher,
                      const struct outbox *outbox, const struct slice *row,
                      const struct error *known)
{
    struct offer offer = {outbox, row, decoding->origin, .fault = known};
    struct error fault;
    int bad = encoding_convert(decoding->encoding, &offer.row, (size_t)outbox->table->column_count);
    if (bad >= 0 && !known) {
        encoding_explain(decoding->encoding, outbox_column(outbox, bad)->name, &fault);
        offer.fault = &fault;
    }
    publisher_offer(publisher, &offer);
}

static const struct outbox *gone_table_for(struct decoding *decoding,
                                           const struct logged_table *logged)
{
    for (guint i = decoding->gone_tables->len; i > 0; i--) {
        if (gone_table_fits(decoding->gone_tables->pdata[i - 1], logged))
            return decoding->gone_tables->pdata[i - 1];
    }
    struct outbox *outbox = gone_table_new(decoding->plan.config, logged);
    g_ptr_array_add(decoding->gone_tables, outbox);
    return outbox;
}

/* The server also quotes names that are keywords. */
static bool sql_names_equal(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "\"");
        b += strspn(b, "\"");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* `oid` is 0 where the plugin gives only the name. */
static const struct left_out *find_left_out(const struct outboxes *outboxes, Oid oid,
                                            const char *name)
{
    for (guint i = 0; i < outboxes->left_out->len; i++) {
        const struct left_out *table = outboxes->left_out->pdata[i];
        if (table->oid && (oid ? table->oid == oid : sql_names_equal(table->name, name)))
            return table;
    }
    return NULL;
}

/* The rows of a table that has yet to join stay in it until then. They are counted all the same, so
 * that a position's ordinal means the same whichever tables are served. */
static void take_other(struct decoding *decoding, struct publisher *publisher, struct change change)
{
    if (!decoder_plan_matches(decoding->patterns, change.table))
        return;
    const struct outbox *gone = gone_table_for(decoding, change.table);
    const struct left_out *left_out =
        find_left_out(decoding->plan.outboxes, change.table->oid, gone->name);
    GHashTable *suspended = decoding->plan.suspended;
    bool is_skipped = left_out && !(suspended && g_hash_table_contains(suspended, left_out));
    decoding->is_stale = !left_out && is_newer_than_outboxes(decoding);
    if (decoding->is_stale || !window_count(publisher_window(publisher)) || is_skipped)
        return;
    struct error fault;
    if (left_out) {
        error_set(&fault, ERROR_BAD_EVENT, "%s", left_out->text);
        error_hint(&fault, "%s; then run `walpost dead retry`", left_out->hint);
    } else {
        gone_table_explain(gone, &fault);
    }
    offer_row(decoding, publisher, gone, change.row, &fault);
}

/* A new tenant's migrations may insert a row before they add a column. */
static bool take_incomplete(struct decoding *decoding, struct window *window, struct change change,
                            struct error *err)
{
    const struct outbox *outbox = outbox_at(decoding, change.table->index);
    lsn_t commit_lsn = decoding->origin.commit_lsn;
    decoding->is_stale = is_newer_than_outboxes(decoding);
    if (decoding->is_stale)
        return true;
    if (decoding->is_listed && decoding->is_listed(decoding->context, outbox, commit_lsn)) {
        window_count(window);
        return true;
    }
    return FAIL(err, ERROR_GAP, "a row of %s committed at %s was logged without column \"%s\"",
                outbox->name, lsn_text(commit_lsn).text, change.table->lacking);
}

/* One that is not transactional has no commit. To be parked, it counts as a transaction of its own,
 * which ends with its record. */
static void take_message(struct decoding *decoding, struct publisher *publisher,
                         struct change change)
{
    struct window *window = publisher_window(publisher);
    bool is_alone = !decoding->in_transaction;
    struct origin origin =
        is_alone ? (struct origin){change.lsn - 1, window_head(window).time_us} : decoding->origin;
    const struct outbox *outbox =
        message_reader_find(decoding->messages, change.message->prefix, change.lsn);
    if (!outbox)
        return;
    if (is_alone)
        window_begin(window, origin.commit_lsn, origin.commit_us);
    if (window_count(window))
        message_reader_offer(decoding->messages, publisher, outbox, change.message, origin);
    if (is_alone)
        window_commit(window, change.lsn);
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
            offer_row(decoding, publisher, outbox_at(decoding, change.table->index), change.row,
                      NULL);
        break;
    case CHANGE_OTHER:
        take_other(decoding, publisher, change);
        break;
    case CHANGE_MESSAGE:
        take_message(decoding, publisher, change);
        break;
    case CHANGE_COMMIT:
        decoding->in_transaction = false;
        window_commit(window, change.lsn);
        break;
    case CHANGE_NONE:
        break;
    case CHANGE_INCOMPLETE:
        return take_incomplete(decoding, window, change, err);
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
    if (decoding->is_stale)
        return PULL_END;
    if (decoding->in_transaction)
        return PULL_MORE;
    lsn_t done_lsn = window_head(window).done_lsn;
    bool is_past_the_end = decoding->plan.until_lsn && done_lsn > decoding->plan.until_lsn;
    return is_past_the_end || (decoding->pause_lsn && done_lsn >= decoding->pause_lsn) ? PULL_END
                                                                                       : PULL_MORE;
}
