/* The outboxes that outbox.table stands for at one moment. It never changes once loaded, so threads
 * may share it; to see new or altered tables, load it again. */
#pragma once

#include "outbox/outbox.h"

/* A table that outbox.table names or matches, but that is no outbox. */
struct left_out {
    char *name;
    Oid oid; /* 0 where it is missing */
    enum left_out_reason {
        LEFT_OUT_MISSING,   /* the list names it, and it does not exist */
        LEFT_OUT_UNTRUSTED, /* a glob matches it, and its owner is not in outbox.owners */
        LEFT_OUT_UNFIT,     /* a glob matches it, and it does not fit the other options */
    } reason;
    char *text, *hint; /* a sentence that names it, and the remedy */
};

enum message_kind {
    MESSAGES_OF_EMIT,
    MESSAGES_OF_DEBEZIUM,
    MESSAGE_KINDS
};

struct outboxes {
    const struct config *config;
    /* outbox.table is a list or a glob, or once was for this slot. Only then can `count` be other
     * than 1. With outbox.layout = messages it is 0. */
    bool is_many;
    struct outbox **items; /* ordered by name */
    size_t count;
    /* As in outbox/messages.h, or NULL. They are not among the items, and no look-up finds them. */
    struct outbox *messages[MESSAGE_KINDS];
    GPtrArray *left_out; /* of struct left_out */
    /* Changes when a matching table comes, goes, is renamed or gets another owner. */
    char *fingerprint;

    GHashTable *by_name, *by_oid, *by_source;
};

/* A table that is named outright and does not fit is an ERROR_CONFIG. So is a missing one where
 * outbox.table is one name, with SQLSTATE 42P01. It takes a few queries for any number of tables.
 */
struct outboxes *outboxes_load(struct db *db, const struct config *config, struct error *err);
void outboxes_free(struct outboxes *outboxes);

/* Whether the rows of any are marked or deleted once they are published. */
bool outboxes_change_rows(const struct outboxes *outboxes);
GUARD_DEFINE(outboxes, outboxes_free)

/* Frees `outbox` and lists its table as LEFT_OUT_UNFIT. It renumbers the later ones, so call it
 * only before the list is shared. */
void outboxes_leave_out(struct outboxes *outboxes, const struct outbox *outbox,
                        const struct error *why);

/* The fingerprint that a load would have now, for the caller to free. It reads only pg_class. */
char *outboxes_fingerprint(struct db *db, const struct config *config, struct error *err);

/* Each returns NULL where there is none. `name` is as outbox->name. */
const struct outbox *outboxes_by_name(const struct outboxes *outboxes, const char *name);
const struct outbox *outboxes_by_oid(const struct outboxes *outboxes, Oid oid);
const struct outbox *outboxes_by_source(const struct outboxes *outboxes, const char *source);

/* The outbox that a user named in `flag`, or an ERROR_CONFIG. A NULL name picks the only one. */
const struct outbox *outboxes_pick(const struct outboxes *outboxes, const char *flag,
                                   const char *name, struct error *err);

/* The tables that outbox.table names outright, as outbox->name, whether or not they exist. Free the
 * result with g_strfreev(). A name without a schema is the table that the relay has recorded, else
 * the one on the application's search_path, else in public. */
char **outboxes_named(struct db *db, const struct config *config, struct error *err);
