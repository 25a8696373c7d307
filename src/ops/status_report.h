/* The status as a screen and as JSON. No I/O. Either side may be NULL. */
#pragma once

#include "ops/status.h"

void status_append_text(GString *out, const struct relay_status *relay,
                        const struct inbox_status *inbox);
void status_append_json(GString *out, const struct relay_status *relay,
                        const struct inbox_status *inbox);
