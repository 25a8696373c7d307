/* The topic that holds a relay's position: its name, its keys, and reading it. One thread at a
 * time.
 *
 * A relay commits a record with a random value when it starts, and reads up to that. Whatever its
 * predecessor committed lies before it, even behind another producer's open transaction. */
#pragma once

#include "kafka/client.h"
#include "kafka/position.h"

/* New strings. `suffix` tells apart the publishers of one relay. */
char *position_topic_name(const struct config *config, const char *slot, const char *suffix);
char *position_start_key(const char *transactional_id);
char *position_part_key(const char *transactional_id, unsigned part);

/* How walpost creates the topic. */
struct topics_config position_topic_config(const struct config *config);

struct position_found {
    bool is_complete; /* the start record was reached */
    bool has_history; /* an earlier start or part came before it */
    bool has_damage;
    struct position_origin newest; /* zeroed where there is no part */
};

struct position_reader;

/* Borrows the texts. */
struct position_reader *position_reader_open(const struct config *config, const char *topic,
                                             const char *transactional_id, const char *start_value,
                                             struct error *err);
void position_reader_close(struct position_reader *reader);

/* Loads records into `position` for a fraction of a second, and updates `found`. */
MUST_CHECK bool position_reader_poll(struct position_reader *reader,
                                     struct kafka_position *position, struct position_found *found,
                                     struct error *err);
