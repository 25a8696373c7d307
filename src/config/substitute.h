/* References in option values, which keep secrets out of the configuration file:
 *
 *   ${env:NAME}              an environment variable
 *   ${file:PATH:KEY}         a key of a Java properties file, as in Kafka Connect
 *   ${file:PATH}             a whole file, without the blanks around it
 *   ${jaas:OPTION:env:NAME}  an option of the JAAS entry that one of the above holds */
#pragma once

#include "base/error.h"

/* A copy of `value` with each reference replaced. One that leads nowhere is an ERROR_CONFIG. */
char *substitute_references(const char *value, struct error *err);
