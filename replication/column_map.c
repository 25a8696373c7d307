#include "replication/column_map.h"

#include <glib.h>

const char *column_map(const struct decoder_table *table, const struct slice *names, size_t count,
                       int *places)
{
    g_autofree bool *present = g_new0(bool, table->column_count);
    for (size_t i = 0; i < count; i++) {
        places[i] = -1;
        for (size_t column = 0; column < table->column_count && places[i] < 0; column++) {
            if (slice_is(names[i], table->columns[column].name)) {
                places[i] = (int)column;
                present[column] = true;
            }
        }
    }
    /* A rename keeps the number of columns; dropping one and adding another moves the rest. */
    for (size_t i = 0; i < count && count == table->column_count; i++) {
        if (places[i] < 0 && !present[i]) {
            places[i] = (int)i;
            present[i] = true;
        }
    }
    for (size_t column = 0; column < table->column_count; column++) {
        if (table->columns[column].required && !present[column])
            return table->columns[column].name;
    }
    return NULL;
}
