/* The parts of an import, a file each. They report through the draft. */
#pragma once

#include "import/draft.h"

#define BOOLEAN_CHOICES "true|false"

/* A transform's TopicNameMatches predicate. */
struct predicate {
    const char *key;     /* the setting that names it */
    const char *pattern; /* NULL where the transform has no predicate */
    bool is_negated;
};

/* The predicates that decide what gets to the router. */
struct routing {
    struct predicate router, message_decoder;
};

/* The connection, the slot and the snapshot. */
void import_database(struct draft *draft);
/* Returns walpost's name for it. */
const char *import_header_converter(struct draft *draft);
/* The key's and the value's, after import_router(). */
void import_converters(struct draft *draft);
/* The connector's settings that shape the records. Returns the topic prefix, or NULL. */
const char *import_context(struct draft *draft);
/* The outbox router and the transforms around it. */
struct routing import_transforms(struct draft *draft, const char *header_converter);
/* DecodeLogicalDecodingMessageContent, whose settings start with `prefix`. */
void import_message_decoder(struct draft *draft, const char *prefix);
/* The outbox router, whose settings start with `prefix`. */
void import_router(struct draft *draft, const char *prefix);
/* Refuses a router's regular expression or replacement if it is malformed. */
void import_check_route(struct draft *draft, const char *regex_key, const char *regex,
                        const char *replacement_key, const char *replacement);
/* The tables that the connector captures and that get to the router, if not only messages do. */
void import_tables(struct draft *draft, const char *topic_prefix, struct routing routing);
bool import_is_registry_converter(const char *class);
/* Sets [registry] for such a converter of the key or the value, after import_router(). Returns the
 * converter of [debezium] that goes with it, or NULL where it was refused. */
const char *import_registry_converter(struct draft *draft, enum setting_owner owner,
                                      const char *part, const char *class);
void import_sasl(struct draft *draft);
/* The brokers, their security, and exactly-once delivery. */
void import_kafka(struct draft *draft);
void import_topic_creation(struct draft *draft);
/* Ignores or refuses all that the others left. */
void import_leftovers(struct draft *draft);
