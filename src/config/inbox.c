#include "config/inbox.h"

static const struct option options[] = {
    {"table", OPTION_TEXT, offsetof(struct inbox_config, table), "public.inbox", "As in SQL."},
    {0},
};

const struct section inbox_section = {"inbox", "The consumer and the processor.", options, NULL};
