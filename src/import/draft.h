/* A configuration in the making. Each setting of the connector must end up carried over, ignored
 * with a reason, or refused. Every string that a call returns lasts as long as the draft. */
#pragma once

#include "base/error.h"
#include "base/guard.h"

enum side {
    CONNECTOR,
    WORKER,
};

struct draft {
    GHashTable *settings[2]; /* by side, as read */
    GHashTable *taken[2];    /* the keys that have been dealt with */
    GStringChunk *strings;
    GArray *options;
    GPtrArray *notes, *ignored, *refused; /* of strings for people */
};

/* Takes a reference to both tables. */
struct draft *draft_new(GHashTable *connector, GHashTable *worker);
void draft_free(struct draft *draft);
GUARD_DEFINE(draft, draft_free)

const char *draft_printf(struct draft *draft, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A setting as written, or NULL. It does not count as dealt with. */
const char *draft_peek(const struct draft *draft, enum side side, const char *key);

/* These deal with a setting and return its value, or NULL where it is unset or was refused. */

/* Its references stay references, in walpost's spelling. Blanks around it stay too. */
const char *draft_take_exact(struct draft *draft, enum side side, const char *key);
/* The same without those blanks. */
const char *draft_take(struct draft *draft, enum side side, const char *key);
/* For a value that must be understood now: its references are followed. */
const char *draft_take_resolved(struct draft *draft, enum side side, const char *key);
/* `map` is "theirs=ours|same|...". Returns ours, in any letter case, and refuses other values. */
const char *draft_take_choice(struct draft *draft, enum side side, const char *key,
                              const char *map);

/* The keys not yet dealt with, sorted. The caller frees the list but not the keys. */
GList *draft_leftovers(const struct draft *draft, enum side side);

/* Adds `option`, a "section.key", unless `value` is NULL. */
void draft_set(struct draft *draft, const char *option, const char *value);
/* `why` may be NULL for a setting that only tunes Java. */
void draft_ignore(struct draft *draft, enum side side, const char *key, const char *why);
void draft_refuse(struct draft *draft, enum side side, const char *key, const char *why);
/* Something to do or to check before the cut-over. */
void draft_note(struct draft *draft, const char *text);

/* The INI file, with the notes and the ignored settings as comments. */
void draft_append(const struct draft *draft, GString *out);
