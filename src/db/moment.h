/* A time that a user gave to a flag such as --since. */
#pragma once

#include "db/db.h"

#define MOMENT_HELP "a time such as 2026-03-04T09:00Z (UTC if it has no zone), or 2h for 2 h ago"

/* Returns it as a new timestamptz literal that reads the same under any session's settings. Fails
 * with an ERROR_CONFIG that names `flag`. Call it outside a transaction. */
char *moment_parse(struct db *db, const char *flag, const char *text, struct error *err);
