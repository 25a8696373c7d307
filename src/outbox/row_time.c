#include "outbox/row_time.h"

#include "db/sql.h"

#include <inttypes.h>

static int64_t unit_us(const struct outbox *outbox, int column)
{
    if (!type_is_number(outbox_column(outbox, column)->type))
        return 0;
    return outbox_config_unit_us(&outbox->config->outbox);
}

bool row_time_is_known(const struct outbox *outbox, int column)
{
    if (column < 0)
        return false;
    return type_is_time(outbox_column(outbox, column)->type) || unit_us(outbox, column);
}

struct time_format row_time_format(const struct outbox *outbox, int column)
{
    if (!row_time_is_known(outbox, column))
        return (struct time_format){0};
    bool is_local = outbox_column(outbox, column)->type != TYPE_TIMESTAMPTZ;
    return (struct time_format){unit_us(outbox, column), is_local ? outbox->zone : NULL};
}

char *row_time_read(const struct outbox *outbox, int column)
{
    const char *name = outbox_column(outbox, column)->sql_name;
    if (outbox_column(outbox, column)->type == TYPE_TIMESTAMPTZ)
        return g_strconcat("o.", name, NULL);
    /* The bounds keep a number in the wrong unit from failing the whole statement. */
    if (unit_us(outbox, column))
        return g_strdup_printf(
            "(CASE WHEN o.%1$s IS NOT NULL THEN pg_catalog.to_timestamp(least(greatest("
            "o.%1$s::float8 / %2$" PRId64 ", -6e10), 9e12)) END)",
            name, G_USEC_PER_SEC / unit_us(outbox, column));
    g_autofree char *zone = sql_literal(outbox->zone_name);
    return g_strdup_printf("(o.%s::timestamp AT TIME ZONE %s)", name, zone);
}

/* `rounding` is the function that makes a whole number. */
static char *to_column(const struct outbox *outbox, int column, const char *moment,
                       const char *rounding)
{
    Oid type = outbox_column(outbox, column)->type;
    if (type == TYPE_TIMESTAMPTZ)
        return g_strdup_printf("(%s)::timestamptz", moment);
    if (!unit_us(outbox, column)) {
        g_autofree char *zone = sql_literal(outbox->zone_name);
        return g_strdup_printf("((%s)::timestamptz AT TIME ZONE %s)", moment, zone);
    }
    /* The bounds let "infinity" be cast. */
    g_autofree char *number = g_strdup_printf(
        "least(greatest(extract(epoch FROM (%s)::timestamptz) * %" PRId64 ", -9e18), 9e18)", moment,
        G_USEC_PER_SEC / unit_us(outbox, column));
    if (type_is_integer(type))
        return g_strdup_printf("pg_catalog.%s(%s)::bigint", rounding, number);
    return g_strdup_printf("%s::%s", number, type == TYPE_NUMERIC ? "numeric" : "float8");
}

char *row_time_value(const struct outbox *outbox, int column, const char *moment)
{
    return to_column(outbox, column, moment, "floor");
}

char *row_time_between(const struct outbox *outbox, int column, const char *since,
                       const char *before)
{
    const char *name = outbox_column(outbox, column)->sql_name;
    g_autofree char *low = since ? to_column(outbox, column, since, "ceil") : NULL;
    g_autofree char *high = before ? to_column(outbox, column, before, "ceil") : NULL;
    if (low && high)
        return g_strdup_printf("(o.%1$s >= %2$s AND o.%1$s < %3$s)", name, low, high);
    if (low || high)
        return g_strdup_printf("(o.%s %s %s)", name, low ? ">=" : "<", low ? low : high);
    return g_strdup("true");
}
