#include "base/log.h"

#include "base/clock.h"
#include "base/json.h"

#include <stdio.h>

static enum log_level least_level = LOG_INFO;
static bool as_json;

void log_configure(enum log_level least, bool json)
{
    least_level = least;
    as_json = json;
}

static void append_text(GString *line, const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == '\n')
            g_string_append(line, "\\n");
        else if (g_ascii_iscntrl(*at))
            g_string_append_printf(line, "\\x%02x", *at);
        else
            g_string_append_c(line, *at);
    }
}

static void emit(enum log_level level, const char *raw_message, const char *hint)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    g_autofree char *message = g_utf8_make_valid(raw_message, -1);
    struct time_text now = time_text(g_get_real_time());
    g_autoptr(GString) line = g_string_new(NULL);
    if (as_json) {
        g_string_printf(line, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":", now.text,
                        names[level]);
        json_append_string(line, slice_of(message));
        if (*hint) {
            g_string_append(line, ",\"hint\":");
            json_append_string(line, slice_of(hint));
        }
        g_string_append_c(line, '}');
    } else {
        g_string_printf(line, "%s %s: ", now.text, names[level]);
        append_text(line, message);
        if (*hint) {
            g_string_append(line, " (hint: ");
            append_text(line, hint);
            g_string_append_c(line, ')');
        }
    }
    g_string_append_c(line, '\n');
    (void)fputs(line->str, stderr);
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level < least_level)
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    emit(level, message, "");
}

void log_failure(enum log_level level, const struct error *err)
{
    if (level >= least_level)
        emit(level, err->text, err->hint);
}
