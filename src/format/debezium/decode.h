/* Reads a record of Debezium's outbox event router back into its event. */
#pragma once

#include "format/format.h"

/* As format.decode. An envelope's other members join the headers. */
bool debezium_decode(const struct config *config, const struct record *record, struct received *out,
                     struct arena *arena, struct error *err);
