/* Matches the columns of a logged row with the table's. The two differ where the table was altered
 * between the insert and now. */
#pragma once

#include "replication/decoder.h"

/* Sets `places[i]` to the table's index for `names[i]`, or to -1. An unknown name that stands where
 * an absent one belongs is that column under another name. Returns the name of a required column
 * that is absent all the same, or NULL. */
const char *column_map(const struct decoder_table *table, const struct slice *names, size_t count,
                       int *places);
