#include "inbox/store/fingerprint.h"

#include "base/json.h"
#include "base/text.h"

struct member {
    struct fingerprint name, value;
};

/* The kind and the size keep one value from reading like two. */
static void add(GChecksum *sum, char kind, const void *bytes, size_t size)
{
    guint64 head = GUINT64_TO_BE((guint64)kind << 56 | size);
    g_checksum_update(sum, (const guchar *)&head, sizeof head);
    g_checksum_update(sum, bytes, (gssize)size);
}

static struct fingerprint finish(GChecksum *sum)
{
    guint8 digest[32];
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    g_checksum_reset(sum);
    struct fingerprint fingerprint;
    memcpy(fingerprint.bytes, digest, sizeof fingerprint.bytes);
    return fingerprint;
}

static void add_string(GChecksum *sum, struct slice string, GString *scratch)
{
    json_append_unquoted(g_string_truncate(scratch, 0), string);
    add(sum, 's', scratch->str, scratch->len);
}

/* A number counts as its significant digits and their power of ten, so 1.50 equals 15e-1. */
static void add_number(GChecksum *sum, struct slice number, GString *digits)
{
    const char *at = number.data + (*number.data == '-');
    const char *end = number.data + number.size;
    int64_t exponent = 0;
    g_string_truncate(digits, 0);
    for (bool in_fraction = false; at < end && g_ascii_tolower(*at) != 'e'; at++) {
        exponent -= in_fraction;
        if (*at == '.')
            in_fraction = true;
        else if (*at != '0' || digits->len > 0)
            g_string_append_c(digits, *at);
    }
    if (at < end) {
        g_autofree char *written = g_strndup(at + 1, (size_t)(end - at - 1));
        int64_t power = g_ascii_strtoll(written, NULL, 10);
        exponent += CLAMP(power, G_MININT64 / 2, G_MAXINT64 / 2);
    }
    for (; digits->len > 0 && digits->str[digits->len - 1] == '0'; exponent++)
        g_string_truncate(digits, digits->len - 1);
    if (digits->len > 0)
        g_string_append(g_string_append_c(digits, *number.data == '-' ? '-' : '+'),
                        number_text(exponent).text);
    add(sum, 'n', digits->str, digits->len);
}

static void add_value(GChecksum *sum, struct slice value, GString *scratch);

static int by_name(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct fingerprint));
}

static void add_members(GChecksum *sum, struct slice object, GString *scratch)
{
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(struct member));
    g_autoptr(GChecksum) part = g_checksum_new(G_CHECKSUM_SHA256);
    for (struct json_items item = json_items(object); json_next(&item);) {
        struct member member;
        add_string(part, item.name, scratch);
        member.name = finish(part);
        add_value(part, item.value, scratch);
        member.value = finish(part);
        g_array_append_val(members, member);
    }
    /* The sort is stable, and of members with one name the last counts. */
    g_array_sort(members, by_name);
    for (guint i = 0; i < members->len; i++) {
        const struct member *member = &g_array_index(members, struct member, i);
        if (i + 1 == members->len || by_name(member, member + 1) != 0)
            add(sum, 'm', member, sizeof *member);
    }
}

static void add_value(GChecksum *sum, struct slice value, GString *scratch)
{
    switch (json_type_of(value)) {
    case JSON_STRING:
        add_string(sum, value, scratch);
        break;
    case JSON_NUMBER:
        add_number(sum, value, scratch);
        break;
    case JSON_OBJECT:
        add(sum, '{', "", 0);
        add_members(sum, value, scratch);
        add(sum, '}', "", 0);
        break;
    case JSON_ARRAY:
        add(sum, '[', "", 0);
        for (struct json_items item = json_items(value); json_next(&item);)
            add_value(sum, item.value, scratch);
        add(sum, ']', "", 0);
        break;
    default:
        add(sum, 'w', value.data, value.size);
    }
}

struct fingerprint fingerprint_of(struct slice payload)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autoptr(GString) scratch = g_string_new(NULL);
    struct slice value;
    struct error not_json;
    if (payload.size > 0 && json_read(payload, &value, &not_json))
        add_value(sum, value, scratch);
    else
        add(sum, 't', payload.size > 0 ? payload.data : "", payload.size);
    return finish(sum);
}
