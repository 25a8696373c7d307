/* Rewrites Debezium's regular expressions for table names as globs with * and ?. No I/O. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Appends the globs for a comma-separated list of expressions to `globs`, which frees its strings.
 * Alternatives are written out, and a dot stays a dot. A glob cannot say "only digits", so such a
 * part becomes a wildcard and clears `*is_exact`. Returns false for an expression that is
 * malformed, too long or uses what has no likeness in a glob, such as a look-ahead. */
bool globs_from_regexes(const char *list, GPtrArray *globs, bool *is_exact);
