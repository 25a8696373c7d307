#include "base/cron.h"

#include <string.h>

#define BIT(n) ((uint64_t)1 << (n))

enum {
    DAY_S = 86400,
    JULIAN_1970 = 719163,
    /* The 29th of February falls on each day of the week within 40 years. */
    HORIZON_DAYS = 41 * 366,
};

struct field {
    const char *name;
    int least, most;
    const char *words; /* three letters for each value from `least` on */
};

static const struct field second = {"second", 0, 59};
static const struct field minute = {"minute", 0, 59};
static const struct field hour = {"hour", 0, 23};
static const struct field day = {"day of the month", 1, 31};
static const struct field month = {"month", 1, 12, "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"};
static const struct field weekday = {"day of the week", 0, 7, "SUNMONTUEWEDTHUFRISAT"};

/* The take functions move `at` past what they accept. */
static bool take(const char **at, const char *word)
{
    bool found = g_str_has_prefix(*at, word);
    *at += found ? strlen(word) : 0;
    return found;
}

static bool take_number(const char **at, int least, int most, int *value)
{
    if (!g_ascii_isdigit(**at))
        return false;
    for (*value = 0; g_ascii_isdigit(**at) && *value <= most; ++*at)
        *value = *value * 10 + g_ascii_digit_value(**at);
    return *value >= least && *value <= most;
}

static bool take_value(const char **at, const struct field *field, int *value)
{
    *value = field->least;
    for (const char *word = field->words; word && *word; word += 3, ++*value) {
        if (strncmp(*at, word, 3) == 0) {
            *at += 3;
            return true;
        }
    }
    return take_number(at, field->least, field->most, value);
}

static bool parse_range(const char *at, const struct field *field, uint64_t *set)
{
    int first = field->least;
    int last = field->most;
    int step = 1;
    if (!take(&at, "*") && !take(&at, "?")) {
        if (!take_value(&at, field, &first))
            return false;
        if (take(&at, "-")) {
            if (!take_value(&at, field, &last))
                return false;
        } else if (*at != '/') {
            last = first;
        }
    }
    if (field == &weekday && first > last) { /* Sunday stands at either end of the week */
        first %= 7;
        last = last ? last : 7;
    }
    if ((take(&at, "/") && !take_number(&at, 1, 60, &step)) || *at || first > last)
        return false;
    for (int value = first; value <= last; value += step)
        *set |= BIT(field == &weekday ? value % 7 : value);
    return true;
}

static bool parse_special_day(const char *at, struct cron *cron)
{
    int number = 0;
    if (take(&at, "LW"))
        cron->nearest_workdays |= BIT(0);
    else if (take(&at, "L-") ? take_number(&at, 0, 30, &number) : take(&at, "L"))
        cron->days_before_last |= BIT(number);
    else if (take_value(&at, &day, &number) && take(&at, "W"))
        cron->nearest_workdays |= BIT(number);
    else
        return false;
    return !*at;
}

static bool parse_special_weekday(const char *at, struct cron *cron)
{
    int value = 0;
    int nth = 0;
    if (!take_value(&at, &weekday, &value) ||
        !(take(&at, "L") || (take(&at, "#") && take_number(&at, 1, 5, &nth))))
        return false;
    cron->nth_weekdays |= BIT(7 * nth + value % 7);
    return !*at;
}

static bool parse_field(const char *text, const struct field *field, uint64_t *set,
                        struct cron *cron, struct error *err)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    for (char **item = items; *item; item++) {
        if (!parse_range(*item, field, set) && !(field == &day && parse_special_day(*item, cron)) &&
            !(field == &weekday && parse_special_weekday(*item, cron)))
            return FAIL(err, ERROR_CONFIG, "\"%s\" is no %s (%d to %d), range or step", *item,
                        field->name, field->least, field->most);
    }
    return true;
}

/* The day from Monday to Friday nearest to `target` that stays within the month of `date`. */
static int nearest_workday(const GDate *date, int target, int last)
{
    int falls_on = ((int)g_date_get_weekday(date) + 35 + target - g_date_get_day(date)) % 7;
    if (falls_on == 6)
        return target == 1 ? 3 : target - 1;
    if (falls_on == 0)
        return target == last ? last - 2 : target + 1;
    return target;
}

static bool day_is_due(const struct cron *cron, int64_t days_since_1970)
{
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_julian(&date, (guint32)(JULIAN_1970 + days_since_1970));
    if (!(cron->months & BIT(g_date_get_month(&date))))
        return false;
    int today = g_date_get_day(&date);
    int last = g_date_get_days_in_month(g_date_get_month(&date), g_date_get_year(&date));
    bool by_month = cron->days & BIT(today) || cron->days_before_last & BIT(last - today);
    for (int target = 0; target <= last; target++) {
        by_month |= cron->nearest_workdays & BIT(target) &&
                    nearest_workday(&date, target ? target : last, last) == today;
    }
    int name = (int)g_date_get_weekday(&date) % 7;
    bool by_week = cron->weekdays & BIT(name) ||
                   cron->nth_weekdays & BIT(7 * ((today + 6) / 7) + name) ||
                   (today + 7 > last && cron->nth_weekdays & BIT(name));
    return cron->either_day ? by_month || by_week : by_month && by_week;
}

/* The first due reading of the clock from `clock_s` on, or -1. */
static int64_t next_reading(const struct cron *cron, int64_t clock_s)
{
    for (int64_t end_s = clock_s + (int64_t)HORIZON_DAYS * DAY_S; clock_s < end_s;) {
        int64_t unit_s = 1;
        if (!day_is_due(cron, clock_s / DAY_S))
            unit_s = DAY_S;
        else if (!(cron->hours & BIT(clock_s / 3600 % 24)))
            unit_s = 3600;
        else if (!(cron->minutes & BIT(clock_s / 60 % 60)))
            unit_s = 60;
        else if (cron->seconds & BIT(clock_s % 60))
            return clock_s;
        clock_s += unit_s - clock_s % unit_s;
    }
    return -1;
}

static const char *expand_macro(const char *text)
{
    static const char *const macros[][2] = {
        {"@YEARLY", "0 0 1 1 *"}, {"@ANNUALLY", "0 0 1 1 *"}, {"@MONTHLY", "0 0 1 * *"},
        {"@WEEKLY", "0 0 * * 0"}, {"@DAILY", "0 0 * * *"},    {"@MIDNIGHT", "0 0 * * *"},
        {"@HOURLY", "0 * * * *"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(macros); i++) {
        if (strcmp(text, macros[i][0]) == 0)
            return macros[i][1];
    }
    return text;
}

bool cron_parse(const char *text, struct cron *cron, struct error *err)
{
    g_autofree char *upper = g_strstrip(g_ascii_strup(text, -1));
    /* Only at blanks that were stripped from the ends, so that no field is empty. */
    g_auto(GStrv) words = g_regex_split_simple("[ \t\r\n]+", expand_macro(upper), G_REGEX_RAW, 0);
    guint count = g_strv_length(words);
    if (count != 5 && count != 6)
        return FAIL(err, ERROR_CONFIG, "a schedule has five or six fields, not %u", count);
    char **rest = words + count - 5;
    *cron = (struct cron){
        .either_day = count == 5 && !strchr("*?", rest[2][0]) && !strchr("*?", rest[4][0]),
    };
    if (!parse_field(count == 6 ? words[0] : "0", &second, &cron->seconds, cron, err) ||
        !parse_field(rest[0], &minute, &cron->minutes, cron, err) ||
        !parse_field(rest[1], &hour, &cron->hours, cron, err) ||
        !parse_field(rest[2], &day, &cron->days, cron, err) ||
        !parse_field(rest[3], &month, &cron->months, cron, err) ||
        !parse_field(rest[4], &weekday, &cron->weekdays, cron, err))
        return false;
    if (next_reading(cron, 0) < 0)
        return FAIL(err, ERROR_CONFIG, "no date matches it");
    return true;
}

static int64_t offset_s(GTimeZone *zone, int64_t unix_s)
{
    return g_time_zone_get_offset(zone,
                                  g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, unix_s));
}

/* When the clocks first show `clock_s` or more. The offsets of a day before and a day after bound
 * it; they differ only around a change. */
static int64_t first_shown(GTimeZone *zone, int64_t clock_s)
{
    int64_t unix_s =
        clock_s - MAX(offset_s(zone, clock_s - DAY_S), offset_s(zone, clock_s + DAY_S));
    while (unix_s + offset_s(zone, unix_s) < clock_s)
        unix_s++;
    return unix_s;
}

int64_t cron_next(const struct cron *cron, GTimeZone *zone, int64_t after_s)
{
    int64_t clock_s = after_s + offset_s(zone, after_s);
    int64_t due_s = after_s;
    while (due_s <= after_s) {
        clock_s = next_reading(cron, clock_s + 1);
        due_s = first_shown(zone, clock_s);
    }
    return due_s;
}
