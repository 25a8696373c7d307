/* The password of a new PostgreSQL connection, where it is not a fixed one. Any thread may call it.
 */
#pragma once

#include "config/postgres.h"

/* Sets `password` to a new string from postgres.password_command or postgres.auth, or to NULL where
 * neither is set. `url` is the connection's, and may be NULL. It may block for some seconds. A
 * source that fails is an ERROR_TRANSIENT. */
MUST_CHECK bool login_postgres_password(const struct postgres_config *postgres, const char *url,
                                        char **password, struct error *err);
