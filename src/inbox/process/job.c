#include "inbox/process/job.h"

#include "base/backoff.h"

static void item_clear(void *item)
{
    g_free(((struct item *)item)->error);
}

struct job *job_new(bool remote)
{
    struct job *job = g_new0(struct job, 1);
    uuid_t claim;
    uuid_generate_random(claim);
    uuid_unparse_lower(claim, job->claim);
    job->remote = remote;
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
    item->error = why ? g_utf8_substring(why, 0, MIN(g_utf8_strlen(why, -1), 2000)) : NULL;
}

void item_fail(struct item *item, const struct inbox_config *config, const char *why,
               int64_t least_delay_ms)
{
    struct backoff policy = {config->retry_delay_ms, config->retry_max_delay_ms};
    int64_t failures = item->attempts + 1;
    int64_t delay_ms = backoff_delay_ms(policy, failures, g_random_double());
    item_decide(item, failures < config->max_attempts ? FATE_RETRY : FATE_DEAD, why);
    item->delay_ms = MAX(delay_ms, least_delay_ms);
}
