#include "service/slots.h"

#include "base/pipeline.h"
#include "outbox/names.h"

static void release(void *pipeline)
{
    pipeline_unref(pipeline);
}

static gboolean is_stopping(void *slot G_GNUC_UNUSED, void *pipeline, void *unused G_GNUC_UNUSED)
{
    return ((struct pipeline *)pipeline)->stop_requested;
}

void slots_init(struct slots *slots)
{
    g_mutex_init(&slots->lock);
    slots->holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release);
}

void slots_clear(struct slots *slots)
{
    g_hash_table_unref(slots->holders);
    g_mutex_clear(&slots->lock);
}

bool slots_reserve(struct slots *slots, struct db *db, const struct config *config,
                   struct error *err)
{
    /* Servers that were restored from one backup share their system identifier, but not this. */
    g_autoptr(PGresult) server = db_query(db, err, "SELECT pg_postmaster_start_time()");
    if (!server)
        return false;
    struct names names = names_resolve(config, db->database);
    g_autofree char *key = g_strconcat(db_text(server, 0, 0), " ", names.slot, NULL);
    struct pipeline *self = pipeline_current();

    g_mutex_lock(&slots->lock);
    g_hash_table_foreach_remove(slots->holders, is_stopping, NULL);
    const struct pipeline *holder = g_hash_table_lookup(slots->holders, key);
    if (holder)
        error_set(err, ERROR_CONFIG, "pipelines \"%s\" and \"%s\" name one slot, \"%s\"",
                  self->name, holder->name, names.slot);
    else
        g_hash_table_insert(slots->holders, g_steal_pointer(&key), pipeline_ref(self));
    g_mutex_unlock(&slots->lock);
    if (holder)
        return FAIL_HINT(err, "give each a relay.slot and a relay.publication of its own");
    return true;
}
