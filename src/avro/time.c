#include "avro/time.h"

#include <inttypes.h>

enum {
    DAY_S = 86400,
    /* GLib counts days from 1, on 1 January of the year 1. */
    DAY_OF_1970 = 719163,
    LAST_DAY_OF_9999 = 3652059,
};

static const char malformed[] = "is not in ISO 8601's form, as in 2026-03-04T09:30:00Z";

struct scan {
    const char *at, *end;
};

static bool take(struct scan *scan, const char *one_of)
{
    if (scan->at == scan->end || !*scan->at || !strchr(one_of, *scan->at))
        return false;
    scan->at++;
    return true;
}

static bool take_number(struct scan *scan, int digits, int most, int *number)
{
    for (*number = 0; digits > 0; digits--) {
        if (scan->at == scan->end || !g_ascii_isdigit(*scan->at))
            return false;
        *number = *number * 10 + (*scan->at++ - '0');
    }
    return *number <= most;
}

static bool take_date(struct scan *scan, int64_t *days)
{
    int year = 0;
    int month = 0;
    int day = 0;
    if (!take_number(scan, 4, 9999, &year) || !take(scan, "-") ||
        !take_number(scan, 2, 12, &month) || !take(scan, "-") || !take_number(scan, 2, 31, &day) ||
        !g_date_valid_dmy((GDateDay)day, (GDateMonth)month, (GDateYear)year))
        return false;
    GDate date = {0};
    g_date_set_dmy(&date, (GDateDay)day, (GDateMonth)month, (GDateYear)year);
    *days = (int64_t)g_date_get_julian(&date) - DAY_OF_1970;
    return true;
}

static bool take_clock(struct scan *scan, int64_t *seconds)
{
    int hour = 0;
    int minute = 0;
    int second = 0;
    if (!take_number(scan, 2, 23, &hour) || !take(scan, ":") || !take_number(scan, 2, 59, &minute))
        return false;
    if (take(scan, ":") && !take_number(scan, 2, 59, &second))
        return false;
    *seconds = hour * 3600 + minute * 60 + second;
    return true;
}

/* False where a digit other than 0 lies past the scale. */
static bool take_fraction(struct scan *scan, int scale, int64_t *fraction)
{
    bool has_point = take(scan, ".,");
    for (int place = 0; place < scale; place++) {
        bool has_digit = has_point && take(scan, G_CSET_DIGITS);
        *fraction = *fraction * 10 + (has_digit ? scan->at[-1] - '0' : 0);
    }
    while (has_point && take(scan, "0"))
        continue;
    return !has_point || !take(scan, G_CSET_DIGITS);
}

static bool take_zone(struct scan *scan, int64_t *offset_s)
{
    if (take(scan, "Zz"))
        return true;
    if (!take(scan, "+-"))
        return false;
    int sign = scan->at[-1] == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;
    if (!take_number(scan, 2, 23, &hours))
        return false;
    if ((take(scan, ":") || scan->at < scan->end) && !take_number(scan, 2, 59, &minutes))
        return false;
    *offset_s = (int64_t)sign * (hours * 3600 + minutes * 60);
    return true;
}

static int64_t units_in_second(const struct avro_schema *schema)
{
    int64_t units = 1;
    for (int place = 0; place < schema->scale; place++)
        units *= 10;
    return units;
}

const char *avro_time_read(struct slice text, const struct avro_schema *schema, int64_t *value)
{
    struct scan scan = {text.data, text.data + text.size};
    enum avro_logical_type type = schema->logical_type;
    if (type == AVRO_DATE)
        return take_date(&scan, value) && scan.at == scan.end ? NULL : "is not like 2026-03-04";

    int64_t days = 0;
    int64_t seconds = 0;
    int64_t fraction = 0;
    int64_t offset_s = 0;
    if (type != AVRO_TIME && (!take_date(&scan, &days) || !take(&scan, "Tt ")))
        return malformed;
    if (!take_clock(&scan, &seconds))
        return type == AVRO_TIME ? "is not like 09:30:00" : malformed;
    if (!take_fraction(&scan, schema->scale, &fraction))
        return "has more digits after the second than the type holds";
    bool has_zone = scan.at < scan.end;
    if (has_zone && (!take_zone(&scan, &offset_s) || scan.at < scan.end))
        return malformed;
    if (has_zone != (type == AVRO_TIMESTAMP))
        return has_zone ? "has a time zone, which the type would drop" : "has no time zone";
    seconds += days * DAY_S - offset_s;
    /* Before 1970, the whole seconds alone may overflow where the sum does not. */
    bool borrows = seconds < 0;
    int64_t units = units_in_second(schema);
    if (__builtin_mul_overflow(seconds + borrows, units, value) ||
        __builtin_add_overflow(*value, fraction - borrows * units, value))
        return "is out of range";
    return NULL;
}

/* Rounds down, so that the rest is never negative. */
static int64_t divide(int64_t value, int64_t divisor, int64_t *rest)
{
    bool borrows = value % divisor < 0;
    *rest = value % divisor + (borrows ? divisor : 0);
    return value / divisor - borrows;
}

bool avro_time_append(GString *out, const struct avro_schema *schema, int64_t value)
{
    enum avro_logical_type type = schema->logical_type;
    int64_t days = value;
    int64_t seconds = 0;
    int64_t fraction = 0;
    if (type != AVRO_DATE)
        days = divide(divide(value, units_in_second(schema), &fraction), DAY_S, &seconds);
    if (days <= -DAY_OF_1970 || days > LAST_DAY_OF_9999 - DAY_OF_1970 ||
        (type == AVRO_TIME && days != 0))
        return false;

    g_string_append_c(out, '"');
    if (type != AVRO_TIME) {
        GDate date = {0};
        g_date_set_julian(&date, (guint32)(days + DAY_OF_1970));
        g_string_append_printf(out, "%04d-%02d-%02d%s", g_date_get_year(&date),
                               (int)g_date_get_month(&date), g_date_get_day(&date),
                               type == AVRO_DATE ? "" : "T");
    }
    if (type != AVRO_DATE)
        g_string_append_printf(out, "%02d:%02d:%02d.%0*" PRId64 "%s", (int)seconds / 3600,
                               (int)seconds / 60 % 60, (int)seconds % 60, schema->scale, fraction,
                               type == AVRO_TIMESTAMP ? "Z" : "");
    g_string_append_c(out, '"');
    return true;
}
