/* What the doctor's checks have found, printed as it comes. One thread at a time. */
#pragma once

#include "base/error.h"

#include <stdio.h>

enum finding {
    FINDING_OK,
    FINDING_WARNING, /* events flow, but something is at risk */
    FINDING_FAILURE,
    FINDING_KINDS,
};

struct problem {
    enum finding kind;
    const char *check; /* a literal */
    struct error what;
};

struct findings {
    FILE *out;
    int counts[FINDING_KINDS];
    GArray *problems; /* of struct problem; where it is set, they go there and nothing is printed */
};

void findings_ok(struct findings *findings, const char *check, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* The error's hint is the fix. What a person can type stands in `backquotes`. */
void findings_add(struct findings *findings, enum finding kind, const char *check,
                  const struct error *problem);
/* Reports `fine` if the check `passed`, else the problem as a failure. Returns `passed`. */
bool findings_judge(struct findings *findings, const char *check, bool passed,
                    const struct error *problem, const char *fine);
