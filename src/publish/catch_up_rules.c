#include "publish/catch_up_rules.h"

#include <glib.h>

enum {
    FIRST_STRETCH_BYTES = 8 << 20,
    LEAST_STRETCH_BYTES = 1 << 20,
    /* Until a sample has shown the size of the messages, they are taken to be large. */
    UNKNOWN_MESSAGE_BYTES = 20 << 10,
    MESSAGE_OVERHEAD_BYTES = 32, /* in the server's temporary file */
    /* From this size on, the temporary file costs more than a message's system call. */
    LARGE_MESSAGE_BYTES = 4 << 10,
    /* Small transactions put a message, such as BEGIN or COMMIT, into every this much WAL. */
    DENSE_WAL_BYTES = 400,
    LONG_REREAD_BYTES = 128 << 20,
    MOST_SPILLED_BYTES = 32 << 20,
};

static uint64_t file_bytes(struct catch_up_sample sample)
{
    return sample.bytes + sample.messages * MESSAGE_OVERHEAD_BYTES;
}

/* The WAL holds rows compressed, so an answer can be many times the size of its stretch. */
static uint64_t longest_stretch_bytes(struct catch_up_facts facts)
{
    if (file_bytes(facts.sample) <= facts.sample.wal_bytes)
        return facts.budget_bytes;
    double share = (double)facts.sample.wal_bytes / (double)file_bytes(facts.sample);
    return MAX((uint64_t)(share * (double)facts.budget_bytes), LEAST_STRETCH_BYTES);
}

static int32_t most_messages(struct catch_up_facts facts)
{
    uint64_t each = facts.sample.messages ? file_bytes(facts.sample) / facts.sample.messages : 0;
    if (facts.sample.messages < CATCH_UP_SAMPLE_MESSAGES)
        each = MAX(each, UNKNOWN_MESSAGE_BYTES);
    return (int32_t)CLAMP(facts.budget_bytes / each, 1, G_MAXINT32);
}

static bool is_dense(struct catch_up_sample sample)
{
    return sample.wal_bytes < sample.messages * DENSE_WAL_BYTES;
}

/* Reading WAL again costs about half of what catching up saves on as much new WAL. Where messages
 * are dense it saves more. */
static uint64_t most_reread_bytes(struct catch_up_facts facts)
{
    return (is_dense(facts.sample) ? 4 : 2) * longest_stretch_bytes(facts);
}

static const char *find_objection(struct catch_up_facts facts)
{
    struct catch_up_sample sample = facts.sample;
    /* Among much WAL of other tables, the records' system calls outweigh a few large events. */
    if (sample.bytes > sample.messages * LARGE_MESSAGE_BYTES && sample.bytes > sample.wal_bytes / 2)
        return "the events are large";
    /* Each request would write such a transaction to disk again. */
    if (facts.spilled_bytes > MOST_SPILLED_BYTES)
        return "a transaction is larger than logical_decoding_work_mem";
    /* The stream that follows has to read all that WAL again too. */
    if (facts.is_pinned && facts.reread_bytes + facts.left_bytes > facts.budget_bytes)
        return "a transaction that is still open holds the slot back";
    if (facts.reread_bytes > most_reread_bytes(facts))
        return "each stretch would read too much WAL again, as behind a long transaction";
    /* It will come to that, and then the stream reads again all that has been caught up. */
    if (sample.messages > 0 && !is_dense(sample) && facts.reread_bytes > LONG_REREAD_BYTES &&
        facts.left_bytes > longest_stretch_bytes(facts))
        return "the backlog is long, and has few points to restart decoding from";
    return NULL;
}

struct catch_up_step catch_up_next_step(struct catch_up_facts facts)
{
    const char *objection = find_objection(facts);
    if (objection)
        return (struct catch_up_step){objection};
    /* Stretches start small, so that events flow soon, and keep ahead of what is read again. */
    uint64_t bytes = FIRST_STRETCH_BYTES + facts.reread_bytes;
    /* A short last stretch would not be worth its reading again. */
    if (facts.left_bytes < 2 * bytes)
        bytes = facts.left_bytes;
    return (struct catch_up_step){NULL, MIN(bytes, longest_stretch_bytes(facts)),
                                  most_messages(facts)};
}

bool catch_up_should_overlap(struct catch_up_facts facts)
{
    if (facts.changes_rows || facts.sample.messages < CATCH_UP_SAMPLE_MESSAGES)
        return false;
    /* It reads that WAL again twice. And the stretch before it, which is no longer than that, must
     * be unlikely to reach its limit on messages. */
    if (facts.reread_bytes > longest_stretch_bytes(facts) / 4 * 3 || find_objection(facts))
        return false;
    /* Only then is one server process slower than the relay. */
    return is_dense(facts.sample) || file_bytes(facts.sample) > facts.sample.wal_bytes;
}
