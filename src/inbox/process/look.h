/* Takes the steps that the search asks for: it finds work in the database, and claims it. */
#pragma once

#include "inbox/process/claim.h"
#include "inbox/process/search.h"

/* Takes the step that is due. `claiming` comes with its inputs set and its results empty. */
MUST_CHECK bool look_for_work(struct search *search, struct claiming *claiming, struct error *err);
