#include "config/rotation.h"

#include "base/clock.h"
#include "config/settings.h"

#include <sys/stat.h>

enum {
    CHECK_INTERVAL_MS = 1000
};

struct watched {
    const struct setting *setting;
    char *value;
    guint64 stamp; /* of the file that the value names, where librdkafka reads it */
    int64_t checked_ms, changes;
    bool unreadable;
};

struct rotation {
    GMutex lock;
    guint count;
    struct watched watched[];
};

static bool names_a_file(const struct setting *setting)
{
    return strcmp(setting->section, "kafka") == 0 && g_str_has_suffix(setting->key, ".location");
}

/* 0 where there is no such file. */
static guint64 file_stamp(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || file.st_size == 0)
        return 0;
    return ((guint64)file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec) ^ file.st_ino ^
           ((guint64)file.st_size << 32);
}

struct rotation *rotation_new(const GPtrArray *settings)
{
    struct rotation *rotation =
        g_malloc0(sizeof *rotation + settings->len * sizeof(struct watched));
    g_mutex_init(&rotation->lock);
    for (guint i = 0; i < settings->len; i++) {
        const struct setting *setting = settings->pdata[i];
        if (!setting->path && !strstr(setting->written, "file:") && !names_a_file(setting))
            continue;
        rotation->watched[rotation->count++] = (struct watched){
            .setting = setting,
            .value = g_strdup(setting->value),
            .stamp = names_a_file(setting) ? file_stamp(setting->value) : 0,
            .checked_ms = clock_ms(),
        };
    }
    return rotation;
}

void rotation_free(struct rotation *rotation)
{
    for (guint i = 0; i < rotation->count; i++)
        g_free(rotation->watched[i].value);
    g_mutex_clear(&rotation->lock);
    g_free(rotation);
}

static void check_file(struct watched *watched)
{
    const struct setting *setting = watched->setting;
    struct error err;
    g_autofree char *value = setting_read(setting, &err);
    if (!value && !watched->unreadable)
        log_warning("[%s] %s keeps its value: %s", setting->section, setting->key, err.text);
    watched->unreadable = !value;
    if (!value)
        return;
    guint64 stamp = names_a_file(setting) ? file_stamp(value) : 0;
    if (strcmp(value, watched->value) == 0 && (!stamp || stamp == watched->stamp))
        return;
    if (setting->secret)
        log_hide(value);
    log_info("[%s] %s has changed in its file", setting->section, setting->key);
    g_free(watched->value);
    watched->value = g_steal_pointer(&value);
    watched->stamp = stamp;
    watched->changes++;
}

int64_t config_revision(const struct config *config, const char *section)
{
    struct rotation *rotation = config->rotation;
    if (rotation->count == 0)
        return 0;
    int64_t now_ms = clock_ms();
    int64_t revision = 0;
    g_mutex_lock(&rotation->lock);
    for (guint i = 0; i < rotation->count; i++) {
        struct watched *watched = &rotation->watched[i];
        if (strcmp(watched->setting->section, section) != 0)
            continue;
        if (now_ms - watched->checked_ms >= CHECK_INTERVAL_MS) {
            watched->checked_ms = now_ms;
            check_file(watched);
        }
        revision += watched->changes;
    }
    g_mutex_unlock(&rotation->lock);
    return revision;
}

static struct setting *copy_with_value(const struct setting *setting, const char *value)
{
    struct setting *copy = g_new(struct setting, 1);
    *copy = (struct setting){
        .section = g_strdup(setting->section),
        .key = g_strdup(setting->key),
        .value = g_strdup(value),
        .origin = g_strdup(setting->origin),
        .written = g_strdup(setting->written),
        .path = g_strdup(setting->path),
        .secret = setting->secret,
    };
    return copy;
}

struct config *config_reread(const struct config *config, struct error *err)
{
    struct rotation *rotation = config->rotation;
    GPtrArray *settings = g_ptr_array_new_with_free_func(setting_free);
    g_mutex_lock(&rotation->lock);
    for (guint i = 0, next = 0; i < config->settings->len; i++) {
        const struct setting *setting = config->settings->pdata[i];
        const char *value = setting->value;
        if (next < rotation->count && rotation->watched[next].setting == setting)
            value = rotation->watched[next++].value;
        g_ptr_array_add(settings, copy_with_value(setting, value));
    }
    g_mutex_unlock(&rotation->lock);
    return config_from_settings(config->path, settings, err);
}
