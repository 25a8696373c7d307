#include "import/steps.h"

/* Returns "schema.table" where the regular expression spells just that, else NULL. */
static const char *literal_name(struct draft *draft, const char *pattern)
{
    g_autoptr(GRegex) name = g_regex_new(
        "^(?:\\(\\?i\\))?\\^?([\\w-]+)(?:\\\\?\\.|\\[\\.\\])([\\w-]+)\\$?$", 0, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(name, pattern, 0);
    return g_strv_length(parts) == 4 ? draft_printf(draft, "%s.%s", parts[1], parts[2]) : NULL;
}

/* Debezium matches in any letter case. People write a mixed-case name as it is in the database, and
 * an upper-case one for a table that was made without quotes. */
static const char *sql_name(struct draft *draft, const char *name)
{
    bool is_mixed = strpbrk(name, G_CSET_A_2_Z) && strpbrk(name, G_CSET_a_2_z);
    g_autofree char *spelled = is_mixed ? g_strdup(name) : g_ascii_strdown(name, -1);
    bool needs_quotes = is_mixed || strchr(name, '-') || g_ascii_isdigit(name[0]);
    return draft_printf(draft, needs_quotes ? "\"%s\"" : "%s", spelled);
}

const char *import_table(struct draft *draft)
{
    const char *key = draft_peek(draft, CONNECTOR, "table.whitelist") &&
                              !draft_peek(draft, CONNECTOR, "table.include.list")
                          ? "table.whitelist"
                          : "table.include.list";
    const char *list = draft_take_resolved(draft, CONNECTOR, key);
    if (!list && draft_peek(draft, CONNECTOR, key))
        return NULL;
    const char *signals = draft_peek(draft, CONNECTOR, "signal.data.collection");
    g_auto(GStrv) patterns = g_strsplit(list ? list : "", ",", -1);
    const char *table = NULL;
    int count = 0;
    for (char **pattern = patterns; *pattern; pattern++) {
        const char *name = literal_name(draft, g_strstrip(*pattern));
        if (**pattern && !(name && signals && g_ascii_strcasecmp(name, signals) == 0)) {
            table = name;
            count++;
        }
    }
    if (count != 1 || !table) {
        draft_refuse(draft, CONNECTOR, key,
                     "it must name exactly one table, as schema.table; a relay serves one outbox, "
                     "so import a copy of the file for each");
        return NULL;
    }
    g_auto(GStrv) parts = g_strsplit(table, ".", 2);
    draft_set(draft, "outbox.table",
              draft_printf(draft, "%s.%s", sql_name(draft, parts[0]), sql_name(draft, parts[1])));
    return table;
}
