#include "config/cleanup.h"

#include "base/cron.h"

#define FIELD(name) offsetof(struct cleanup_config, name)
#define CENTURY_MS (36500 * 86400000LL)

static const struct option options[] = {
    {"cron", OPTION_TEXT, FIELD(cron), "0 0 3 * * *",
     "When `relay` and `inbox` each clean their table: Spring's six fields, which start with "
     "seconds, crontab's five, or `off`."},
    {"time_zone", OPTION_TEXT, FIELD(time_zone), "UTC",
     "The zone of `cron`, such as `Europe/Berlin`. A time that daylight saving skips runs when the "
     "clocks have jumped; one that it repeats runs once."},
    {"outbox_retention", OPTION_DURATION, FIELD(outbox_retention_ms), "7d",
     "Published rows are removed at this age, by `outbox.time_column`. An outbox that is neither "
     "marked nor append-only is left alone.",
     .most = CENTURY_MS},
    {"inbox_retention", OPTION_DURATION, FIELD(inbox_retention_ms), "7d",
     "Rows are deleted this long after they were processed. A repeat that arrives later is "
     "handled again.",
     .most = CENTURY_MS},
    {0},
};

bool cleanup_is_scheduled(const struct cleanup_config *cleanup)
{
    /* "-" is Spring's word for it. */
    return cleanup->cron && g_ascii_strcasecmp(cleanup->cron, "off") != 0 &&
           !g_str_equal(cleanup->cron, "-");
}

GTimeZone *cleanup_zone(const struct cleanup_config *cleanup)
{
    if (!cleanup->time_zone || g_ascii_strcasecmp(cleanup->time_zone, "UTC") == 0)
        return g_time_zone_new_utc();
    /* GLib would read UTC+3 as POSIX does, three hours west, and a path as a file. */
    if (!g_regex_match_simple("^([A-Za-z_]+(/[\\w+-]+)*|[+-]\\d\\d:\\d\\d)\\z", cleanup->time_zone,
                              G_REGEX_RAW, 0))
        return NULL;
    return g_time_zone_new_identifier(cleanup->time_zone);
}

static bool check(const struct config *config G_GNUC_UNUSED, const void *values, struct error *err)
{
    const struct cleanup_config *cleanup = values;
    struct cron cron;
    if (cleanup_is_scheduled(cleanup) && !cron_parse(cleanup->cron, &cron, err)) {
        error_hint(err, "write [second] minute hour day month weekday, as in 0 0 3 * * *, or off");
        return FAIL_PREFIX(err, "cleanup.cron \"%s\"", cleanup->cron);
    }
    g_autoptr(GTimeZone) zone = cleanup_zone(cleanup);
    if (zone)
        return true;
    error_set(err, ERROR_CONFIG, "cleanup.time_zone \"%s\" is unknown", cleanup->time_zone);
    return FAIL_HINT(err, "write UTC, an offset such as +03:00, or a name from the tzdata package "
                          "such as Europe/Berlin");
}

const struct section cleanup_section = {
    "cleanup", "Retention. Pending, failed and dead rows are never deleted.", options, check};
