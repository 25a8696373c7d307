#include "config/observe.h"

static const struct option http_options[] = {
    {0},
};

const struct section http_section = {"http", "Metrics and probes.", http_options, NULL};

static const struct option log_options[] = {
    {"level", OPTION_CHOICE, offsetof(struct log_config, level), "info",
     "The least level that is logged.", .choices = "debug|info|warning|error"},
    {"format", OPTION_CHOICE, offsetof(struct log_config, format), "text", "One line a message.",
     .choices = "text|json"},
    {0},
};

const struct section log_section = {"log", "The log, on standard error.", log_options, NULL};
