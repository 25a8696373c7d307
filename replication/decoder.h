/* Turns an output plugin's messages into some tables' inserts, logical messages, and the
 * transactions around them. Both plugins give the same changes. No I/O. One thread at a time. */
#pragma once

#include "replication/charset.h"
#include "replication/lsn.h"

struct decoder_column {
    const char *name;
    bool is_bytea;
    bool required; /* a row without it is refused, where any other would be NULL */
};

struct decoder_table {
    const char *schema, *name;
    const uint32_t *oids; /* its own and its partitions' */
    size_t oid_count;
    const struct decoder_column *columns;
    size_t column_count;
};

/* Names for wal2json to pass on. NULL stands for any schema, or any table. */
struct decoder_pattern {
    const char *schema, *name;
};

/* What to follow. The decoder borrows all of it. */
struct decoder_plan {
    const struct decoder_table *tables;
    size_t table_count;
    /* With no pattern there is exactly one table. With some, inserts into tables that are not among
     * `tables` are given too, as CHANGE_OTHER. */
    const struct decoder_pattern *patterns;
    size_t pattern_count;
    /* These two are for pgoutput. `charset` is that of the connection, or NULL for UTF-8. It is
     * applied to names. Values stay as they were sent. */
    const char *publication;
    const struct charset *charset;
    /* Logical messages are given too. pgoutput has them from PostgreSQL 14. */
    bool has_messages;
    const char *only_prefix; /* wal2json then leaves out all others; may be NULL */
};

/* What pg_logical_emit_message() wrote. wal2json cuts the content at its first NUL. */
struct logical_message {
    struct slice prefix, content;
    bool is_transactional; /* otherwise it comes between transactions */
};

/* A table as it was when a row was logged. */
struct logged_table {
    uint32_t oid; /* 0 from wal2json */
    char *schema, *name;
    char **columns;
    size_t column_count;
    int index;           /* in the plan's tables, or -1 */
    int *places;         /* for each of `columns`, its place in change.row, or -1 */
    size_t width;        /* of change.row */
    const char *lacking; /* a required column that it did not have, or NULL */
};

enum change_kind {
    CHANGE_NONE, /* not an insert, or one that was not asked for */
    CHANGE_BEGIN,
    CHANGE_INSERT,
    CHANGE_OTHER, /* an insert into a table that the plan does not have */
    CHANGE_MESSAGE,
    CHANGE_COMMIT,
    CHANGE_INCOMPLETE, /* an insert that lacks a required column */
    CHANGE_MALFORMED,
};

struct change {
    enum change_kind kind;
    uint32_t xid;      /* BEGIN */
    int64_t commit_us; /* BEGIN; since 1970 */
    /* BEGIN: where the commit record starts. COMMIT and MESSAGE: where their record ends. */
    lsn_t lsn;
    /* The rest last until the next call, and no longer than the message. */
    const struct logged_table *table; /* INSERT, OTHER and INCOMPLETE */
    /* Values as PostgreSQL prints them. INSERT: one for each column of the plan's table. OTHER: one
     * for each logged column. */
    const struct slice *row;
    const struct logical_message *message;
};

struct decoder {
    struct change (*decode)(struct decoder *decoder, struct slice message);
    void (*free)(struct decoder *decoder);
    /* Name and value in turn, then NULL. They make the plugin send what decode() reads. */
    char **options;
};

struct decoder *pgoutput_new(const struct decoder_plan *plan);
struct decoder *wal2json_new(const struct decoder_plan *plan);
