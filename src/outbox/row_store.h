/* The one home of SQL on the user's outbox table. Callers put these pieces into their own
 * statements, as `FROM <outbox->name> o WHERE <piece>`: every piece knows the table as `o`, and a
 * condition can stand beside AND and OR as it is. It may be NULL, so negate it with IS NOT TRUE. A
 * `char *` result is the caller's to free. */
#pragma once

#include "outbox/outbox.h"

enum mark {
    MARK_SENT,    /* marks, deletes or keeps the row, as relay.after_publish says */
    MARK_FAILED,  /* gives it outbox.status_failed, if that is set */
    MARK_SKIPPED, /* gives it outbox.status_skipped; without one, the same as MARK_SENT */
    MARK_COUNT
};

struct row_store {
    char *select_list; /* every column, as event.row */
    char *id;          /* the event's id, as text */
    char *time;        /* when the event was made, as timestamptz; NULL where rows do not say */
    char *sent_at;     /* outbox.sent_at_column as timestamptz; NULL without one */
    char *due;         /* outbox.due_column as timestamptz; NULL without one */

    /* The row matches outbox.where, or did until it was marked. The next four imply it. */
    char *is_event;
    char *is_pending; /* with nothing to mark, every event is pending and none is sent */
    char *is_sent, *is_failed, *is_skipped;
    char *is_done;     /* nothing more is to become of it, so retention may remove it */
    char *is_unlisted; /* its status is none of those, and only that may keep it from matching */
    char *is_waiting;  /* its due time is still to come */
    char *matches;     /* the row matches all of outbox.where */

    char *bytes;        /* about the size of the row as text */
    char *oldest_first; /* expressions that sort that way, with commas between them */

    bool id_is_uuid;
    bool id_is_unique;  /* a unique index says so */
    bool id_is_indexed; /* rows can be found by id without reading the table */
    /* row_store_mark() has work to do for MARK_SENT. That can be so for rows that are kept too,
     * because it also watches ids that may repeat. */
    bool wants_sent_ids;

    char *assignments[MARK_COUNT]; /* for SET; NULL where that mark sets nothing */
    /* The columns that marks write, as a list for GRANT UPDATE; NULL where there is none. */
    char *marked_columns;
};

struct row_store *row_store_new(const struct outbox *outbox);
void row_store_free(struct row_store *rows);

/* The value of the column at `index` as the text that the stream gives for it. */
char *row_store_column_text(const struct outbox *outbox, int index);

/* Conditions that can use the table's indexes. Their arguments are SQL expressions, such as "$1" or
 * "p.event_id". A text that is no value of the id's type raises an error of class 22. */

/* The row's id is the text `id`. This is the condition for a join. */
char *row_store_id_is(const struct outbox *outbox, const char *id);
/* The row's id is in `ids`: a text[], or a parameter or literal that sql_array_add() made. */
char *row_store_id_in(const struct outbox *outbox, const char *ids);
/* since <= time < before, for timestamptz values; NULL leaves that end open. It needs rows->time.
 */
char *row_store_time_between(const struct outbox *outbox, const char *since, const char *before);
/* The same for the due time. It needs rows->due. */
char *row_store_due_between(const struct outbox *outbox, const char *since, const char *before);
/* For retention: the row was made before that time, or sent before it where only that is known.
 * Returns NULL where rows have no age. */
char *row_store_older_than(const struct outbox *outbox, const char *before);

/* Fails with an ERROR_CONFIG that names `flag` and the remedy where rows->time is NULL. */
MUST_CHECK bool row_store_require_time(const struct outbox *outbox, const char *flag,
                                       struct error *err);

/* Marks the rows whose ids are in the array `ids`, in the caller's transaction. Where one id turns
 * out to stand for several rows, it fails with ERROR_OPERATOR and the caller must roll back. */
MUST_CHECK bool row_store_mark(struct db *db, const struct outbox *outbox, enum mark mark,
                               const char *ids, struct error *err);

/* The same for many tables in one round trip. Appends the statement to `script` and returns true
 * if running it is all there is to do. Otherwise the caller uses row_store_mark(). The script
 * must begin with db_append_application_settings(). */
bool row_store_append_mark(GString *script, const struct outbox *outbox, enum mark mark,
                           const char *ids);

/* Fails with ERROR_OPERATOR where a row that meets `condition` shares its id with another event.
 * Call it before rows are listed, replayed or audited by id. It costs nothing where id_is_unique,
 * and otherwise reads the table. */
MUST_CHECK bool row_store_check_ids(struct db *db, const struct outbox *outbox,
                                    const char *condition, struct error *err);
/* Gives `err` the hint that says how to make the ids unique. */
void row_store_hint_unique_id(const struct outbox *outbox, struct error *err);
