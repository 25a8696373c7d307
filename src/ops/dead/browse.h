/* Chosen dead letters a page at a time, and in groups by their cause. With `hides_errors`, nothing
 * here tells or depends on a letter's reason. */
#pragma once

#include "ops/dead/letters.h"
#include "ops/page.h"

/* These two narrow the choice of letters_choose(). `refs` is NULL-terminated. */
void letters_narrow_to_refs(struct letters *letters, char *const *refs);
void letters_narrow_to_group(struct letters *letters, const char *group, bool hides_errors);

/* These add members to an open JSON object. */

/* "letters", newest first, and "next". */
MUST_CHECK bool letters_put_page(struct letters *letters, const struct page *page,
                                 bool hides_errors, GString *out, struct error *err);
/* "groups", largest first, "total" and "complete". Only the newest letters of many are grouped. */
MUST_CHECK bool letters_put_groups(struct letters *letters, bool hides_errors, GString *out,
                                   struct error *err);
/* "count", and "before": a time that is after the death of all that were counted. */
MUST_CHECK bool letters_put_count(struct letters *letters, GString *out, struct error *err);

/* Keeps the choice to the letters that it has now, as page_confirm() does. */
MUST_CHECK bool letters_confirm(struct letters *letters, int64_t most, struct error *err);
