#include "base/log.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/pipeline.h"

#include <stdio.h>

enum {
    LEAST_HIDDEN_BYTES = 10
};

void log_configure(enum log_level least, bool json)
{
    pipeline_current()->log_level = least;
    pipeline_current()->logs_json = json;
}

void log_hide(const char *secret)
{
    struct pipeline *pipeline = pipeline_current();
    g_mutex_lock(&pipeline->lock);
    if (strlen(secret) >= LEAST_HIDDEN_BYTES &&
        !g_ptr_array_find_with_equal_func(pipeline->secrets, secret, g_str_equal, NULL))
        g_ptr_array_add(pipeline->secrets, g_strdup(secret));
    g_mutex_unlock(&pipeline->lock);
}

char *log_redact(const char *text)
{
    struct pipeline *pipeline = pipeline_current();
    GString *redacted = g_string_new(text);
    g_mutex_lock(&pipeline->lock);
    for (guint i = 0; i < pipeline->secrets->len; i++)
        g_string_replace(redacted, pipeline->secrets->pdata[i], "***", 0);
    g_mutex_unlock(&pipeline->lock);
    return g_string_free(redacted, FALSE);
}

void log_redact_error(struct error *err)
{
    g_autofree char *text = log_redact(err->text);
    g_autofree char *hint = log_redact(err->hint);
    g_strlcpy(err->text, text, sizeof err->text);
    g_strlcpy(err->hint, hint, sizeof err->hint);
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

static void emit(enum log_level level, const char *raw_message, const char *raw_hint)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    const struct pipeline *pipeline = pipeline_current();
    g_autofree char *redacted = log_redact(raw_message);
    g_autofree char *message = g_utf8_make_valid(redacted, -1);
    g_autofree char *hint = log_redact(raw_hint);
    struct time_text now = time_text(g_get_real_time());
    g_autoptr(GString) line = g_string_new(NULL);
    if (pipeline->logs_json) {
        json_open(line, NULL, '{');
        json_put_text(line, "time", now.text);
        json_put_text(line, "level", names[level]);
        if (pipeline->name)
            json_put_text(line, "pipeline", pipeline->name);
        json_put_text(line, "message", message);
        if (*hint)
            json_put_text(line, "hint", hint);
        json_close(line, '}');
    } else {
        g_string_printf(line, "%s %s: ", now.text, names[level]);
        if (pipeline->name) {
            append_text(g_string_append_c(line, '['), pipeline->name);
            g_string_append(line, "] ");
        }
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
    if (level < pipeline_current()->log_level)
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    emit(level, message, "");
}

void log_failure(enum log_level level, const struct error *err)
{
    if (level >= pipeline_current()->log_level)
        emit(level, err->text, err->hint);
}
