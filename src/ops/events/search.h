/* A page of the chosen events, which is quick on tables of any size. */
#pragma once

#include "ops/events/events.h"
#include "ops/notes.h"
#include "ops/page.h"

struct search {
    struct page page;
    bool is_thorough; /* it reads whole tables where no index serves, up to the time limit */
    bool hides_errors;
    GArray *notes; /* gets what was left out */
};

enum {
    SEARCH_JSON,
    SEARCH_CURSOR,
    SEARCH_AT,
    SEARCH_IS_CUT,
};

/* Returns rows for page_put(), for a choice that `is_paged`. Each event has ref, id, event_id,
 * name, source, side, table, state, handler, topic, type, key, time, due_at, attempts, error and
 * can_cancel. */
PGresult *events_search(struct events *events, const struct search *search, struct error *err);
