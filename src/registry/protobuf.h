/* The little of Protobuf that Confluent's framing takes. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>

/* Appends the indexes of message `name` in the .proto text `schema`. The name may start with the
 * package; NULL is the first message. False where the schema has no such message. */
bool protobuf_append_indexes(GString *out, const char *schema, const char *name);
/* Takes the indexes from the front of `input`. False where they are malformed. */
bool protobuf_take_indexes(struct slice *input);

/* Whether `bytes` are a sequence of fields. That says nothing about their numbers or types. */
bool protobuf_is_well_formed(struct slice bytes);
