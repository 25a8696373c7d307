/* Decides where and when to look for work. All that it remembers is a hint: losing it costs time,
 * never order or an event. No I/O, and the time is an argument.
 *
 * There are two ways to look. A *look* asks for the oldest rows and the retries that are due. Where
 * a hot or stuck key fills that view, a *walk* visits every lane, a stretch at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts with its first member set, and the rest 0. */
struct search {
    int64_t poll_interval_ms;

    int wanted;           /* rows to ask for; follows how many found room last time */
    int64_t floor;        /* fresh rows well below this number are not looked for */
    bool scans_all;       /* but the next look is from the first row */
    int64_t full_scan_ms; /* when a poll may ask for that again */
    int64_t look_ms;      /* when the next look is due */
    bool skips_retries;   /* the last look claimed retries, so the next is for fresh events */
    bool is_crowded;      /* the oldest rows hid others last time */

    bool owes_walk, is_walking;
    int64_t walk_from, walk_ms; /* the lane and the time of the next stretch */

    int64_t outcome_floor, outcome_scan_ms; /* the same two hints for walpost.inbox_outcome */

    bool any_claim; /* some process had one at the last look */
    bool is_quiet;  /* nothing was running or ready, and no retry is due within poll_interval */
};

/* There may be new rows. */
void search_wake(struct search *search);
/* The same, and now and then there may be one with an old number. */
void search_poll(struct search *search, int64_t now_ms);
/* There may be rows anywhere. */
void search_restart(struct search *search);
/* The lanes of a job whose first row had that number are free again. */
void search_lanes_freed(struct search *search, int64_t sequence);

/* When the next step is due; INT64_MAX where only one of the above will bring one. */
int64_t search_due_ms(const struct search *search);
/* Whether the steps so far have shown that there is nothing to do or to wait for. */
bool search_is_idle(const struct search *search);

/* How many rows to ask for, where there is room for `most`. */
int search_wanted(const struct search *search, int most);
/* The least row number that the next look needs to see. */
int64_t search_look_from(const struct search *search);

/* The least number that a look for outcomes needs to see, and what one that began then has found.
 */
int64_t search_outcomes_from(const struct search *search, int64_t now_ms);
void search_found_outcome(struct search *search, int64_t first, int64_t began_ms, int64_t now_ms);

/* What a look, or a stretch of the walk, came to. */
struct search_result {
    int64_t query_ms;       /* how long finding the lanes took */
    int rows, lanes, depth; /* what was claimed, and how deep it might go into a lane */
    int64_t first_sequence; /* the lowest number among those rows */
    bool took_retries;
    bool has_more; /* asking again at once would get another answer, whatever was claimed */

    /* Of a look. */
    bool is_crowded;
    bool any_claim;
    int64_t next_retry_ms; /* from now; negative where none is waiting */

    /* Of a stretch. */
    bool walk_goes_on;
    int64_t walk_from;
};

/* Says whether a stretch of the walk may follow at once. */
bool search_looked(struct search *search, const struct search_result *result, int64_t now_ms);

/* Says whether a stretch is due, and if so sets walk_from. */
bool search_start_stretch(struct search *search, int64_t now_ms);
void search_walked(struct search *search, const struct search_result *result, int64_t now_ms);
