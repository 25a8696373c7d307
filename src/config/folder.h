/* What -c names. In a folder, each NAME.ini is a pipeline, and common.ini is read before each. A
 * single file is one pipeline. The environment and --set apply to all of them. */
#pragma once

#include "config/config.h"

struct config_source {
    const char *path; /* a file, a folder or NULL */
    char *const *environment;
    char *const *assignments;
    const char *pipeline; /* the only one that is wanted, or NULL */
};

struct folder_entry {
    char *name;
    struct config *config; /* NULL where it has a mistake */
    struct error mistake;
    /* Another pipeline has the same database and slot name, so this one, which sets no option of
     * the relay, is only an inbox. */
    bool leaves_slot;
};

bool source_is_folder(const struct config_source *source);

/* Returns an array of struct folder_entry, in the order of their names. A mistake in a pipeline is
 * no failure of this call. Two pipelines that relay through one slot both count as a mistake. */
GPtrArray *folder_read(const struct config_source *source, struct error *err);

/* The one pipeline that the source names, for a command that takes no more. */
struct config *folder_read_one(const struct config_source *source, struct error *err);

/* A configuration with only what concerns a whole process, which is [http], [console] and [log],
 * from the folder's common.ini or from the single file. */
struct config *folder_read_common(const struct config_source *source, struct error *err);
