#include "service/tasks.h"

#include "base/stop.h"
#include "base/thread.h"

#include <stdatomic.h>

struct group {
    const struct config *config;
    atomic_size_t working; /* tasks that are not background */
    atomic_bool failed;
    struct error *err;
};

struct member {
    struct group *group;
    const struct task *task;
    GThread *thread;
};

static void *run_member(void *pointer)
{
    struct member *member = pointer;
    struct group *group = member->group;
    struct error err;
    if (!member->task->run(group->config, member->task->argument, &err)) {
        if (!atomic_exchange(&group->failed, true))
            *group->err = err;
        stop_request();
    }
    if (!member->task->background && atomic_fetch_sub(&group->working, 1) == 1)
        stop_request();
    return NULL;
}

bool tasks_run(const struct config *config, const struct task *tasks, size_t count,
               struct error *err)
{
    struct group group = {.config = config, .err = err};
    g_autofree struct member *members = g_new0(struct member, count);
    for (size_t i = 0; i < count; i++) {
        members[i] = (struct member){&group, &tasks[i]};
        group.working += !tasks[i].background;
    }
    for (size_t i = 1; i < count; i++)
        members[i].thread = thread_start("task", run_member, &members[i]);
    run_member(&members[0]);
    for (size_t i = 1; i < count; i++)
        g_thread_join(members[i].thread);
    return !group.failed;
}
