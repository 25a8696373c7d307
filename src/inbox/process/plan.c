#include "inbox/process/plan.h"

/* How long a batch should take. Slower handlers get smaller batches, down to single events, which
 * also spreads them over the workers. */
enum {
    BATCH_US = 50000
};

static void add_item(struct job *job, const struct head *head, struct route *route)
{
    struct item item = {
        .lane = head->lane, .sequence = head->sequence, .attempts = head->attempts, .route = route};
    uuid_copy(item.token, head->token);
    g_array_append_val(job->items, item);
}

static struct job *add_job(struct plan *plan, bool remote)
{
    struct job *job = job_new(remote);
    g_ptr_array_add(plan->jobs, job);
    plan->free_workers -= !remote;
    return job;
}

/* The job that has room for an event of that cost, or NULL. */
static struct job *find_batch(struct plan *plan, int64_t cost_us)
{
    bool alone = cost_us >= BATCH_US;
    if (alone || !plan->batch || plan->batch->items->len == PLAN_MAX_BATCH ||
        plan->batch_us + cost_us > BATCH_US) {
        if (plan->lane_state != LANE_NEW || plan->free_workers == 0)
            return NULL;
        if (alone)
            return add_job(plan, false);
        plan->batch = add_job(plan, false);
        plan->batch_us = 0;
    }
    plan->batch_us += cost_us;
    return plan->batch;
}

/* Gives its fate to an event that no handler is to run on. */
static void decide_at_once(const struct inbox_config *config, const struct head *head,
                           struct item *item)
{
    if (item->route->handler) {
        item_decide(item, FATE_PARKED, NULL);
    } else if (config->on_unhandled == ON_UNHANDLED_SKIP) {
        item_decide(item, FATE_DONE, NULL);
    } else {
        g_autofree char *why = g_strdup_printf("no handler matches type \"%s\"", head->type);
        item_decide(item, FATE_PARKED, why);
    }
}

/* Returns the job that took the row, or NULL. */
static struct job *place(struct plan *plan, const struct head *head, struct route *route)
{
    const struct inbox_config *config = &plan->routes->config->inbox;
    bool runs = route->handler && !(head->run_alone && head->attempts >= config->max_attempts);
    struct job *job = NULL;
    if (!runs) {
        job = find_batch(plan, 0);
    } else if (!route->concurrency) {
        job = find_batch(plan, head->run_alone || route->cost_us < 0 ? BATCH_US : route->cost_us);
    } else if (plan->lane_state == LANE_NEW && route->running < route->concurrency) {
        job = add_job(plan, true);
        route->running++;
    }
    if (!job)
        return NULL;
    add_item(job, head, route);
    job->lane_count += plan->lane_state == LANE_NEW;
    if (!runs)
        decide_at_once(config, head, job_item(job, job->items->len - 1));
    return job;
}

void plan_offer(struct plan *plan, const struct head *head)
{
    if (plan->lane_state == LANE_NONE || head->lane != plan->lane) {
        plan->lane = head->lane;
        plan->lane_state = LANE_NEW;
    }
    if (plan->lane_state == LANE_CLOSED)
        return;
    struct route *route = routes_find(plan->routes, head->type, &plan->met_new_type);
    if (!route)
        return;
    struct job *job = !head->failed_before || head->is_due ? place(plan, head, route) : NULL;
    plan->lane_state = job && job == plan->batch ? LANE_IN_BATCH : LANE_CLOSED;
}

void plan_learn(const struct job *job)
{
    if (job->remote || job->cost_us == 0)
        return;
    /* One quick event does not clear a handler that has been slow. */
    const struct route *previous = NULL;
    for (guint i = 0; i < job->items->len; i++) {
        struct route *route = job_item(job, i)->route;
        if (route != previous)
            route->cost_us = MAX(job->cost_us, route->cost_us / 2);
        previous = route;
    }
}
