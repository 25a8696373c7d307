/* What is wrong with a pipeline, as arrays of struct problem. */
#pragma once

#include "ops/doctor/findings.h"
#include "ops/status.h"

GArray *problems_new(void);
/* Those that a status shows. No I/O. */
GArray *problems_of_status(const struct status *status);
/* Runs `doctor`, and returns those that a status cannot show. */
GArray *problems_of_doctor(const struct config *config);
