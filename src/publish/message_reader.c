#include "publish/message_reader.h"

#include "format/pieces.h"
#include "outbox/message_row.h"
#include "outbox/names.h"
#include "publish/publisher.h"

#define OWN_PREFIX "walpost."

struct message_reader {
    const struct outboxes *outboxes;
    char *prefix;
    lsn_t first_lsn;      /* an earlier message with that prefix is not from walpost.emit */
    GRegex *other_prefix; /* or NULL */
    struct arena arena;
    GString *time; /* `time_us` as PostgreSQL prints it */
    int64_t time_us;
};

struct message_reader *message_reader_new(struct db *db, const struct outboxes *outboxes,
                                          struct decoder_plan *plan, struct error *err)
{
    struct names names = names_resolve(outboxes->config, db->database);
    g_autoptr(PGresult) first = db_query(db, err,
                                         "SELECT max(messages_lsn) FROM walpost.relay WHERE slot = "
                                         "$1 AND messages_system_id = system_id",
                                         names.slot);
    if (!first)
        return NULL;
    struct message_reader *self = g_new(struct message_reader, 1);
    *self = (struct message_reader){
        .outboxes = outboxes,
        .prefix = g_strconcat(OWN_PREFIX, names.slot, NULL),
        .first_lsn = db_lsn(first, 0, 0),
        .other_prefix = debezium_message_prefix(&outboxes->config->debezium),
        .time = g_string_new(NULL),
    };
    plan->has_messages = true;
    plan->only_prefix = self->other_prefix ? NULL : self->prefix;
    return self;
}

void message_reader_free(struct message_reader *self)
{
    g_free(self->prefix);
    g_clear_pointer(&self->other_prefix, g_regex_unref);
    arena_free(&self->arena);
    g_string_free(self->time, TRUE);
    g_free(self);
}

const struct outbox *message_reader_find(const struct message_reader *self, struct slice prefix,
                                         lsn_t lsn)
{
    if (slice_is(prefix, self->prefix))
        return lsn > self->first_lsn ? self->outboxes->messages[MESSAGES_OF_EMIT] : NULL;
    if (!self->other_prefix)
        return NULL;
    g_autofree char *text = g_utf8_make_valid(prefix.data, (gssize)prefix.size);
    if (g_str_has_prefix(text, OWN_PREFIX) || !g_regex_match(self->other_prefix, text, 0, NULL))
        return NULL;
    return self->outboxes->messages[MESSAGES_OF_DEBEZIUM];
}

/* The event's time is that of its commit. As a column, it stays with a dead letter. */
static struct slice commit_time(struct message_reader *self, int64_t commit_us)
{
    if (commit_us != self->time_us) {
        self->time_us = commit_us;
        append_instant(g_string_truncate(self->time, 0), commit_us);
        *strchr(self->time->str, 'T') = ' ';
        g_string_overwrite(self->time, self->time->len - 1, "+00");
    }
    return slice_of_string(self->time);
}

static bool read_row(struct message_reader *self, const struct outbox *outbox,
                     const struct logical_message *message, int64_t commit_us, struct slice *row,
                     struct error *err)
{
    if (!message->is_transactional) {
        error_set(err, ERROR_BAD_EVENT,
                  "the message is not transactional, so its transaction may have been rolled back");
        return FAIL_HINT(err, "pass true as the first argument of pg_logical_emit_message");
    }
    if (outbox == self->outboxes->messages[MESSAGES_OF_DEBEZIUM])
        return message_row_of_json(outbox, message->content, row, &self->arena, err);
    row[EMIT_CREATED_AT] = commit_time(self, commit_us);
    return message_row_of_emit(message->content, row, &self->arena, err);
}

void message_reader_offer(struct message_reader *self, struct publisher *publisher,
                          const struct outbox *outbox, const struct logical_message *message,
                          struct origin origin)
{
    size_t row_bytes = (size_t)outbox->table->column_count * sizeof(struct slice);
    arena_reset(&self->arena);
    struct slice *row = memset(arena_alloc(&self->arena, row_bytes), 0, row_bytes);
    struct offer offer = {outbox, row, origin};
    struct error fault;
    if (!read_row(self, outbox, message, origin.commit_us, row, &fault)) {
        memset(row, 0, row_bytes);
        row[outbox->layout.payload] = message->content;
        offer.fault = &fault;
    }
    publisher_offer(publisher, &offer);
}
