/* Keeps the overviews current. Each database has one thread and one connection for all its
 * pipelines, so one that is away delays no other. One more thread runs the doctor. */
#pragma once

#include <glib.h>

/* `overviews` is an array of struct overview. Returns the threads, which end on a request to stop,
 * for the caller to join. */
GPtrArray *sampler_start(GPtrArray *overviews);
