/* What the routes of events and of dead letters share. Each call fails with ERROR_CONFIG. */
#pragma once

#include "console/route.h"
#include "ops/filter.h"
#include "ops/page.h"

enum {
    ACTION_TIMEOUT_MS = 20000
};

/* The request owns what these point to. */
MUST_CHECK bool request_filter(const struct request *request, struct event_filter *filter,
                               struct error *err);
MUST_CHECK bool request_page(const struct request *request, struct page *page, struct error *err);

/* The number that a person has confirmed, which every action on events needs. */
MUST_CHECK bool request_count(const struct request *request, int64_t *count, struct error *err);
