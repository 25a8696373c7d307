/* Publishes records in order within each partition, through outages of any length, and tells the
 * records that can never be published from their neighbours. One thread at a time.
 *
 * It keeps each record until it is acknowledged. Any failed delivery ends the librdkafka client:
 * a new one sends what is left again, in order. */
#pragma once

#include "config/config.h"
#include "format/record.h"

struct producer_listener {
    /* Called once for each record, in any order. `refusal` is NULL once it is safely stored, or
     * says why it never can be. */
    void (*done)(void *context, uint64_t ticket, const struct error *refusal);
    void *context;
    bool stops_at_refusal; /* sends nothing with a later ticket from then on */
};

struct producer;

/* Fails with ERROR_CONFIG. */
struct producer *producer_new(const struct config *config, struct producer_listener listener,
                              struct error *err);
void producer_free(struct producer *producer);

/* Copies the record. Tickets rise. The caller bounds how many are under way. */
void producer_send(struct producer *producer, uint64_t ticket, const struct record *record,
                   bool live);

/* Does what is due, and lowers `*wait_ms` to when more will be. It blocks while it asks the brokers
 * about a topic, for two seconds at most. Call it after each burst of producer_send(), and when
 * producer_fd() is readable. */
MUST_CHECK bool producer_poll(struct producer *producer, int *wait_ms, struct error *err);
int producer_fd(const struct producer *producer);
