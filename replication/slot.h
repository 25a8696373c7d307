/* Logical replication slots: the commands that make and read them, for PostgreSQL 13 and later.
 * The caller runs them, and so decides how long to wait. */
#pragma once

#include "replication/lsn.h"

#include <libpq-fe.h>

struct slot {
    bool exists;
    char plugin[64];   /* empty for a physical slot */
    char database[64]; /* the same */
    int holder;        /* the process that uses it, or 0 */
    bool invalidated;  /* the server has removed WAL or catalogue rows that it needs */
    bool failover;
    lsn_t restart_lsn;   /* the oldest WAL that it holds */
    lsn_t confirmed_lsn; /* 0 while it is being made */
};

/* A query whose parameter is the slot's name, and what its result says. */
extern const char slot_query[];
struct slot slot_of(const PGresult *result);

/* New strings, for a replication connection. */

/* Waits for open transactions. The result's columns are the name, the first LSN, a snapshot of the
 * database at that LSN, and the plugin. The snapshot ends with the connection's next command. From
 * PostgreSQL 17 on it is a failover slot. */
char *slot_create_command(const char *name, const char *plugin, int server_version);
/* A `start` below the slot's confirmed position is moved up to it, with no error. */
char *slot_start_command(const char *name, lsn_t start, char *const *options);

/* Whether pg_replication_slot_advance() leaves a slot fit to decode from. Before the minor releases
 * of May 2025 it could move catalog_xmin too far, so that VACUUM removed catalogue rows which
 * decoding still needed. */
bool slot_advances_safely(int server_version);
