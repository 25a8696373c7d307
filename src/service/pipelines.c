#include "service/pipelines.h"

#include "base/stop.h"
#include "base/text.h"
#include "service/main_loop.h"
#include "service/runner.h"

#include <signal.h>
#include <sys/resource.h>

struct process {
    const struct config_source *source;
    bool is_folder;
    struct http_config http;
    struct runner_shared shared;
    GPtrArray *runners;
    GPtrArray *pipelines; /* the runners', for the HTTP server */
    bool failed;
    struct error *err;
};

static struct runner *find_or_add(struct process *process, const char *name)
{
    for (guint i = 0; i < process->runners->len; i++) {
        struct runner *runner = process->runners->pdata[i];
        if (strcmp(runner->name, name) == 0)
            return runner;
    }
    struct runner *runner = runner_new(name, &process->shared);
    g_ptr_array_add(process->runners, runner);
    return runner;
}

static void warn_of_other_address(const struct process *process, const struct folder_entry *entry)
{
    const char *listen = entry->config ? entry->config->http.listen : NULL;
    if (listen && g_strcmp0(listen, process->http.listen) != 0)
        log_warning("http.listen = %s of pipeline \"%s\" has no effect: a process has one address, "
                    "which it takes at its start",
                    listen, entry->name);
}

static void configure(struct process *process, const GPtrArray *entries)
{
    for (guint i = 0; i < process->runners->len; i++)
        ((struct runner *)process->runners->pdata[i])->removed = true;
    for (guint i = 0; i < entries->len; i++) {
        struct folder_entry *entry = entries->pdata[i];
        warn_of_other_address(process, entry);
        runner_configure(find_or_add(process, entry->name), entry);
    }
    for (guint i = 0; i < process->runners->len; i++) {
        struct runner *runner = process->runners->pdata[i];
        if (runner->removed)
            runner_stop(runner);
    }
}

static void on_reload(void *pointer)
{
    struct process *process = pointer;
    struct error err;
    /* A folder that has vanished would otherwise be read as a file. */
    g_autoptr(GPtrArray) entries = NULL;
    if (process->is_folder != source_is_folder(process->source))
        error_set(&err, ERROR_CONFIG, "\"%s\" is gone", process->source->path);
    else
        entries = folder_read(process->source, &err);
    if (!entries) {
        error_prefix(&err, "nothing changes on SIGHUP");
        log_failure(LOG_ERROR, &err);
        return;
    }
    configure(process, entries);
    log_info("read %s on SIGHUP", count_text(entries->len, "pipeline").text);
}

static void say_removed(const struct runner *runner)
{
    struct pipeline *process = pipeline_enter(runner->pipeline);
    if (runner->relays || (runner->config && config_uses_relay(runner->config)))
        log_warning("was removed and has stopped, but its slots remain and keep WAL (hint: run "
                    "`walpost drop` with its configuration, unless another process takes it over)");
    else
        log_info("was removed and has stopped");
    pipeline_enter(process);
}

/* The first failure is the process's own, and main() logs it. */
static void note_last_failure(struct process *process, const struct runner *runner)
{
    struct pipeline *own = pipeline_enter(runner->pipeline);
    if (process->failed) {
        log_failure(LOG_ERROR, &runner->failure);
    } else {
        *process->err = runner->failure;
        log_redact_error(process->err);
        error_prefix(process->err, "pipeline \"%s\"", runner->name);
    }
    pipeline_enter(own);
    process->failed = true;
}

static void on_tick(void *pointer)
{
    struct process *process = pointer;
    g_ptr_array_set_size(process->pipelines, 0);
    for (guint i = 0; i < process->runners->len;) {
        struct runner *runner = process->runners->pdata[i];
        bool failed = runner_collect(runner);
        if (failed && !process->is_folder && !runner->next_config) {
            note_last_failure(process, runner);
            stop_request();
        } else if (failed) {
            runner_schedule_retry(runner);
        }
        if (runner->removed && !runner->thread) {
            say_removed(runner);
            runner_free(g_ptr_array_remove_index(process->runners, i));
            continue;
        }
        if (!stop_requested())
            runner_start_if_due(runner);
        g_ptr_array_add(process->pipelines, runner->pipeline);
        i++;
    }
}

static void stop_all(struct process *process)
{
    for (guint i = 0; i < process->runners->len; i++)
        runner_stop(process->runners->pdata[i]);
    for (guint i = 0; i < process->runners->len; i++) {
        struct runner *runner = process->runners->pdata[i];
        /* One that was failing anyway does not make an orderly stop of all a failure. */
        bool was_working = runner->thread && (runner->failures == 0 || !process->is_folder);
        runner_join(runner);
        if (was_working && !runner->ok)
            note_last_failure(process, runner);
        runner_free(runner);
    }
}

/* Each pipeline has a dozen sockets and pipes, and the usual soft limit is 1,024. */
static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool check_any_is_sound(const struct process *process, const GPtrArray *entries,
                               struct error *err)
{
    for (guint i = 0; i < entries->len; i++) {
        if (((struct folder_entry *)entries->pdata[i])->config)
            return true;
    }
    if (!process->is_folder) {
        *err = ((struct folder_entry *)entries->pdata[0])->mistake;
        return false;
    }
    for (guint i = 0; i < entries->len; i++) {
        struct folder_entry *entry = entries->pdata[i];
        error_prefix(&entry->mistake, "pipeline \"%s\"", entry->name);
        log_failure(LOG_ERROR, &entry->mistake);
    }
    return FAIL(err, ERROR_CONFIG, "no pipeline can start");
}

/* Without an address in common.ini, that of the first pipeline to have one serves all. */
static char *choose_address(const struct config *common, const GPtrArray *entries)
{
    const char *listen = common->http.listen;
    for (guint i = 0; !listen && i < entries->len; i++) {
        const struct config *config = ((struct folder_entry *)entries->pdata[i])->config;
        listen = config ? config->http.listen : NULL;
    }
    return g_strdup(listen);
}

bool pipelines_run(const struct config_source *source, struct error *err)
{
    /* Before and after the main loop, SIGHUP would end the process. */
    (void)signal(SIGHUP, SIG_IGN);
    raise_file_limit();
    GUARD(config_free) struct config *common = folder_read_common(source, err);
    if (!common)
        return false;
    config_apply_to_log(common);
    g_autoptr(GPtrArray) runners = g_ptr_array_new();
    g_autoptr(GPtrArray) pipelines = g_ptr_array_new();
    struct process process = {source,
                              source_is_folder(source),
                              common->http,
                              .runners = runners,
                              .pipelines = pipelines,
                              .err = err};
    g_autoptr(GPtrArray) entries = folder_read(source, err);
    if (!entries || !check_any_is_sound(&process, entries, err))
        return false;

    g_autofree char *address = choose_address(common, entries);
    process.http.listen = address;
    process.shared.samples = address != NULL;
    const struct main_loop_hooks hooks = {on_reload, on_tick, &process};
    struct main_loop *loop = main_loop_new(&process.http, pipelines, &hooks, err);
    if (!loop)
        return false;
    slots_init(&process.shared.slots);
    configure(&process, entries);
    g_clear_pointer(&entries, g_ptr_array_unref);
    on_tick(&process);
    main_loop_run(loop);
    stop_all(&process);
    slots_clear(&process.shared.slots);
    return !process.failed;
}
