/* The flags with which `walpost events` and `walpost dead` choose events. */
#pragma once

#include "db/db.h"
#include "db/moment.h"

/* Each member is NULL where its flag was not given. An event must meet every flag, and one of the
 * values of a flag that was repeated. */
struct event_filter {
    char **handlers, **keys;
    char **types, **topics; /* globs */
    char *since, *before;
    char *error; /* a part of the last error, in any letter case */
};

/* Rows for a command's table of flags. */
/* clang-format off */
#define EVENT_FILTER_FLAGS(filter)                                                                 \
    {"handler", 0, 0, G_OPTION_ARG_STRING_ARRAY, &(filter)->handlers,                              \
     "Only this handler's events; may be repeated", "NAME"},                                       \
    {"type", 0, 0, G_OPTION_ARG_STRING_ARRAY, &(filter)->types,                                    \
     "Only this type; may be repeated", "GLOB"},                                                   \
    {"topic", 0, 0, G_OPTION_ARG_STRING_ARRAY, &(filter)->topics,                                  \
     "Only this topic; may be repeated", "GLOB"},                                                  \
    {"key", 0, 0, G_OPTION_ARG_STRING_ARRAY, &(filter)->keys,                                      \
     "Only this key; may be repeated", "KEY"},                                                     \
    {"since", 0, 0, G_OPTION_ARG_STRING, &(filter)->since, "Only from " MOMENT_HELP, "TIME"},      \
    {"before", 0, 0, G_OPTION_ARG_STRING, &(filter)->before, "Only up to that time", "TIME"},      \
    {"error", 0, 0, G_OPTION_ARG_STRING, &(filter)->error,                                         \
     "Only where the last error contains this text", "TEXT"}
/* clang-format on */

bool event_filter_is_set(const struct event_filter *filter);

/* Returns a new SQL condition on the text columns handler, type, topic, key and reason, and on the
 * timestamptz `time_column`. Fails with ERROR_CONFIG. Call it outside a transaction. */
char *event_filter_condition(struct db *db, const struct event_filter *filter,
                             const char *time_column, struct error *err);

/* Appends " AND `column` matches one of the globs", or nothing where `globs` is NULL. */
void event_filter_append_globs(GString *sql, const char *column, char *const *globs);
