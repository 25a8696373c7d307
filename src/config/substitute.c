#include "config/substitute.h"

#include <string.h>

char *substitute_references(const char *value, struct error *err)
{
    g_autoptr(GString) out = g_string_new(NULL);
    for (const char *start; (start = strstr(value, "${env:")) && strchr(start, '}');) {
        const char *inside = start + strlen("${env:");
        g_autofree char *name = g_strndup(inside, strcspn(inside, "}"));
        const char *found = g_getenv(name);
        if (!found) {
            error_set(err, ERROR_CONFIG, "the environment variable %s is not set", name);
            return NULL;
        }
        g_string_append_len(out, value, start - value);
        g_string_append(out, found);
        value = inside + strlen(name) + 1;
    }
    return g_strconcat(out->str, value, NULL);
}
