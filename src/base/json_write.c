#include "base/json.h"

#include <inttypes.h>
#include <math.h>

void json_append_string(GString *out, struct slice text)
{
    static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    if (!text.data) {
        g_string_append(out, "null");
        return;
    }
    g_string_append_c(out, '"');
    size_t copied = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c >= ' ' && c != '"' && c != '\\')
            continue;
        g_string_append_len(out, text.data + copied, (gssize)(i - copied));
        copied = i + 1;
        g_string_append_c(out, '\\');
        if (letters[c])
            g_string_append_c(out, letters[c]);
        else
            g_string_append_printf(out, "u%04X", c);
    }
    g_string_append_len(out, text.data + copied, (gssize)(text.size - copied));
    g_string_append_c(out, '"');
}

static void start_value(GString *out, const char *name)
{
    if (out->len > 0 && !strchr("{[:\n", out->str[out->len - 1]))
        g_string_append_c(out, ',');
    if (!name)
        return;
    json_append_string(out, slice_of(name));
    g_string_append_c(out, ':');
}

void json_put_name(GString *out, struct slice name)
{
    json_put_slice(out, NULL, name);
    g_string_append_c(out, ':');
}

void json_open(GString *out, const char *name, char bracket)
{
    start_value(out, name);
    g_string_append_c(out, bracket);
}

void json_close(GString *out, char bracket)
{
    g_string_append_c(out, bracket);
}

void json_put_slice(GString *out, const char *name, struct slice text)
{
    start_value(out, name);
    json_append_string(out, text);
}

void json_put_text(GString *out, const char *name, const char *text)
{
    json_put_slice(out, name, slice_of(text));
}

void json_put_raw(GString *out, const char *name, struct slice json)
{
    start_value(out, name);
    if (json.data)
        g_string_append_len(out, json.data, (gssize)json.size);
    else
        g_string_append(out, "null");
}

void json_put_number(GString *out, const char *name, int64_t number)
{
    start_value(out, name);
    g_string_append_printf(out, "%" PRId64, number);
}

void json_put_decimal(GString *out, const char *name, double number, int decimals)
{
    g_autofree char *text = isfinite(number) ? g_strdup_printf("%.*f", decimals, number) : NULL;
    json_put_raw(out, name, slice_of(text));
}

void json_put_bool(GString *out, const char *name, bool value)
{
    json_put_raw(out, name, slice_of(value ? "true" : "false"));
}
