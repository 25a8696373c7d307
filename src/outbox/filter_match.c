/* Evaluates a filter on a row's printed values, as PostgreSQL would on the values themselves. */
#include "outbox/filter.h"

#include "replication/timestamp.h"

#include <math.h>

/* In this order, AND is the least of its parts and OR the greatest. */
enum truth {
    TRUTH_FALSE,
    TRUTH_NULL,
    TRUTH_TRUE,
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_bytes(struct slice a, struct slice b)
{
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order ? order : COMPARE(a.size, b.size);
}

static struct slice without_trailing(struct slice text, char c)
{
    while (text.size > 0 && text.data[text.size - 1] == c)
        text.size--;
    return text;
}

/* Where a value stands among the kinds of number: NaN is above all others, and equal to itself. */
static int rank_of_decimal(struct slice number)
{
    if (slice_is(number, "NaN"))
        return 3;
    if (slice_is(number, "Infinity") || slice_is(number, "-Infinity"))
        return number.data[0] == '-' ? -2 : 2;
    return number.size > 0 && number.data[0] == '-' ? -1 : 1;
}

/* Returns the number of digits before the point, and drops the zeros that end a fraction. */
static size_t trim_decimal(struct slice *number)
{
    const char *point = memchr(number->data, '.', number->size);
    if (!point)
        return number->size;
    *number = without_trailing(without_trailing(*number, '0'), '.');
    return (size_t)(point - number->data);
}

/* PostgreSQL prints these without exponents, leading zeros or a negative zero. */
static int compare_decimals(struct slice a, struct slice b)
{
    int rank = rank_of_decimal(a);
    if (rank != rank_of_decimal(b) || abs(rank) > 1)
        return COMPARE(rank, rank_of_decimal(b));
    size_t whole_a = trim_decimal(&a);
    size_t whole_b = trim_decimal(&b);
    return rank * (whole_a != whole_b ? COMPARE(whole_a, whole_b) : compare_bytes(a, b));
}

static double read_float(struct slice number, bool is_real)
{
    char text[64];
    g_snprintf(text, sizeof text, "%.*s", SLICE_ARGS(number));
    return is_real ? strtof(text, NULL) : strtod(text, NULL);
}

static int compare_floats(double a, double b)
{
    if (isnan(a) || isnan(b))
        return COMPARE(isnan(a) != 0, isnan(b) != 0);
    return COMPARE(a, b);
}

/* What cannot be read is an infinity, or a year too far away for microseconds. */
static int64_t read_time(struct slice text)
{
    int64_t unix_us = 0;
    if (timestamp_parse(text, &unix_us))
        return unix_us;
    if (slice_is(text, "-infinity"))
        return INT64_MIN;
    return slice_is(text, "infinity") ? INT64_MAX : INT64_MAX - 1;
}

static int compare(const struct filter *term, struct slice value,
                   const struct filter_constant *constant)
{
    struct slice other = slice_of(constant->text);
    switch (term->values) {
    case VALUES_PADDED_TEXT:
        return compare_bytes(without_trailing(value, ' '), without_trailing(other, ' '));
    case VALUES_DECIMAL:
        return compare_decimals(value, other);
    case VALUES_FLOAT:
        return compare_floats(read_float(value, term->column->type == TYPE_FLOAT4),
                              read_float(other, strcmp(constant->sql_type, "real") == 0));
    case VALUES_TIME:
        return COMPARE(read_time(value), read_time(other));
    default:
        return compare_bytes(value, other);
    }
}

static const char *next_character(const char *at, const char *end)
{
    do
        at++;
    while (at < end && (*at & 0xC0) == 0x80);
    return at;
}

/* Only the latest % ever has to take more of the text, so no input makes this exponential. */
static bool is_like(struct slice text, const char *pattern)
{
    const char *at = text.data;
    const char *end = text.data + text.size;
    const char *after_percent = NULL;
    const char *taken_to = NULL;
    while (at < end) {
        const char *literal = pattern + (*pattern == '\\');
        if (*pattern == '%') {
            after_percent = ++pattern;
            taken_to = at;
        } else if (*pattern == '_') {
            pattern++;
            at = next_character(at, end);
        } else if (*literal && *literal == *at) {
            pattern = literal + 1;
            at++;
        } else if (after_percent) {
            pattern = after_percent;
            at = taken_to = next_character(taken_to, end);
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "%")] == '\0';
}

static enum truth judge_term(const struct filter *term, struct slice value)
{
    if (term->kind == FILTER_IS_NULL)
        return value.data ? TRUTH_FALSE : TRUTH_TRUE;
    if (!value.data)
        return term->kind == FILTER_IS ? TRUTH_FALSE : TRUTH_NULL;
    for (guint i = 0; i < term->constants->len; i++) {
        const struct filter_constant *constant =
            &g_array_index(term->constants, struct filter_constant, i);
        if (term->kind == FILTER_LIKE)
            return is_like(value, constant->text) ? TRUTH_TRUE : TRUTH_FALSE;
        int order = compare(term, value, constant);
        if (term->orders & (order < 0 ? ORDER_LESS : order > 0 ? ORDER_GREATER : ORDER_EQUAL))
            return TRUTH_TRUE;
    }
    return TRUTH_FALSE;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by FILTER_MAX_DEPTH */
static enum truth judge(const struct filter *node, const struct slice *row)
{
    if (node->column)
        return judge_term(node, row[node->index]);
    enum truth result = judge(node->children->pdata[0], row);
    if (node->kind == FILTER_NOT)
        return TRUTH_TRUE - result;
    enum truth decisive = node->kind == FILTER_AND ? TRUTH_FALSE : TRUTH_TRUE;
    for (guint i = 1; i < node->children->len && result != decisive; i++) {
        enum truth part = judge(node->children->pdata[i], row);
        result = node->kind == FILTER_AND ? MIN(result, part) : MAX(result, part);
    }
    return result;
}

bool filter_matches(const struct filter *filter, const struct slice *row)
{
    return judge(filter, row) == TRUTH_TRUE;
}
