/* How the table's times are read: their unit, and the zone of those that name none. */
#include "outbox/shape.h"

#include "outbox/row_time.h"

/* The zone $1 under its proper name, with its offset now. Only the setting knows every spelling of
 * a zone, so this sets it and puts it back. */
static const char describe_zone[] =
    "WITH before AS MATERIALIZED (SELECT current_setting('TimeZone') AS zone),"
    " tried AS MATERIALIZED (SELECT zone, set_config('TimeZone', $1, true) AS name FROM before)"
    " SELECT name, extract(epoch FROM (now() AT TIME ZONE name) - (now() AT TIME ZONE 'UTC'))::int,"
    " extract(epoch FROM now())::bigint, set_config('TimeZone', zone, true) FROM tried";

static bool is_local_time(const struct column *column)
{
    return column->type == TYPE_TIMESTAMP || column->type == TYPE_DATE;
}

/* Such a default writes the local time of the session that inserts the row. */
static bool defaults_to_local_time(const struct column *column)
{
    if (!is_local_time(column) || !column->default_sql)
        return false;
    g_autofree char *sql = g_ascii_strdown(column->default_sql, -1);
    if (strstr(sql, "at time zone") || strstr(sql, "timezone("))
        return false;
    return strstr(sql, "now()") || strstr(sql, "current_") || strstr(sql, "localtimestamp") ||
           strstr(sql, "_timestamp()");
}

/* The time column's default says how the table keeps its times; without one, any column's does. */
static bool keeps_local_times(const struct outbox *outbox)
{
    int time = outbox->layout.time;
    if (time >= 0 && is_local_time(outbox_column(outbox, time)) &&
        outbox_column(outbox, time)->default_sql)
        return defaults_to_local_time(outbox_column(outbox, time));
    for (int i = 0; i < outbox->table->column_count; i++) {
        const struct column *column = outbox_column(outbox, i);
        if (column->type == TYPE_TIMESTAMP && defaults_to_local_time(column))
            return true;
    }
    return false;
}

static bool choose_zone(struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    const char *wanted = outbox->config->outbox.time_zone;
    if (!wanted && !keeps_local_times(outbox)) {
        outbox->zone_name = g_strdup("UTC");
        return true;
    }
    const PGresult *zone = shaping_ask(shaping, describe_zone,
                                       wanted ? wanted : shaping->db->application.time_zone, err);
    if (!zone)
        return FAIL_PREFIX(err, "outbox.time_zone");
    const char *name = db_text(zone, 0, 0);
    outbox->zone_name = g_strdup(name);
    if (g_str_equal(name, "UTC") || g_str_equal(name, "Etc/UTC") || g_str_equal(name, "GMT"))
        return true;
    /* PostgreSQL reads a bare offset as POSIX does, west of Greenwich, and GLib as ISO does. */
    g_autofree char *posix = g_strconcat(strchr("+-0123456789", name[0]) ? "UTC" : "", name, NULL);
    outbox->zone = g_time_zone_new_identifier(posix);
    if (outbox->zone) {
        int now =
            g_time_zone_find_interval(outbox->zone, G_TIME_TYPE_UNIVERSAL, db_number(zone, 0, 2));
        if (g_time_zone_get_offset(outbox->zone, now) == db_number(zone, 0, 1))
            return true;
    }
    error_set(
        err, ERROR_CONFIG,
        "the times in %s are in zone \"%s\", which this machine does not know as PostgreSQL does",
        outbox->name, name);
    return FAIL_HINT(err, "install or update tzdata, or set outbox.time_zone");
}

static bool require_time(const struct outbox *outbox, int index, const char *option,
                         struct error *err)
{
    if (index < 0 || row_time_is_known(outbox, index))
        return true;
    const struct column *column = outbox_column(outbox, index);
    error_set(err, ERROR_CONFIG, "%s: column \"%s\" is %s, not a time", option, column->name,
              column->sql_type);
    if (type_is_number(column->type))
        return FAIL_HINT(err, "set outbox.time_unit to say what its numbers count");
    return FAIL_HINT(err, "name a timestamp column, or a number column with outbox.time_unit");
}

static bool check_sent_at(const struct outbox *outbox, struct error *err)
{
    const struct layout *layout = &outbox->layout;
    if (layout->sent_at < 0)
        return true;
    const struct column *column = outbox_column(outbox, layout->sent_at);
    if (layout->sent_at == layout->status || layout->sent_at == layout->due)
        return FAIL(err, ERROR_CONFIG,
                    "outbox.sent_at_column: \"%s\" is also the status column or the due column",
                    column->name);
    bool holds_now = column->type == TYPE_INT4
                         ? outbox_config_unit_us(&outbox->config->outbox) == G_USEC_PER_SEC
                         : column->type != TYPE_INT2;
    if (!holds_now)
        return FAIL(err, ERROR_CONFIG,
                    "outbox.sent_at_column: \"%s\" is %s, which is too small for a time in %s",
                    column->name, column->sql_type, outbox->config->outbox.time_unit);
    if (layout->status >= 0 || !column->not_null)
        return true;
    error_set(err, ERROR_CONFIG,
              "outbox.sent_at_column: \"%s\" is NOT NULL, so no row would be pending",
              column->name);
    return FAIL_HINT(err, "set outbox.status_column too");
}

bool shape_times(struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    const struct layout *layout = &outbox->layout;
    if (!require_time(outbox, layout->sent_at, "outbox.sent_at_column", err) ||
        !require_time(outbox, layout->due, "outbox.due_column", err))
        return false;
    if (!check_sent_at(outbox, err) || !choose_zone(shaping, outbox, err))
        return false;
    outbox->time_format = row_time_format(outbox, layout->time);
    outbox->due_format = row_time_format(outbox, layout->due);
    return true;
}
