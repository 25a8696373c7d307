#include "inbox/process/search.h"

#include "inbox/process/plan.h"

enum {
    /* Rows do not commit in the order of their numbers, so a look starts this far back. Going
     * further would wade through the index entries of processed rows, which stay until a vacuum. */
    FLOOR_SLACK = 20000,
    /* A scan from the first row is slow for that reason, so wait 50 times its duration before the
     * next one. */
    FULL_SCAN_PAUSE_FACTOR = 50,
    LONGEST_FULL_SCAN_PAUSE_MS = 60000,
    /* After a stretch of the walk that found nothing, wait 4 times its duration. */
    WALK_PAUSE_FACTOR = 4,
    QUICK_SCAN_MS = 2,
    LEAST_WANTED = 32,
    MOST_WANTED = 4 * PLAN_MAX_BATCH,
};

void search_wake(struct search *search)
{
    search->look_ms = 0;
    search->owes_walk = true;
}

void search_poll(struct search *search, int64_t now_ms)
{
    search->scans_all |= now_ms >= search->full_scan_ms;
    search_wake(search);
}

void search_restart(struct search *search)
{
    search->floor = 0;
    search_wake(search);
}

void search_lanes_freed(struct search *search, int64_t sequence)
{
    search->floor = MIN(search->floor, sequence);
    search_wake(search);
}

static bool must_walk(const struct search *search)
{
    return search->is_walking || (search->is_crowded && search->owes_walk);
}

int64_t search_due_ms(const struct search *search)
{
    return must_walk(search) ? MIN(search->look_ms, search->walk_ms) : search->look_ms;
}

bool search_is_idle(const struct search *search)
{
    return search->is_quiet && search->look_ms > 0 && !must_walk(search);
}

int search_wanted(const struct search *search, int most)
{
    return MAX(MIN(search->wanted, most), LEAST_WANTED);
}

int64_t search_look_from(const struct search *search)
{
    return search->floor && !search->scans_all ? search->floor - FLOOR_SLACK : INT64_MIN;
}

int64_t search_outcomes_from(const struct search *search, int64_t now_ms)
{
    return now_ms < search->outcome_scan_ms ? search->outcome_floor : 0;
}

void search_found_outcome(struct search *search, int64_t first, int64_t began_ms, int64_t now_ms)
{
    int64_t took_ms = now_ms - began_ms;
    if (began_ms >= search->outcome_scan_ms && took_ms > QUICK_SCAN_MS)
        search->outcome_scan_ms =
            now_ms + MIN(FULL_SCAN_PAUSE_FACTOR * took_ms, LONGEST_FULL_SCAN_PAUSE_MS);
    if (first)
        search->outcome_floor = first;
}

static void adapt_wanted(struct search *search, const struct search_result *result)
{
    if (result->rows == 0)
        return;
    int used = MAX(result->lanes, result->rows / result->depth);
    search->wanted = CLAMP(2 * used, search->wanted / 2, MOST_WANTED);
}

static void move_floor(struct search *search, const struct search_result *result, int64_t now_ms)
{
    if (search->scans_all) {
        search->full_scan_ms =
            now_ms + MIN(FULL_SCAN_PAUSE_FACTOR * result->query_ms, LONGEST_FULL_SCAN_PAUSE_MS);
        /* A scan that did not see everything may have left rows below the floor. */
        if (result->has_more || result->is_crowded)
            search->floor = 0;
    }
    search->scans_all = false;
    if (result->rows > 0)
        search->floor = result->first_sequence;
}

bool search_looked(struct search *search, const struct search_result *result, int64_t now_ms)
{
    adapt_wanted(search, result);
    move_floor(search, result, now_ms);
    search->is_crowded = result->is_crowded;
    search->is_walking &= result->is_crowded;
    search->any_claim = result->any_claim;
    bool retry_is_near =
        result->next_retry_ms >= 0 && result->next_retry_ms <= search->poll_interval_ms;
    search->is_quiet = result->rows == 0 && !result->any_claim && !retry_is_near;

    /* Retries and fresh events take turns, so that a mass of failing keys gets half of the looks.
     */
    bool skipped_retries = search->skips_retries;
    search->skips_retries = result->took_retries;
    if (skipped_retries || result->has_more || (result->rows > 0 && result->is_crowded))
        search->look_ms = 0;
    else
        search->look_ms = result->next_retry_ms < 0 ? INT64_MAX : now_ms + result->next_retry_ms;
    return result->rows == 0 && !result->has_more;
}

bool search_start_stretch(struct search *search, int64_t now_ms)
{
    if (!must_walk(search) || now_ms < search->walk_ms)
        return false;
    if (!search->is_walking) {
        search->owes_walk = false;
        search->walk_from = INT64_MIN;
    }
    return true;
}

void search_walked(struct search *search, const struct search_result *result, int64_t now_ms)
{
    adapt_wanted(search, result);
    bool found_something = result->rows > 0 || result->has_more;
    search->is_walking = result->walk_goes_on;
    search->walk_from = result->walk_from;
    search->owes_walk |= found_something;
    search->walk_ms = found_something ? 0 : now_ms + WALK_PAUSE_FACTOR * (result->query_ms + 1);
}
