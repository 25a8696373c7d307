/* Keeps the gauges that come from the database fresh, so that a scrape never waits for it. */
#pragma once

#include "config/config.h"

/* A background part. `halves` points to an unsigned set of enum half. While the database does not
 * answer, the gauges keep their values and walpost_sample_timestamp_seconds stands still. */
bool sampler_run(const struct config *config, void *halves, struct error *err);
