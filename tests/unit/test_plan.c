#include "inbox/process/plan.h"
#include "samples.h"

static const struct handler_config handler = {.name = "any"};
static const uuid_t token;

static struct route sql_route(int64_t cost_us)
{
    return (struct route){.handler = &handler, .retries = {3}, .cost_us = cost_us};
}

static struct route remote_route(int concurrency)
{
    return (struct route){
        .handler = &handler, .retries = {3}, .is_remote = true, .throttle = {concurrency}};
}

static GPtrArray *new_jobs(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)job_free);
}

static struct plan new_plan(int workers, GPtrArray *jobs)
{
    return (struct plan){1000, workers, retry_share(workers), true, false, jobs};
}

static void offer(struct plan *plan, struct head head)
{
    head.token = token;
    head.type = "Type";
    plan_offer(plan, &head);
}

static guint size_of(const GPtrArray *jobs, guint index)
{
    return ((const struct job *)jobs->pdata[index])->items->len;
}

static void test_a_handlers_cost_sizes_its_batches(void **state G_GNUC_UNUSED)
{
    const int64_t sizes[][2] = {
        {-1, 1}, {1, PLAN_MAX_BATCH}, {PLAN_BATCH_US / 10, 10}, {PLAN_BATCH_US, 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autoptr(GPtrArray) jobs = new_jobs();
        struct plan plan = new_plan(2, jobs);
        struct route route = sql_route(sizes[i][0]);
        for (int lane = 0; lane < 3000; lane++)
            offer(&plan, (struct head){lane, .route = &route});
        assert_int_equal(jobs->len, 2);
        assert_int_equal(size_of(jobs, 1), sizes[i][1]);
    }
}

static void test_retries_leave_a_worker_and_some_calls_to_fresh_events(void **state G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) jobs = new_jobs();
    struct plan plan = new_plan(4, jobs);
    struct route routes[] = {sql_route(PLAN_BATCH_US), remote_route(8)};
    for (int lane = 0; lane < 100; lane++)
        offer(&plan,
              (struct head){lane, .route = &routes[lane % 2], .is_retry = true, .is_due = true});
    assert_int_equal(jobs->len, 3 + 6);
    for (int lane = 100; lane < 200; lane++)
        offer(&plan, (struct head){lane, .route = &routes[lane % 2]});
    assert_int_equal(jobs->len, 4 + 8);
    for (guint i = 0; i < jobs->len; i++)
        plan_job_over(jobs->pdata[i]);
    assert_int_equal(route_room(&routes[1], true, 0), 6);
}

static void test_some_events_get_their_fate_without_a_handler(void **state G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) jobs = new_jobs();
    struct plan plan = new_plan(1, jobs);
    struct route none = {0};
    struct route route = sql_route(1);
    offer(&plan, (struct head){1, .route = &none});
    offer(&plan, (struct head){1, .attempts = 3, .route = &route, .run_alone = true});
    plan.parks_unhandled = true;
    offer(&plan, (struct head){1, .route = &none});
    assert_int_equal(job_item(jobs->pdata[0], 0)->fate, FATE_SKIPPED);
    assert_int_equal(job_item(jobs->pdata[0], 1)->fate, FATE_PARKED);
    assert_string_equal(job_item(jobs->pdata[0], 2)->error, "no handler matches type \"Type\"");
}

enum {
    LANES = 30,
    DEPTH = 6
};

static void assert_fronts_in_one_job_each(const GPtrArray *jobs)
{
    int64_t taken[LANES] = {0};
    const struct job *owners[LANES] = {0};
    for (guint i = 0; i < jobs->len; i++) {
        const struct job *job = jobs->pdata[i];
        for (guint n = 0; n < job->items->len; n++) {
            const struct item *item = job_item(job, n);
            assert_int_equal(item->sequence, taken[item->lane]++);
            assert_true(!owners[item->lane] || owners[item->lane] == job);
            assert_false(item->route->is_paused || item->route->is_elsewhere);
            assert_int_equal(job->kind, item->route->is_remote ? JOB_REMOTE : JOB_BATCH);
            owners[item->lane] = job;
        }
    }
}

static void test_a_lane_is_taken_from_its_front_and_no_limit_is_passed(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < 500; round++) {
        struct route routes[] = {sql_route(g_rand_int_range(random, 1, 20000)),
                                 sql_route(1),
                                 remote_route(3),
                                 sql_route(1),
                                 {.is_elsewhere = true}};
        routes[1].has_rate = true;
        routes[1].allowance = 4;
        routes[3].is_paused = true;
        g_autoptr(GPtrArray) jobs = new_jobs();
        int workers = g_rand_int_range(random, 0, 5);
        struct plan plan = new_plan(workers, jobs);
        for (int n = 0; n < LANES * DEPTH; n++) {
            int choice =
                g_rand_boolean(random) ? 0 : g_rand_int_range(random, 0, G_N_ELEMENTS(routes));
            offer(&plan, (struct head){n / DEPTH, n % DEPTH, .route = &routes[choice],
                                       .run_alone = g_rand_int_range(random, 0, 20) == 0,
                                       .is_retry = g_rand_int_range(random, 0, 5) == 0,
                                       .is_due = g_rand_boolean(random)});
        }
        assert_fronts_in_one_job_each(jobs);
        assert_in_range(routes[1].allowance, 0, 4);
        assert_in_range(routes[2].running, 0, 3);
        assert_in_range(jobs->len - (guint)routes[2].running, 0, workers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_handlers_cost_sizes_its_batches),
        cmocka_unit_test(test_retries_leave_a_worker_and_some_calls_to_fresh_events),
        cmocka_unit_test(test_some_events_get_their_fate_without_a_handler),
        cmocka_unit_test(test_a_lane_is_taken_from_its_front_and_no_limit_is_passed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
