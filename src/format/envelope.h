/* The envelope format: one JSON object with the event's identity and its payload's own text, as
 * the Spring outbox starter writes it. */
#pragma once

#include "format/format.h"

extern const struct format envelope_format;
