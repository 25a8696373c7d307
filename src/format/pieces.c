#include "format/pieces.h"

#include <time.h>

void append_number(GString *out, int64_t number, int width)
{
    char digits[24];
    char *end = digits + sizeof digits;
    char *at = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--at = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest || end - at < width);
    if (number < 0)
        *--at = '-';
    g_string_append_len(out, at, end - at);
}

int64_t floor_div(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

void append_instant(GString *out, int64_t unix_us)
{
    time_t seconds = floor_div(unix_us, G_USEC_PER_SEC);
    struct tm utc;
    gmtime_r(&seconds, &utc);
    if (utc.tm_year + 1900 > 9999)
        g_string_append_c(out, '+');
    append_number(out, utc.tm_year + 1900, 4);
    const int parts[] = {utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_string_append_c(out, "--T::"[i]);
        append_number(out, parts[i], 2);
    }
    g_string_append_c(out, '.');
    append_number(out, unix_us - seconds * G_USEC_PER_SEC, 6);
    g_string_append_c(out, 'Z');
}

void append_base64(GString *out, struct slice bytes)
{
    g_autofree char *text = g_base64_encode((const guchar *)bytes.data, bytes.size);
    g_string_append(out, text);
}

int64_t event_time_us(const struct event *event)
{
    int64_t unix_us = 0;
    if (time_format_read(event->time_format, event->time, &unix_us))
        return unix_us;
    return event->origin.commit_us ? event->origin.commit_us : g_get_real_time();
}

struct slice bytea_bytes(struct slice text, struct arena *arena)
{
    /* The prefix is missing from rows that were written before the column became bytea. */
    if (text.size < 2 || memcmp(text.data, "\\x", 2) != 0)
        return text;
    size_t size = text.size / 2 - 1;
    char *bytes = arena_alloc(arena, size + 1);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (char)(g_ascii_xdigit_value(text.data[2 * i + 2]) * 16 +
                          g_ascii_xdigit_value(text.data[2 * i + 3]));
    }
    return (struct slice){bytes, size};
}

bool json_base64(struct slice value, struct slice *bytes, struct arena *arena, struct error *err)
{
    struct slice text = json_text(value, arena);
    if (json_type_of(value) != JSON_STRING || text.size % 4 != 0 ||
        !arena_decode_base64(arena, text, bytes))
        return FAIL(err, ERROR_BAD_EVENT, "its binary data is not base64");
    return true;
}

void received_add_members(struct received *out, struct slice object, const char *prefix,
                          const char *const *except, struct arena *arena)
{
    if (json_type_of(object) != JSON_OBJECT)
        return;
    size_t most = out->header_count + 1;
    for (struct json_items member = json_items(object); json_next(&member);)
        most++;
    struct header *headers = arena_alloc(arena, most * sizeof *headers);
    for (size_t i = 0; i < out->header_count; i++)
        headers[i] = out->headers[i];
    out->headers = headers;

    g_autoptr(GString) name = g_string_new(NULL);
    for (struct json_items member = json_items(object); json_next(&member);) {
        json_append_unquoted(g_string_assign(name, prefix), member.name);
        if (!g_strv_contains(except, name->str + strlen(prefix)))
            headers[out->header_count++] = (struct header){arena_copy(arena, slice_of_string(name)),
                                                           json_text(member.value, arena)};
    }
}
