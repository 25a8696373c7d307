/* Turns a slot's messages into the publisher's transactions and events, however they were read. */
#pragma once

#include "publish/source.h"
#include "replication/decoder.h"
#include "replication/stream.h"

struct slot_plan {
    const struct outbox *outbox;
    const char *slot, *plugin, *publication;
    lsn_t start_lsn;
    lsn_t
        until_lsn; /* it ends with the last transaction that commits at or before it; 0 is never */
    int64_t stall_timeout_ms;
    const struct config *config;
};

struct decoding {
    struct slot_plan plan;
    struct decoder_table table;
    struct decoder *decoder;
    struct origin origin; /* of the transaction being read, or the last */
    bool in_transaction;
    struct error
        warning;     /* the server has warned that it leaves changes out; else its text is empty */
    int64_t late_us; /* how long after its commit the server sent that one, where that is known */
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
