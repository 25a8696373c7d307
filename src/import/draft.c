#include "import/draft.h"

#include "config/config.h"
#include "config/substitute.h"

struct assignment {
    const char *option, *value;
};

struct draft *draft_new(GHashTable *connector, GHashTable *worker)
{
    struct draft *draft = g_new(struct draft, 1);
    *draft = (struct draft){
        .settings = {g_hash_table_ref(connector), g_hash_table_ref(worker)},
        .taken = {g_hash_table_new(g_str_hash, g_str_equal),
                  g_hash_table_new(g_str_hash, g_str_equal)},
        .strings = g_string_chunk_new(4096),
        .options = g_array_new(FALSE, FALSE, sizeof(struct assignment)),
        .notes = g_ptr_array_new(),
        .ignored = g_ptr_array_new(),
        .refused = g_ptr_array_new(),
    };
    return draft;
}

void draft_free(struct draft *draft)
{
    for (enum side side = CONNECTOR; side <= WORKER; side++) {
        g_hash_table_unref(draft->settings[side]);
        g_hash_table_unref(draft->taken[side]);
    }
    g_string_chunk_free(draft->strings);
    g_array_unref(draft->options);
    g_ptr_array_unref(draft->notes);
    g_ptr_array_unref(draft->ignored);
    g_ptr_array_unref(draft->refused);
    g_free(draft);
}

static char *keep(struct draft *draft, const char *text)
{
    return g_string_chunk_insert(draft->strings, text);
}

const char *draft_printf(struct draft *draft, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return keep(draft, text);
}

const char *draft_peek(const struct draft *draft, enum side side, const char *key)
{
    return g_hash_table_lookup(draft->settings[side], key);
}

/* What a provider's alias stands for: "env", "file", "dir" or NULL. */
static const char *provider_kind(struct draft *draft, const char *alias)
{
    const char *class =
        draft_peek(draft, WORKER, draft_printf(draft, "config.providers.%s.class", alias));
    if (class ? strstr(class, ".EnvVarConfigProvider") != NULL : strcmp(alias, "env") == 0)
        return "env";
    if (class ? strstr(class, ".FileConfigProvider") != NULL : strcmp(alias, "file") == 0)
        return "file";
    if (class ? strstr(class, ".DirectoryConfigProvider") != NULL : g_str_has_prefix(alias, "dir"))
        return "dir";
    return NULL;
}

static const char *respell(struct draft *draft, enum side side, const char *key, const char *value)
{
    g_autoptr(GRegex) references = g_regex_new("\\$\\{([\\w.-]++):([^${}]*+)\\}", 0, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(references, value, 0);
    g_autoptr(GString) out = g_string_new(parts[0]);
    for (guint i = 1; parts[0] && parts[i]; i += 3) {
        const char *kind = provider_kind(draft, parts[i]);
        char *colon = strrchr(parts[i + 1], ':');
        if (!kind) {
            draft_refuse(draft, side, key,
                         draft_printf(draft,
                                      "the provider \"%s\" is not Kafka's for variables, files or "
                                      "folders; give the worker's file if it is, else use "
                                      "${env:NAME} or ${file:PATH:KEY}",
                                      parts[i]));
            return NULL;
        }
        if (colon && strcmp(kind, "dir") == 0)
            *colon = '/';
        if (strcmp(kind, "env") == 0)
            g_string_append_printf(out, "${env:%s}", colon ? colon + 1 : parts[i + 1]);
        else
            g_string_append_printf(out, "${file:%s}", parts[i + 1]);
        g_string_append(out, parts[i + 2]);
    }
    return keep(draft, out->str);
}

const char *draft_take_exact(struct draft *draft, enum side side, const char *key)
{
    const char *value = draft_peek(draft, side, key);
    g_hash_table_add(draft->taken[side], keep(draft, key));
    return value ? respell(draft, side, key, value) : NULL;
}

const char *draft_take(struct draft *draft, enum side side, const char *key)
{
    const char *value = draft_take_exact(draft, side, key);
    return value ? g_strstrip(keep(draft, value)) : NULL;
}

const char *draft_take_resolved(struct draft *draft, enum side side, const char *key)
{
    struct error err;
    const char *value = draft_take(draft, side, key);
    g_autofree char *resolved = value ? substitute_references(value, &err) : NULL;
    if (value && !resolved)
        draft_refuse(draft, side, key, draft_printf(draft, "it must be known now: %s", err.text));
    return resolved ? g_strstrip(keep(draft, resolved)) : NULL;
}

const char *draft_take_choice(struct draft *draft, enum side side, const char *key, const char *map)
{
    const char *value = draft_take_resolved(draft, side, key);
    if (!value)
        return NULL;
    g_auto(GStrv) pairs = g_strsplit(map, "|", -1);
    const char *known = "";
    for (char **pair = pairs; *pair; pair++) {
        char *ours = *pair;
        const char *theirs = strsep(&ours, "=");
        if (g_ascii_strcasecmp(theirs, value) == 0)
            return keep(draft, ours ? ours : theirs);
        known = draft_printf(draft, "%s%s%s", known, *known ? ", " : "", theirs);
    }
    draft_refuse(draft, side, key,
                 draft_printf(draft, "walpost can do %s, but not \"%.80s\"", known, value));
    return NULL;
}

GList *draft_leftovers(const struct draft *draft, enum side side)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(draft->settings[side]);
    GList *left = NULL;
    for (const GList *key = keys; key; key = key->next) {
        if (!g_hash_table_contains(draft->taken[side], key->data))
            left = g_list_prepend(left, key->data);
    }
    return g_list_sort(left, (GCompareFunc)strcmp);
}

void draft_set(struct draft *draft, const char *option, const char *value)
{
    if (!value)
        return;
    if (strpbrk(value, "\r\n") || strcmp(g_strstrip(keep(draft, value)), value) != 0) {
        draft_refuse(draft, CONNECTOR, option,
                     "an INI file cannot hold a line break or outer blanks; put the value behind "
                     "${file:PATH:KEY}");
        return;
    }
    struct assignment assignment = {keep(draft, option), keep(draft, value)};
    g_array_append_val(draft->options, assignment);
}

static void record(struct draft *draft, GPtrArray *list, enum side side, const char *key,
                   const char *why)
{
    g_hash_table_add(draft->taken[side], keep(draft, key));
    const char *line = draft_printf(draft, "%.200s%s%s%s", key, side == WORKER ? " (worker)" : "",
                                    why ? ": " : "", why ? why : "");
    /* A key with a line break must not end its comment. */
    g_ptr_array_add(list, g_strdelimit(keep(draft, line), "\r\n", ' '));
}

void draft_ignore(struct draft *draft, enum side side, const char *key, const char *why)
{
    record(draft, draft->ignored, side, key, why);
}

void draft_refuse(struct draft *draft, enum side side, const char *key, const char *why)
{
    record(draft, draft->refused, side, key, why);
}

void draft_note(struct draft *draft, const char *text)
{
    g_ptr_array_add(draft->notes, keep(draft, text));
}

static void append_comments(GString *out, const char *title, const GPtrArray *lines)
{
    if (lines->len)
        g_string_append_printf(out, "\n# %s\n", title);
    for (guint i = 0; i < lines->len; i++)
        g_string_append_printf(out, "#   %s\n", (const char *)lines->pdata[i]);
}

static void append_section(const struct draft *draft, const char *name, GString *out)
{
    g_autofree char *prefix = g_strconcat(name, ".", NULL);
    size_t start = out->len;
    for (guint i = 0; i < draft->options->len; i++) {
        struct assignment line = g_array_index(draft->options, struct assignment, i);
        if (!g_str_has_prefix(line.option, prefix))
            continue;
        if (out->len == start)
            g_string_append_printf(out, "\n[%s]\n", name);
        g_string_append_printf(out, "%s =%s%s\n", line.option + strlen(prefix),
                               *line.value ? " " : "", line.value);
    }
}

void draft_append(const struct draft *draft, GString *out)
{
    g_string_append(out, "# Written by `walpost import-debezium`.\n");
    append_comments(out, "Before the cut-over:", draft->notes);
    for (const struct placed_section *at = config_sections; at->section; at++)
        append_section(draft, at->section->name, out);
    append_comments(out, "Ignored, as they do not change the events' records:", draft->ignored);
}
