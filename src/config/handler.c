#include "config/handler.h"

static const struct option options[] = {
    {0},
};

const struct section handler_section = {"handler", "What runs on an inbox event.", options, NULL};
