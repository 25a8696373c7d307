/* A configuration in the making. Each setting of the connector must end up carried over, ignored
 * with a reason, or refused. Every string that a call returns lasts as long as the draft. */
#pragma once

#include "base/error.h"
#include "base/guard.h"
#include "import/connect_file.h"

/* Whose setting it is. */
enum setting_owner {
    CONNECTOR,
    WORKER,
};

struct draft {
    GHashTable *settings[2]; /* by owner, as read */
    GHashTable *taken[2];    /* the keys that have been dealt with */
    GHashTable *spellings;   /* as in struct connect_file */
    GHashTable *variables;   /* the variables made up for references, and what each stands for */
    GStringChunk *strings;
    GArray *options;
    GHashTable *noted;                    /* the set of `notes` */
    GPtrArray *notes, *ignored, *refused; /* of strings for people */
};

/* Takes a reference to `worker` and to the tables of `connector`. */
struct draft *draft_new(const struct connect_file *connector, GHashTable *worker);
void draft_free(struct draft *draft);
GUARD_DEFINE(draft, draft_free)

const char *draft_printf(struct draft *draft, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A setting as written, or NULL. It does not count as dealt with. */
const char *draft_peek(const struct draft *draft, enum setting_owner owner, const char *key);

/* These deal with a setting and return its value, or NULL where it is unset or was refused. */

/* Keeps the blanks around the value, and writes its references as walpost does. */
const char *draft_take_exact(struct draft *draft, enum setting_owner owner, const char *key);
/* The same, but trims the blanks. */
const char *draft_take(struct draft *draft, enum setting_owner owner, const char *key);
/* For a value that must be understood now: its references are followed. */
const char *draft_take_resolved(struct draft *draft, enum setting_owner owner, const char *key);
/* `map` lists the allowed values, as in "a|b=c", where Debezium's b is walpost's c. Letter case
 * does not matter. Returns walpost's value, and refuses one that is not listed. */
const char *draft_take_choice(struct draft *draft, enum setting_owner owner, const char *key,
                              const char *map);

/* The keys not yet dealt with, sorted. The caller frees the list but not the keys. */
GList *draft_leftovers(const struct draft *draft, enum setting_owner owner);
GList *draft_leftovers_under(const struct draft *draft, enum setting_owner owner,
                             const char *prefix);

/* Adds `option`, a "section.key", unless `value` is NULL. */
void draft_set(struct draft *draft, const char *option, const char *value);
/* What draft_set() gave `option`, or NULL. */
const char *draft_get(const struct draft *draft, const char *option);
/* `why` may be NULL for a setting that only tunes Java. */
void draft_ignore(struct draft *draft, enum setting_owner owner, const char *key, const char *why);
void draft_refuse(struct draft *draft, enum setting_owner owner, const char *key, const char *why);
/* Deals with a setting by a note about it. */
void draft_warn(struct draft *draft, enum setting_owner owner, const char *key, const char *why);
/* Something to do or to check before the cut-over. A repeat is dropped. */
void draft_note(struct draft *draft, const char *text);

/* The INI file, with the notes and the ignored settings as comments. */
void draft_append(const struct draft *draft, GString *out);
