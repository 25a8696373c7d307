/* Reads rows from a database whose encoding lets it hold bytes that are no characters, such as
 * SQL_ASCII or WIN1252. One thread at a time. */
#pragma once

#include "db/db.h"
#include "replication/charset.h"

struct encoding {
    struct charset charset;
    GString *text;
    GArray *row;
};

/* Sets `*encoding` to NULL where the server can convert every row to UTF-8 itself. */
MUST_CHECK bool encoding_load(struct db *db, struct encoding **encoding, struct error *err);
void encoding_free(struct encoding *encoding);

/* These take a NULL `encoding` too. */

/* Makes the server leave text unconverted on `db`, which is not pooled. */
MUST_CHECK bool encoding_attach(const struct encoding *encoding, struct db *db, struct error *err);

/* Points `*row` at its values in UTF-8, which last until the next call. Returns the index of the
 * first that held a byte which is no character, or -1. */
int encoding_convert(struct encoding *encoding, const struct slice **row, size_t count);

/* Says why an event with such a byte in `column` cannot be published. */
void encoding_explain(const struct encoding *encoding, const char *column, struct error *err);

static inline const struct charset *encoding_charset(const struct encoding *encoding)
{
    return encoding ? &encoding->charset : NULL;
}
