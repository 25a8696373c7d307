#include "inbox/process/outbox_marks.h"

#include "db/sql.h"
#include "outbox/outboxes.h"
#include "outbox/row_store.h"

/* A list that is counted by reference, since one thread may replace it while others use it. */
struct shared_list {
    struct outboxes *outboxes;
};

struct outbox_marks {
    const struct config *config;
    GMutex mutex;
    struct shared_list *list; /* NULL after a failure */
};

static void shared_list_clear(void *list)
{
    outboxes_free(((struct shared_list *)list)->outboxes);
}

static void shared_list_release(struct shared_list *list)
{
    g_atomic_rc_box_release_full(list, shared_list_clear);
}

GUARD_DEFINE(shared_list, shared_list_release)

static void keep_list(struct outbox_marks *marks, struct shared_list *list)
{
    g_mutex_lock(&marks->mutex);
    g_clear_pointer(&marks->list, shared_list_release);
    marks->list = list ? g_atomic_rc_box_acquire(list) : NULL;
    g_mutex_unlock(&marks->mutex);
}

static struct shared_list *kept_list(struct outbox_marks *marks)
{
    g_mutex_lock(&marks->mutex);
    struct shared_list *list = marks->list ? g_atomic_rc_box_acquire(marks->list) : NULL;
    g_mutex_unlock(&marks->mutex);
    return list;
}

static struct shared_list *load_list(struct outbox_marks *marks, struct db *db, struct error *err)
{
    struct outboxes *outboxes = outboxes_load(db, marks->config, err);
    if (!outboxes)
        return NULL;
    struct shared_list *list = g_atomic_rc_box_new(struct shared_list);
    list->outboxes = outboxes;
    keep_list(marks, list);
    return list;
}

struct outbox_marks *outbox_marks_open(struct db *db, const struct config *config,
                                       struct error *err)
{
    struct outbox_marks *marks = g_new0(struct outbox_marks, 1);
    marks->config = config;
    g_mutex_init(&marks->mutex);
    GUARD(shared_list_release) struct shared_list *list = load_list(marks, db, err);
    if (!list)
        g_clear_pointer(&marks, outbox_marks_close);
    return marks;
}

void outbox_marks_close(struct outbox_marks *marks)
{
    keep_list(marks, NULL);
    g_mutex_clear(&marks->mutex);
    g_free(marks);
}

static const struct outbox *outbox_of(const struct outboxes *outboxes, const PGresult *events,
                                      int row)
{
    const char *source = db_text(events, row, 0);
    return source ? outboxes_by_source(outboxes, source) : NULL;
}

static bool may_lack_a_table(const struct outboxes *outboxes, const PGresult *events)
{
    for (int row = 0; outboxes->is_many && row < PQntuples(events); row++) {
        if (db_text(events, row, 0) && !outbox_of(outboxes, events, row))
            return true;
    }
    return false;
}

static void free_ids(void *ids)
{
    g_string_free(ids, TRUE);
}

/* The second mark is for an outbox that has no status_failed. */
static bool apply_mark(struct db *db, const struct outboxes *outboxes, const PGresult *events,
                       const char *state, enum mark mark, enum mark mark_without_failed,
                       struct error *err)
{
    g_autoptr(GHashTable) ids_by_outbox = g_hash_table_new_full(NULL, NULL, NULL, free_ids);
    for (int row = 0; row < PQntuples(events); row++) {
        const struct outbox *outbox = g_strcmp0(db_text(events, row, 2), state) == 0
                                          ? outbox_of(outboxes, events, row)
                                          : NULL;
        if (!outbox)
            continue;
        GString *ids = g_hash_table_lookup(ids_by_outbox, outbox);
        if (!ids) {
            ids = g_string_new("{}");
            g_hash_table_insert(ids_by_outbox, (void *)outbox, ids);
        }
        sql_array_add(ids, db_slice(events, row, 1));
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, ids_by_outbox);
    for (void *outbox, *ids; g_hash_table_iter_next(&each, &outbox, &ids);) {
        bool can_fail = ((const struct outbox *)outbox)->rows->assignments[MARK_FAILED] != NULL;
        if (!row_store_mark(db, outbox, can_fail ? mark : mark_without_failed,
                            ((GString *)ids)->str, err))
            return false;
    }
    return true;
}

static bool apply_marks(struct db *db, const struct outboxes *outboxes, const PGresult *events,
                        struct error *err)
{
    /* A row that stayed pending after its event was given up would be run again by `recover`. */
    if (!apply_mark(db, outboxes, events, "failed", MARK_FAILED, MARK_FAILED, err) ||
        !apply_mark(db, outboxes, events, "discarded", MARK_FAILED, MARK_SENT, err) ||
        !apply_mark(db, outboxes, events, "skipped", MARK_SKIPPED, MARK_SKIPPED, err))
        return false;
    return apply_mark(db, outboxes, events, "sent", MARK_SENT, MARK_SENT, err);
}

bool outbox_marks_apply(struct outbox_marks *marks, struct db *db, const PGresult *events,
                        struct error *err)
{
    if (PQntuples(events) == 0)
        return true;
    GUARD(shared_list_release) struct shared_list *kept = kept_list(marks);
    if (!kept || may_lack_a_table(kept->outboxes, events)) {
        if (!db_use_own_path(db, err))
            return false;
        GUARD(shared_list_release) struct shared_list *fresh = load_list(marks, db, err);
        return fresh && apply_marks(db, fresh->outboxes, events, err);
    }
    if (apply_marks(db, kept->outboxes, events, err))
        return true;
    /* The table may have been dropped or altered since the load, so the error counts only if it
     * comes again with a new list. */
    keep_list(marks, NULL);
    err->kind = ERROR_TRANSIENT;
    return false;
}
