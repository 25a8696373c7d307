/* Events a second, from running totals in the database. One thread at a time. */
#pragma once

#include "ops/status.h"

/* The places in an array of totals or rates. Each handler has two more, in the configuration's
 * order. NAN is unknown. */
enum {
    RATE_PUBLISHED,
    RATE_RECEIVED,
    RATE_FIRST_HANDLER,
};
#define RATE_DONE(handler) (RATE_FIRST_HANDLER + 2 * (size_t)(handler))
#define RATE_FAILED(handler) (RATE_DONE(handler) + 1)

/* Returns a new array of the rates over the last ten seconds or so. `readings` keeps the totals
 * between calls; its items are freed with g_free(). */
double *rates_read(struct db *db, const struct status *status, GQueue *readings, struct error *err);
