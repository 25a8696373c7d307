/* [handler NAME] */
#pragma once

#include "config/option.h"

struct handler_config {
    char *name;
};

extern const struct section handler_section;
