/* The configuration that `walpost suggest` is writing, and what it knows about the table. */
#pragma once

#include "suggest/names.h"

struct proposal {
    struct db *db;
    const struct table *table;
    PGresult *sample; /* some rows; a large value is NULL in it */
    bool *is_used;    /* for each column */
    const char *section;
    GString *text;
    GPtrArray *settings; /* of struct setting: the options in `text` */
};

void proposal_open_section(struct proposal *proposal, const char *section);
/* Adds a comment, wrapped to the width of a page. Control characters become question marks. */
void proposal_comment(struct proposal *proposal, const char *format, ...) G_GNUC_PRINTF(2, 3);
void proposal_set(struct proposal *proposal, const char *key, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Sets the option to the column's name, and notes that the column is used. */
void proposal_set_column(struct proposal *proposal, const char *key, int column);
/* As name_find_column(), but -1 where that column is used already. */
int proposal_find_column(const struct proposal *proposal, enum name_kind kind);

/* The parts of [outbox]. Only the last reads more than the sample. */
void propose_id(struct proposal *proposal);
void propose_record(struct proposal *proposal);
void propose_times(struct proposal *proposal);
MUST_CHECK bool propose_status(struct proposal *proposal, struct error *err);
