/* What a search has left out, to be told beside its results. No I/O. */
#pragma once

#include <glib.h>

struct note {
    char *text;
    char *statement; /* makes the index that the search lacked; NULL where none would help */
};

/* A new array of struct note. */
GArray *notes_new(void);
/* Passes over a note that is there already, and over all after the twentieth. */
void notes_add(GArray *notes, const char *statement, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Adds the member "notes" to an open JSON object. */
void notes_put(GString *out, const GArray *notes);
