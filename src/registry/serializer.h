/* Gives a record's key and value Confluent's framing, and encodes them where they are to be Avro.
 * It caches each subject's schema. One thread at a time. */
#pragma once

#include "format/format.h"

struct serializer;

/* Borrows `config`, which has a registry. Fails with ERROR_CONFIG. */
struct serializer *serializer_new(const struct config *config, struct error *err);
void serializer_free(struct serializer *self);

/* Each changes `record` if it succeeds, and the new bytes last until the next call. */

/* Uses the cache alone. False means that serializer_encode() must decide. */
bool serializer_try(struct serializer *self, struct slice type, struct record *record);

/* Fails with ERROR_TRANSIENT while the registry is away, and with ERROR_BAD_EVENT only by an answer
 * that it gave after `written_us`, a time on the monotonic clock by which the event was written. So
 * a schema that was registered before its event is never missed, and a run of bad events costs one
 * request. */
MUST_CHECK bool serializer_encode(struct serializer *self, struct slice type, struct record *record,
                                  int64_t written_us, struct error *err);

/* What registry.subject, key_subject or message gives for an event, as a new string. */
char *serializer_expand(const char *template, struct slice topic, struct slice type);
