#include "outbox/shape.h"

#include "base/text.h"
#include "outbox/filter.h"
#include "outbox/row_store.h"
#include "outbox/row_template.h"

void shaping_clear(struct shaping *shaping)
{
    g_clear_pointer(&shaping->answers, g_hash_table_unref);
}

const PGresult *shaping_ask(struct shaping *shaping, const char *sql, const char *parameter,
                            struct error *err)
{
    if (!shaping->answers)
        shaping->answers =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)PQclear);
    g_autofree char *question = g_strconcat(sql, "\n", parameter, NULL);
    PGresult *answer = g_hash_table_lookup(shaping->answers, question);
    if (answer)
        return answer;
    answer = db_query(shaping->db, err, sql, parameter);
    if (answer)
        g_hash_table_insert(shaping->answers, g_steal_pointer(&question), answer);
    else if (err->kind != ERROR_TRANSIENT)
        err->kind = ERROR_CONFIG;
    return answer;
}

const char *shaping_print(struct shaping *shaping, const char *sql_type, const char *text,
                          struct error *err)
{
    g_autofree char *sql = g_strdup_printf("SELECT $1::%s", sql_type);
    const PGresult *answer = shaping_ask(shaping, sql, text, err);
    return answer ? db_text(answer, 0, 0) : NULL;
}

/* A column that may be missing, unless the user named it. */
static bool find_optional(const struct outbox *outbox, const char *key, const char *name,
                          int *index, struct error *err)
{
    *index = -1;
    if (!name || (!config_is_set(outbox->config, "outbox", key) &&
                  table_find_column(outbox->table, name) < 0))
        return true;
    g_autofree char *option = g_strconcat("outbox.", key, NULL);
    *index = table_require_column(outbox->table, name, option, err);
    return *index >= 0;
}

static bool find_ids(struct outbox *outbox, struct error *err)
{
    struct layout *layout = &outbox->layout;
    const char *option = outbox->config->outbox.id_column;
    /* A column may have a comma in its name. */
    g_auto(GStrv) names =
        g_strsplit(option, ",", table_find_column(outbox->table, option) < 0 ? -1 : 1);
    if (g_strv_length(names) > ID_MAX_COLUMNS)
        return FAIL(err, ERROR_CONFIG, "outbox.id_column takes at most %d columns", ID_MAX_COLUMNS);
    for (char **name = names; *name; name++) {
        int column = table_require_column(outbox->table, text_trim(*name), "outbox.id_column", err);
        if (column < 0)
            return false;
        layout->ids[layout->id_count++] = column;
    }
    layout->id = layout->ids[0];
    return true;
}

static bool find_columns(struct outbox *outbox, struct error *err)
{
    const struct outbox_config *names = &outbox->config->outbox;
    struct layout *layout = &outbox->layout;
    layout->table = outbox->table;
    if (!find_ids(outbox, err))
        return false;
    layout->payload = -1;
    if (!names->payload) {
        layout->payload = table_require_column(outbox->table, names->payload_column,
                                               "outbox.payload_column", err);
        if (layout->payload < 0)
            return false;
    }
    const struct {
        const char *key, *name;
        int *index;
    } parts[] = {
        {"key_column", names->key ? NULL : names->key_column, &layout->key},
        {"type_column", names->type ? NULL : names->type_column, &layout->type},
        {"time_column", names->time_column, &layout->time},
        {"status_column", names->status_column, &layout->status},
        {"sent_at_column", names->sent_at_column, &layout->sent_at},
        {"due_column", names->due_column, &layout->due},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!find_optional(outbox, parts[i].key, parts[i].name, parts[i].index, err))
            return false;
    }
    return true;
}

static bool choose_source(const struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    const struct relay_config *relay = &outbox->config->relay;
    const struct table *table = outbox->table;
    GString *source = g_string_new(relay->source ? relay->source : shaping->db->database);
    bool names_table = g_string_replace(source, "{schema}", table->schema, 0) +
                           g_string_replace(source, "{table}", table->name, 0) >
                       0;
    if (!names_table && shaping->plain_source_table &&
        strcmp(shaping->plain_source_table, outbox->name) != 0) {
        g_string_append_printf(source, "/%s", outbox->name);
        names_table = true;
    }
    outbox->source = g_string_free(source, FALSE);
    outbox->layout.ids_need_source = names_table && !outbox->rows->id_is_uuid;
    if (relay->source || outbox->rows->id_is_uuid || !format_get(relay->format)->sends_source)
        return true;
    error_set(err, ERROR_CONFIG, "relay.source must be set, because the ids in %s are %s, not uuid",
              outbox->name,
              outbox->layout.id_count > 1 ? "several columns"
                                          : outbox_column(outbox, outbox->layout.id)->sql_type);
    return FAIL_HINT(err, "inboxes tell such events apart by source and id, so give each outbox a "
                          "name of its own, such as its service's");
}

static bool shape_filter(struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    if (!outbox->config->outbox.where)
        return true;
    outbox->filter = filter_parse(outbox->config->outbox.where, outbox->table, err);
    return outbox->filter && filter_bind(outbox->filter, shaping, err);
}

/* The topic's columns are not among them, because a row that lacks one is parked. */
static bool find_needed_columns(struct outbox *outbox, struct error *err)
{
    const struct outbox_config *config = &outbox->config->outbox;
    const struct layout *layout = &outbox->layout;
    outbox->needs_column = g_new0(bool, outbox->table->column_count);
    for (int i = 0; i < layout->id_count; i++)
        outbox->needs_column[layout->ids[i]] = true;
    if (outbox->filter)
        filter_mark_columns(outbox->filter, outbox->needs_column);
    const struct {
        int column;
        const char *template, *option;
    } parts[] = {{layout->key, config->key, "outbox.key"},
                 {layout->type, config->type, "outbox.type"},
                 {layout->payload, config->payload, "outbox.payload"}};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (parts[i].column >= 0)
            outbox->needs_column[parts[i].column] = true;
        if (!parts[i].template)
            continue;
        GUARD(row_template_free)
        struct row_template *template =
            row_template_new(outbox->table, parts[i].template, parts[i].option, err);
        if (!template)
            return false;
        row_template_mark_columns(template, outbox->needs_column);
    }
    return true;
}

struct outbox *shape_table(struct shaping *shaping, struct table *table, struct error *err)
{
    GUARD(outbox_free) struct outbox *outbox = g_new0(struct outbox, 1);
    outbox->config = shaping->config;
    outbox->table = table;
    outbox->name = table->sql_name;
    if (!find_columns(outbox, err) || !shape_append(shaping, outbox, err) ||
        !shape_status(shaping, outbox, err) || !shape_times(shaping, outbox, err))
        return NULL;
    if (!shape_filter(shaping, outbox, err) || !find_needed_columns(outbox, err))
        return NULL;
    outbox->rows = row_store_new(outbox);
    if (!choose_source(shaping, outbox, err))
        return NULL;
    return g_steal_pointer(&outbox);
}
