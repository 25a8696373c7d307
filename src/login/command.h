/* Runs a user's command that prints a secret. Any thread may call it. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>

/* Runs it in the shell for LOGIN_TIMEOUT_MS at most, or until `*cancel`, which may be NULL, is
 * true. Returns its output without the blanks around it, for the caller to free. Fails with an
 * ERROR_TRANSIENT that quotes neither the command nor anything that it printed. */
char *command_output(const char *command, const atomic_bool *cancel, struct error *err);
