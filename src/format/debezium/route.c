#include "format/debezium/route.h"

#include "format/pieces.h"

/* Routes are few and a match is slow, so results are kept. */
enum {
    MOST_KEPT = 1024,
    LONGEST_KEPT = 512,
};

struct rule {
    GRegex *anywhere, *whole;
    GString *replacement; /* in GLib's syntax */
};

struct route {
    GArray *rules; /* of struct rule: the router's own, then those of rename_topics */
    GHashTable *topics;
    GString *value;
    char *unkept;
};

/* Reads what follows a $. Java takes as many digits as still name a group. */
static int take_group(const GRegex *regex, const char **at)
{
    if (**at == '{' && strchr(*at, '}')) {
        g_autofree char *name = g_strndup(*at + 1, strcspn(*at + 1, "}"));
        *at += strlen(name) + 2;
        return g_regex_get_string_number(regex, name);
    }
    int group = -1;
    while (g_ascii_isdigit(**at) &&
           MAX(group, 0) * 10 + (**at - '0') <= g_regex_get_capture_count(regex))
        group = MAX(group, 0) * 10 + (*(*at)++ - '0');
    return group;
}

static bool translate_replacement(struct rule *rule, const char *option, const char *java,
                                  struct error *err)
{
    for (const char *at = java; *at;) {
        char c = *at++;
        if (c == '$') {
            int group = take_group(rule->anywhere, &at);
            if (group < 0)
                return FAIL(err, ERROR_CONFIG,
                            "%s \"%s\" has a $ that names no group of its regular expression",
                            option, java);
            g_string_append_printf(rule->replacement, "\\g<%d>", group);
            continue;
        }
        if (c == '\\' && *at)
            c = *at++;
        if (!g_ascii_isalnum(c) && !strchr("._-", c))
            return FAIL(err, ERROR_CONFIG,
                        "%s \"%s\" may hold only letters, digits, . _ - and groups", option, java);
        g_string_append_c(rule->replacement, c);
    }
    return true;
}

static void rule_clear(void *pointer)
{
    struct rule *rule = pointer;
    g_clear_pointer(&rule->anywhere, g_regex_unref);
    g_clear_pointer(&rule->whole, g_regex_unref);
    g_string_free(rule->replacement, TRUE);
}

static struct rule *add_rule(struct route *route, const char *option, const char *regex,
                             struct error *err)
{
    g_autoptr(GError) problem = NULL;
    g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", regex);
    struct rule rule = {g_regex_new(regex, 0, 0, &problem), NULL, g_string_new(NULL)};
    rule.whole = rule.anywhere ? g_regex_new(whole, 0, 0, &problem) : NULL;
    g_array_append_val(route->rules, rule);
    if (rule.whole)
        return &g_array_index(route->rules, struct rule, route->rules->len - 1);
    error_set(err, ERROR_CONFIG, "%s: %s", option, problem->message);
    return NULL;
}

static bool add_renames(struct route *route, const char *pairs, struct error *err)
{
    const char *option = "debezium.rename_topics";
    g_auto(GStrv) words = g_regex_split_simple("\\s+", pairs, 0, 0);
    if (g_strv_length(words) % 2 != 0)
        return FAIL(err, ERROR_CONFIG, "%s takes pairs of a regular expression and a replacement",
                    option);
    for (char **pair = words; *pair; pair += 2) {
        struct rule *rule = add_rule(route, option, pair[0], err);
        if (!rule || !translate_replacement(rule, option, pair[1], err))
            return false;
    }
    return true;
}

struct route *route_new(const struct debezium_config *config, struct error *err)
{
    GUARD(route_free) struct route *route = g_new0(struct route, 1);
    route->rules = g_array_new(FALSE, FALSE, sizeof(struct rule));
    g_array_set_clear_func(route->rules, rule_clear);
    route->value = g_string_new(NULL);
    route->topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    struct rule *own = add_rule(route, "debezium.route_regex", config->route_regex, err);
    if (!own ||
        !translate_replacement(own, "debezium.route_replacement", config->route_replacement, err))
        return NULL;
    if (config->rename_topics && !add_renames(route, config->rename_topics, err))
        return NULL;
    return g_steal_pointer(&route);
}

void route_free(struct route *route)
{
    g_array_unref(route->rules);
    g_string_free(route->value, TRUE);
    g_hash_table_unref(route->topics);
    g_free(route->unkept);
    g_free(route);
}

/* Java tests the whole value, then replaces the first match, which a lazy pattern makes shorter. */
static char *replace(const struct rule *rule, const char *value)
{
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    int end = 0;
    if (!g_utf8_validate(value, -1, NULL) || !g_regex_match(rule->whole, value, 0, NULL) ||
        !g_regex_match(rule->anywhere, value, 0, &match) ||
        !g_match_info_fetch_pos(match, 0, &start, &end))
        return g_strdup(value);
    g_autofree char *middle = g_match_info_expand_references(match, rule->replacement->str, NULL);
    return g_strdup_printf("%.*s%s%s", start, value, middle, value + end);
}

struct slice route_topic(struct route *route, struct slice value)
{
    append_slice(g_string_truncate(route->value, 0), value);
    char *topic = g_hash_table_lookup(route->topics, route->value->str);
    if (topic)
        return slice_of(topic);
    topic = g_strdup(route->value->str);
    for (guint i = 0; i < route->rules->len; i++) {
        g_autofree char *before = topic;
        topic = replace(&g_array_index(route->rules, struct rule, i), before);
    }
    if (value.size <= LONGEST_KEPT && g_hash_table_size(route->topics) < MOST_KEPT) {
        g_hash_table_insert(route->topics, g_strdup(route->value->str), topic);
    } else {
        g_free(route->unkept);
        route->unkept = topic;
    }
    return slice_of(topic);
}
