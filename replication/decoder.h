/* Turns an output plugin's messages into one table's inserts and the transactions around them.
 * Both plugins give the same changes. No I/O. One thread at a time. */
#pragma once

#include "replication/lsn.h"
#include "replication/slice.h"

struct decoder_column {
    const char *name;
    bool is_bytea;
    bool required; /* a row without it is refused, where any other would be NULL */
};

/* The table to follow. The decoder borrows all of it. */
struct decoder_table {
    const char *schema, *name;
    const uint32_t *oids; /* its own and its partitions' */
    size_t oid_count;
    const struct decoder_column *columns;
    size_t column_count;
};

enum change_kind {
    CHANGE_NONE, /* another table's, or not an insert */
    CHANGE_BEGIN,
    CHANGE_INSERT,
    CHANGE_COMMIT,
    CHANGE_INCOMPLETE, /* an insert that lacks a required column */
    CHANGE_MALFORMED,
};

struct change {
    enum change_kind kind;
    uint32_t xid;      /* BEGIN */
    int64_t commit_us; /* BEGIN; since 1970 */
    lsn_t lsn;         /* BEGIN: where the commit record starts. COMMIT: where it ends. */
    /* INSERT: a value for each of the table's columns, as PostgreSQL prints it. They last until
     * the next call, and no longer than the message. */
    const struct slice *row;
    const char *lacking; /* INCOMPLETE: the column's name */
};

struct decoder {
    struct change (*decode)(struct decoder *decoder, struct slice message);
    void (*free)(struct decoder *decoder);
    /* Name and value in turn, then NULL. They make the plugin send what decode() reads. */
    char **options;
};

struct decoder *pgoutput_new(const struct decoder_table *table, const char *publication);
struct decoder *wal2json_new(const struct decoder_table *table);
