#include "replication/logged_table.h"

static void place_columns(struct logged_table *logged, const struct decoder_table *table)
{
    g_autofree bool *present = g_new0(bool, table->column_count);
    int *places = logged->places;
    for (size_t i = 0; i < logged->column_count; i++) {
        places[i] = -1;
        for (size_t column = 0; column < table->column_count && places[i] < 0; column++) {
            if (strcmp(logged->columns[i], table->columns[column].name) == 0) {
                places[i] = (int)column;
                present[column] = true;
            }
        }
    }
    /* A rename keeps the number of columns; dropping one and adding another moves the rest. */
    for (size_t i = 0; i < logged->column_count && logged->column_count == table->column_count;
         i++) {
        if (places[i] < 0 && !present[i]) {
            places[i] = (int)i;
            present[i] = true;
        }
    }
    for (size_t column = 0; column < table->column_count && !logged->lacking; column++) {
        if (table->columns[column].required && !present[column])
            logged->lacking = table->columns[column].name;
    }
}

struct logged_table *logged_table_new(const struct decoder_plan *plan, int index, char *schema,
                                      char *name, char **columns)
{
    struct logged_table *logged = g_new0(struct logged_table, 1);
    logged->schema = schema;
    logged->name = name;
    logged->columns = columns;
    logged->column_count = g_strv_length(columns);
    logged->index = index;
    logged->places = g_new(int, logged->column_count);
    logged->width = index < 0 ? logged->column_count : plan->tables[index].column_count;
    for (size_t i = 0; i < logged->column_count; i++)
        logged->places[i] = (int)i;
    if (index >= 0)
        place_columns(logged, &plan->tables[index]);
    return logged;
}

void logged_table_free(void *pointer)
{
    struct logged_table *logged = pointer;
    g_free(logged->schema);
    g_free(logged->name);
    g_strfreev(logged->columns);
    g_free(logged->places);
    g_free(logged);
}

struct change logged_table_insert(const struct logged_table *logged, struct slice *row)
{
    if (logged->lacking)
        return (struct change){CHANGE_INCOMPLETE, .table = logged};
    memset(row, 0, logged->width * sizeof *row);
    return (struct change){logged->index < 0 ? CHANGE_OTHER : CHANGE_INSERT, .table = logged,
                           .row = row};
}
