#include "kafka/position.h"

#include "base/json.h"

#include <stdlib.h>

enum {
    MOST_PARTS = 1 << 20
};

struct part {
    enum {
        PART_FREE,
        PART_LOADED, /* by an earlier run */
        PART_WRITTEN,
    } state;
    lsn_t commit_lsn;     /* of its last event */
    uint64_t last_ticket; /* where it is PART_WRITTEN */
    GArray *digests;      /* until the position is sealed */
};

struct entry {
    struct event_digest digest;
    size_t left; /* one transaction can insert the same id twice */
};

struct kafka_position {
    GArray *parts;
    GArray *entries; /* of all loaded parts, sorted */
};

static void part_clear(void *part)
{
    g_clear_pointer(&((struct part *)part)->digests, g_array_unref);
}

static struct part *part_at(const struct kafka_position *position, guint number)
{
    return &g_array_index(position->parts, struct part, number);
}

struct kafka_position *kafka_position_new(void)
{
    struct kafka_position *position = g_new(struct kafka_position, 1);
    *position = (struct kafka_position){g_array_new(FALSE, TRUE, sizeof(struct part)),
                                        g_array_new(FALSE, FALSE, sizeof(struct entry))};
    g_array_set_clear_func(position->parts, part_clear);
    return position;
}

void kafka_position_free(struct kafka_position *position)
{
    g_array_unref(position->parts);
    g_array_unref(position->entries);
    g_free(position);
}

/* To or from the stored byte order. */
static struct event_digest swap_bytes(struct event_digest digest)
{
    return (struct event_digest){GUINT64_TO_BE(digest.commit_lsn), GUINT64_TO_BE(digest.hash)};
}

void kafka_position_write(GString *out, const struct position_origin *origin, const GArray *digests)
{
    g_autofree struct event_digest *stored = g_new(struct event_digest, digests->len + 1);
    for (guint i = 0; i < digests->len; i++)
        stored[i] = swap_bytes(g_array_index(digests, struct event_digest, i));
    g_autofree char *events = g_base64_encode((guchar *)stored, digests->len * sizeof *stored);
    json_open(out, NULL, '{');
    json_put_text(out, "system", origin->system_id);
    json_put_number(out, "timeline", origin->timeline);
    json_put_text(out, "lsn", lsn_text(origin->commit_lsn).text);
    json_put_text(out, "events", events);
    json_close(out, '}');
}

static char *member_text(struct slice object, const char *name)
{
    struct slice value = json_get(object, name);
    GString *text = g_string_new(NULL);
    if (value.data)
        json_append_unquoted(text, value);
    return g_string_free(text, FALSE);
}

bool kafka_position_load(struct kafka_position *position, unsigned number, struct slice value,
                         struct position_origin *origin)
{
    if (number >= MOST_PARTS)
        return false;
    g_array_set_size(position->parts, MAX(position->parts->len, number + 1));
    struct part *part = part_at(position, number);
    part_clear(part);
    *part = (struct part){PART_FREE};

    struct slice object;
    struct error not_json;
    if (!value.data || !json_read(value, &object, &not_json))
        return false;
    g_autofree char *system_id = member_text(object, "system");
    g_autofree char *timeline = member_text(object, "timeline");
    g_autofree char *lsn = member_text(object, "lsn");
    g_autofree char *events = member_text(object, "events");
    gsize size = 0;
    g_autofree guchar *bytes = g_base64_decode(events, &size);
    if (size % sizeof(struct event_digest) != 0 ||
        !lsn_parse(lsn, strlen(lsn), &origin->commit_lsn))
        return false;
    g_strlcpy(origin->system_id, system_id, sizeof origin->system_id);
    origin->timeline = (int)g_ascii_strtoll(timeline, NULL, 10);
    *part = (struct part){PART_LOADED, origin->commit_lsn,
                          .digests = g_array_new(FALSE, FALSE, sizeof(struct event_digest))};
    g_array_append_vals(part->digests, bytes, (guint)(size / sizeof(struct event_digest)));
    return true;
}

static int compare_digests(const void *left, const void *right)
{
    const struct event_digest *a = left;
    const struct event_digest *b = right;
    if (a->commit_lsn != b->commit_lsn)
        return a->commit_lsn < b->commit_lsn ? -1 : 1;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

void kafka_position_seal(struct kafka_position *position, bool without_rows)
{
    GArray *entries = position->entries;
    for (guint number = 0; number < position->parts->len; number++) {
        struct part *part = part_at(position, number);
        if (without_rows && part->commit_lsn == 0)
            part->state = PART_FREE;
        for (guint i = 0; part->state == PART_LOADED && i < part->digests->len; i++) {
            struct entry entry = {swap_bytes(g_array_index(part->digests, struct event_digest, i)),
                                  1};
            g_array_append_val(entries, entry);
        }
        part_clear(part);
    }
    g_array_sort(entries, compare_digests);
    struct entry *all = (struct entry *)entries->data;
    guint kept = 0;
    for (guint i = 0; i < entries->len; i++) {
        if (kept > 0 && compare_digests(&all[kept - 1], &all[i]) == 0)
            all[kept - 1].left++;
        else
            all[kept++] = all[i];
    }
    g_array_set_size(entries, kept);
}

bool kafka_position_take(struct kafka_position *position, struct event_digest digest)
{
    const GArray *entries = position->entries;
    if (entries->len == 0 ||
        digest.commit_lsn >
            g_array_index(entries, struct entry, entries->len - 1).digest.commit_lsn)
        return false;
    struct entry *entry =
        bsearch(&digest, entries->data, entries->len, sizeof *entry, compare_digests);
    if (!entry || entry->left == 0)
        return false;
    entry->left--;
    return true;
}

unsigned kafka_position_reserve(struct kafka_position *position, uint64_t last_ticket,
                                lsn_t commit_lsn)
{
    guint number = 0;
    while (number < position->parts->len && part_at(position, number)->state != PART_FREE)
        number++;
    g_array_set_size(position->parts, MAX(position->parts->len, number + 1));
    *part_at(position, number) = (struct part){PART_WRITTEN, commit_lsn, last_ticket};
    return number;
}

/* Events are settled in order, and rows from tables go before the stream. So a loaded part is done
 * with once a new event from after it is settled. */
void kafka_position_settle(struct kafka_position *position, uint64_t end_ticket)
{
    bool has_moved = false;
    lsn_t settled_lsn = 0;
    for (guint number = 0; number < position->parts->len; number++) {
        struct part *part = part_at(position, number);
        if (part->state == PART_WRITTEN && part->last_ticket < end_ticket) {
            part->state = PART_FREE;
            has_moved = true;
            settled_lsn = MAX(settled_lsn, part->commit_lsn);
        }
    }
    for (guint number = 0; has_moved && number < position->parts->len; number++) {
        struct part *part = part_at(position, number);
        if (part->state == PART_LOADED && (part->commit_lsn == 0 || part->commit_lsn < settled_lsn))
            part->state = PART_FREE;
    }
}
