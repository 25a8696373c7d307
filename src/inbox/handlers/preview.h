/* Shows the message that a remote handler would send for an event. It contacts no receiver. */
#pragma once

#include "config/config.h"

/* A made-up event. All but the payload may be NULL. */
struct sample_event {
    char *payload, *type, *key, *topic, *source;
    char **headers; /* each NAME=VALUE */
};

/* Both append to `out`. An event that yields no message is an ERROR_FAILED. */

/* Needs no database. */
MUST_CHECK bool preview_sample(const struct config *config, const struct handler_config *handler,
                               const struct sample_event *sample, GString *out, struct error *err);
/* Takes the inbox's event with that token or id, or with a NULL `id` the handler's newest. */
MUST_CHECK bool preview_stored(const struct config *config, const struct handler_config *handler,
                               const char *id, GString *out, struct error *err);
