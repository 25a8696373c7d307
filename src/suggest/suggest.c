#include "suggest/suggest.h"

#include "config/settings.h"
#include "outbox/outboxes.h"
#include "suggest/preview.h"
#include "suggest/proposal.h"

/* `config` with the proposal's options in place of its [outbox]. */
static struct config *apply_proposal(const struct config *config, const struct proposal *proposal,
                                     struct error *err)
{
    GPtrArray *settings = g_ptr_array_new_with_free_func(setting_free);
    const GPtrArray *lists[] = {config->settings, proposal->settings};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (guint i = 0; i < lists[list]->len; i++) {
            const struct setting *old = lists[list]->pdata[i];
            if (lists[list] == config->settings && strcmp(old->section, "outbox") == 0)
                continue;
            struct setting copy = {g_strdup(old->section),
                                   g_strdup(old->key),
                                   g_strdup(old->value),
                                   g_strdup(old->origin),
                                   g_strdup(old->written),
                                   g_strdup(old->path),
                                   old->secret};
            g_ptr_array_add(settings, g_memdup2(&copy, sizeof copy));
        }
    }
    return config_from_settings(config->path, settings, err);
}

static char *find_only_outbox(struct db *db, struct error *err)
{
    g_autoptr(PGresult) found = db_query(
        db, err,
        "SELECT count(*), array_to_string((array_agg(name ORDER BY name))[1:10], ', ') FROM ("
        " SELECT format('%I.%I', nspname, relname) AS name FROM pg_class c"
        " JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')"
        " AND NOT relispartition AND relname ILIKE '%outbox%' AND nspname <> 'walpost') t");
    if (!found)
        return NULL;
    if (db_number(found, 0, 0) == 1)
        return g_strdup(db_text(found, 0, 1));
    if (db_number(found, 0, 0) == 0)
        error_set(err, ERROR_CONFIG, "no table of database \"%s\" is named like an outbox",
                  db->database);
    else
        error_set(err, ERROR_CONFIG, "several tables may be the outbox: %s", db_text(found, 0, 1));
    error_hint(err, "name one, as in `walpost suggest schema.table`");
    return NULL;
}

/* The name is resolved as outbox.table would be. */
static struct table *load_table(struct db *db, const struct config *config, const char *name,
                                struct error *err)
{
    if (!name && config_is_set(config, "outbox", "table"))
        name = config->outbox.table;
    g_autofree char *found = name ? g_strdup(name) : find_only_outbox(db, err);
    if (!found)
        return NULL;
    struct config asking = *config;
    asking.outbox.table = found;
    asking.outbox.layout = LAYOUT_TABLE;
    g_auto(GStrv) names = outboxes_named(db, &asking, err);
    if (!names)
        return NULL;
    if (g_strv_length(names) == 1)
        return table_load(db, names[0], err);
    error_set(err, ERROR_CONFIG, "suggest looks at one table, and \"%s\" is a list or a glob",
              found);
    error_hint(err, "name one of the tables, as in `walpost suggest schema.table`");
    return NULL;
}

static PGresult *read_sample(struct db *db, const struct table *table, struct error *err)
{
    g_autoptr(GString) sql = g_string_new("SELECT ");
    for (int i = 0; i < table->column_count; i++)
        g_string_append_printf(sql, "%1$sCASE WHEN octet_length(%2$s::text) < 65536 THEN %2$s END",
                               i ? ", " : "", table->columns[i].sql_name);
    g_string_append_printf(sql, " FROM %s LIMIT 200", table->sql_name);
    return db_query(db, err, sql->str);
}

static void list_unused(struct proposal *proposal)
{
    g_autoptr(GString) unused = g_string_new(NULL);
    for (int i = 0; i < proposal->table->column_count; i++) {
        if (!proposal->is_used[i])
            g_string_append_printf(unused, "%s%s", unused->len ? ", " : "",
                                   proposal->table->columns[i].name);
    }
    if (unused->len > 0)
        proposal_comment(proposal, "Other columns, which `headers` can send along: %s.",
                         unused->str);
}

static void propose_source(struct proposal *proposal, const struct config *config)
{
    const struct setting *id = settings_find(proposal->settings, "outbox", "id_column");
    int column = table_find_column(proposal->table, id->value);
    if (config->relay.source || (column >= 0 && proposal->table->columns[column].type == TYPE_UUID))
        return;
    proposal_open_section(proposal, "relay");
    proposal_comment(proposal,
                     "The ids are not UUIDs, so inboxes tell events apart by this name too. "
                     "Give each outbox its own, and keep it.");
    g_autofree char *source = g_strconcat(proposal->db->database, "-", proposal->table->name, NULL);
    proposal_set(proposal, "source", "%s", name_is_plain(source) ? source : "my-service");
}

static bool write_proposal(struct proposal *proposal, const struct config *config,
                           struct error *err)
{
    proposal_open_section(proposal, "outbox");
    proposal_set(proposal, "table", "%s", proposal->table->sql_name);
    propose_id(proposal);
    propose_record(proposal);
    propose_times(proposal);
    if (!propose_status(proposal, err))
        return false;
    list_unused(proposal);
    propose_source(proposal, config);
    return true;
}

bool suggest_run(const struct config *config, const char *name, GString *section, GString *preview,
                 struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    GUARD(table_free) struct table *table = db ? load_table(db, config, name, err) : NULL;
    if (!table)
        return false;
    if (table->column_count == 0)
        return FAIL(err, ERROR_CONFIG, "table %s has no columns", table->sql_name);
    g_autoptr(PGresult) sample = read_sample(db, table, err);
    if (!sample)
        return FAIL_PREFIX(err, "could not read %s", table->sql_name);

    g_autofree bool *is_used = g_new0(bool, table->column_count);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) settings = g_ptr_array_new_with_free_func(setting_free);
    struct proposal proposal = {db, table, sample, is_used, .text = text, .settings = settings};
    if (!write_proposal(&proposal, config, err))
        return false;
    g_string_append(section, text->str);

    GUARD(config_free) struct config *suggested = apply_proposal(config, &proposal, err);
    if (!suggested || !preview_append(preview, db, suggested, err))
        return FAIL_PREFIX(err, "the section does not work as it is");
    return true;
}
