/* The configuration that `walpost suggest` is writing, and what it knows about the table. */
#pragma once

#include "suggest/names.h"

struct draft {
    struct db *db;
    const struct table *table;
    PGresult *sample; /* some rows; a large value is NULL in it */
    bool *is_used;    /* for each column */
    const char *section;
    GString *text;
    GPtrArray *settings; /* of struct setting: the options in `text` */
};

void draft_open_section(struct draft *draft, const char *section);
/* Adds a comment, wrapped to the width of a page. Control characters become question marks. */
void draft_comment(struct draft *draft, const char *format, ...) G_GNUC_PRINTF(2, 3);
void draft_set(struct draft *draft, const char *key, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Sets the option to the column's name, and notes that the column is used. */
void draft_set_column(struct draft *draft, const char *key, int column);
/* As name_find_column(), but -1 where that column is used already. */
int draft_find_column(const struct draft *draft, enum name_kind kind);

/* The parts of [outbox]. Only the last reads more than the sample. */
void draft_id(struct draft *draft);
void draft_record(struct draft *draft);
void draft_times(struct draft *draft);
MUST_CHECK bool draft_status(struct draft *draft, struct error *err);
