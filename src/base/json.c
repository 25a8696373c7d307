#include "base/json.h"

#include "replication/unescape.h"

#define JSMN_STATIC
#define JSMN_PARENT_LINKS /* without them it is quadratic */
#include <jsmn.h>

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

static enum json_type type_of(char first)
{
    switch (first) {
    case '{':
        return JSON_OBJECT;
    case '[':
        return JSON_ARRAY;
    case '"':
        return JSON_STRING;
    case 'n':
        return JSON_NULL;
    case 't':
    case 'f':
        return JSON_BOOL;
    default:
        return JSON_NUMBER;
    }
}

struct json *json_parse(struct slice text, struct error *err)
{
    if (!json_check(text, err))
        return NULL;
    jsmn_parser parser;
    jsmn_init(&parser);
    int count = jsmn_parse(&parser, text.data, text.size, NULL, 0);
    g_assert(count > 0);
    g_autofree jsmntok_t *tokens = g_new0(jsmntok_t, count);
    jsmn_init(&parser);
    jsmn_parse(&parser, text.data, text.size, tokens, count);

    /* Backwards, so that putting each value first in its container leaves them in order. */
    struct json *nodes = g_new0(struct json, count);
    for (int i = count - 1; i >= 0; i--) {
        int quote = tokens[i].type == JSMN_STRING;
        const char *start = text.data + tokens[i].start - quote;
        nodes[i].raw = (struct slice){start, (size_t)(text.data + tokens[i].end + quote - start)};
        nodes[i].type = type_of(*start);
        int parent = tokens[i].parent;
        if (parent < 0 || tokens[parent].type == JSMN_OBJECT)
            continue; /* the root, or a name: jsmn hangs a member's value below it */
        if (tokens[parent].type == JSMN_STRING) {
            nodes[i].name = &nodes[parent];
            parent = tokens[parent].parent;
        }
        nodes[i].next = nodes[parent].first;
        nodes[parent].first = &nodes[i];
    }
    return nodes;
}

static struct slice unquoted(const struct json *string)
{
    return (struct slice){string->raw.data + 1, string->raw.size - 2};
}

static bool is_named(const struct json *member, const char *name)
{
    struct slice written = unquoted(member->name);
    if (!memchr(written.data, '\\', written.size))
        return slice_is(written, name);
    g_autoptr(GString) plain = g_string_new(NULL);
    json_append_text(plain, member->name);
    return slice_is((struct slice){plain->str, plain->len}, name);
}

const struct json *json_member(const struct json *object, const char *name)
{
    const struct json *found = NULL;
    if (!object || object->type != JSON_OBJECT)
        return NULL;
    for (const struct json *member = object->first; member; member = member->next) {
        if (is_named(member, name))
            found = member;
    }
    return found;
}

void json_append_text(GString *out, const struct json *value)
{
    if (value->type != JSON_STRING) {
        g_string_append_len(out, value->raw.data, (gssize)value->raw.size);
        return;
    }
    size_t start = out->len;
    g_string_set_size(out, start + value->raw.size);
    char *end = unescape_json(unquoted(value), out->str + start);
    g_string_truncate(out, (size_t)(end - out->str));
}

char *json_dup_text(const struct json *value)
{
    if (!value)
        return NULL;
    GString *text = g_string_new(NULL);
    json_append_text(text, value);
    return g_string_free(text, FALSE);
}
