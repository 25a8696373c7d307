#include "config/debezium.h"

static const struct option options[] = {
    {0},
};

const struct section debezium_section = {"debezium", "The debezium format.", options, NULL};
