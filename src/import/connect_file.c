#include "import/connect_file.h"

#include "base/json.h"
#include "base/text.h"
#include "config/java.h"

static GHashTable *read_json(const char *text, struct error *err)
{
    g_autofree struct json *root = json_parse(slice_of(text), err);
    if (!root) {
        error_hint(err, "JSON has no comments, and no comma before a closing brace");
        return NULL;
    }
    const struct json *config = json_member(root, "config") ? json_member(root, "config") : root;
    if (config->type != JSON_OBJECT) {
        error_set(err, ERROR_CONFIG, "expected one connector's settings as a JSON object");
        return NULL;
    }
    g_autoptr(GHashTable) settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (const struct json *member = config->first; member; member = member->next) {
        g_autofree char *key = json_dup_text(member->name);
        if (member->type == JSON_OBJECT || member->type == JSON_ARRAY) {
            error_set(err, ERROR_CONFIG, "\"%s\" is not a string, number or boolean", key);
            error_hint(err, "give it what GET /connectors/NAME/config returns");
            return NULL;
        }
        if (member->type != JSON_NULL)
            g_hash_table_replace(settings, g_steal_pointer(&key), json_dup_text(member));
    }
    return g_steal_pointer(&settings);
}

GHashTable *connect_file_read(const char *path, struct error *err)
{
    g_autofree char *text = text_read_file(path, err);
    if (!text)
        return NULL;
    char first = text[strspn(text, " \t\r\n")];
    GHashTable *settings =
        first == '{' || first == '[' ? read_json(text, err) : java_properties_parse(text);
    if (!settings) {
        err->kind = ERROR_CONFIG;
        error_prefix(err, "%s", path);
    }
    return settings;
}
