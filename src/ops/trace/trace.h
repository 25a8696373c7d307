/* Follows events from their outbox through Kafka to each handler, across pipelines. It only reads,
 * and has one database connection and one cluster's clients open at a time. */
#pragma once

#include "config/folder.h"

struct trace_query {
    const char *id, *key; /* one of them */
    const char *pipeline; /* NULL for all */
    /* Where to look in Kafka for an event that no table knows. Either may be NULL. */
    char *const *topics;
    const char *since;
    bool asks_kafka;
    bool is_thorough;   /* it reads whole tables where no index serves */
    bool shows_payload; /* and the headers */
    bool hides_errors;  /* and replies */
    /* For each statement and for each search in Kafka. After four times as long, no more begin. */
    int64_t timeout_ms;
};

/* Adds "now", "events", "more" and "notes" to an open JSON object. `entries` are of struct
 * folder_entry. A pipeline or a cluster that cannot be read becomes a note, unless no pipeline can.
 */
MUST_CHECK bool trace_run(const GPtrArray *entries, const struct trace_query *query, GString *out,
                          struct error *err);

/* Appends the same for people, given that object. No I/O. */
void trace_print(GString *out, const char *json, bool shows_payloads);
