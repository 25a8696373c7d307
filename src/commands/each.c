#include "commands/each.h"

#include "base/pipeline.h"
#include "base/text.h"
#include "base/thread.h"

#include <stdio.h>

struct call {
    const struct each *each;
    struct folder_entry *entry;
    struct pipeline *pipeline;
    GThread *thread;
    GString *output;
    bool ok;
};

void each_print_name(const char *name)
{
    (void)printf("== %s ==\n", name);
    (void)fflush(stdout);
}

static void *run_call(void *pointer)
{
    struct call *call = pointer;
    struct folder_entry *entry = call->entry;
    if (!entry->config)
        return NULL;
    config_apply_to_log(entry->config);
    call->ok = call->each->run(entry->config, call->output, &entry->mistake);
    return NULL;
}

static void start(struct call *call)
{
    if (call->each->before)
        call->each->before(call->entry->name);
    call->pipeline = pipeline_new(call->entry->name);
    call->output = g_string_new(NULL);
    struct pipeline *process = pipeline_enter(call->pipeline);
    call->thread = thread_start("pipeline", run_call, call);
    pipeline_enter(process);
}

static void finish(struct call *call)
{
    g_thread_join(call->thread);
    const char *name = call->entry->name;
    struct error *failure = call->ok ? NULL : &call->entry->mistake;
    struct pipeline *process = pipeline_enter(call->pipeline);
    if (failure)
        log_redact_error(failure);
    if (call->each->after)
        call->each->after(call->each->context, name, call->output, failure);
    else if (failure)
        log_failure(LOG_ERROR, failure);
    pipeline_enter(process);
    pipeline_unref(call->pipeline);
    g_string_free(call->output, TRUE);
}

bool each_pipeline(const struct config_source *source, struct each each, struct error *err)
{
    GUARD(config_free) struct config *common = folder_read_common(source, err);
    g_autoptr(GPtrArray) entries = common ? folder_read(source, err) : NULL;
    if (!entries)
        return false;
    config_apply_to_log(common);

    g_autofree struct call *calls = g_new0(struct call, entries->len);
    g_autoptr(GString) failed = g_string_new(NULL);
    const struct error *worst = NULL;
    for (guint i = 0; i < entries->len; i++)
        calls[i] = (struct call){&each, entries->pdata[i]};
    for (guint started = 0, i = 0; i < entries->len; i++) {
        for (; started < entries->len && started < i + MAX(each.at_once, 1); started++)
            start(&calls[started]);
        finish(&calls[i]);
        if (calls[i].ok)
            continue;
        const struct folder_entry *entry = entries->pdata[i];
        g_string_append_printf(failed, "%s%s", worst ? ", " : "", entry->name);
        if (!worst || error_exit_code(&entry->mistake) > error_exit_code(worst))
            worst = &entry->mistake;
    }
    if (!worst)
        return true;
    return FAIL(err, worst->kind, "of %s, these failed: %s",
                count_text(entries->len, "pipeline").text, failed->str);
}
