#include "inbox/process/plan.h"

static void add_item(struct job *job, const struct head *head)
{
    struct item item = {.lane = head->lane,
                        .sequence = head->sequence,
                        .attempts = head->attempts,
                        .route = head->route};
    uuid_copy(item.token, head->token);
    uuid_copy(item.id, head->task ? head->task : head->token);
    g_array_append_val(job->items, item);
    job->has_tasks = head->task != NULL;
}

static struct job *add_job(struct plan *plan, enum job_kind kind)
{
    struct job *job = job_new(kind);
    job->has_retries = plan->lane_retries;
    g_ptr_array_add(plan->jobs, job);
    return job;
}

static struct job *add_batch(struct plan *plan)
{
    if (plan->lane_state != LANE_NEW || plan->free_workers <= 0 ||
        (plan->lane_retries && plan->free_retry_workers <= 0))
        return NULL;
    plan->free_workers--;
    plan->free_retry_workers -= plan->lane_retries;
    return add_job(plan, JOB_BATCH);
}

/* The job that has room for an event of that cost, or NULL. */
static struct job *find_batch(struct plan *plan, int64_t cost_us)
{
    if (cost_us >= PLAN_BATCH_US)
        return add_batch(plan);
    struct open_batch *batch = &plan->batches[plan->lane_retries];
    if (!batch->job || batch->job->items->len == PLAN_MAX_BATCH ||
        batch->cost_us + cost_us > PLAN_BATCH_US) {
        struct job *job = add_batch(plan);
        if (!job)
            return NULL;
        *batch = (struct open_batch){job};
    }
    batch->cost_us += cost_us;
    return batch->job;
}

static struct job *add_call(struct plan *plan, struct route *route)
{
    if (plan->lane_state != LANE_NEW)
        return NULL;
    route->running++;
    route->retrying += plan->lane_retries;
    return add_job(plan, JOB_REMOTE);
}

/* The job in which the handler is to run on that event, or NULL. */
static struct job *find_job(struct plan *plan, const struct head *head)
{
    struct route *route = head->route;
    if (route_room(route, plan->lane_retries, plan->now_ms) == 0 ||
        (route->has_rate && route->allowance == 0))
        return NULL;
    bool needs_own_batch = head->run_alone || route->cost_us < 0;
    struct job *job = route->is_remote
                          ? add_call(plan, route)
                          : find_batch(plan, needs_own_batch ? PLAN_BATCH_US : route->cost_us);
    if (job && route->has_rate)
        route->allowance--;
    return job;
}

/* Gives its fate to an event that no handler is to run on. */
static void decide_at_once(const struct plan *plan, const struct head *head, struct item *item)
{
    if (item->route->handler) {
        item_decide(item, FATE_PARKED, NULL);
    } else if (plan->parks_unhandled) {
        g_autofree char *why = g_strdup_printf("no handler matches type \"%s\"", head->type);
        item_decide(item, FATE_PARKED, why);
    } else {
        item_decide(item, FATE_SKIPPED, NULL);
    }
}

/* Returns the job that took the event, or NULL. */
static struct job *place(struct plan *plan, const struct head *head)
{
    const struct route *route = head->route;
    if (route->is_elsewhere || (head->is_retry && !(head->is_due && plan->takes_retries)))
        return NULL;
    /* Its last attempt was charged when its process died, and so had no chance to mark it dead. */
    bool is_spent = head->run_alone && head->attempts >= route->retries.max_attempts;
    bool runs = route->handler && !is_spent;
    struct job *job = runs ? find_job(plan, head) : find_batch(plan, 0);
    if (!job)
        return NULL;
    add_item(job, head);
    job->lane_count += plan->lane_state == LANE_NEW;
    if (!runs)
        decide_at_once(plan, head, job_item(job, job->items->len - 1));
    return job;
}

void plan_offer(struct plan *plan, const struct head *head)
{
    if (plan->lane_state == LANE_NONE || head->lane != plan->lane) {
        plan->lane = head->lane;
        plan->lane_retries = head->is_retry;
        plan->lane_state = LANE_NEW;
    }
    if (plan->lane_state == LANE_CLOSED)
        return;
    const struct job *job = place(plan, head);
    bool is_open = job && job == plan->batches[plan->lane_retries].job;
    plan->lane_state = is_open ? LANE_IN_BATCH : LANE_CLOSED;
}

void plan_job_over(const struct job *job)
{
    if (job->kind == JOB_REMOTE) {
        struct route *route = job_item(job, 0)->route;
        route->running--;
        route->retrying -= job->has_retries;
        return;
    }
    if (job->cost_us == 0)
        return;
    /* One quick event does not clear a handler that has been slow. */
    int64_t cost_us = job->must_commit ? MAX(job->cost_us, PLAN_BATCH_US) : job->cost_us;
    const struct route *previous = NULL;
    for (guint i = 0; i < job->items->len; i++) {
        struct route *route = job_item(job, i)->route;
        if (route != previous)
            route->cost_us = MAX(cost_us, route->cost_us / 2);
        previous = route;
    }
}

void plan_drop_job(GPtrArray *jobs, guint index)
{
    struct job *job = g_ptr_array_steal_index(jobs, index);
    plan_job_over(job);
    job_free(job);
}
