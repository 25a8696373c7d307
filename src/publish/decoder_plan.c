#include "publish/decoder_plan.h"

#include "base/text.h"
#include "outbox/patterns.h"

/* A publication may once have named the partitions instead of their root. */
static bool find_oids(struct decoder_table *described, struct db *db, const struct table *table,
                      struct error *err)
{
    g_autoptr(PGresult) partitions = NULL;
    if (table->partitioned) {
        partitions =
            db_query(db, err, "SELECT relid::oid FROM pg_partition_tree($1::oid) WHERE level > 0",
                     number_text(table->oid).text);
        if (!partitions)
            return false;
    }
    int count = partitions ? PQntuples(partitions) : 0;
    uint32_t *oids = g_new(uint32_t, count + 1);
    for (int i = 0; i < count; i++)
        oids[i] = (uint32_t)db_number(partitions, i, 0);
    oids[count] = table->oid;
    described->oids = oids;
    described->oid_count = (size_t)count + 1;
    return true;
}

static struct decoder_table describe(const struct outbox *outbox, bool columns_may_be_new)
{
    const struct table *table = outbox->table;
    struct decoder_column *columns = g_new(struct decoder_column, table->column_count);
    for (int i = 0; i < table->column_count; i++) {
        bool is_excused =
            columns_may_be_new && (i == outbox->layout.key || i == outbox->layout.type);
        columns[i] =
            (struct decoder_column){table->columns[i].name, table->columns[i].type == TYPE_BYTEA,
                                    outbox->needs_column[i] && !is_excused};
    }
    struct decoder_table described = {table->schema, table->name, .columns = columns,
                                      .column_count = (size_t)table->column_count};
    /* wal2json goes by the names of partitions, and these come and go in a schema of their own. */
    if (outbox_is_appended(outbox)) {
        described.schema = outbox->partition_schema;
        described.name = NULL;
    }
    return described;
}

/* wal2json knows no wildcard but a whole name. */
static const char *literal_or_any(const struct pattern *pattern, const char *name)
{
    return name && pattern->is_glob && strpbrk(name, "*?") ? NULL : name;
}

bool decoder_plan_fill(struct decoder_plan *plan, struct db *db, const struct outboxes *outboxes,
                       const GPtrArray *patterns, bool columns_may_be_new, struct error *err)
{
    plan->pattern_count = patterns ? patterns->len : 0;
    struct decoder_pattern *names = g_new(struct decoder_pattern, plan->pattern_count);
    plan->patterns = names;
    for (size_t i = 0; i < plan->pattern_count; i++) {
        const struct pattern *pattern = patterns->pdata[i];
        names[i] = (struct decoder_pattern){literal_or_any(pattern, pattern->schema),
                                            literal_or_any(pattern, pattern->table)};
    }
    struct decoder_table *tables = g_new0(struct decoder_table, outboxes->count);
    plan->tables = tables;
    plan->table_count = outboxes->count;
    for (size_t i = 0; i < outboxes->count; i++) {
        tables[i] = describe(outboxes->items[i], columns_may_be_new);
        if (!find_oids(&tables[i], db, outboxes->items[i]->table, err))
            return false;
    }
    return true;
}

void decoder_plan_clear(struct decoder_plan *plan)
{
    for (size_t i = 0; i < plan->table_count; i++) {
        g_free((void *)plan->tables[i].oids);
        g_free((void *)plan->tables[i].columns);
    }
    g_free((void *)plan->tables);
    g_free((void *)plan->patterns);
}

bool decoder_plan_matches(const GPtrArray *patterns, const struct logged_table *logged)
{
    for (guint i = 0; i < patterns->len; i++) {
        if (pattern_matches(patterns->pdata[i], logged->schema, logged->name))
            return true;
    }
    return false;
}
