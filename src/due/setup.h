/* Tells the database what the configuration says about saving events and about due times. */
#pragma once

#include "outbox/outboxes.h"

enum {
    DUE_MIGRATION = 13 /* made the timer's tables */
};

/* Writes each outbox's columns to walpost.outbox_columns, for walpost.save and walpost.schedule,
 * and fences an older walpost where rows have due times. The slot must be in walpost.relay. It
 * writes only what has changed. */
MUST_CHECK bool due_setup(struct db *db, const char *slot, const struct outboxes *outboxes,
                          struct error *err);
