#include "format/debezium/field_time.h"

#include "replication/timestamp.h"

#define DAY_MS (G_TIME_SPAN_DAY / 1000)
#define DATE_SIZE strlen("1970-01-01")

bool field_is_java_date(const struct field *field)
{
    return field->config->times == TIMES_CONNECT &&
           (field->kind == FIELD_DATE || field->kind == FIELD_TIME ||
            field->kind == FIELD_TIMESTAMP);
}

static bool parse(const struct field *field, struct slice text, int64_t *us)
{
    if (field->kind != FIELD_TIME && field->kind != FIELD_ZONED_TIME)
        return timestamp_parse(text, us);
    char dated[64];
    g_snprintf(dated, sizeof dated, "1970-01-01 %.*s", SLICE_ARGS(text));
    return timestamp_parse(slice_of(dated), us);
}

/* The numbers that Debezium sends for infinity; they come from the JDBC driver. */
static int64_t infinity(const struct field *field, bool negative)
{
    if (field->kind == FIELD_DATE)
        return negative ? -2147472691 : 2146033979;
    if (field->time_digits == 6)
        return negative ? INT64_MIN : INT64_MAX;
    return negative ? -9223372036832400000 : 9223372036825200000;
}

int64_t field_time_number(const struct field *field, struct slice text)
{
    int64_t us = 0;
    if (!parse(field, text, &us))
        return infinity(field, text.size && text.data[0] == '-');
    if (field->kind == FIELD_DATE)
        return floor_div(us, G_TIME_SPAN_DAY);
    return field->time_digits == 6 ? us : floor_div(us, 1000);
}

/* Connect guesses from the value whether it is a time, a date or both. */
static void append_java_date(int64_t ms, GString *out)
{
    size_t start = out->len;
    append_instant(out, (ms < DAY_MS ? ms % DAY_MS + DAY_MS : MIN(ms, INT64_MAX / 1000)) * 1000);
    g_string_erase(out, (gssize)(out->len - strlen("000Z")), 3);
    if (ms < DAY_MS)
        g_string_erase(out, (gssize)start, (gssize)DATE_SIZE + 1);
    else if (ms % DAY_MS == 0)
        g_string_truncate(out, out->len - strlen("T00:00:00.000Z"));
}

void field_append_local(const struct field *field, struct slice text, enum converter converter,
                        GString *out)
{
    int64_t number = field_time_number(field, text);
    if (converter == CONVERTER_SIMPLE && field_is_java_date(field))
        append_java_date(field->kind == FIELD_DATE ? number * DAY_MS : number, out);
    else
        append_number(out, number, 1);
}

void field_append_zoned(const struct field *field, struct slice text, GString *out)
{
    int64_t us = 0;
    if (!parse(field, text, &us)) {
        append_slice(out, text);
        return;
    }
    size_t start = out->len;
    append_instant(out, us);
    size_t point = out->len - strlen(".000000Z");
    size_t digits = (size_t)field->time_digits;
    if (field->kind == FIELD_ZONED_TIME) {
        while (digits && out->str[point + digits] == '0')
            digits--;
    }
    g_string_append_c(g_string_truncate(out, digits ? point + 1 + digits : point), 'Z');
    if (field->kind == FIELD_ZONED_TIME)
        g_string_erase(out, (gssize)start, (gssize)DATE_SIZE + 1);
}
