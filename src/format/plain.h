/* The plain format: the payload untouched, with the event's identity in headers. */
#pragma once

#include "format/format.h"

extern const struct format plain_format;

/* Whether the format writes a header of that name itself. An extra header never replaces one of
 * those: with another event's id, an inbox would drop the event as a repeat. */
bool plain_owns_header(struct slice name);
