#include "import/globs.h"
#include "import/steps.h"

/* Tables are lists of "schema.table" globs here, in the letter case that the connector has. */

static GPtrArray *list_new(void)
{
    return g_ptr_array_new_with_free_func(g_free);
}

static bool is_glob(const char *name)
{
    return strpbrk(name, "*?") != NULL;
}

/* Debezium matches names in any letter case. */
static bool covers(const char *glob, const char *name)
{
    g_autofree char *lower_glob = g_ascii_strdown(glob, -1);
    g_autofree char *lower_name = g_ascii_strdown(name, -1);
    return g_pattern_match_simple(lower_glob, lower_name);
}

/* Of two globs for a schema or for a table, the one that matches less, or NULL. */
static const char *narrower(const char *first, const char *second)
{
    if (covers(second, first))
        return first;
    return covers(first, second) ? second : NULL;
}

static void add_once(GPtrArray *tables, const char *table)
{
    if (!g_ptr_array_find_with_equal_func(tables, table, g_str_equal, NULL))
        g_ptr_array_add(tables, g_strdup(table));
}

static void add_intersections(GPtrArray *tables, const char *table, const GPtrArray *filters)
{
    g_auto(GStrv) parts = g_strsplit(table, ".", 2);
    for (guint i = 0; i < filters->len; i++) {
        g_auto(GStrv) filter = g_strsplit(filters->pdata[i], ".", 2);
        const char *schema = narrower(parts[0], filter[0]);
        const char *name = narrower(parts[1], filter[1]);
        g_autofree char *both = schema && name ? g_strconcat(schema, ".", name, NULL) : NULL;
        if (both)
            add_once(tables, both);
    }
}

/* In a regular expression the dot after the schema may be part of a wildcard, as in "public.*" and
 * ".*outbox". Returns NULL where there can be no such dot. */
static char *qualify(const char *glob)
{
    const char *dot = strchr(glob, '.');
    const char *star = strchr(glob, '*');
    if (dot) {
        char *table = g_strdup(glob);
        g_strdelimit(table + (dot - glob) + 1, ".", '?');
        return table;
    }
    if (!star)
        return NULL;
    int length = (int)(star - glob);
    bool names_schema = length > 0 && !star[1] && g_ascii_isalnum(star[-1]);
    return g_strdup_printf("%.*s%s.%s", length, glob, names_schema ? "" : "*", star);
}

/* Debezium 1 had other names for its lists, and the new name wins over the old. */
static const char *choose_key(struct draft *draft, const char *key, const char *old_key)
{
    const char *value = draft_peek(draft, CONNECTOR, key);
    const char *old_value = draft_peek(draft, CONNECTOR, old_key);
    if (!old_value)
        return key;
    if (!value)
        return old_key;
    if (strcmp(value, old_value) == 0)
        draft_ignore(draft, CONNECTOR, old_key, draft_printf(draft, "%s says the same", key));
    else
        draft_warn(draft, CONNECTOR, old_key, draft_printf(draft, "%s differs, and wins", key));
    return key;
}

/* Reads a list of tables, or with `of_schemas` a list of schemas as all of their tables. Returns
 * false where it was refused. */
static bool take_list(struct draft *draft, const char *key, bool of_schemas, GPtrArray *tables)
{
    const char *list = draft_take_resolved(draft, CONNECTOR, key);
    if (!list)
        return !draft_peek(draft, CONNECTOR, key);
    g_autoptr(GPtrArray) globs = list_new();
    bool is_exact = true;
    if (!globs_from_regexes(list, globs, &is_exact)) {
        draft_refuse(draft, CONNECTOR, key,
                     "it cannot be written with the wildcards * and ?; list the names instead");
        return false;
    }
    for (guint i = 0; i < globs->len; i++) {
        char *glob = globs->pdata[i];
        g_autofree char *table =
            of_schemas ? g_strconcat(g_strdelimit(glob, ".", '?'), ".*", NULL) : qualify(glob);
        if (!table) {
            draft_refuse(draft, CONNECTOR, key,
                         draft_printf(draft, "\"%s\" must be written as schema.table", glob));
            return false;
        }
        add_once(tables, table);
    }
    if (!is_exact)
        draft_warn(draft, CONNECTOR, key,
                   "outbox.table has only the wildcards * and ?, so it may match other tables than "
                   "this expression does; check it");
    return true;
}

static void warn_of_exclusion(struct draft *draft, const char *key, const char *old_key,
                              bool has_glob)
{
    key = choose_key(draft, key, old_key);
    const char *list = draft_peek(draft, CONNECTOR, key);
    if (list && *list && has_glob)
        draft_warn(draft, CONNECTOR, key,
                   "outbox.table cannot exclude names; if it matches an outbox that is excluded "
                   "here, list the tables instead");
    else if (list)
        draft_ignore(draft, CONNECTOR, key, "the tables are named already");
}

/* The tables that the connector captures, or NULL where a list was refused. */
static GPtrArray *take_captured(struct draft *draft, const char *key)
{
    const char *schemas_key = choose_key(draft, "schema.include.list", "schema.whitelist");
    g_autoptr(GPtrArray) tables = list_new();
    g_autoptr(GPtrArray) schemas = list_new();
    if (!take_list(draft, key, false, tables) || !take_list(draft, schemas_key, true, schemas))
        return NULL;
    if (tables->len == 0)
        add_once(tables, "*.*");
    if (schemas->len == 0)
        return g_steal_pointer(&tables);
    g_autoptr(GPtrArray) captured = list_new();
    for (guint i = 0; i < tables->len; i++)
        add_intersections(captured, tables->pdata[i], schemas);
    if (captured->len == 0) {
        draft_refuse(draft, CONNECTOR, schemas_key,
                     draft_printf(draft, "it leaves out every table of %s", key));
        return NULL;
    }
    return g_steal_pointer(&captured);
}

/* Whether the table is there for Debezium's own signals or heartbeats. */
static bool serves_debezium(struct draft *draft, const char *table)
{
    const char *signals = draft_peek(draft, CONNECTOR, "signal.data.collection");
    const char *query = draft_peek(draft, CONNECTOR, "heartbeat.action.query");
    const char *name = strchr(table, '.') + 1;
    if (signals && g_ascii_strcasecmp(table, signals) == 0)
        return true;
    /* Some heartbeat queries write to the outbox itself. */
    if (is_glob(name) || covers("*outbox*", name))
        return false;
    g_autofree char *escaped = g_regex_escape_string(name, -1);
    const char *writes = draft_printf(draft, "\\b(into|update)\\s+(\\S+\\.)?\"?%s\\b", escaped);
    return covers("*heartbeat*", name) || covers("*_signal", name) || covers("*_signals", name) ||
           covers("signal", name) || covers("signals", name) ||
           (query && g_regex_match_simple(writes, query, G_REGEX_CASELESS, 0));
}

static void remove_debeziums_own(struct draft *draft, const char *key, GPtrArray *tables)
{
    for (guint i = tables->len; i-- > 0 && tables->len > 1;) {
        if (!serves_debezium(draft, tables->pdata[i]))
            continue;
        draft_warn(draft, CONNECTOR, key,
                   draft_printf(draft, "%s is left out, as a table for heartbeats or signals",
                                (char *)tables->pdata[i]));
        g_ptr_array_remove_index(tables, i);
    }
}

/* Before the router, a record's topic is "prefix.schema.table". */
static GPtrArray *tables_of_topics(const char *pattern, const char *prefix)
{
    g_autoptr(GPtrArray) globs = list_new();
    GPtrArray *tables = list_new();
    bool is_exact = true;
    if (!globs_from_regexes(pattern, globs, &is_exact))
        return tables;
    for (guint i = 0; i < globs->len; i++) {
        const char *glob = globs->pdata[i];
        const char *dot = strchr(glob, '.');
        if (g_str_has_prefix(glob, prefix) && glob[strlen(prefix)] == '.')
            glob += strlen(prefix) + 1;
        else if (*glob != '*' && *glob != '?')
            continue;
        else if (dot && strchr(dot + 1, '.'))
            glob = dot + 1;
        g_autofree char *table = qualify(glob);
        if (table)
            add_once(tables, table);
    }
    return tables;
}

static bool holds(struct draft *draft, struct predicate predicate, const char *prefix,
                  const char *table)
{
    const char *whole = draft_printf(draft, "\\A(?:%s)\\z", predicate.pattern);
    g_autofree char *topic = g_strconcat(prefix, ".", table, NULL);
    return g_regex_match_simple(whole, topic, 0, 0) != predicate.is_negated;
}

/* A glob is tried as if it were a name. One that fails is narrowed to what the predicate names. */
static GPtrArray *keep_routed(struct draft *draft, const GPtrArray *tables, const char *prefix,
                              struct predicate predicate)
{
    g_autoptr(GPtrArray) named =
        predicate.is_negated ? list_new() : tables_of_topics(predicate.pattern, prefix);
    GPtrArray *routed = list_new();
    for (guint i = 0; i < tables->len; i++) {
        const char *table = tables->pdata[i];
        if (holds(draft, predicate, prefix, table)) {
            add_once(routed, table);
            continue;
        }
        if (is_glob(table))
            add_intersections(routed, table, named);
        if (!serves_debezium(draft, table))
            draft_warn(draft, CONNECTOR, predicate.key,
                       draft_printf(draft,
                                    "it keeps changes to %s%s from the router, and walpost does "
                                    "not publish them; keep a connector for any that are needed",
                                    is_glob(table) ? "other tables of " : "", table));
    }
    return routed;
}

/* People write a mixed-case name as it is in the database, and an upper-case one for a table that
 * was made without quotes. */
static void append_sql_name(GString *out, const char *name)
{
    bool is_mixed = strpbrk(name, G_CSET_A_2_Z) && strpbrk(name, G_CSET_a_2_z);
    g_autofree char *spelled = is_mixed ? g_strdup(name) : g_ascii_strdown(name, -1);
    bool is_word = !spelled[strspn(spelled, G_CSET_a_2_z G_CSET_DIGITS "_*?")];
    g_string_append_printf(out, is_word && !g_ascii_isdigit(*name) ? "%s" : "\"%s\"", spelled);
}

static void set_tables(struct draft *draft, const GPtrArray *tables)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < tables->len; i++) {
        g_auto(GStrv) parts = g_strsplit(tables->pdata[i], ".", 2);
        append_sql_name(g_string_append(list, i ? ", " : ""), parts[0]);
        append_sql_name(g_string_append_c(list, '.'), parts[1]);
    }
    draft_set(draft, "outbox.table", list->str);
    if (g_str_has_suffix(list->str, ".*") || strstr(list->str, ".*,"))
        draft_note(draft, "The connector takes every table of a schema. Name the outbox in "
                          "outbox.table if the schema has other tables.");
    warn_of_exclusion(draft, "table.exclude.list", "table.blacklist", is_glob(list->str));
    warn_of_exclusion(draft, "schema.exclude.list", "schema.blacklist",
                      g_regex_match_simple("[*?][^,.]*\\.", list->str, 0, 0));
}

/* A message's topic is "prefix.message" until the router has it. */
static void check_passes_messages(struct draft *draft, const char *prefix,
                                  struct predicate predicate)
{
    if (predicate.pattern && !holds(draft, predicate, prefix, "message"))
        draft_refuse(draft, CONNECTOR, predicate.key,
                     "it keeps logical messages from the router, and walpost publishes no others");
}

static bool names_an_outbox(struct draft *draft, GPtrArray *tables)
{
    return tables->len > 0 && !serves_debezium(draft, tables->pdata[0]) &&
           !g_ptr_array_find_with_equal_func(tables, "*.*", g_str_equal, NULL);
}

void import_tables(struct draft *draft, const char *topic_prefix, struct routing routing)
{
    struct predicate predicate = routing.router;
    const char *prefix = topic_prefix ? topic_prefix : "";
    const char *key = choose_key(draft, "table.include.list", "table.whitelist");
    g_autoptr(GPtrArray) tables = take_captured(draft, key);
    if (!tables)
        return;
    if (predicate.pattern) {
        g_autoptr(GPtrArray) captured = g_steal_pointer(&tables);
        tables = keep_routed(draft, captured, prefix, predicate);
    }
    remove_debeziums_own(draft, key, tables);
    if (routing.message_decoder.key) {
        check_passes_messages(draft, prefix, routing.message_decoder);
        check_passes_messages(draft, prefix, predicate);
        if (!names_an_outbox(draft, tables)) {
            draft_set(draft, "outbox.layout", "messages");
            draft_note(draft,
                       "The connector names no outbox table, so only messages are relayed. If "
                       "there is one, set outbox.table and outbox.messages = true in place "
                       "of outbox.layout.");
            return;
        }
        draft_set(draft, "outbox.messages", "true");
    }
    if (tables->len == 0)
        draft_refuse(draft, CONNECTOR, predicate.key,
                     "it lets no captured table through to the router; a record's topic is still "
                     "PREFIX.SCHEMA.TABLE there");
    else if (g_ptr_array_find_with_equal_func(tables, "*.*", g_str_equal, NULL))
        draft_refuse(draft, CONNECTOR, key,
                     "the connector captures every table; name the outbox here, as schema.table");
    else
        set_tables(draft, tables);
}
