/* Turns the references in a connector's values into walpost's. Kafka's providers for variables,
 * files and folders have an equal. Any other reference becomes an environment variable, with a note
 * that says what to put in it. */
#pragma once

#include "import/draft.h"

/* With `use_defaults`, ${NAME:-text} becomes that text unless the variable is set now. */
const char *references_translate(struct draft *draft, const char *key, const char *value,
                                 bool use_defaults);
