/* Chooses the id and the times. */
#include "suggest/proposal.h"

static int column_numbered(const struct table *table, const char *number)
{
    for (int i = 0; i < table->column_count; i++) {
        if (table->columns[i].number == g_ascii_strtoll(number, NULL, 10))
            return i;
    }
    return -1;
}

/* Below 0 where the key cannot be an id. Fewer columns are better, then a UUID, then the name. */
static int key_fit(const struct table *table, char *const *numbers)
{
    int fit = 100000;
    for (; *numbers; numbers++) {
        int index = column_numbered(table, *numbers);
        const struct column *column = index < 0 ? NULL : &table->columns[index];
        if (!column || !column->not_null || column->generated || !name_is_plain(column->name))
            return -1;
        int name = name_fit(NAME_ID, column->name);
        fit += name - 1000 + (name && column->type == TYPE_UUID ? 200 : 0);
    }
    return fit;
}

void propose_id(struct proposal *proposal)
{
    const struct table *table = proposal->table;
    g_auto(GStrv) keys = g_strsplit(table->unique_keys ? table->unique_keys : "", ",", -1);
    g_auto(GStrv) best = NULL;
    for (char **key = keys; *key; key++) {
        g_auto(GStrv) numbers = g_strsplit(*key, " ", -1);
        if (key_fit(table, numbers) > (best ? key_fit(table, best) : 0)) {
            g_strfreev(best);
            best = g_steal_pointer(&numbers);
        }
    }
    if (!best) {
        int column = proposal_find_column(proposal, NAME_ID);
        proposal_comment(proposal,
                         "Could not tell which column is unique. Each event needs an id of its "
                         "own, under a unique index.");
        proposal_set_column(proposal, "id_column", MAX(column, 0));
        return;
    }
    g_autoptr(GString) list = g_string_new(NULL);
    for (char **number = best; *number; number++) {
        int column = column_numbered(table, *number);
        /* A table that is partitioned by time has that time in each of its keys. */
        if (best[1] && type_is_time(table->columns[column].type) &&
            table->columns[column].in_partition_key)
            continue;
        g_string_append_printf(list, "%s%s", list->len ? ", " : "", table->columns[column].name);
        proposal->is_used[column] = !best[1];
    }
    proposal_comment(proposal, "The event's id, from a unique index.");
    proposal_set(proposal, "id_column", "%s", list->str);
}

/* Counted since 1970, this century has 10 digits in seconds and 13 in milliseconds. */
static void propose_time_unit(struct proposal *proposal, int column)
{
    double largest = 0;
    for (int row = 0; row < PQntuples(proposal->sample); row++)
        largest = MAX(largest, g_ascii_strtod(PQgetvalue(proposal->sample, row, column), NULL));
    if (largest == 0)
        proposal_comment(proposal, "Could not tell the unit of the times, as no row has one.");
    const char *unit = "milliseconds";
    if (largest > 1e14)
        unit = "microseconds";
    else if ((largest > 0 && largest < 1e11) || proposal->table->columns[column].type == TYPE_INT4)
        unit = "seconds";
    proposal_set(proposal, "time_unit", "%s", unit);
}

void propose_times(struct proposal *proposal)
{
    static const struct {
        enum name_kind kind;
        const char *key, *comment;
    } times[] = {
        {NAME_TIME, "time_column", "When the event was made."},
        {NAME_DUE, "due_column", "A row waits until this time."},
        {NAME_SENT_AT, "sent_at_column", "When the row was sent. walpost sets it."},
    };
    int number_column = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        int column = proposal_find_column(proposal, times[i].kind);
        if (column < 0 && times[i].kind == NAME_TIME)
            proposal_comment(proposal,
                             "Could not tell when an event was made. Without time_column, "
                             "--since and retention do not work.");
        if (column < 0)
            continue;
        proposal_comment(proposal, "%s", times[i].comment);
        proposal_set_column(proposal, times[i].key, column);
        if (number_column < 0 && !type_is_time(proposal->table->columns[column].type))
            number_column = column;
    }
    if (number_column >= 0)
        propose_time_unit(proposal, number_column);

    int given_up = proposal_find_column(proposal, NAME_GIVEN_UP_AT);
    if (given_up < 0)
        return;
    proposal->is_used[given_up] = true;
    proposal_comment(proposal, "Rows that were given up are not events.");
    proposal_set(proposal, "where", "%s IS NULL", proposal->table->columns[given_up].sql_name);
}
