#include "setup/plugin.h"

#include "relay/admission.h"
#include "relay/preflight.h"

static const struct column *column_with_nan(const struct table *table)
{
    for (int i = 0; i < table->column_count; i++) {
        Oid type = table->columns[i].type;
        if (type == TYPE_NUMERIC || type == TYPE_FLOAT4 || type == TYPE_FLOAT8)
            return &table->columns[i];
    }
    return NULL;
}

static bool wal2json_fits(const struct session *session, struct error *err)
{
    const struct outboxes *outboxes = session->outboxes;
    for (size_t i = 0; outboxes && i < outboxes->count; i++) {
        if (!admission_check_wal2json(session->db, outboxes->items[i]->table, err))
            return false;
    }
    return admission_check_wal2json(session->db, NULL, err) &&
           preflight_wal2json(session->replication, err);
}

/* These ways to write an event are chosen for their cost. */
static bool prefers_pgoutput(const struct session *session)
{
    const struct outbox_config *outbox = &session->config->outbox;
    if (outbox_config_has_messages(outbox))
        return PQserverVersion(session->db->conn) >= 140000;
    return outbox->layout == LAYOUT_APPEND;
}

const char *plugin_for_session(struct session *session, GString *why, struct error *err)
{
    const struct outboxes *outboxes = session->outboxes;
    enum plugin_choice choice = session->config->relay.plugin;
    g_string_assign(why, choice == PLUGIN_AUTO ? "the server offers it" : "relay.plugin says so");
    if (choice == PLUGIN_PGOUTPUT)
        return "pgoutput";
    if (choice == PLUGIN_AUTO && prefers_pgoutput(session)) {
        g_string_assign(why, "it costs the server less");
        return "pgoutput";
    }
    for (size_t i = 0; choice == PLUGIN_AUTO && outboxes && i < outboxes->count; i++) {
        const struct column *lossy = column_with_nan(outboxes->items[i]->table);
        if (lossy) {
            g_string_printf(why, "wal2json would turn NaN and infinity in column \"%s\" into NULL",
                            lossy->name);
            return "pgoutput";
        }
    }
    if (wal2json_fits(session, err))
        return "wal2json";
    if (choice == PLUGIN_WAL2JSON || err->kind != ERROR_OPERATOR)
        return NULL;
    g_string_assign(why, err->text);
    return "pgoutput";
}
