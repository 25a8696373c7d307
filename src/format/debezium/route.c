#include "format/debezium/route.h"

#include "format/pieces.h"

/* Routes are few and a match is slow, so results are kept. */
enum {
    MOST_KEPT = 1024,
    LONGEST_KEPT = 512,
};

struct route {
    GRegex *anywhere, *whole;
    GString *replacement; /* in GLib's syntax */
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

static bool translate_replacement(struct route *route, const char *java, struct error *err)
{
    for (const char *at = java; *at;) {
        char c = *at++;
        if (c == '$') {
            int group = take_group(route->anywhere, &at);
            if (group < 0)
                return FAIL(err, ERROR_CONFIG,
                            "debezium.route_replacement \"%s\" has a $ that names no group of "
                            "route_regex",
                            java);
            g_string_append_printf(route->replacement, "\\g<%d>", group);
            continue;
        }
        if (c == '\\' && *at)
            c = *at++;
        if (!g_ascii_isalnum(c) && !strchr("._-", c))
            return FAIL(err, ERROR_CONFIG,
                        "debezium.route_replacement \"%s\" may hold only letters, digits, . _ - "
                        "and groups",
                        java);
        g_string_append_c(route->replacement, c);
    }
    return true;
}

struct route *route_new(const struct debezium_config *config, struct error *err)
{
    GUARD(route_free) struct route *route = g_new0(struct route, 1);
    route->replacement = g_string_new(NULL);
    route->value = g_string_new(NULL);
    route->topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    g_autoptr(GError) problem = NULL;
    g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", config->route_regex);
    route->anywhere = g_regex_new(config->route_regex, 0, 0, &problem);
    route->whole = route->anywhere ? g_regex_new(whole, 0, 0, &problem) : NULL;
    if (!route->whole) {
        error_set(err, ERROR_CONFIG, "debezium.route_regex: %s", problem->message);
        return NULL;
    }
    if (!translate_replacement(route, config->route_replacement, err))
        return NULL;
    return g_steal_pointer(&route);
}

void route_free(struct route *route)
{
    g_clear_pointer(&route->anywhere, g_regex_unref);
    g_clear_pointer(&route->whole, g_regex_unref);
    g_string_free(route->replacement, TRUE);
    g_string_free(route->value, TRUE);
    g_hash_table_unref(route->topics);
    g_free(route->unkept);
    g_free(route);
}

/* Java tests the whole value, then replaces the first match, which a lazy pattern makes shorter. */
static char *replace(const struct route *route, const char *value)
{
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    int end = 0;
    if (!g_utf8_validate(value, -1, NULL) || !g_regex_match(route->whole, value, 0, NULL) ||
        !g_regex_match(route->anywhere, value, 0, &match) ||
        !g_match_info_fetch_pos(match, 0, &start, &end))
        return g_strdup(value);
    g_autofree char *middle = g_match_info_expand_references(match, route->replacement->str, NULL);
    return g_strdup_printf("%.*s%s%s", start, value, middle, value + end);
}

struct slice route_topic(struct route *route, struct slice value)
{
    append_slice(g_string_truncate(route->value, 0), value);
    char *topic = g_hash_table_lookup(route->topics, route->value->str);
    if (topic)
        return slice_of(topic);
    topic = replace(route, route->value->str);
    if (value.size <= LONGEST_KEPT && g_hash_table_size(route->topics) < MOST_KEPT) {
        g_hash_table_insert(route->topics, g_strdup(route->value->str), topic);
    } else {
        g_free(route->unkept);
        route->unkept = topic;
    }
    return slice_of(topic);
}
