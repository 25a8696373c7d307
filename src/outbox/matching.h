/* Finds the tables that outbox.table names or matches in the catalogue. For src/outbox alone. */
#pragma once

#include "db/db.h"
#include "outbox/patterns.h"

struct match {
    char *name;            /* as table.sql_name */
    Oid oid;               /* 0 where a named table does not exist */
    bool is_named;         /* outright, and not only by a glob */
    char *untrusted_owner; /* NULL where it is trusted, as a named table always is */
};

struct matching {
    bool is_many;
    char *recorded;     /* what the relay has recorded as its outbox, or NULL */
    char *init_role;    /* likewise, the role that ran `init` */
    GPtrArray *matches; /* of struct match: the named tables in their order, then the others */
    GHashTable *by_name;
};

struct matching *matching_find(struct db *db, const struct config *config, struct error *err);
void matching_free(struct matching *matching);
GUARD_DEFINE(matching, matching_free)

char *matching_fingerprint(const struct matching *matching);
