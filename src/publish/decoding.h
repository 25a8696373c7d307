/* Turns a slot's messages into the publisher's transactions and events, however they were read. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/encoding.h"
#include "publish/message_reader.h"
#include "publish/source.h"
#include "replication/decoder.h"
#include "replication/snapshot.h"
#include "replication/stream.h"

struct slot_plan {
    const struct outboxes *outboxes;
    const char *slot, *plugin, *publication;
    lsn_t start_lsn;
    /* It ends with the last transaction that commits at or before it; 0 is never. */
    lsn_t until_lsn;
    int64_t stall_timeout_ms;
    const struct config *config; /* filled in by decoding_open() */
    /* Taken before the outboxes were loaded. With it, the source ends where a later transaction
     * shows a table or columns that they lack. May be NULL. */
    const struct snapshot *loaded;
    /* A table has gained its key or type column after `start_lsn`, so rows may rightly lack it. */
    bool columns_may_be_new;
    /* A set of the struct left_out that had joined the slot. Their rows are parked, where those of
     * the others wait in their tables. May be NULL. */
    GHashTable *suspended;
};

struct decoding {
    struct slot_plan plan;
    lsn_t pause_lsn; /* the source also ends once it has passed this; 0 is never */
    bool is_stale;   /* it has ended as `plan.loaded` says, in the middle of a transaction */
    /* Whether the table's rows of that commit are also read from the table. May be NULL. */
    bool (*is_listed)(void *context, const struct outbox *outbox, lsn_t commit_lsn);
    void *context;
    struct origin origin; /* of the transaction being read, or the last */
    bool in_transaction;
    int64_t late_us; /* how long after its commit the server sent that one, where that is known */

    /* The rest is for decoding.c. */
    struct decoder_plan tables;
    struct decoder *decoder;
    struct encoding *encoding;
    GPtrArray *patterns;
    GPtrArray *gone_tables;
    struct message_reader *messages; /* NULL where the pipeline has none */
    struct error warning; /* the server's, that it leaves changes out; else its text is empty */
};

/* Fills a zeroed `decoding`, which decoding_clear() empties also after a failure. */
MUST_CHECK bool decoding_open(struct decoding *decoding, struct db *db,
                              const struct slot_plan *plan, struct error *err);
void decoding_clear(struct decoding *decoding);

/* Call it for each connection that messages are read from, before the first is asked for. The
 * decoding must last for as long as the connection is read. */
MUST_CHECK bool decoding_attach(struct decoding *decoding, struct db *db, struct error *err);

/* `message` is data or a keepalive. Returns PULL_MORE, PULL_END or PULL_FAILED. */
enum pull decoding_take(struct decoding *decoding, struct publisher *publisher,
                        const struct stream_message *message, struct error *err);
