#include "config/settings.h"

#include "base/text.h"
#include "config/config.h"
#include "config/ini.h"
#include "config/kafka.h"
#include "config/substitute.h"

#define PREFIX "WALPOST_"

enum {
    MOST_SETTINGS = 5000
};

struct gathering {
    GPtrArray *settings;
    const char *origin;
    const char *folder; /* where a relative _file path starts; NULL is the working directory */
    struct error *err;
};

void setting_free(void *pointer)
{
    struct setting *setting = pointer;
    g_free(setting->section);
    g_free(setting->key);
    g_free(setting->value);
    g_free(setting->origin);
    g_free(setting->written);
    g_free(setting->path);
    g_free(setting);
}

struct setting *settings_find(const GPtrArray *settings, const char *section, const char *key)
{
    for (guint i = 0; i < settings->len; i++) {
        struct setting *setting = settings->pdata[i];
        if (strcmp(setting->key, key) == 0 && strcmp(setting->section, section) == 0)
            return setting;
    }
    return NULL;
}

static const struct section *find_section(const char *name, struct error *err)
{
    if (g_str_has_prefix(name, HANDLER_PREFIX) || strcmp(name, "handler") == 0) {
        if (g_regex_match_simple("^handler [a-z0-9_-]{1,32}$", name, 0, 0))
            return &handler_section;
        error_set(err, ERROR_CONFIG, "[%s] needs a name of 1 to 32 letters, digits, _ or -", name);
        return NULL;
    }
    struct suggestion near = {.word = name};
    for (const struct placed_section *placed = config_sections; placed->section; placed++) {
        if (strcmp(placed->section->name, name) == 0)
            return placed->section;
        suggestion_offer(&near, placed->section->name);
    }
    error_set(err, ERROR_CONFIG,
              *name ? "unknown section [%s]" : "a key stands before any [section]%s", name);
    if (near.best)
        error_hint(err, "did you mean [%s]?", near.best);
    else if (g_str_has_prefix(name, "handler"))
        error_hint(err, "a handler's section is [handler NAME]");
    return NULL;
}

static const struct option *find_option(const struct section *section, const char *key)
{
    for (const struct option *option = section->options; option->key; option++) {
        if (strcmp(option->key, key) == 0)
            return option;
    }
    return NULL;
}

static bool refuse_key(const struct section *section, const char *key, struct error *err)
{
    struct suggestion near = {.word = key};
    for (const struct option *option = section->options; option->key; option++)
        suggestion_offer(&near, option->key);
    error_set(err, ERROR_CONFIG, "unknown option %s.%s", section->name, key);
    if (near.best)
        return FAIL_HINT(err, "did you mean %s.%s?", section->name, near.best);
    if (section == &postgres_section &&
        g_regex_match_simple("^(host|port|user|username|database|dbname|sslmode)$", key, 0, 0))
        return FAIL_HINT(err, "it is part of postgres.url");
    for (const struct placed_section *placed = config_sections; placed->section; placed++) {
        if (find_option(placed->section, key))
            return FAIL_HINT(err, "did you mean %s.%s?", placed->section->name, key);
    }
    return FAIL_HINT(err, "`walpost options` lists them");
}

/* An empty file is a secret that failed to arrive. As a value, it would mean another database, or
 * no login. */
static char *read_twin(const char *path, struct error *err)
{
    g_autofree char *content = text_read_file(path, err);
    if (!content || *text_trim(content))
        return g_steal_pointer(&content);
    error_set(err, ERROR_CONFIG, "\"%s\" is empty", path);
    error_hint(err, "fill it, or remove the option");
    return NULL;
}

char *setting_read(const struct setting *setting, struct error *err)
{
    return setting->path ? read_twin(setting->path, err)
                         : substitute_references(setting->written, err);
}

/* Kafka's properties are librdkafka's, so they have no rows that could carry the flag. */
static bool is_secret(const struct section *section, const char *key)
{
    if (section == &kafka_section)
        return g_regex_match_simple(
            "^token$|password|passphrase|secret|key\\.pem$|jaas\\.config$|oauthbearer\\.config$",
            key, 0, 0);
    return find_option(section, key)->secret;
}

static bool store(struct gathering *gathering, const struct setting *fresh)
{
    const char *section = fresh->section;
    const char *key = fresh->key;
    const char *value = fresh->value;
    struct setting *setting = settings_find(gathering->settings, section, key);
    /* Variables come in no order, so NAME and NAME_FILE cannot override each other. */
    bool is_rival = false;
    if (setting && gathering->folder)
        is_rival = strcmp(setting->origin, gathering->origin) == 0;
    else if (setting)
        is_rival = g_str_has_prefix(gathering->origin, PREFIX) &&
                   g_str_has_prefix(setting->origin, PREFIX);
    if (is_rival && strcmp(setting->value, value) != 0)
        return FAIL(gathering->err, ERROR_CONFIG, "%s.%s is set twice", section, key);
    if (!setting) {
        if (gathering->settings->len == MOST_SETTINGS)
            return FAIL(gathering->err, ERROR_CONFIG, "more than %d settings", MOST_SETTINGS);
        setting = g_new0(struct setting, 1);
        setting->section = g_strdup(section);
        setting->key = g_strdup(key);
        g_ptr_array_add(gathering->settings, setting);
    }
    g_free(setting->value);
    g_free(setting->origin);
    g_free(setting->written);
    g_free(setting->path);
    setting->value = g_strdup(value);
    setting->written = g_strdup(fresh->written);
    setting->path = g_strdup(fresh->path);
    setting->secret = fresh->secret;
    setting->origin = g_strdup(gathering->origin);
    return true;
}

/* Spellings from other kinds of file, which would silently become part of the value. */
static bool check_spelling(const char *section, const char *key, const char *value,
                           struct error *err)
{
    static const char may_be_quoted[] =
        "(password|[._]secret|_column|_command)$|^(table|owners|where|function|headers|placements|"
        "payload|subject|body|html|from|to|cc|bcc|reply_to|attachments)$";
    if (g_regex_match_simple("^[\"'“‘]", value, 0, 0) &&
        !g_regex_match_simple(may_be_quoted, key, 0, 0)) {
        error_set(err, ERROR_CONFIG, "%s.%s starts with a quote", section, key);
        return FAIL_HINT(err, "write the value without quotes");
    }
    if (g_regex_match_simple("^\\$\\{[A-Z_][A-Z0-9_]*\\}$", value, 0, 0))
        return FAIL(err, ERROR_CONFIG, "%s.%s: write ${env:%s to read that variable", section, key,
                    value + strlen("${"));
    return true;
}

static bool add(struct gathering *gathering, const char *written_section, const char *written_key,
                const char *written_value)
{
    g_autofree char *name = text_trim(g_ascii_strdown(written_section, -1));
    g_autofree char *key = text_trim(g_ascii_strdown(written_key, -1));
    const struct section *section = find_section(name, gathering->err);
    if (!section)
        return false;

    /* A secret that ends in =, on a line of its own or with no = before it, reads as a key. */
    if (!g_regex_match_simple("^(?!whsec_)[a-z0-9._-]{1,48}$", key, 0, 0))
        return FAIL(gathering->err, ERROR_CONFIG,
                    "expected key = value, with the value on one line");

    bool is_kafka = section == &kafka_section;
    const struct option *option = find_option(section, key);
    bool is_twin = !option && g_str_has_suffix(key, "_file");
    g_autofree char *stem = g_strndup(key, strlen(key) - (is_twin ? strlen("_file") : 0));
    option = find_option(section, stem);
    if (!is_kafka && (!option || (is_twin && !option->from_file && !option->secret)))
        return refuse_key(section, key, gathering->err);
    if (is_twin && !*written_value)
        return true;

    if (!check_spelling(name, key, written_value, gathering->err))
        return false;
    g_autofree char *value = substitute_references(written_value, gathering->err);
    g_autofree char *path =
        value && is_twin ? g_canonicalize_filename(value, gathering->folder) : NULL;
    g_autofree char *content = path ? read_twin(path, gathering->err) : NULL;
    if (!value || (is_twin && !content))
        return FAIL_PREFIX(gathering->err, "%s.%s", name, key);
    if (!g_utf8_validate(value, -1, NULL))
        return FAIL(gathering->err, ERROR_CONFIG, "%s.%s is not UTF-8 text", name, key);
    return store(gathering, &(struct setting){.section = name,
                                              .key = stem,
                                              .value = is_twin ? content : value,
                                              .written = (char *)written_value,
                                              .path = path,
                                              .secret = is_secret(section, stem)});
}

/* A value is never cut at # or ;, because prose and passwords hold them. In any other option they
 * start a comment, which would silently become part of a name. */
static bool holds_comment(const char *key, const char *value)
{
    static const char free_text[] =
        "(password|[._]secret|jaas.config|_command)$|^(source|where|payload|subject|body|html|from|"
        "to|cc|bcc|reply_to|headers|content_type)$";
    return g_regex_match_simple("(^|\\s)[;#]", value, 0, 0) &&
           !g_regex_match_simple(free_text, key, G_REGEX_CASELESS, 0);
}

static bool add_line(void *context, const char *section, const char *key, const char *value)
{
    struct gathering *gathering = context;
    g_autofree char *trimmed = text_trim(g_strdup(value));
    if (!holds_comment(key, trimmed))
        return add(gathering, section, key, trimmed);
    error_set(gathering->err, ERROR_CONFIG, "a comment follows the value");
    return FAIL_HINT(gathering->err, "put it on a line of its own; if the # or ; is part of the "
                                     "value, give the option in the environment");
}

static bool add_file(GPtrArray *settings, const char *path, struct error *err)
{
    g_autofree char *text = text_read_file(path, err);
    if (!text)
        return false;
    g_autofree char *whole_path = g_canonicalize_filename(path, NULL);
    g_autofree char *folder = g_path_get_dirname(whole_path);
    struct gathering gathering = {settings, path, folder, err};
    int line = 0;
    if (!ini_parse(text, add_line, &gathering, &line, err))
        return FAIL_PREFIX(err, "%s, line %d", path, line);
    return true;
}

/* Handler names may hold _, so the key is the longest ending that is an option. */
static bool add_handler_variable(struct gathering *gathering, const char *rest, const char *value)
{
    const char *split = strchr(rest, '_');
    for (; split && strchr(split + 1, '_'); split = strchr(split + 1, '_')) {
        size_t twin = g_str_has_suffix(split + 1, "_file") ? strlen("_file") : 0;
        g_autofree char *stem = g_strndup(split + 1, strlen(split + 1) - twin);
        if (find_option(&handler_section, stem))
            break;
    }
    if (!split)
        return FAIL(gathering->err, ERROR_CONFIG, "expected WALPOST_HANDLER_<NAME>_<KEY>");
    g_autofree char *section = g_strdup_printf(HANDLER_PREFIX "%.*s", (int)(split - rest), rest);
    /* A variable cannot hold -, so it also stands for a handler whose name has - for _. */
    for (guint i = 0; i < gathering->settings->len; i++) {
        const struct setting *setting = gathering->settings->pdata[i];
        g_autofree char *folded = g_strdelimit(g_strdup(setting->section), "-", '_');
        if (strcmp(folded, section) == 0)
            return add(gathering, setting->section, split + 1, value);
    }
    return add(gathering, section, split + 1, value);
}

static bool add_variable(GPtrArray *settings, const char *variable, struct error *err)
{
    /* What Kubernetes injects for a Service named walpost or walpost-something. */
    static const char injected[] = "^WALPOST(_[A-Z0-9_]+)?_(SERVICE_HOST|SERVICE_PORT[A-Z0-9_]*|"
                                   "PORT(_[0-9]+_(TCP|UDP|SCTP)[A-Z_]*)?)$|^WALPOST_CONFIG$";
    const char *equals = strchr(variable, '=');
    if (!equals || !g_str_has_prefix(variable, PREFIX))
        return true;
    g_autofree char *name = g_strndup(variable, (size_t)(equals - variable));
    /* Kubernetes gives these as tcp://..., so a number is a user's guess at an option. */
    static const char guessed[] = "^WALPOST_(POSTGRES|KAFKA|HTTP)_PORT=[0-9]+$";
    if (g_regex_match_simple(injected, name, 0, 0) &&
        !g_regex_match_simple(guessed, variable, 0, 0))
        return true;

    struct gathering gathering = {settings, name, NULL, err};
    g_autofree char *section = g_ascii_strdown(name + strlen(PREFIX), -1);
    char *key = section + strcspn(section, "_");
    if (key == section || !key[0] || !key[1])
        return FAIL(err, ERROR_CONFIG, "%s: expected WALPOST_<SECTION>_<KEY>", name);
    *key++ = '\0';
    if (strcmp(section, "kafka") == 0 && strcmp(key, "log_level") != 0) {
        bool is_twin = g_str_has_suffix(key, "_file");
        g_strdelimit(key, "_", '.');
        if (is_twin)
            *strrchr(key, '.') = '_';
    }
    /* A secret made with echo ends in a line break. */
    g_autofree char *value = g_strstrip(g_strdup(equals + 1));
    bool added = strcmp(section, "handler") == 0 ? add_handler_variable(&gathering, key, value)
                                                 : add(&gathering, section, key, value);
    if (!added)
        return FAIL_PREFIX(err, "%s", name);
    return true;
}

static bool add_assignment(GPtrArray *settings, const char *assignment, struct error *err)
{
    g_auto(GStrv) sides = g_strsplit(assignment, "=", 2);
    char *dot = sides[0] && sides[1] ? strchr(sides[0], '.') : NULL;
    if (dot && g_ascii_strncasecmp(sides[0], "handler.", strlen("handler.")) == 0) {
        *dot = ' ';
        dot = strchr(dot, '.');
    }
    if (!dot)
        return FAIL(err, ERROR_CONFIG, "--set takes section.key=value or handler.NAME.key=value");
    *dot = '\0';
    struct gathering gathering = {settings, "--set", NULL, err};
    if (!add(&gathering, sides[0], dot + 1, g_strstrip(sides[1])))
        return FAIL_PREFIX(err, "--set");
    return true;
}

GPtrArray *settings_gather(const char *common, const char *path, char *const *environment,
                           char *const *assignments, struct error *err)
{
    g_autoptr(GPtrArray) settings = g_ptr_array_new_with_free_func(setting_free);
    bool ok = !common || add_file(settings, common, err);
    if (ok && path)
        ok = add_file(settings, path, err);
    for (; ok && environment && *environment; environment++)
        ok = add_variable(settings, *environment, err);
    for (; ok && assignments && *assignments; assignments++)
        ok = add_assignment(settings, *assignments, err);
    return ok ? g_steal_pointer(&settings) : NULL;
}
