/* The sink of relay.delivery = exactly_once. It publishes the events in Kafka transactions, each
 * with the position (kafka/position.h), and answers for an event once its transaction has
 * committed. */
#pragma once

#include "publish/sink.h"

/* What it needs to know of the relay and its database. */
struct exactly_once {
    const struct config *config;
    char transactional_id[128];
    char topic[256];
    char system_id[24];
    int timeline;
    lsn_t recorded_lsn; /* the commit of the last event that the database's record covers */
    lsn_t wal_lsn;      /* the end of the WAL */
    bool had_position;  /* the topic has been written to before */
    /* The rows from tables were asked for anew, so they are published even if they were before. */
    bool repeats_rows;

    /* Fails where another relay has taken the slot. With `has_position` it also notes that the
     * topic has been written to. */
    bool (*check_owner)(const struct exactly_once *self, bool has_position, struct error *err);
    char slot[64];
    int64_t epoch;
};

/* It takes the relay from listener.exactly_once. */
sink_open_fn sink_transactions_open;
