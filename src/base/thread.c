#include "base/thread.h"

#include "base/pipeline.h"

struct start {
    struct pipeline *pipeline;
    GThreadFunc run;
    void *argument;
};

static void *enter_and_run(void *pointer)
{
    struct start start = *(struct start *)pointer;
    g_free(pointer);
    pipeline_enter(start.pipeline);
    void *result = start.run(start.argument);
    pipeline_enter(NULL);
    pipeline_unref(start.pipeline);
    return result;
}

GThread *thread_start(const char *name, GThreadFunc run, void *argument)
{
    struct start *start = g_new(struct start, 1);
    *start = (struct start){pipeline_ref(pipeline_current()), run, argument};
    return g_thread_new(name, enter_and_run, start);
}
