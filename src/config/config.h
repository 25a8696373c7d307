/* The whole configuration, typed and checked. It never changes once loaded, so any thread may
 * read it. */
#pragma once

#include "base/guard.h"
#include "config/cleanup.h"
#include "config/console.h"
#include "config/debezium.h"
#include "config/handler.h"
#include "config/inbox.h"
#include "config/observe.h"
#include "config/outbox.h"
#include "config/postgres.h"
#include "config/registry.h"
#include "config/relay.h"
#include "config/topics.h"

#define HANDLER_PREFIX "handler "

struct config {
    char *path;     /* the file or folder that was read, as the user named it, or NULL */
    char *pipeline; /* its name in that folder, else NULL */
    struct postgres_config postgres;
    struct outbox_config outbox;
    struct relay_config relay;
    struct replay_config replay;
    struct inbox_config inbox;
    struct topics_config topics;
    struct registry_config registry;
    struct debezium_config debezium;
    struct cleanup_config cleanup;
    struct http_config http;
    struct console_config console;
    struct log_config log;
    GPtrArray *handlers;       /* of struct handler_config, in the order written */
    GPtrArray *settings;       /* of struct setting; [kafka] is read from here */
    struct rotation *rotation; /* see rotation.h */
};

struct placed_section {
    const struct section *section;
    size_t offset; /* in struct config */
};
/* Every section but [handler NAME]; ends with {0}. */
extern const struct placed_section config_sections[];

/* Each of the first three may be NULL. Fails with ERROR_CONFIG. */
struct config *config_load(const char *path, char *const *environment, char *const *assignments,
                           struct error *err);
/* The same from an array of struct setting, which it takes over. */
struct config *config_from_settings(const char *path, GPtrArray *settings, struct error *err);
void config_free(struct config *config);
GUARD_DEFINE(config, config_free)

/* Whether the two would behave alike, however their files are laid out. */
bool config_equal(const struct config *a, const struct config *b);

/* Gives the calling thread's pipeline the [log] options, and hides the secrets from its log. */
void config_apply_to_log(const struct config *config);

/* Whether the user set that option, or with a NULL `key` any option of the section. A handler's
 * section is "handler NAME". */
bool config_is_set(const struct config *config, const char *section, const char *key);
/* Whether it sets an option of the relay, or has no inbox and so can mean nothing else. */
bool config_uses_relay(const struct config *config);
/* Whether anything is configured that needs the inbox table. */
bool config_uses_inbox(const struct config *config);
