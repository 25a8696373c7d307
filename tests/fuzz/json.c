/* What passes the check parses, and each string in it survives being written and read again. */
#include "base/json.h"
#include "fuzz.h"

static void check_round_trip(const struct json *value)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) written = g_string_new(NULL);
    g_autoptr(GString) again = g_string_new(NULL);
    struct error err;
    json_append_text(text, value);
    json_append_string(written, (struct slice){text->str, text->len});
    g_autofree struct json *read = json_parse((struct slice){written->str, written->len}, &err);
    g_assert(read);
    json_append_text(again, read);
    g_assert(g_string_equal(text, again));
}

static void walk(const struct json *value)
{
    struct error err;
    if (value->name)
        check_round_trip(value->name);
    if (value->type == JSON_STRING)
        check_round_trip(value);
    g_assert(json_check(value->raw, &err));
    for (const struct json *child = value->first; child; child = child->next) {
        g_assert((child->name != NULL) == (value->type == JSON_OBJECT));
        walk(child);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct error err;
    g_autofree struct json *root = json_parse(text, &err);
    g_assert((root != NULL) == json_check(text, &err));
    if (root)
        walk(root);
    return 0;
}
