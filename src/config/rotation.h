/* Values that come from files, such as a password or a certificate, change while walpost runs. A
 * struct config keeps those that it was loaded with, and these calls give the current ones. They
 * cover _file twins, ${file:...} references, and the files that Kafka's ssl.*.location name. Any
 * thread may call them. */
#pragma once

#include "config/config.h"

/* Starts at 0 and rises whenever a file of that section, such as "kafka" or "handler mail", has
 * changed. It looks at the files at most once a second, so it can be called for every event. A file
 * that is missing or empty, as during its replacement, is logged and counts as unchanged. */
int64_t config_revision(const struct config *config, const char *section);

/* A new configuration with the values that config_revision() last saw. It fails with ERROR_CONFIG
 * where they are invalid. Go on asking the original for revisions. */
struct config *config_reread(const struct config *config, struct error *err);

/* For config.c. `settings` must outlive the result. */
struct rotation *rotation_new(const GPtrArray *settings);
void rotation_free(struct rotation *rotation);
