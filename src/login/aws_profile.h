/* AWS's variables and shared files. Any thread may call these. */
#pragma once

#include "base/error.h"

/* NULL where the variable is unset or empty. */
const char *aws_variable(const char *name);

/* A new table of the settings of the profile in AWS_PROFILE, or of the default one, from the shared
 * config and credentials files. It is empty where they have none. */
GHashTable *aws_profile_read(void);

/* A new string: `configured` where that is not NULL, else the region in the name `host`, else that
 * of the variables or the profile. Fails with an ERROR_CONFIG that names `option`. */
char *aws_region(const char *configured, const char *host, const char *option, struct error *err);
