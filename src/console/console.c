#include "console/console.h"

#include "base/clock.h"
#include "base/stop.h"
#include "config/settings.h"
#include "console/overview.h"
#include "console/replays.h"
#include "console/sampler.h"
#include "console/secrets.h"
#include "console/server.h"
#include "service/main_loop.h"

enum {
    FIRST_SAMPLES_MS = 1000
};

/* A token or `payloads = hide` in one pipeline's file would otherwise be ignored. */
static bool check_section_is_common(const struct config *common, const struct config *config,
                                    struct error *err)
{
    for (guint i = 0; i < config->settings->len; i++) {
        const struct setting *own = config->settings->pdata[i];
        if (!g_str_equal(own->section, console_section.name))
            continue;
        const struct setting *shared = settings_find(common->settings, own->section, own->key);
        if (shared && g_str_equal(shared->value, own->value))
            continue;
        error_set(err, ERROR_CONFIG, "%s: console.%s cannot be set for one pipeline", own->origin,
                  own->key);
        return FAIL_HINT(err, "move [console] to common.ini");
    }
    return true;
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *entries)
{
    secrets_hide(entries);
}

static bool add_pipelines(struct console *console, struct error *err)
{
    for (guint i = 0; i < console->entries->len; i++) {
        const struct folder_entry *entry = console->entries->pdata[i];
        if (entry->config && !check_section_is_common(console->config, entry->config, err))
            return false;
        if (!entry->config && console->entries->len == 1) {
            *err = entry->mistake;
            return false;
        }
        g_ptr_array_add(console->overviews, overview_new(entry));
    }
    return true;
}

/* So that the first page has figures, unless a database is slow. */
static void await_first_samples(const GPtrArray *overviews)
{
    int64_t end_ms = clock_ms() + FIRST_SAMPLES_MS;
    for (guint i = 0; i < overviews->len; i++) {
        const struct overview *overview = overviews->pdata[i];
        while (!overview->sampled_us && clock_ms() < end_ms)
            stop_sleep_ms(10);
    }
}

bool console_run(const struct config_source *source, struct error *err)
{
    GUARD(config_free) struct config *common = folder_read_common(source, err);
    g_autoptr(GPtrArray) entries = common ? folder_read(source, err) : NULL;
    if (!entries)
        return false;
    config_apply_to_log(common);
    g_autoptr(GPtrArray) overviews = g_ptr_array_new_with_free_func(overview_free);
    GUARD(replays_free) struct replays *replays = replays_new();
    struct console console = {common, entries, overviews, replays};
    secrets_hide(entries);
    if (!add_pipelines(&console, err))
        return false;

    struct main_loop *loop = main_loop_new(NULL, NULL, NULL, err);
    g_autoptr(GPtrArray) threads = sampler_start(overviews);
    await_first_samples(overviews);
    struct server *server = server_start(main_loop_base(loop), &console, err);
    bool has_served = server != NULL;
    if (server) {
        struct event *tick = event_new(main_loop_base(loop), -1, EV_PERSIST, on_tick, entries);
        event_add(tick, &(struct timeval){.tv_sec = 1});
        event_base_dispatch(main_loop_base(loop));
        event_free(tick);
        server_stop(server);
    }
    main_loop_free(loop);
    stop_request();
    for (guint i = 0; i < threads->len; i++)
        g_thread_join(threads->pdata[i]);
    return has_served;
}
