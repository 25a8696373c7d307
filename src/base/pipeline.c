#include "base/pipeline.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

static _Thread_local struct pipeline *current;
static struct pipeline *unnamed;

static struct pipeline *create(const char *name, enum log_level log_level, bool logs_json)
{
    struct pipeline *pipeline = g_new0(struct pipeline, 1);
    pipeline->references = 1;
    pipeline->name = g_strdup(name);
    pipeline->stop_fd = eventfd(0, EFD_CLOEXEC);
    pipeline->log_level = log_level;
    pipeline->logs_json = logs_json;
    g_mutex_init(&pipeline->lock);
    pipeline->metrics = g_ptr_array_new_with_free_func(g_free);
    pipeline->parts = g_ptr_array_new_with_free_func(g_free);
    pipeline->secrets = g_ptr_array_new_with_free_func(g_free);
    return pipeline;
}

struct pipeline *pipeline_new(const char *name)
{
    const struct pipeline *parent = pipeline_current();
    return create(name, parent->log_level, parent->logs_json);
}

void pipeline_unref(struct pipeline *pipeline)
{
    if (atomic_fetch_sub(&pipeline->references, 1) > 1)
        return;
    g_ptr_array_unref(pipeline->secrets);
    g_ptr_array_unref(pipeline->parts);
    g_ptr_array_unref(pipeline->metrics);
    g_mutex_clear(&pipeline->lock);
    close(pipeline->stop_fd);
    g_free(pipeline->name);
    g_free(pipeline);
}

struct pipeline *pipeline_ref(struct pipeline *pipeline)
{
    pipeline->references++;
    return pipeline;
}

static void create_unnamed(void)
{
    unnamed = create(NULL, LOG_INFO, false);
}

struct pipeline *pipeline_current(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!current) {
        pthread_once(&once, create_unnamed);
        current = unnamed;
    }
    return current;
}

struct pipeline *pipeline_enter(struct pipeline *pipeline)
{
    struct pipeline *before = pipeline_current();
    current = pipeline;
    return before;
}
