/* `walpost drop`: removes the slots and the publication that walpost made, and prints what it did.
 */
#pragma once

#include "config/config.h"

/* Unless `force`, it fails with ERROR_OPERATOR where it cannot show that all is published. */
MUST_CHECK bool drop_run(const struct config *config, bool force, struct error *err);
