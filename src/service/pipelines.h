/* `walpost run`: every pipeline of a file or a folder, in one process. */
#pragma once

#include "config/folder.h"

/* Runs until SIGTERM or SIGINT, and reads the source again on SIGHUP. In a folder, a pipeline that
 * fails is tried again while the others go on. The pipeline of a single file fails this call. */
MUST_CHECK bool pipelines_run(const struct config_source *source, struct error *err);
