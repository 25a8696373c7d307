#include "service/service.h"

#include "base/pipeline.h"
#include "base/thread.h"
#include "service/main_loop.h"

struct service {
    const struct config *config;
    struct part part;
    struct error *err;
    bool ok;
};

static void *run_part(void *pointer)
{
    struct service *service = pointer;
    service->ok = parts_run(service->config, &service->part, 1, service->err);
    return NULL;
}

static bool run(struct service service, const struct http_config *http)
{
    g_autoptr(GPtrArray) pipelines = g_ptr_array_new();
    g_ptr_array_add(pipelines, pipeline_current());
    struct main_loop *loop = main_loop_new(http, pipelines, NULL, service.err);
    if (!loop)
        return false;
    GThread *thread = thread_start("part", run_part, &service);
    main_loop_run(loop);
    g_thread_join(thread);
    return service.ok;
}

bool service_run_part(const struct config *config, struct part part, struct error *err)
{
    return run((struct service){config, part, err}, NULL);
}

bool service_serve(const struct config *config, struct work work, struct error *err)
{
    if (!work_check(config, &work, err))
        return false;
    work.samples = config->http.listen != NULL;
    return run((struct service){config, {work_run, &work}, err}, &config->http);
}
