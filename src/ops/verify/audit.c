#include "ops/verify/audit.h"

#include "base/clock.h"
#include "ops/verify/digests.h"
#include "ops/verify/topic.h"
#include "outbox/row_store.h"
#include "relay/state.h"

enum {
    SEEN = 1,
    PASSED = 2,
    PARKED = 4,

    CATCH_UP_MS = 10000,
};

struct pass {
    struct audit *audit;
    const struct config *config;
    struct digests digests;
    GHashTable *topics; /* from names to struct topic_reach */
    struct arena arena;
    bool by_source; /* an id stands for an event only together with its source */
    bool any_under_way;
    bool caught_up; /* the relay has settled every row that the first reading saw */
};

/* Rows and records both go through the format's decoder, so that they agree on how an id is
 * written. */
static bool digest_record(struct pass *pass, const struct record *record, uint64_t *digest)
{
    struct received received = {.key = record->key,
                                .payload = record->value,
                                .headers = record->headers,
                                .header_count = record->header_count};
    struct error foreign;
    arena_reset(&pass->arena);
    if (!format_get(pass->config->relay.format)
             ->decode(pass->config, record, &received, &pass->arena, &foreign) ||
        !received.id.data)
        return false;
    *digest = digest_of((struct slice[]){record->topic, received.id, received.source},
                        pass->by_source ? 3 : 2);
    return true;
}

static uint64_t digest_row(struct pass *pass, const struct audited_row *row)
{
    uint64_t digest = 0;
    if (row->encodes && digest_record(pass, &row->record, &digest))
        return digest;
    return digest_of((struct slice[]){row->record.topic, row->event.id}, 2);
}

static void reach_free(void *reach)
{
    g_free(((struct topic_reach *)reach)->deleted_until_us);
    g_free(reach);
}

static const struct topic_reach *reach_of(struct pass *pass, struct slice topic)
{
    const char *name = topic.data ? arena_copy(&pass->arena, topic).data : "";
    struct topic_reach *reach = g_hash_table_lookup(pass->topics, name);
    if (!reach) {
        reach = g_new0(struct topic_reach, 1);
        g_hash_table_insert(pass->topics, g_strdup(name), reach);
    }
    return reach;
}

static void expect_row(void *context, const struct audited_row *row)
{
    struct pass *pass = context;
    if (row->waiting) {
        pass->audit->counts[AUDIT_WAITING] += pass->digests.first == 0;
        return;
    }
    digests_add(&pass->digests,
                digest_row(pass, row) | (row->passed ? PASSED : 0) | (row->parked ? PARKED : 0));
    pass->any_under_way |= !row->passed && !row->parked;
    if (row->encodes)
        reach_of(pass, row->record.topic);
}

static void tick_record(void *context, const struct record *record)
{
    struct pass *pass = context;
    uint64_t digest = 0;
    uint64_t *entry =
        digest_record(pass, record, &digest) ? digests_find(&pass->digests, digest) : NULL;
    if (entry && !(*entry & SEEN)) {
        *entry |= SEEN;
        pass->audit->counts[AUDIT_FOUND]++;
    }
}

static void judge_row(void *context, const struct audited_row *row)
{
    struct pass *pass = context;
    const uint64_t *entry = digests_find(&pass->digests, digest_row(pass, row));
    if (!entry || *entry & SEEN)
        return;
    enum audit_result result = AUDIT_MISSING;
    if (*entry & PARKED || row->parked || !row->encodes)
        result = AUDIT_PARKED;
    else if (!(*entry & PASSED) && !pass->caught_up && !pass->audit->has_gap)
        result = AUDIT_UNDER_WAY;
    else if (topic_may_have_deleted(reach_of(pass, row->record.topic), &row->record, row->time_us))
        result = AUDIT_EXPIRED;
    pass->audit->counts[result]++;
    if (result == AUDIT_MISSING)
        pass->audit->on_missing(pass->audit->context, row);
}

/* Gives a running relay a moment to pass the present, after which no row read is still under way.
 */
static bool wait_for_relay(struct pass *pass, struct error *err)
{
    const struct row_reader *reader = &pass->audit->reader;
    g_autoptr(PGresult) now = db_query(reader->db, err, "SELECT pg_current_wal_insert_lsn()");
    if (!now)
        return false;
    for (int64_t end_ms = clock_ms() + CATCH_UP_MS; clock_ms() < end_ms; g_usleep(100000)) {
        bool is_running = false;
        bool has_passed = false;
        if (!state_has_passed(reader->db, reader->slot, db_lsn(now, 0, 0), &is_running, &has_passed,
                              err))
            return false;
        pass->caught_up = is_running && has_passed;
        if (!is_running || has_passed)
            break;
    }
    return true;
}

static bool read_topics(struct pass *pass, struct error *err)
{
    if (!topics_read(pass->config, pass->topics, pass->audit->reader.since_us, tick_record, pass,
                     err))
        return false;
    GHashTableIter topics;
    g_hash_table_iter_init(&topics, pass->topics);
    for (void *name, *reach; g_hash_table_iter_next(&topics, &name, &reach);) {
        if (!((struct topic_reach *)reach)->exists && pass->digests.first == 0)
            log_warning("topic \"%s\" does not exist, or this login may not see it", (char *)name);
    }
    return true;
}

static bool run_pass(struct pass *pass, struct error *err)
{
    struct audit *audit = pass->audit;
    int64_t found_before = audit->counts[AUDIT_FOUND];
    pass->any_under_way = pass->caught_up = false;
    g_hash_table_remove_all(pass->topics);
    if (!rows_read(&audit->reader, expect_row, pass, err))
        return false;
    digests_seal(&pass->digests);
    if ((pass->any_under_way && !wait_for_relay(pass, err)) || !read_topics(pass, err))
        return false;
    if (audit->counts[AUDIT_FOUND] - found_before == (int64_t)pass->digests.count)
        return true;
    return rows_read(&audit->reader, judge_row, pass, err);
}

bool audit_run(struct audit *audit, struct error *err)
{
    g_autoptr(GHashTable) topics =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, reach_free);
    const struct outboxes *outboxes = audit->outboxes;
    struct pass pass = {audit, outboxes->config, digests_new(audit->memory_bytes), topics};
    /* Even a UUID can be in several tables, where tenants were copied from one template. */
    pass.by_source = outboxes->is_many || !outboxes->items[0]->rows->id_is_uuid;
    bool ok = run_pass(&pass, err);
    for (int number = 2; ok && digests_next_range(&pass.digests); number++) {
        log_info("pass %d: %.0f%% of the events are checked; a larger --memory takes fewer passes",
                 number, 100 * (double)pass.digests.first / (double)UINT64_MAX);
        ok = run_pass(&pass, err);
    }
    digests_free(&pass.digests);
    arena_free(&pass.arena);
    return ok;
}
