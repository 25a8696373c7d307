#include "format/debezium/field_default.h"

#include "format/debezium/java_text.h"

#define INTEGER "^-?[0-9]+$"
#define DECIMAL "^-?[0-9]+(\\.[0-9]+)?$"
#define FLOATING "^(-?[0-9.]+(e[-+]?[0-9]+)?|NaN|-?Infinity)$"
#define DATE "^([0-9]+-[0-9]+-[0-9]+|-?infinity)"

static const struct known_type {
    Oid oid;
    const char *zero;
    const char *form; /* of a literal that Debezium can read; NULL takes any */
} known_types[] = {
    {TYPE_TEXT, ""},
    {TYPE_VARCHAR, ""},
    {TYPE_BPCHAR, ""},
    {TYPE_JSON, "{}"},
    {TYPE_JSONB, "{}"},
    {TYPE_UUID, "00000000-0000-0000-0000-000000000000", "^[-0-9a-f]{36}$"},
    {TYPE_BOOL, "false"},
    {TYPE_INT2, "0", INTEGER},
    {TYPE_INT4, "0", INTEGER},
    {TYPE_INT8, "0", INTEGER},
    {TYPE_NUMERIC, "0.0", DECIMAL},
    {TYPE_FLOAT4, "0", FLOATING},
    {TYPE_FLOAT8, "0", FLOATING},
    {TYPE_DATE, "1970-01-01", DATE},
    {TYPE_TIME, "00:00:00", "^[0-9]+:"},
    {TYPE_TIMESTAMP, "1970-01-01", DATE},
    {TYPE_TIMESTAMPTZ, "1970-01-01", DATE},
};

int numeric_scale(const struct column *column)
{
    /* Eleven bits with a sign. */
    return (((column->type_modifier - 4) & 0x7FF) ^ 1024) - 1024;
}

static bool is_computed(const char *sql)
{
    return g_regex_match_simple(
        "^\\(?[\\w.]+\\(.*\\)|^(current_(timestamp|time|date)|localtime(stamp)?)$", sql,
        G_REGEX_CASELESS, 0);
}

/* The first quoted string, or all of `sql` where there is none. */
static char *first_literal(const char *sql)
{
    const char *at = strchr(sql, '\'');
    if (!at)
        return g_str_has_prefix(sql, "NULL::") ? NULL : g_strdup(sql);
    GString *literal = g_string_new(NULL);
    for (at++; *at && (*at != '\'' || *++at == '\''); at++)
        g_string_append_c(literal, *at);
    return g_string_free(literal, FALSE);
}

static char *with_scale(const char *decimal, int scale)
{
    GString *scaled = g_string_new(decimal);
    int written = (int)decimal_scale(slice_of(decimal));
    if (scale == 0)
        g_string_truncate(scaled, strcspn(decimal, "."));
    else if (written == 0)
        g_string_append_c(scaled, '.');
    for (; written < scale; written++)
        g_string_append_c(scaled, '0');
    return g_string_free(scaled, FALSE);
}

char *column_default(const struct column *column)
{
    const char *sql = column->default_sql;
    if (!sql || column->is_domain)
        return NULL;
    if (column->enum_labels)
        return sql[0] == '\'' ? first_literal(sql) : NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(known_types); i++) {
        const struct known_type *type = &known_types[i];
        if (type->oid != column->type)
            continue;
        g_autofree char *value = is_computed(sql) ? g_strdup(type->zero) : first_literal(sql);
        if (!value || (type->form && !g_regex_match_simple(type->form, value, 0, 0)))
            return NULL;
        if (column->type == TYPE_NUMERIC && column->type_modifier >= 0)
            return with_scale(value, numeric_scale(column));
        return g_steal_pointer(&value);
    }
    return NULL;
}
