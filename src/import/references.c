#include "import/references.h"

enum provider {
    PROVIDER_OTHER,
    PROVIDER_ENV,
    PROVIDER_FILE,
    PROVIDER_DIRECTORY,
};

/* Without the worker's file, the aliases that people usually choose are assumed. */
static enum provider provider_of(struct draft *draft, const char *alias)
{
    const char *class =
        draft_peek(draft, WORKER, draft_printf(draft, "config.providers.%s.class", alias));
    if (class ? strstr(class, ".EnvVarConfigProvider") != NULL : strcmp(alias, "env") == 0)
        return PROVIDER_ENV;
    if (class ? strstr(class, ".FileConfigProvider") != NULL : strcmp(alias, "file") == 0)
        return PROVIDER_FILE;
    if (class ? strstr(class, ".DirectoryConfigProvider") != NULL : g_str_has_prefix(alias, "dir"))
        return PROVIDER_DIRECTORY;
    return PROVIDER_OTHER;
}

/* Makes up a variable for `reference`. Two references never share one. */
static const char *variable_for(struct draft *draft, const char *reference)
{
    g_autofree char *upper = g_ascii_strup(reference, MIN((gssize)strlen(reference), 200));
    g_strcanon(upper, G_CSET_A_2_Z G_CSET_DIGITS, '_');
    const char *name = draft_printf(draft, "%s", upper);
    const char *owner = g_hash_table_lookup(draft->variables, name);
    if (owner && strcmp(owner, reference) != 0)
        name = draft_printf(draft, "%s_%08X", upper, g_str_hash(reference));
    g_hash_table_insert(draft->variables, (char *)name,
                        (char *)draft_printf(draft, "%s", reference));
    return name;
}

/* In a router's replacement, ${name} is a group of its regular expression. */
static bool is_group(struct draft *draft, const char *key, const char *name)
{
    if (!g_str_has_suffix(key, ".replacement"))
        return false;
    int stem = (int)(strlen(key) - strlen("replacement"));
    const char *regex = draft_peek(draft, CONNECTOR, draft_printf(draft, "%.*sregex", stem, key));
    return strpbrk(name, G_CSET_a_2_z) ||
           (regex && strstr(regex, draft_printf(draft, "(?<%s>", name)));
}

/* Connect leaves ${NAME} as it is, so a deployment script or Quarkus must have filled it in.
 * `fallback` may be NULL. */
static const char *translate_variable(struct draft *draft, const char *key, const char *name,
                                      const char *fallback, bool use_defaults)
{
    if (!fallback && is_group(draft, key, name))
        return draft_printf(draft, "${%s}", name);
    const char *variable = strpbrk(name, ".-") ? variable_for(draft, name) : name;
    if (fallback && use_defaults && !g_getenv(variable)) {
        draft_note(draft, draft_printf(draft, "%.200s: %.200s is not set, so its default is used.",
                                       key, variable));
        return fallback;
    }
    draft_note(draft, draft_printf(draft,
                                   "%.200s: set the environment variable %.200s, which ${%.200s} "
                                   "is taken to mean%s.",
                                   key, variable, name,
                                   fallback ? "; its default was not carried over" : ""));
    return draft_printf(draft, "${env:%s}", variable);
}

static const char *translate_provider(struct draft *draft, const char *key, const char *alias,
                                      char *place)
{
    enum provider provider = provider_of(draft, alias);
    if (provider == PROVIDER_OTHER) {
        const char *reference = draft_printf(draft, "%s:%s", alias, place);
        const char *variable = variable_for(draft, reference);
        draft_note(draft, draft_printf(draft,
                                       "%.200s: set the environment variable %s to the value of "
                                       "${%.200s}, which walpost cannot look up.",
                                       key, variable, reference));
        return draft_printf(draft, "${env:%s}", variable);
    }
    char *colon = strrchr(place, ':');
    if (provider == PROVIDER_ENV)
        return draft_printf(draft, "${env:%s}", colon ? colon + 1 : place);
    if (provider == PROVIDER_DIRECTORY && colon)
        *colon = '/';
    return draft_printf(draft, "${file:%s}", place);
}

const char *references_translate(struct draft *draft, const char *key, const char *value,
                                 bool use_defaults)
{
    g_autoptr(GRegex) reference =
        g_regex_new("\\$\\{([A-Za-z_][\\w.-]*+)((?::[^${}]*+)?)\\}", 0, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(reference, value, 0);
    g_autoptr(GString) out = g_string_new(parts[0]);
    for (guint i = 1; parts[0] && parts[i]; i += 3) {
        const char *name = parts[i];
        char *rest = parts[i + 1];
        if (!*rest || g_str_has_prefix(rest, ":-"))
            g_string_append(
                out, translate_variable(draft, key, name, *rest ? rest + 2 : NULL, use_defaults));
        else
            g_string_append(out, translate_provider(draft, key, name, rest + 1));
        g_string_append(out, parts[i + 2]);
    }
    return draft_printf(draft, "%s", out->str);
}
