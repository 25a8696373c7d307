/* A set of 64-bit digests in fixed memory. Where they do not all fit, it keeps those of one range,
 * and the caller makes a further pass for each further range. No I/O.
 *
 * A pass is digests_add() for every digest, digests_seal(), then digests_find(). */
#pragma once

#include "replication/slice.h"

#include <stdint.h>

/* The lowest bits of a stored digest are the caller's. */
#define DIGEST_FLAGS 7

struct digests {
    uint64_t *items;
    size_t count, capacity;
    uint64_t first, last; /* the range that is kept */
};

struct digests digests_new(int64_t memory_bytes);
void digests_free(struct digests *set);

/* The digest of some texts in a row, with its flags clear. */
uint64_t digest_of(const struct slice *parts, size_t count);

void digests_add(struct digests *set, uint64_t digest_and_flags);
void digests_seal(struct digests *set);
/* The stored digest with its flags, or NULL. */
uint64_t *digests_find(const struct digests *set, uint64_t digest);
/* Empties the set for the next range. False when the last one is done. */
bool digests_next_range(struct digests *set);
