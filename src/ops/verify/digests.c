#include "ops/verify/digests.h"

#include <glib.h>
#include <stdlib.h>

struct digests digests_new(int64_t memory_bytes)
{
    /* qsort() takes as much again. */
    size_t capacity = (size_t)memory_bytes / sizeof(uint64_t) / 2;
    return (struct digests){g_new(uint64_t, capacity), .capacity = capacity, .last = UINT64_MAX};
}

void digests_free(struct digests *set)
{
    g_free(set->items);
}

uint64_t digest_of(const struct slice *parts, size_t count)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    for (size_t i = 0; i < count; i++) {
        g_checksum_update(sum, (const guchar *)&parts[i].size, sizeof parts[i].size);
        g_checksum_update(sum, (const guchar *)parts[i].data, (gssize)parts[i].size);
    }
    uint64_t words[2];
    gsize size = sizeof words;
    g_checksum_get_digest(sum, (guint8 *)words, &size);
    return words[0] & ~(uint64_t)DIGEST_FLAGS;
}

static int compare(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a | DIGEST_FLAGS;
    uint64_t right = *(const uint64_t *)b | DIGEST_FLAGS;
    return (left > right) - (left < right);
}

/* Rows that share an id become one digest with the flags of all. */
void digests_seal(struct digests *set)
{
    qsort(set->items, set->count, sizeof *set->items, compare);
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (kept > 0 && compare(&set->items[kept - 1], &set->items[i]) == 0)
            set->items[kept - 1] |= set->items[i];
        else
            set->items[kept++] = set->items[i];
    }
    set->count = kept;
}

void digests_add(struct digests *set, uint64_t digest_and_flags)
{
    if (digest_and_flags < set->first || digest_and_flags > set->last)
        return;
    set->items[set->count++] = digest_and_flags;
    if (set->count < set->capacity)
        return;
    digests_seal(set);
    size_t keep = set->capacity * 3 / 4;
    if (set->count > keep) {
        set->count = keep;
        set->last = set->items[keep - 1] | DIGEST_FLAGS;
    }
}

uint64_t *digests_find(const struct digests *set, uint64_t digest)
{
    return bsearch(&digest, set->items, set->count, sizeof *set->items, compare);
}

bool digests_next_range(struct digests *set)
{
    if (set->last == UINT64_MAX)
        return false;
    set->first = set->last + 1;
    set->last = UINT64_MAX;
    set->count = 0;
    return true;
}
