#include "base/json.h"

#include "replication/unescape.h"

enum json_type json_type_of(struct slice value)
{
    switch (value.data ? value.data[0] : 'n') {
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

static bool is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

bool json_read(struct slice text, struct slice *value, struct error *err)
{
    if (!json_check(text, err))
        return false;
    while (is_blank(text.data[0]))
        text = (struct slice){text.data + 1, text.size - 1};
    while (is_blank(text.data[text.size - 1]))
        text.size--;
    *value = text;
    return true;
}

/* The text has been checked, so a string or a container ends before the text does. */
static const char *skip_string(const char *at, const char *end)
{
    for (;;) {
        at = memchr(at + 1, '"', (size_t)(end - at - 1));
        const char *before = at - 1;
        while (*before == '\\')
            before--;
        /* An odd number of backslashes escapes the quote. */
        if ((at - before) % 2 == 1)
            return at + 1;
    }
}

static const char *skip_container(const char *at, const char *end)
{
    int depth = 0;
    do {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at, end) : at + 1;
    } while (depth > 0);
    return at;
}

/* Returns a NULL slice at the container's end. */
static struct slice take_value(struct json_items *items)
{
    const char *at = items->at;
    while (at < items->end && (is_blank(*at) || *at == ',' || *at == ':'))
        at++;
    const char *start = at;
    if (at == items->end)
        return (struct slice){0};
    if (*at == '"') {
        at = skip_string(at, items->end);
    } else if (*at == '{' || *at == '[') {
        at = skip_container(at, items->end);
    } else {
        while (at < items->end && !is_blank(*at) && *at != ',')
            at++;
    }
    items->at = at;
    return (struct slice){start, (size_t)(at - start)};
}

struct json_items json_items(struct slice container)
{
    enum json_type type = json_type_of(container);
    if (type != JSON_OBJECT && type != JSON_ARRAY)
        return (struct json_items){0};
    return (struct json_items){.at = container.data + 1,
                               .end = container.data + container.size - 1,
                               .in_object = type == JSON_OBJECT};
}

bool json_next(struct json_items *items)
{
    if (items->in_object)
        items->name = take_value(items);
    items->value = take_value(items);
    return items->value.data != NULL;
}

static struct slice without_quotes(struct slice string)
{
    return (struct slice){string.data + 1, string.size - 2};
}

static bool string_is(struct slice string, const char *text)
{
    if (!memchr(string.data, '\\', string.size))
        return slice_is(without_quotes(string), text);
    g_autoptr(GString) plain = g_string_new(NULL);
    json_append_unquoted(plain, string);
    return slice_is((struct slice){plain->str, plain->len}, text);
}

struct slice json_get(struct slice container, const char *step)
{
    struct json_items item = json_items(container);
    struct slice found = {0};
    guint64 index = 0;
    if (!item.in_object && !g_ascii_string_to_unsigned(step, 10, 0, G_MAXINT, &index, NULL))
        return found;
    while (json_next(&item)) {
        if (!item.in_object && index-- == 0)
            return item.value;
        if (item.name.data && string_is(item.name, step))
            found = item.value;
    }
    return found;
}

struct slice json_text(struct slice value, struct arena *arena)
{
    enum json_type type = json_type_of(value);
    if (type != JSON_STRING)
        return type == JSON_NULL ? (struct slice){0} : value;
    struct slice inside = without_quotes(value);
    if (!memchr(inside.data, '\\', inside.size))
        return inside;
    char *text = arena_alloc(arena, inside.size);
    return (struct slice){text, (size_t)(unescape_json(inside, text) - text)};
}

void json_append_unquoted(GString *out, struct slice value)
{
    if (json_type_of(value) != JSON_STRING) {
        g_string_append_len(out, value.data, (gssize)value.size);
        return;
    }
    size_t start = out->len;
    g_string_set_size(out, start + value.size);
    char *end = unescape_json(without_quotes(value), out->str + start);
    g_string_truncate(out, (size_t)(end - out->str));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by JSON_MAX_DEPTH */
static size_t count_nodes(struct slice value)
{
    size_t count = 1;
    for (struct json_items item = json_items(value); json_next(&item);)
        count += item.in_object + count_nodes(item.value);
    return count;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by JSON_MAX_DEPTH */
static struct json *make_node(struct slice value, struct json **unused)
{
    struct json *node = (*unused)++;
    *node = (struct json){json_type_of(value), value};
    const struct json **link = &node->first;
    for (struct json_items item = json_items(value); json_next(&item);) {
        struct json *child = make_node(item.value, unused);
        if (item.in_object)
            child->name = make_node(item.name, unused);
        *link = child;
        link = &child->next;
    }
    return node;
}

struct json *json_parse(struct slice text, struct error *err)
{
    struct slice root;
    if (!json_read(text, &root, err))
        return NULL;
    struct json *unused = g_new(struct json, count_nodes(root));
    return make_node(root, &unused);
}

const struct json *json_member(const struct json *object, const char *name)
{
    const struct json *found = NULL;
    if (!object || object->type != JSON_OBJECT)
        return NULL;
    for (const struct json *member = object->first; member; member = member->next) {
        if (string_is(member->name->raw, name))
            found = member;
    }
    return found;
}

void json_append_text(GString *out, const struct json *value)
{
    json_append_unquoted(out, value->raw);
}

char *json_dup_text(const struct json *value)
{
    if (!value)
        return NULL;
    GString *text = g_string_new(NULL);
    json_append_text(text, value);
    return g_string_free(text, FALSE);
}
