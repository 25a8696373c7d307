/* A sink in front of another, which encodes each record as [registry] says. Where that takes a
 * request to the registry, the record and all after it wait in order, also through an outage. */
#pragma once

#include "publish/sink.h"

/* Takes `next` over, also when it fails. `listener` is the one that `next` has. */
struct sink *sink_open_registry(const struct config *config, struct sink *next,
                                struct sink_listener listener, struct error *err);
