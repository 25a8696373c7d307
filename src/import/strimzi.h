/* Strimzi's Kubernetes resources, in YAML: a KafkaConnector is the connector, and a KafkaConnect is
 * its worker. One text may hold both, among other resources. No I/O. */
#pragma once

#include "import/connect_file.h"

MUST_CHECK bool strimzi_read(const char *text, struct connect_file *file, struct error *err);
