#include "service/parts.h"

#include "base/stop.h"
#include "base/thread.h"

#include <stdatomic.h>

struct group {
    const struct config *config;
    atomic_size_t working; /* parts that are not background */
    atomic_bool failed;
    struct error *err;
};

struct member {
    struct group *group;
    const struct part *part;
    GThread *thread;
};

static void *run_member(void *pointer)
{
    struct member *member = pointer;
    struct group *group = member->group;
    struct error err;
    if (!member->part->run(group->config, member->part->argument, &err)) {
        if (!atomic_exchange(&group->failed, true))
            *group->err = err;
        stop_request();
    }
    if (!member->part->background && atomic_fetch_sub(&group->working, 1) == 1)
        stop_request();
    return NULL;
}

bool parts_run(const struct config *config, const struct part *parts, size_t count,
               struct error *err)
{
    struct group group = {.config = config, .err = err};
    g_autofree struct member *members = g_new0(struct member, count);
    for (size_t i = 0; i < count; i++) {
        members[i] = (struct member){&group, &parts[i]};
        group.working += !parts[i].background;
    }
    for (size_t i = 1; i < count; i++)
        members[i].thread = thread_start("part", run_member, &members[i]);
    run_member(&members[0]);
    for (size_t i = 1; i < count; i++)
        g_thread_join(members[i].thread);
    return !group.failed;
}
