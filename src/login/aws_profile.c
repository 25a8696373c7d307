#include "login/aws_profile.h"

#include "base/text.h"

const char *aws_variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

static void read_section(const char *variable, const char *usual_name, const char *wanted,
                         GHashTable *settings)
{
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".aws", usual_name, NULL);
    struct error absent;
    g_autofree char *text =
        text_read_file(aws_variable(variable) ? aws_variable(variable) : usual, &absent);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    bool inside = false;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) parts = g_strsplit(g_strstrip(*line), "=", 2);
        if (**line == '[') {
            (*line)[strcspn(*line, "]")] = '\0';
            inside = strcmp(g_strstrip(*line + 1), wanted) == 0;
        } else if (inside && g_strv_length(parts) == 2 && *g_strstrip(parts[1])) {
            g_hash_table_insert(settings, g_ascii_strdown(g_strstrip(parts[0]), -1),
                                g_strdup(parts[1]));
        }
    }
}

GHashTable *aws_profile_read(void)
{
    const char *name = aws_variable("AWS_PROFILE") ? aws_variable("AWS_PROFILE") : "default";
    g_autofree char *titled = g_strconcat("profile ", name, NULL);
    GHashTable *settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    read_section("AWS_CONFIG_FILE", "config", strcmp(name, "default") == 0 ? name : titled,
                 settings);
    read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name, settings);
    return settings;
}

char *aws_region(const char *configured, const char *host, const char *option, struct error *err)
{
    g_autoptr(GRegex) in_name =
        g_regex_new("\\.([a-z]{2,4}(?:-[a-z]+)+-\\d+)\\.(?:rds\\.)?amazonaws\\.com", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *named =
        g_regex_match(in_name, host, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
    g_autoptr(GHashTable) profile = aws_profile_read();
    const char *choices[] = {configured, named, aws_variable("AWS_REGION"),
                             aws_variable("AWS_DEFAULT_REGION"),
                             g_hash_table_lookup(profile, "region")};
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        if (choices[i] && g_regex_match_simple("^[a-z0-9-]+\\z", choices[i], 0, 0))
            return g_strdup(choices[i]);
        if (choices[i])
            break;
    }
    error_set(err, ERROR_CONFIG, "aws_iam needs a region, such as eu-west-1");
    error_hint(err, "set %s or AWS_REGION", option);
    return NULL;
}
