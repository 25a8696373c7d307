/* Where the publisher's events go: Kafka, or the inbox table. All calls come from one thread. */
#pragma once

#include "format/record.h"
#include "outbox/outbox.h"

struct exactly_once;

struct sink_listener {
    /* Called once for each event, in any order, from send() or poll(). `refusal` is NULL once the
     * event is safely stored, or says why it never can be. */
    void (*done)(void *context, uint64_t ticket, const struct error *refusal);
    void *context;
    /* A refusal ends the run, so nothing may overtake the refused event. */
    bool stops_at_refusal;
    /* The events are dead letters that are being sent again. */
    bool is_retry;
    const struct exactly_once *exactly_once; /* NULL unless relay.delivery asks for it */
};

struct sink {
    /* Takes the event, and copies what it needs. The publisher bounds how many are under way. */
    void (*send)(struct sink *sink, uint64_t ticket, const struct event *event,
                 const struct record *record);
    /* Does what is due, blocking for a few seconds at most, and lowers `*wait_ms` to when it wants
     * the next call. It is called after every burst of send(). A failure ends the session. */
    bool (*poll)(struct sink *sink, int *wait_ms, struct error *err);
    void (*close)(struct sink *sink);
    /* Readable when poll() has work, or -1. */
    int fd;
    /* These two are NULL unless the sink has transactions. It then holds events back until they are
     * released: those before `end_ticket`, which ends a transaction of the database. */
    void (*release)(struct sink *sink, uint64_t end_ticket);
    /* The events before `end_ticket` are settled. */
    void (*settled)(struct sink *sink, uint64_t end_ticket);
};

/* Whether the record's value is the payload column itself, in the publisher's copy of the row. That
 * lasts until done() is called or the sink is closed, so a large payload need not be copied again.
 */
static inline bool sink_may_borrow_value(const struct event *event, const struct record *record)
{
    int column = event->outbox->layout.payload;
    return column >= 0 && event->row && record->value.data == event->row[column].data;
}

/* What else a sink does is in its struct sink_kind (config/relay.h). It borrows `config`. */
typedef struct sink *sink_open_fn(const struct config *config, struct sink_listener listener,
                                  struct error *err);
sink_open_fn sink_kafka_open, sink_handlers_open;
