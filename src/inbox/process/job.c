#include "inbox/process/job.h"

#include "base/backoff.h"

static void item_clear(void *item)
{
    g_free(((struct item *)item)->error);
}

struct job *job_new(enum job_kind kind)
{
    struct job *job = g_new0(struct job, 1);
    uuid_t claim;
    uuid_generate_random(claim);
    uuid_unparse_lower(claim, job->claim);
    job->kind = kind;
    job->items = g_array_new(FALSE, FALSE, sizeof(struct item));
    g_array_set_clear_func(job->items, item_clear);
    return job;
}

void job_free(struct job *job)
{
    arena_free(&job->texts);
    g_array_unref(job->items);
    g_free(job);
}

void item_decide(struct item *item, enum fate fate, const char *why)
{
    g_free(item->error);
    item->fate = fate;
    item->sqlstate[0] = '\0';
    item->error = why ? g_utf8_substring(why, 0, MIN(g_utf8_strlen(why, -1), 2000)) : NULL;
}

void item_fail(struct item *item, const char *why, int64_t least_delay_ms)
{
    const struct retries *retries = &item->route->retries;
    struct backoff policy = {retries->delay_ms, retries->max_delay_ms};
    int64_t failures = item->attempts + 1;
    int64_t delay_ms = backoff_delay_ms(policy, failures, g_random_double());
    item_decide(item, failures < retries->max_attempts ? FATE_RETRY : FATE_DEAD, why);
    item->delay_ms = MAX(delay_ms, least_delay_ms);
}

void job_judge_delivery(struct job *job)
{
    struct item *item = job_item(job, 0);
    const struct verdict *verdict = &job->delivery.verdict;
    job->cost_us = job->delivery.duration_us;
    if (verdict->outcome == OUTCOME_DONE) {
        item_decide(item, FATE_DONE, NULL);
        return;
    }
    g_autofree char *why =
        *verdict->why.hint ? g_strdup_printf("%s (hint: %s)", verdict->why.text, verdict->why.hint)
                           : g_strdup(verdict->why.text);
    if (verdict->outcome == OUTCOME_DEAD) {
        item_decide(item, FATE_DEAD, why);
    } else if (verdict->receiver == RECEIVER_BUSY &&
               job->throttled_ms < item->route->handler->retry_after_limit_ms) {
        item_decide(item, FATE_THROTTLED, why);
        item->delay_ms = MAX(verdict->retry_after_ms, item->route->throttle.first_probe_ms);
    } else {
        item_fail(item, why, verdict->retry_after_ms);
    }
}
