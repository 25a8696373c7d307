#include "inbox/handlers/message/calendar.h"

enum {
    MOST_LINE_BYTES = 75
};

static const char *last_line(const GString *out)
{
    const char *end = memrchr(out->str, '\n', out->len);
    return end ? end + 1 : out->str;
}

/* A time with an offset becomes UTC. One without stays local, as a TZID parameter needs it. */
static bool append_time(GString *out, struct slice value)
{
    g_autofree char *text = g_strndup(value.data, MIN(value.size, 64));
    bool is_date = g_regex_match_simple("^\\d{4}-\\d\\d-\\d\\d\\z", text, G_REGEX_RAW, 0);
    bool has_zone =
        !is_date && g_regex_match_simple("(Z|[+-]\\d\\d(:?\\d\\d)?)\\z", text, G_REGEX_RAW, 0);
    /* GLib wants seconds. */
    g_autoptr(GString) whole = g_string_new(text);
    if (is_date)
        g_string_append(whole, "T00:00:00");
    else if (whole->len >= 16 && text[13] == ':' && text[16] != ':')
        g_string_insert(whole, 16, ":00");
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) parsed = g_date_time_new_from_iso8601(whole->str, utc);
    g_autoptr(GDateTime) time = parsed ? g_date_time_to_utc(parsed) : NULL;
    if (!time)
        return false;
    g_autofree char *written = g_date_time_format(time, is_date ? "%Y%m%d" : "%Y%m%dT%H%M%S");
    g_string_append_printf(out, "%s%s", written, has_zone ? "Z" : "");
    return true;
}

/* A parameter, as in ATTENDEE;CN=Ann:mailto:..., has no escapes. */
static bool is_in_parameter(const char *line)
{
    bool quoted = false;
    for (; *line && (quoted || *line != ':'); line++)
        quoted ^= *line == '"';
    return !*line;
}

void calendar_append_value(GString *out, struct slice value)
{
    const char *line = last_line(out);
    bool in_parameter = !g_ascii_isspace(*line) && is_in_parameter(line);
    bool in_quotes = in_parameter && g_str_has_suffix(line, "\"");
    if (g_regex_match_simple(
            "^(DT(START|END|STAMP)|DUE|CREATED|LAST-MODIFIED|RECURRENCE-ID)\\b.*:\\z", line,
            G_REGEX_RAW, 0) &&
        append_time(out, value))
        return;
    for (const char *at = value.data; at < value.data + value.size; at++) {
        if (*at == '\r')
            continue;
        if (*at == '\n' && !in_parameter)
            g_string_append(out, "\\n");
        else if (g_ascii_iscntrl(*at) || (in_parameter && strchr(in_quotes ? "\"" : "\";:,", *at)))
            g_string_append_c(out, ' ');
        else if (!in_parameter && strchr("\\;,", *at))
            g_string_append_c(g_string_append_c(out, '\\'), *at);
        else
            g_string_append_c(out, *at);
    }
}

GString *calendar_fold(const char *text)
{
    GString *out = g_string_new(NULL);
    int column = 0;
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        int size = (int)(g_utf8_next_char(at) - at);
        if (*at == '\n' || *at == '\r') {
            g_string_append(out, column > 0 ? "\r\n" : "");
            column = 0;
            continue;
        }
        if (column + size > MOST_LINE_BYTES) {
            g_string_append(out, "\r\n ");
            column = 1;
        }
        g_string_append_len(out, at, size);
        column += size;
    }
    return g_string_append(out, column > 0 ? "\r\n" : "");
}
