/* Shows what a configuration would do with the rows of its outbox. It only reads. */
#pragma once

#include "db/db.h"

/* Appends the record that the newest event would become, and the size of a backfill. The text
 * holds a payload, so it is for a person and not for the log. */
MUST_CHECK bool preview_append(GString *out, struct db *db, const struct config *config,
                               struct error *err);
