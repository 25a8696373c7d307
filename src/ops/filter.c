#include "ops/filter.h"

#include "db/sql.h"

bool event_filter_is_set(const struct event_filter *filter)
{
    return filter->handlers || filter->keys || filter->types || filter->topics || filter->since ||
           filter->before || filter->error;
}

static void append_values(GString *sql, const char *column, char *const *values)
{
    if (!values)
        return;
    g_autoptr(GString) array = g_string_new("{}");
    for (; *values; values++)
        sql_array_add(array, slice_of(*values));
    g_autofree char *literal = sql_literal(array->str);
    g_string_append_printf(sql, " AND %s = ANY (%s::text[])", column, literal);
}

void event_filter_append_globs(GString *sql, const char *column, char *const *globs)
{
    if (!globs)
        return;
    g_autoptr(GString) patterns = g_string_new("{}");
    for (; *globs; globs++) {
        g_autofree char *pattern = sql_like_of_glob(*globs);
        sql_array_add(patterns, slice_of(pattern));
    }
    g_autofree char *literal = sql_literal(patterns->str);
    g_string_append_printf(sql, " AND %s LIKE ANY (%s::text[])", column, literal);
}

static bool append_time(GString *sql, struct db *db, const char *column, const char *comparison,
                        const char *flag, const char *text, struct error *err)
{
    if (!text)
        return true;
    g_autofree char *moment = moment_parse(db, flag, text, err);
    if (!moment)
        return false;
    g_string_append_printf(sql, " AND %s %s '%s'::timestamptz", column, comparison, moment);
    return true;
}

char *event_filter_condition(struct db *db, const struct event_filter *filter,
                             const char *time_column, struct error *err)
{
    /* An unset shell variable must not turn a filter into "everything". */
    if (filter->error && !*filter->error) {
        error_set(err, ERROR_CONFIG, "--error needs some text");
        return NULL;
    }
    g_autoptr(GString) sql = g_string_new("true");
    append_values(sql, "handler", filter->handlers);
    append_values(sql, "key", filter->keys);
    event_filter_append_globs(sql, "type", filter->types);
    event_filter_append_globs(sql, "topic", filter->topics);
    if (filter->error) {
        g_autofree char *literal = sql_literal(filter->error);
        g_string_append_printf(sql, " AND strpos(lower(reason), lower(%s)) > 0", literal);
    }
    if (!append_time(sql, db, time_column, ">=", "--since", filter->since, err) ||
        !append_time(sql, db, time_column, "<", "--before", filter->before, err))
        return NULL;
    return g_string_free(g_steal_pointer(&sql), FALSE);
}
