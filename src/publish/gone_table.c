#include "publish/gone_table.h"

#include "db/sql.h"

struct gone_table {
    struct outbox outbox;
    struct table table;
    GStringChunk *names;
};

static char *quote_if_needed(const char *name)
{
    return g_regex_match_simple("^[a-z_][a-z0-9_]*\\z", name, 0, 0) ? g_strdup(name)
                                                                    : sql_identifier(name);
}

struct outbox *gone_table_new(const struct config *config, const struct logged_table *logged)
{
    struct gone_table *self = g_new0(struct gone_table, 1);
    g_autofree char *schema = quote_if_needed(logged->schema);
    g_autofree char *name = quote_if_needed(logged->name);
    g_autofree char *sql_name = g_strconcat(schema, ".", name, NULL);
    self->names = g_string_chunk_new(256);
    self->table = (struct table){
        .schema = g_string_chunk_insert(self->names, logged->schema),
        .name = g_string_chunk_insert(self->names, logged->name),
        .sql_name = g_string_chunk_insert(self->names, sql_name),
        .column_count = (int)logged->column_count,
        .columns = g_new0(struct column, logged->column_count),
    };
    for (size_t i = 0; i < logged->column_count; i++) {
        struct column *column = &self->table.columns[i];
        column->name = column->sql_name = g_string_chunk_insert(self->names, logged->columns[i]);
    }
    self->outbox = (struct outbox){
        .config = config,
        .name = self->table.sql_name,
        .table = &self->table,
        .layout = {.id = table_find_column(&self->table, config->outbox.id_column),
                   .payload = -1,
                   .key = -1,
                   .type = -1,
                   .time = -1,
                   .due = -1,
                   .status = -1,
                   .sent_at = -1},
    };
    return &self->outbox;
}

void gone_table_free(void *outbox)
{
    struct gone_table *self = outbox;
    g_string_chunk_free(self->names);
    g_free(self->table.columns);
    g_free(self);
}

bool gone_table_fits(const struct outbox *outbox, const struct logged_table *logged)
{
    const struct table *table = outbox->table;
    if (strcmp(table->schema, logged->schema) != 0 || strcmp(table->name, logged->name) != 0 ||
        (size_t)table->column_count != logged->column_count)
        return false;
    for (size_t i = 0; i < logged->column_count; i++) {
        if (strcmp(table->columns[i].name, logged->columns[i]) != 0)
            return false;
    }
    return true;
}

void gone_table_explain(const struct outbox *outbox, struct error *err)
{
    error_set(
        err, ERROR_BAD_EVENT,
        "table %s was dropped or renamed before its events were published, which leaves a gap",
        outbox->name);
    error_hint(err,
               "the dead letter has the row; make the table again for `walpost dead retry`, or "
               "give it up with `walpost dead discard`");
}
