/* How db_open() reaches the server. */
#pragma once

#include "db/db.h"

/* Connects with the secrets as their files hold them now. As with libpq, the caller checks the
 * result's status. It is NULL where no password could be had, or a file has been changed to
 * something unusable. */
PGconn *connect_by_route(const struct config *config, enum db_route route, struct error *err);

/* A hint for a failed connection. libpq gives no SQLSTATE for one, only its message. */
const char *connect_advice(const char *refusal);
