/* Debezium takes the types of a message's members from their JSON, message by message, and its
 * converters write each type differently. So the last column of such a row has a letter for the
 * type of each other one, and each set of types gets a state of the format of its own. No I/O. One
 * thread at a time. */
#pragma once

#include "outbox/outbox.h"

/* The letter for a JSON value, or for a missing one. */
char member_type_of(struct slice value);

struct member_types;

/* Borrows `outbox`. */
struct member_types *member_types_new(const struct outbox *outbox);
void member_types_free(struct member_types *self);

/* The state to encode the row with, which lasts until the next call. Fails with ERROR_BAD_EVENT. */
void *member_types_state(struct member_types *self, const struct slice *row, struct error *err);
