#include "config/config.h"

#include "config/kafka.h"
#include "config/rotation.h"
#include "config/settings.h"

#include <string.h>

const struct placed_section config_sections[] = {
    {&postgres_section, offsetof(struct config, postgres)},
    {&kafka_section, 0},
    {&outbox_section, offsetof(struct config, outbox)},
    {&relay_section, offsetof(struct config, relay)},
    {&replay_section, offsetof(struct config, replay)},
    {&inbox_section, offsetof(struct config, inbox)},
    {&topics_section, offsetof(struct config, topics)},
    {&registry_section, offsetof(struct config, registry)},
    {&debezium_section, offsetof(struct config, debezium)},
    {&cleanup_section, offsetof(struct config, cleanup)},
    {&http_section, offsetof(struct config, http)},
    {&console_section, offsetof(struct config, console)},
    {&log_section, offsetof(struct config, log)},
    {0},
};

static bool fill(const struct config *config, const struct section *section, const char *name,
                 void *values, struct error *err)
{
    for (const struct option *option = section->options; option->key; option++) {
        const struct setting *setting = settings_find(config->settings, name, option->key);
        if (!option_assign(option, values, setting ? setting->value : option->fallback, err))
            return FAIL_PREFIX(err, "%s: %s.%s", setting ? setting->origin : "default", name,
                               option->key);
    }
    return true;
}

static void clear(const struct section *section, void *values)
{
    for (const struct option *option = section->options; option->key; option++)
        option_clear(option, values);
}

static void handler_config_free(void *pointer)
{
    struct handler_config *handler = pointer;
    clear(&handler_section, handler);
    g_free(handler->name);
    g_free(handler);
}

static bool fill_handlers(struct config *config, struct error *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < config->settings->len; i++) {
        char *section = ((struct setting *)config->settings->pdata[i])->section;
        if (!g_str_has_prefix(section, HANDLER_PREFIX) || !g_hash_table_add(seen, section))
            continue;
        struct handler_config *handler = g_new0(struct handler_config, 1);
        handler->name = g_strdup(section + strlen(HANDLER_PREFIX));
        g_ptr_array_add(config->handlers, handler);
        if (!fill(config, &handler_section, section, handler, err))
            return false;
        if (handler_section.check && !handler_section.check(config, handler, err))
            return FAIL_PREFIX(err, "[%s]", section);
    }
    return true;
}

struct config *config_from_settings(const char *path, GPtrArray *settings, struct error *err)
{
    GUARD(config_free) struct config *config = g_new0(struct config, 1);
    config->path = g_strdup(path);
    config->settings = settings;
    config->rotation = rotation_new(settings);
    config->handlers = g_ptr_array_new_with_free_func(handler_config_free);

    for (const struct placed_section *at = config_sections; at->section; at++) {
        if (!fill(config, at->section, at->section->name, (char *)config + at->offset, err))
            return NULL;
    }
    if (!fill_handlers(config, err))
        return NULL;
    for (const struct placed_section *at = config_sections; at->section; at++) {
        if (at->section->check && !at->section->check(config, (char *)config + at->offset, err))
            return NULL;
    }
    return g_steal_pointer(&config);
}

struct config *config_load(const char *path, char *const *environment, char *const *assignments,
                           struct error *err)
{
    GPtrArray *settings = settings_gather(NULL, path, environment, assignments, err);
    return settings ? config_from_settings(path, settings, err) : NULL;
}

void config_apply_to_log(const struct config *config)
{
    log_configure(config->log.level, config->log.format == LOG_FORMAT_JSON);
    for (guint i = 0; i < config->settings->len; i++) {
        const struct setting *setting = config->settings->pdata[i];
        if (setting->secret)
            log_hide(setting->value);
    }
}

void config_free(struct config *config)
{
    rotation_free(config->rotation);
    for (const struct placed_section *at = config_sections; at->section; at++)
        clear(at->section, (char *)config + at->offset);
    g_ptr_array_unref(config->handlers);
    g_ptr_array_unref(config->settings);
    g_free(config->path);
    g_free(config->pipeline);
    g_free(config);
}

bool config_is_set(const struct config *config, const char *section, const char *key)
{
    for (guint i = 0; i < config->settings->len; i++) {
        const struct setting *setting = config->settings->pdata[i];
        if (strcmp(setting->section, section) == 0 && (!key || strcmp(setting->key, key) == 0))
            return true;
    }
    return false;
}

bool config_equal(const struct config *a, const struct config *b)
{
    if (a->settings->len != b->settings->len || a->handlers->len != b->handlers->len)
        return false;
    /* An event goes to the first handler that matches, so their order counts. */
    for (guint i = 0; i < a->handlers->len; i++) {
        const struct handler_config *left = a->handlers->pdata[i];
        const struct handler_config *right = b->handlers->pdata[i];
        if (strcmp(left->name, right->name) != 0)
            return false;
    }
    for (guint i = 0; i < a->settings->len; i++) {
        const struct setting *left = a->settings->pdata[i];
        const struct setting *right = settings_find(b->settings, left->section, left->key);
        if (!right || g_strcmp0(left->path, right->path) != 0 ||
            strcmp(left->value, right->value) != 0)
            return false;
    }
    return true;
}

bool config_uses_relay(const struct config *config)
{
    return !config_uses_inbox(config) || config_is_set(config, "outbox", NULL) ||
           config_is_set(config, "relay", NULL) || config_is_set(config, "replay", NULL);
}

bool config_uses_inbox(const struct config *config)
{
    return config->handlers->len > 0 || sink_kind_of(config)->runs_handlers ||
           config_is_set(config, "inbox", NULL);
}
