/* `walpost init`: makes what is missing, and prints what it did. Safe to repeat. */
#pragma once

#include "setup/parts.h"

/* `adopt` takes over a slot that another tool made or has moved. */
MUST_CHECK bool init_run(const struct config *config, enum parts parts, bool adopt,
                         struct error *err);
