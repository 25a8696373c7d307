/* What the console last learned of one pipeline. Requests are answered from here, so their number
 * does not change the load on a database. Any thread may call these. */
#pragma once

#include "config/folder.h"
#include "ops/status.h"

#include <stdatomic.h>

struct overview {
    const struct folder_entry *entry;
    _Atomic int64_t viewed_ms; /* by clock_ms(); 0 until someone has looked */
    atomic_bool is_outdated;   /* an action has changed the pipeline */

    GMutex lock;                /* guards the rest */
    _Atomic int64_t sampled_us; /* 0 until the first sample, for which it may be read alone */
    int64_t checked_us;
    struct status *status;       /* this and `rates` are NULL where the last sample failed */
    double *rates;               /* as from rates_read() */
    GArray *problems, *findings; /* of struct problem: the sample's, and the doctor's */
    GArray *history;             /* of struct point */
    GString *short_history;      /* the same as JSON, for the list of all pipelines */
};

struct overview *overview_new(const struct folder_entry *entry);
/* Takes a struct overview, as an array's free function. */
void overview_free(void *pointer);

/* These take over `status`, `rates` and `findings`. */
void overview_set_sample(struct overview *overview, struct status *status, double *rates);
void overview_set_failure(struct overview *overview, const struct error *failure);
void overview_set_findings(struct overview *overview, GArray *findings);

/* Whether a page has shown it lately. */
bool overview_is_viewed(const struct overview *overview);
/* Whether the doctor should run now: seldom while all is well, and never for nobody to see. */
bool overview_needs_doctor(struct overview *overview);

/* Adds it as an object. `name` is as in base/json.h. */
void overview_put(GString *out, const char *name, struct overview *overview, bool in_detail);
/* Adds an object with only its name, its halves and the names of its handlers. */
void overview_put_outline(GString *out, struct overview *overview);
/* Adds the member "handlers", from the rows of inbox_handler_counts(), which may be NULL. */
void overview_put_handlers(GString *out, struct overview *overview, const PGresult *counts);
