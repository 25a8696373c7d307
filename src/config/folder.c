#include "config/folder.h"

#include "base/text.h"
#include "config/settings.h"

#define SUFFIX ".ini"

enum {
    MOST_PIPELINES = 1000
};

struct listing {
    char *common;     /* its path, or NULL */
    GPtrArray *files; /* the pipelines' file names, in order */
};

static void listing_clear(struct listing *listing)
{
    g_free(listing->common);
    g_clear_pointer(&listing->files, g_ptr_array_unref);
}

bool source_is_folder(const struct config_source *source)
{
    return source->path && g_file_test(source->path, G_FILE_TEST_IS_DIR);
}

static bool has_suffix(const char *file)
{
    const char *dot = strrchr(file, '.');
    return dot && g_ascii_strcasecmp(dot, SUFFIX) == 0;
}

static char *name_of(const char *path)
{
    g_autofree char *file = g_path_get_basename(path ? path : "walpost");
    return g_utf8_make_valid(file,
                             (gssize)(strlen(file) - (has_suffix(file) ? strlen(SUFFIX) : 0)));
}

static int compare_names(const void *left, const void *right)
{
    g_autofree char *a = name_of(*(char *const *)left);
    g_autofree char *b = name_of(*(char *const *)right);
    return strcmp(a, b);
}

/* Editors, and Kubernetes in a mounted ConfigMap, keep files of their own that start with a dot. */
static bool list_folder(const char *path, struct listing *listing, struct error *err)
{
    listing->files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GDir) folder = g_dir_open(path, 0, &failure);
    if (!folder)
        return FAIL(err, ERROR_CONFIG, "%s", failure->message);
    for (const char *file; (file = g_dir_read_name(folder));) {
        if (*file == '.' || !has_suffix(file))
            continue;
        if (g_ascii_strcasecmp(file, "common" SUFFIX) != 0)
            g_ptr_array_add(listing->files, g_strdup(file));
        else if (listing->common)
            return FAIL(err, ERROR_CONFIG, "\"%s\" has common.ini in two spellings", path);
        else
            listing->common = g_build_filename(path, file, NULL);
        if (listing->files->len > MOST_PIPELINES)
            return FAIL(err, ERROR_CONFIG, "\"%s\" has more than %d pipelines", path,
                        MOST_PIPELINES);
    }
    g_ptr_array_sort(listing->files, compare_names);
    for (guint i = 1; i < listing->files->len; i++) {
        char **pair = (char **)&listing->files->pdata[i - 1];
        if (compare_names(pair, pair + 1) == 0)
            return FAIL(err, ERROR_CONFIG, "\"%s\" has both %s and %s", path, pair[0], pair[1]);
    }
    return true;
}

static void entry_free(void *pointer)
{
    struct folder_entry *entry = pointer;
    if (entry->config)
        config_free(entry->config);
    g_free(entry->name);
    g_free(entry);
}

static struct folder_entry *read_entry(const struct config_source *source, const char *common,
                                       const char *path)
{
    struct folder_entry *entry = g_new0(struct folder_entry, 1);
    entry->name = name_of(path);
    GPtrArray *settings =
        settings_gather(common, path, source->environment, source->assignments, &entry->mistake);
    if (settings)
        entry->config = config_from_settings(source->path, settings, &entry->mistake);
    if (entry->config && source_is_folder(source))
        entry->config->pipeline = g_strdup(entry->name);
    return entry;
}

static void refuse_shared_slot(struct folder_entry *entry, const struct folder_entry *other)
{
    error_set(&entry->mistake, ERROR_CONFIG, "pipelines \"%s\" and \"%s\" name one slot",
              entry->name, other->name);
    error_hint(&entry->mistake, "give each a relay.slot and a relay.publication of its own");
    g_clear_pointer(&entry->config, config_free);
}

/* This sees only servers that are spelled alike. `walpost run` also asks the servers. */
static void compare_slots(GPtrArray *entries)
{
    g_autoptr(GPtrArray) slots = g_ptr_array_new_with_free_func(g_free);
    g_autofree bool *relays = g_new0(bool, entries->len);
    for (guint i = 0; i < entries->len; i++) {
        const struct config *config = ((struct folder_entry *)entries->pdata[i])->config;
        g_ptr_array_add(slots, config ? postgres_slot_address(&config->postgres, config->relay.slot)
                                      : NULL);
        relays[i] = config && config_uses_relay(config);
    }
    for (guint i = 0; i < entries->len; i++) {
        struct folder_entry *entry = entries->pdata[i];
        for (guint j = 0; entry->config && j < entries->len; j++) {
            if (i == j || g_strcmp0(slots->pdata[i], slots->pdata[j]) != 0)
                continue;
            if (relays[i] && relays[j])
                refuse_shared_slot(entry, entries->pdata[j]);
            entry->leaves_slot = !relays[i];
        }
    }
}

static bool keep_only(GPtrArray *entries, const struct config_source *source, struct error *err)
{
    struct suggestion near = {.word = source->pipeline};
    for (guint i = 0; i < entries->len; i++) {
        const struct folder_entry *entry = entries->pdata[i];
        if (strcmp(entry->name, source->pipeline) == 0) {
            g_ptr_array_set_size(entries, (int)i + 1);
            g_ptr_array_remove_range(entries, 0, i);
            return true;
        }
        suggestion_offer(&near, entry->name);
    }
    error_set(err, ERROR_CONFIG, "there is no pipeline \"%s\"", source->pipeline);
    if (near.best)
        return FAIL_HINT(err, "did you mean \"%s\"?", near.best);
    return FAIL_HINT(err, "each NAME.ini in the folder that -c names is a pipeline");
}

GPtrArray *folder_read(const struct config_source *source, struct error *err)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_free);
    if (source_is_folder(source)) {
        __attribute__((cleanup(listing_clear))) struct listing listing = {0};
        if (!list_folder(source->path, &listing, err))
            return NULL;
        for (guint i = 0; i < listing.files->len; i++) {
            g_autofree char *path = g_build_filename(source->path, listing.files->pdata[i], NULL);
            g_ptr_array_add(entries, read_entry(source, listing.common, path));
        }
        compare_slots(entries);
    } else {
        g_ptr_array_add(entries, read_entry(source, NULL, source->path));
    }
    if (entries->len == 0) {
        error_set(err, ERROR_CONFIG, "the folder \"%s\" holds no pipeline", source->path);
        error_hint(err, "write each as a file NAME.ini; common.ini holds only what they share");
        return NULL;
    }
    if (source->pipeline && !keep_only(entries, source, err))
        return NULL;
    return g_steal_pointer(&entries);
}

struct config *folder_read_one(const struct config_source *source, struct error *err)
{
    g_autoptr(GPtrArray) entries = folder_read(source, err);
    if (!entries)
        return NULL;
    if (entries->len > 1) {
        error_set(err, ERROR_CONFIG, "\"%s\" holds %u pipelines, and this command takes one",
                  source->path, entries->len);
        error_hint(err, "choose it with --pipeline NAME");
        return NULL;
    }
    struct folder_entry *entry = entries->pdata[0];
    *err = entry->mistake;
    return g_steal_pointer(&entry->config);
}

struct config *folder_read_common(const struct config_source *source, struct error *err)
{
    __attribute__((cleanup(listing_clear))) struct listing listing = {0};
    bool is_folder = source_is_folder(source);
    if (is_folder && !list_folder(source->path, &listing, err))
        return NULL;
    GPtrArray *settings = settings_gather(NULL, is_folder ? listing.common : source->path,
                                          source->environment, source->assignments, err);
    if (!settings)
        return NULL;
    const char *const kept[] = {http_section.name, console_section.name, log_section.name, NULL};
    for (guint i = settings->len; i-- > 0;) {
        const char *section = ((struct setting *)settings->pdata[i])->section;
        if (!g_strv_contains(kept, section))
            g_ptr_array_remove_index(settings, i);
    }
    return config_from_settings(source->path, settings, err);
}
