#include "config/substitute.h"

#include "base/text.h"
#include "config/java.h"

#include <string.h>

static char *read_variable(const char *name, struct error *err)
{
    if (!g_getenv(name))
        error_set(err, ERROR_CONFIG, "the environment variable %s is not set", name);
    return g_strdup(g_getenv(name));
}

static char *read_file(const char *place, struct error *err)
{
    const char *colon = strchrnul(place, ':');
    g_autofree char *path = g_strndup(place, (size_t)(colon - place));
    g_autofree char *text = text_read_file(path, err);
    if (!text || !*colon)
        return text ? g_strdup(g_strstrip(text)) : NULL;
    g_autoptr(GHashTable) properties = java_properties_parse(text);
    if (!g_hash_table_contains(properties, colon + 1))
        error_set(err, ERROR_CONFIG, "\"%s\" has no key \"%s\"", path, colon + 1);
    return g_strdup(g_hash_table_lookup(properties, colon + 1));
}

static char *read_source(const char *source, struct error *err)
{
    if (g_str_has_prefix(source, "env:"))
        return read_variable(source + strlen("env:"), err);
    if (g_str_has_prefix(source, "file:"))
        return read_file(source + strlen("file:"), err);
    error_set(err, ERROR_CONFIG,
              "expected ${jaas:OPTION:env:NAME} or ${jaas:OPTION:file:PATH:KEY}");
    return NULL;
}

static char *resolve(const char *reference, struct error *err)
{
    if (!g_str_has_prefix(reference, "jaas:"))
        return read_source(reference, err);
    g_auto(GStrv) parts = g_strsplit(reference, ":", 3);
    g_autofree char *entry = read_source(parts[2] ? parts[2] : "", err);
    char *value = entry ? java_jaas_option(entry, parts[1]) : NULL;
    if (entry && !value)
        error_set(err, ERROR_CONFIG, "the JAAS entry in ${%s} has no %s", parts[2], parts[1]);
    return value;
}

static bool starts_reference(const char *text)
{
    return g_str_has_prefix(text, "${env:") || g_str_has_prefix(text, "${file:") ||
           g_str_has_prefix(text, "${jaas:");
}

char *substitute_references(const char *value, struct error *err)
{
    g_autoptr(GString) out = g_string_new(NULL);
    const char *last_brace = strrchr(value, '}');
    while (last_brace && value < last_brace) {
        if (*value != '$' || !starts_reference(value)) {
            g_string_append_c(out, *value++);
            continue;
        }
        g_autofree char *reference = g_strndup(value + 2, strcspn(value + 2, "}"));
        g_autofree char *found = resolve(reference, err);
        if (!found)
            return NULL;
        g_string_append(out, found);
        value += strlen("${}") + strlen(reference);
    }
    return g_strconcat(out->str, value, NULL);
}
