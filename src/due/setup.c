#include "due/setup.h"

#include "db/feature.h"
#include "db/sql.h"
#include "due/waiting.h"

/* Parallel arrays, with an element for each argument of walpost.save that an outbox can take. */
struct mapping {
    GString *outboxes, *arguments, *columns;
};

static int find_column(const struct table *table, const char *name)
{
    return name ? table_find_column(table, name) : -1;
}

static int topic_column(const struct outbox *outbox)
{
    const char *topic = outbox->config->outbox.topic;
    if (!topic || *topic != '{' || !g_str_has_suffix(topic, "}"))
        return -1;
    g_autofree char *name = g_strndup(topic + 1, strlen(topic) - 2);
    return table_find_column(outbox->table, name);
}

/* A column that has an argument's name takes it, as with the first form of walpost.save. The
 * exception is the headers, which would be lost in a column that the relay does not read. */
static void add_outbox(struct mapping *mapping, const struct outbox *outbox)
{
    const struct table *table = outbox->table;
    const struct outbox_config *config = &outbox->config->outbox;
    const struct {
        const char *argument;
        int configured;
        bool goes_by_name;
    } arguments[] = {
        {"id", outbox->layout.id, false},
        {"payload", outbox->layout.payload, true},
        {"type", outbox->layout.type, true},
        {"destination", topic_column(outbox), true},
        {"aggregateid", outbox->layout.key, true},
        {"aggregatetype", find_column(table, "aggregate_type"), true},
        {"headers", find_column(table, config->headers_column), false},
    };
    g_autofree bool *is_taken = g_new0(bool, table->column_count);
    for (size_t i = 0; i < G_N_ELEMENTS(arguments); i++) {
        int column = arguments[i].goes_by_name ? find_column(table, arguments[i].argument) : -1;
        if (column < 0)
            column = arguments[i].configured;
        if (column < 0 || is_taken[column])
            continue;
        is_taken[column] = true;
        sql_array_add(mapping->outboxes, slice_of(outbox->name));
        sql_array_add(mapping->arguments, slice_of(arguments[i].argument));
        sql_array_add(mapping->columns, slice_of(table->columns[column].name));
    }
}

static bool record_columns(struct db *db, const char *slot, const struct outboxes *outboxes,
                           struct error *err)
{
    g_autoptr(GString) names = g_string_new("{}");
    g_autoptr(GString) arguments = g_string_new("{}");
    g_autoptr(GString) columns = g_string_new("{}");
    for (size_t i = 0; i < outboxes->count; i++)
        add_outbox(&(struct mapping){names, arguments, columns}, outboxes->items[i]);
    if (!db_exec(db, err,
                 "INSERT INTO walpost.outbox_columns (outbox, slot, columns)"
                 " SELECT outbox, $1, jsonb_object_agg(argument, name)"
                 " FROM unnest($2::text[], $3::text[], $4::text[]) u (outbox, argument, name)"
                 " GROUP BY outbox EXCEPT SELECT outbox, slot, columns FROM walpost.outbox_columns"
                 " ON CONFLICT (outbox, slot) DO UPDATE SET columns = excluded.columns",
                 slot, names->str, arguments->str, columns->str))
        return FAIL_PREFIX(err, "could not record the outbox's columns for walpost.save");
    return true;
}

bool due_setup(struct db *db, const char *slot, const struct outboxes *outboxes, struct error *err)
{
    static const struct feature feature = {"outbox.due_column", DUE_MIGRATION};
    bool has_due_rows = outboxes->config->outbox.due_column != NULL;
    if (!has_due_rows && !waiting_exists(db, slot, &has_due_rows, err))
        return false;
    if (!feature_set(db, slot, feature, has_due_rows, err))
        return false;
    return record_columns(db, slot, outboxes, err);
}
