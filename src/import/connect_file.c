#include "import/connect_file.h"

#include "base/json.h"
#include "base/text.h"
#include "config/java.h"
#include "import/server.h"
#include "import/strimzi.h"

GHashTable *settings_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void settings_put(GHashTable *settings, const char *key, const char *value)
{
    if (value)
        g_hash_table_replace(settings, g_strdup(key), g_strdup(value));
}

struct connect_file *connect_file_new(void)
{
    struct connect_file *file = g_new(struct connect_file, 1);
    *file = (struct connect_file){settings_new(), settings_new(), settings_new()};
    return file;
}

void connect_file_free(struct connect_file *file)
{
    g_hash_table_unref(file->settings);
    g_hash_table_unref(file->worker);
    g_hash_table_unref(file->spellings);
    g_free(file);
}

static bool read_json(const char *text, struct connect_file *file, struct error *err)
{
    g_autofree struct json *root = json_parse(slice_of(text), err);
    if (!root)
        return FAIL_HINT(err, "JSON has no comments, and no comma before a closing brace");
    /* This is what `kubectl get -o json` prints, and a YAML parser reads it too. */
    if (json_member(root, "apiVersion"))
        return strimzi_read(text, file, err);
    const struct json *config = json_member(root, "config") ? json_member(root, "config") : root;
    if (config->type != JSON_OBJECT)
        return FAIL(err, ERROR_CONFIG, "expected one connector's settings as a JSON object");
    for (const struct json *member = config->first; member; member = member->next) {
        g_autofree char *key = json_dup_text(member->name);
        if (member->type == JSON_OBJECT || member->type == JSON_ARRAY) {
            error_set(err, ERROR_CONFIG, "\"%s\" is not a string, number or boolean", key);
            return FAIL_HINT(err, "give it what GET /connectors/NAME/config returns");
        }
        if (member->type != JSON_NULL)
            g_hash_table_replace(file->settings, g_steal_pointer(&key), json_dup_text(member));
    }
    return true;
}

static bool read_text(const char *text, struct connect_file *file, struct error *err)
{
    char first = text[strspn(text, " \t\r\n")];
    if (first == '{' || first == '[')
        return read_json(text, file, err);
    if (g_regex_match_simple("^[ \\t]*+\"?(apiVersion|kind)\"?[ \\t]*+:", text, G_REGEX_MULTILINE,
                             0))
        return strimzi_read(text, file, err);
    g_autoptr(GHashTable) properties = java_properties_parse(text);
    if (server_recognizes(properties))
        return server_read(properties, file, err);
    g_hash_table_unref(file->settings);
    file->settings = g_steal_pointer(&properties);
    return true;
}

struct connect_file *connect_file_read(const char *path, struct error *err)
{
    g_autofree char *text = text_read_file(path, err);
    if (!text)
        return NULL;
    GUARD(connect_file_free) struct connect_file *file = connect_file_new();
    if (!read_text(text, file, err)) {
        err->kind = ERROR_CONFIG;
        error_prefix(err, "%s", path);
        return NULL;
    }
    return g_steal_pointer(&file);
}
