/* Runs a command for each pipeline of a folder. One that fails does not keep the others from it. */
#pragma once

#include "config/folder.h"

struct each {
    /* Runs as that pipeline, so its log lines name it. It may add to `output`. */
    bool (*run)(const struct config *config, GString *output, struct error *err);
    /* These may be NULL. They are called in the order of the names. `failure` is NULL after a
     * success, and is logged where there is no `after`. */
    void (*before)(const char *name);
    void (*after)(void *context, const char *name, const GString *output,
                  const struct error *failure);
    void *context;
    guint at_once; /* how many may run side by side; 0 is 1 */
};

/* Prints the heading of a pipeline's output. */
void each_print_name(const char *name);

/* Fails if any pipeline did, with the greatest of their exit codes. */
MUST_CHECK bool each_pipeline(const struct config_source *source, struct each each,
                              struct error *err);
