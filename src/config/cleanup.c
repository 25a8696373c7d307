#include "config/cleanup.h"

static const struct option options[] = {
    {0},
};

const struct section cleanup_section = {"cleanup", "Retention.", options, NULL};
