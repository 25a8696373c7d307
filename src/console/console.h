/* The web console: pages and a JSON API over the pipelines of a file or a folder. All its threads
 * work for the process's pipeline, apart from a replay's, which can be stopped alone. */
#pragma once

#include "config/folder.h"

/* Prints the link, and serves until SIGTERM or SIGINT. */
MUST_CHECK bool console_run(const struct config_source *source, struct error *err);

/* The rest is for the files of this folder. */

struct console {
    const struct config *config; /* [console] and [log] */
    GPtrArray *entries;          /* of struct folder_entry */
    GPtrArray *overviews;        /* of struct overview, one for each entry */
    struct replays *replays;
};
