#include "import/draft.h"

#include "config/config.h"
#include "config/substitute.h"
#include "import/references.h"

struct assignment {
    const char *option, *value;
};

struct draft *draft_new(const struct connect_file *connector, GHashTable *worker)
{
    struct draft *draft = g_new(struct draft, 1);
    *draft = (struct draft){
        .settings = {g_hash_table_ref(connector->settings), g_hash_table_ref(worker)},
        .taken = {g_hash_table_new(g_str_hash, g_str_equal),
                  g_hash_table_new(g_str_hash, g_str_equal)},
        .spellings = g_hash_table_ref(connector->spellings),
        .variables = g_hash_table_new(g_str_hash, g_str_equal),
        .noted = g_hash_table_new(g_str_hash, g_str_equal),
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
    for (enum setting_owner owner = CONNECTOR; owner <= WORKER; owner++) {
        g_hash_table_unref(draft->settings[owner]);
        g_hash_table_unref(draft->taken[owner]);
    }
    g_hash_table_unref(draft->spellings);
    g_hash_table_unref(draft->variables);
    g_hash_table_unref(draft->noted);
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

const char *draft_peek(const struct draft *draft, enum setting_owner owner, const char *key)
{
    return g_hash_table_lookup(draft->settings[owner], key);
}

static const char *take(struct draft *draft, enum setting_owner owner, const char *key,
                        bool use_defaults)
{
    const char *value = draft_peek(draft, owner, key);
    g_hash_table_add(draft->taken[owner], keep(draft, key));
    return value ? references_translate(draft, key, value, use_defaults) : NULL;
}

const char *draft_take_exact(struct draft *draft, enum setting_owner owner, const char *key)
{
    return take(draft, owner, key, false);
}

const char *draft_take(struct draft *draft, enum setting_owner owner, const char *key)
{
    const char *value = draft_take_exact(draft, owner, key);
    return value ? g_strstrip(keep(draft, value)) : NULL;
}

const char *draft_take_resolved(struct draft *draft, enum setting_owner owner, const char *key)
{
    struct error err;
    const char *value = take(draft, owner, key, true);
    g_autofree char *resolved = value ? substitute_references(value, &err) : NULL;
    if (value && !resolved)
        draft_refuse(draft, owner, key,
                     draft_printf(draft, "its value is needed for the import, but %s", err.text));
    return resolved ? g_strstrip(keep(draft, resolved)) : NULL;
}

const char *draft_take_choice(struct draft *draft, enum setting_owner owner, const char *key,
                              const char *map)
{
    const char *value = draft_take_resolved(draft, owner, key);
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
    draft_refuse(draft, owner, key,
                 draft_printf(draft, "walpost can do %s, but not \"%.80s\"", known, value));
    return NULL;
}

GList *draft_leftovers(const struct draft *draft, enum setting_owner owner)
{
    return draft_leftovers_under(draft, owner, "");
}

GList *draft_leftovers_under(const struct draft *draft, enum setting_owner owner,
                             const char *prefix)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(draft->settings[owner]);
    GList *left = NULL;
    for (const GList *key = keys; key; key = key->next) {
        if (g_str_has_prefix(key->data, prefix) &&
            !g_hash_table_contains(draft->taken[owner], key->data))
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

const char *draft_get(const struct draft *draft, const char *option)
{
    for (guint i = 0; i < draft->options->len; i++) {
        struct assignment line = g_array_index(draft->options, struct assignment, i);
        if (strcmp(line.option, option) == 0)
            return line.value;
    }
    return NULL;
}

/* A line break in a key must not end the comment that shows it. */
static char *one_line(struct draft *draft, const char *text)
{
    return g_strdelimit(keep(draft, text), "\r\n", ' ');
}

/* Marks the setting as dealt with, and returns a line about it. */
static char *describe(struct draft *draft, enum setting_owner owner, const char *key,
                      const char *why)
{
    g_hash_table_add(draft->taken[owner], keep(draft, key));
    const char *spelling = g_hash_table_lookup(draft->spellings, key);
    return one_line(draft, draft_printf(draft, "%.200s%s%s%s", spelling ? spelling : key,
                                        owner == WORKER && !spelling ? " (worker)" : "",
                                        why ? ": " : "", why ? why : ""));
}

void draft_ignore(struct draft *draft, enum setting_owner owner, const char *key, const char *why)
{
    g_ptr_array_add(draft->ignored, describe(draft, owner, key, why));
}

void draft_refuse(struct draft *draft, enum setting_owner owner, const char *key, const char *why)
{
    g_ptr_array_add(draft->refused, describe(draft, owner, key, why));
}

void draft_warn(struct draft *draft, enum setting_owner owner, const char *key, const char *why)
{
    draft_note(draft, draft_printf(draft, "%s.", describe(draft, owner, key, why)));
}

void draft_note(struct draft *draft, const char *text)
{
    char *line = one_line(draft, text);
    if (g_hash_table_add(draft->noted, line))
        g_ptr_array_add(draft->notes, line);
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
