#include "service/service.h"

#include "base/pipeline.h"
#include "base/thread.h"
#include "service/main_loop.h"

struct service {
    const struct config *config;
    const struct task *tasks;
    size_t count;
    struct error *err;
    bool ok;
};

static void *run_tasks(void *pointer)
{
    struct service *service = pointer;
    service->ok = tasks_run(service->config, service->tasks, service->count, service->err);
    return NULL;
}

static bool run(struct service service, const struct http_config *http)
{
    g_autoptr(GPtrArray) pipelines = g_ptr_array_new();
    g_ptr_array_add(pipelines, pipeline_current());
    struct main_loop *loop = main_loop_new(http, pipelines, NULL, service.err);
    if (!loop)
        return false;
    GThread *thread = thread_start("task", run_tasks, &service);
    main_loop_run(loop);
    g_thread_join(thread);
    return service.ok;
}

bool service_run(const struct config *config, const struct task *tasks, size_t count,
                 struct error *err)
{
    return run((struct service){config, tasks, count, err}, NULL);
}

bool service_serve(const struct config *config, struct work work, struct error *err)
{
    if (!work_check(config, &work, err))
        return false;
    work.samples = config->http.listen != NULL;
    return run((struct service){config, &(struct task){work_run, &work}, 1, err}, &config->http);
}
