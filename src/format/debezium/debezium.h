/* The debezium format: the records of Debezium's outbox event router, byte for byte. */
#pragma once

#include "format/format.h"

extern const struct format debezium_format;
