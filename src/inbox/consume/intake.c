#include "inbox/consume/intake.h"

#include "base/stop.h"
#include "inbox/store/rejected.h"
#include "inbox/store/store.h"
#include "kafka/client.h"

enum {
    CATCH_UP_MS = 200
};

struct intake {
    struct db *db;
    const struct inbox *inbox;
    GPtrArray *messages;
    GArray *arrivals;
    struct arena arena;
    size_t bytes;
    struct offsets *offsets;
    struct direct *direct;
    struct store_counts counts; /* of the batch */
    struct deserializer *deserializer;
    bool failed; /* a record could not be read, so nothing from there on may be stored */
    struct error failure;
};

struct intake *intake_new(struct db *db, const struct inbox *inbox, struct offsets *offsets,
                          struct direct *direct)
{
    struct intake *intake = g_new0(struct intake, 1);
    intake->db = db;
    intake->inbox = inbox;
    intake->messages = g_ptr_array_new_with_free_func((GDestroyNotify)rd_kafka_message_destroy);
    intake->arrivals = g_array_new(FALSE, FALSE, sizeof(struct arrival));
    intake->offsets = offsets;
    intake->direct = direct;
    intake->deserializer = deserializer_new(inbox->config);
    store_report((struct store_counts){0});
    return intake;
}

void intake_free(struct intake *intake)
{
    g_ptr_array_unref(intake->messages);
    g_array_unref(intake->arrivals);
    arena_free(&intake->arena);
    g_clear_pointer(&intake->deserializer, deserializer_free);
    g_free(intake);
}

void intake_add(struct intake *intake, rd_kafka_message_t *message)
{
    struct record record = kafka_record_of(message, &intake->arena);
    struct arrival arrival;
    g_ptr_array_add(intake->messages, message);
    if (!arrival_of_record(intake->inbox->config, intake->deserializer, &record, message->offset,
                           &intake->arena, &arrival, &intake->failure)) {
        intake->failed = true;
        return;
    }
    g_array_append_val(intake->arrivals, arrival);
    offsets_advance(intake->offsets, message);
    intake->bytes += record.key.size + MAX(record.value.size, arrival.event.payload.size);
    for (size_t i = 0; i < record.header_count; i++)
        intake->bytes += record.headers[i].value.size;
}

bool intake_is_full(const struct intake *intake)
{
    return intake->failed || intake->arrivals->len >= STORE_BATCH_EVENTS ||
           intake->bytes >= STORE_BATCH_BYTES;
}

static bool begin_store(void *context, struct db *db, struct error *err)
{
    struct intake *intake = context;
    struct store_batch batch = {intake->arrivals, &intake->arena};
    return store_begin(db, intake->inbox, &batch, &intake->counts, err) &&
           rejected_keep(db, intake->inbox, intake->arrivals, err) &&
           offsets_save(intake->offsets, db, err);
}

bool intake_store(struct intake *intake, int64_t *rejected, struct error *err)
{
    if (intake->failed) {
        *err = intake->failure;
        return false;
    }
    struct direct *direct = intake->direct;
    if (direct)
        direct_rest(direct);
    if (intake->arrivals->len == 0)
        return true;
    struct db *db = intake->db;
    bool is_stored = false;
    if (direct && !direct_store(direct, db, intake->arrivals, begin_store, intake, &is_stored, err))
        return false;
    if (!is_stored && (!begin_store(intake, db, err) || !db_commit(db, err)))
        return false;
    *rejected += intake->counts.refused;
    store_report(intake->counts);
    rejected_report(intake->arrivals);

    /* Storing is quicker than handling, so in a backlog the keys would otherwise never be free
     * again. */
    if (direct && direct_is_waiting(direct) && intake_is_full(intake))
        stop_sleep_ms(CATCH_UP_MS);

    offsets_saved(intake->offsets);
    g_ptr_array_set_size(intake->messages, 0);
    g_array_set_size(intake->arrivals, 0);
    arena_reset(&intake->arena);
    intake->bytes = 0;
    return true;
}
