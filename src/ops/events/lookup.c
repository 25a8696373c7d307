#include "ops/events/lookup.h"

#include "db/sql.h"
#include "inbox/store/arrival.h"
#include "outbox/row_store.h"

/* A cast of a text to any other type might raise an error. */
static bool is_known_type(const struct column *column)
{
    return type_is_integer(column->type) || column->type == TYPE_UUID ||
           column->type == TYPE_TEXT || column->type == TYPE_VARCHAR || column->type == TYPE_BPCHAR;
}

static bool fits(const struct column *column, const char *value)
{
    if (type_is_integer(column->type))
        return g_ascii_string_to_signed(value, 10, G_MININT64, G_MAXINT64, NULL, NULL);
    return column->type != TYPE_UUID || g_uuid_string_is_valid(value);
}

char *lookup_values(const char *name, const struct column *column, char *const *values)
{
    if (!is_known_type(column))
        return g_strdup("true");
    const char *cast = type_is_integer(column->type) ? "::bigint" : "";
    GString *sql = g_string_new("(false");
    for (; *values; values++) {
        g_autofree char *literal = sql_literal(*values);
        if (fits(column, *values))
            g_string_append_printf(sql, " OR %s = %s%s", name, literal, cast);
    }
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

char *lookup_outbox_id(const struct outbox *outbox, const char *id)
{
    const struct layout *layout = &outbox->layout;
    g_auto(GStrv) parts = g_strsplit(id, "/", layout->id_count == 1 ? 1 : -1);
    if (g_strv_length(parts) != (guint)layout->id_count)
        return g_strdup("false");
    g_autofree char *literal = sql_literal(id);
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "%s = %s", outbox->rows->id, literal);
    for (int i = 0; i < layout->id_count; i++) {
        const struct column *column = outbox_column(outbox, layout->ids[i]);
        g_autoptr(GString) value = g_string_new(parts[i]);
        if (layout->id_count > 1) {
            g_string_replace(value, "%2F", "/", 0);
            g_string_replace(value, "%25", "%", 0);
        }
        g_autofree char *name = g_strconcat("o.", column->sql_name, NULL);
        g_autofree char *is_value = lookup_values(name, column, (char *[]){value->str, NULL});
        g_string_append_printf(sql, " AND %s", is_value);
    }
    return g_string_free(sql, FALSE);
}

void lookup_add_token(GString *array, const char *id, const char *scope)
{
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    struct event event = {.id = slice_of(id), .source = slice_of(scope), .topic = slice_of("")};
    struct arrival arrival = arrival_of_event(&event, &arena);
    char token[UUID_STR_LEN];
    uuid_unparse_lower(arrival.token, token);
    sql_array_add(array, slice_of(token));
}
