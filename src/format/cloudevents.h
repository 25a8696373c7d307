/* CloudEvents 1.0 over Kafka. It writes binary mode, and reads binary and structured mode. */
#pragma once

#include "format/format.h"

extern const struct format cloudevents_format;
