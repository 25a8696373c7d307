/* The filter's two dealings with the server: it reads the constants, and gets the SQL. */
/* NOLINTBEGIN(misc-no-recursion): bounded by FILTER_MAX_DEPTH */
#include "outbox/filter.h"

#include "db/sql.h"

static enum filter_values values_of(const struct column *column)
{
    Oid type = column->type;
    if (column->is_loosely_collated)
        return VALUES_NONE;
    if (type == TYPE_TEXT || type == TYPE_VARCHAR)
        return VALUES_TEXT;
    if (type == TYPE_BPCHAR)
        return VALUES_PADDED_TEXT;
    if (type == TYPE_UUID || type == TYPE_BOOL)
        return VALUES_PRINTED;
    if (type == TYPE_FLOAT4 || type == TYPE_FLOAT8)
        return VALUES_FLOAT;
    if (type_is_number(type))
        return VALUES_DECIMAL;
    if (type_is_time(type))
        return VALUES_TIME;
    return column->enum_labels ? VALUES_ENUM : VALUES_NONE;
}

static bool is_text(const struct filter *term)
{
    return term->values == VALUES_TEXT || term->values == VALUES_PADDED_TEXT;
}

static bool needs_order(const struct filter *term)
{
    return !(term->orders & ORDER_LESS) != !(term->orders & ORDER_GREATER);
}

static bool refuse(const struct filter *term, const char *what, const char *hint, struct error *err)
{
    error_set(err, ERROR_CONFIG, "outbox.where: column \"%s\" is %s, which %s", term->column->name,
              term->column->sql_type, what);
    return FAIL_HINT(err, "%s", hint);
}

/* The type that PostgreSQL gives the constant. A domain's constraints do not apply to it. */
static const char *type_of(const struct filter *term, const struct filter_constant *constant)
{
    switch (term->column->type) {
    case TYPE_BOOL:
        return "boolean";
    case TYPE_UUID:
        return "uuid";
    case TYPE_DATE:
        return "date";
    case TYPE_TIMESTAMP:
        return "timestamp";
    case TYPE_TIMESTAMPTZ:
        return "timestamptz";
    case TYPE_FLOAT4:
        /* A list takes its column's type, while a lone number is compared in double precision. */
        return constant->kind == CONSTANT_STRING || term->constants->len > 1 ? "real" : "float8";
    case TYPE_FLOAT8:
        return "float8";
    default:
        return term->values == VALUES_DECIMAL ? "numeric" : term->column->sql_type;
    }
}

static bool check_constant(const struct filter *term, const struct filter_constant *constant,
                           struct error *err)
{
    const char *text = constant->text;
    if (constant->kind == CONSTANT_NUMBER && !type_is_number(term->column->type))
        return refuse(term, "cannot be compared with a number", "put the value in single quotes",
                      err);
    if (constant->kind == CONSTANT_BOOL && term->column->type != TYPE_BOOL)
        return refuse(term, "is neither true nor false", "put the value in single quotes", err);
    if (term->values == VALUES_TIME && !g_ascii_isdigit(*text) &&
        !g_str_has_suffix(text, "infinity"))
        return refuse(term, "can be compared only with a fixed time",
                      "write one such as '2026-03-04 09:00Z'; outbox.due_column makes rows wait",
                      err);
    size_t backslashes = 0;
    for (const char *c = text; term->kind == FILTER_LIKE && *c; c++)
        backslashes = *c == '\\' ? backslashes + 1 : 0;
    if (backslashes % 2 != 0)
        return FAIL(err, ERROR_CONFIG,
                    "outbox.where: a LIKE pattern cannot end with a lone backslash");
    return true;
}

static bool bind_term(struct filter *term, struct shaping *shaping, struct error *err)
{
    term->values = values_of(term->column);
    if (term->kind == FILTER_IS_NULL)
        return true;
    if (term->values == VALUES_NONE)
        return refuse(term, "walpost cannot compare as PostgreSQL does",
                      "only IS NULL and IS NOT NULL work on it", err);
    if (term->kind == FILTER_LIKE && !is_text(term))
        return refuse(term, "is not text", "LIKE works only on text", err);
    if (term->values == VALUES_ENUM && needs_order(term))
        return refuse(term, "has an order that can change", "list its values with IN", err);
    for (guint i = 0; i < term->constants->len; i++) {
        struct filter_constant *constant =
            &g_array_index(term->constants, struct filter_constant, i);
        if (!check_constant(term, constant, err))
            return false;
        /* Even a text is sent, since the database's encoding may lack some of its characters. */
        constant->sql_type = is_text(term) ? "text" : type_of(term, constant);
        const char *printed = shaping_print(shaping, constant->sql_type, constant->text, err);
        if (!printed)
            return FAIL_PREFIX(err, "outbox.where: column \"%s\"", term->column->name);
        g_free(constant->text);
        constant->text = g_strdup(printed);
    }
    return true;
}

bool filter_bind(struct filter *filter, struct shaping *shaping, struct error *err)
{
    for (guint i = 0; i < filter->children->len; i++) {
        if (!filter_bind(filter->children->pdata[i], shaping, err))
            return false;
    }
    return !filter->column || bind_term(filter, shaping, err);
}

/* Text and whole numbers stand without a cast, so that a partial index with this condition fits. */
static void append_constant(GString *sql, const struct filter *term, guint index)
{
    const struct filter_constant *constant =
        &g_array_index(term->constants, struct filter_constant, index);
    g_autofree char *literal = sql_literal(constant->text);
    if (is_text(term))
        g_string_append(sql, literal);
    else if (term->values == VALUES_DECIMAL &&
             !constant->text[strspn(constant->text, "-0123456789")])
        g_string_append(sql, constant->text);
    else
        g_string_append_printf(sql, "%s::%s", literal, constant->sql_type);
}

/* The stream has no collations, so texts are ordered by their UTF-8 bytes on both sides. */
static void append_text_order(GString *sql, const struct filter *term)
{
    g_string_append_printf(sql,
                           "pg_catalog.convert_to(o.%s::text, 'UTF8') %s pg_catalog.convert_to(",
                           term->column->sql_name, filter_operator(term->orders));
    append_constant(sql, term, 0);
    g_string_append(sql,
                    term->values == VALUES_PADDED_TEXT ? "::bpchar::text, 'UTF8')" : ", 'UTF8')");
}

static void append_term(GString *sql, const struct filter *term)
{
    const char *name = term->column->sql_name;
    if (term->kind == FILTER_IS_NULL) {
        /* IS NULL looks inside a value of a composite type, which the stream cannot. */
        g_string_append_printf(
            sql, term->values == VALUES_NONE ? "pg_catalog.num_nulls(o.%s) = 1" : "o.%s IS NULL",
            name);
    } else if (term->kind == FILTER_IS) {
        bool is_true = *g_array_index(term->constants, struct filter_constant, 0).text == 't';
        g_string_append_printf(sql, "o.%s IS %s", name, is_true ? "TRUE" : "FALSE");
    } else if (term->kind == FILTER_IN) {
        g_string_append_printf(sql, "o.%s IN (", name);
        for (guint i = 0; i < term->constants->len; i++)
            append_constant(g_string_append(sql, i ? ", " : ""), term, i);
        g_string_append_c(sql, ')');
    } else if (is_text(term) && needs_order(term)) {
        append_text_order(sql, term);
    } else {
        g_string_append_printf(sql, "o.%s %s ", name,
                               term->kind == FILTER_LIKE ? "LIKE" : filter_operator(term->orders));
        append_constant(sql, term, 0);
    }
}

/* Under an odd number of NOTs, a term helps the row to match by being false. */
static void append_node(GString *sql, const struct filter *node, const struct outbox *marked,
                        bool is_negated)
{
    g_string_append(sql, node->kind == FILTER_NOT ? "(NOT " : "(");
    if (node->column && marked && outbox_column_is_marked(marked, node->index))
        g_string_append(sql, is_negated ? "false" : "true");
    else if (node->column)
        append_term(sql, node);
    for (guint i = 0; i < node->children->len; i++) {
        if (i > 0)
            g_string_append(sql, node->kind == FILTER_AND ? " AND " : " OR ");
        append_node(sql, node->children->pdata[i], marked,
                    is_negated != (node->kind == FILTER_NOT));
    }
    g_string_append_c(sql, ')');
}

char *filter_sql(const struct filter *filter, const struct outbox *marked)
{
    GString *sql = g_string_new(NULL);
    append_node(sql, filter, marked, false);
    return g_string_free(sql, FALSE);
}

void filter_mark_columns(const struct filter *filter, bool *used)
{
    if (filter->column)
        used[filter->index] = true;
    for (guint i = 0; i < filter->children->len; i++)
        filter_mark_columns(filter->children->pdata[i], used);
}
/* NOLINTEND(misc-no-recursion) */
