/* References in option values, which keep secrets out of the configuration file. */
#pragma once

#include "base/error.h"

/* A copy of `value` with each ${env:NAME} replaced. One that leads nowhere is an ERROR_CONFIG. */
char *substitute_references(const char *value, struct error *err);
