/* Checks everything that the configuration relies on, and changes nothing. Every wait is short, and
 * the database and the broker are waited for side by side. */
#pragma once

#include "ops/doctor/findings.h"
#include "outbox/outboxes.h"

void doctor_run(const struct config *config, struct findings *findings);

/* The rest is for the files of this folder, each of which checks one subject. */

struct doctor {
    const struct config *config;
    struct findings *findings;
    struct db *db; /* by postgres.url; NULL where that failed, and while Kafka is checked */
    /* From the names of the topics that the outbox's rows go to, to struct topic_use. */
    GTree *topics;
    char slot[64]; /* the relay's; empty unless that half was checked */
};

struct topic_use {
    int64_t largest_bytes;
    bool keyless;
};

/* Whether it is worth asking the database anything more. */
bool doctor_is_connected(const struct doctor *doctor);
/* Gives a new connection, which may be NULL, the doctor's time limits. */
struct db *doctor_hurry(struct db *db);

/* Reports a lock that keeps the checks out of the table. */
bool doctor_may_enter(struct doctor *doctor, const char *table);

/* server.c */
/* Checks what concerns the relay and the inbox alike. */
void doctor_check_defaults(struct doctor *doctor);
/* Opens the DB_DIRECT connection, unless it leads through a pooler. */
struct db *doctor_open_direct(struct doctor *doctor, bool streams);
/* Returns the DB_REPLICATION connection, or NULL. */
struct db *doctor_check_server(struct doctor *doctor);
void doctor_check_failover(struct doctor *doctor, const char *slot);

/* grants.c: whether the role may read and write each of the NULL-terminated `tables`. */
bool doctor_check_grants(struct doctor *doctor, const char *const *tables);
/* Whether it may call walpost's functions whose names match the regular expression. */
bool doctor_check_function_grants(struct doctor *doctor, const char *pattern);

/* relay.c and inbox.c */
void doctor_check_relay(struct doctor *doctor);
void doctor_check_inbox(struct doctor *doctor);

/* outbox.c */
void doctor_check_outboxes(struct doctor *doctor, const struct outboxes *outboxes);

/* contents.c */
void doctor_sample_topics(struct doctor *doctor, const struct outboxes *outboxes);
void doctor_report_dead(struct doctor *doctor, int64_t count, const char *table);

/* messages.c */
void doctor_check_messages(struct doctor *doctor, const char *slot);

/* registry.c */
void doctor_check_registry(struct doctor *doctor);

/* left_behind.c */
void doctor_find_left_behind(struct doctor *doctor, const struct outboxes *outboxes,
                             const char *slot);

/* topics.c */
struct broker;
void doctor_check_topics(struct doctor *doctor, const struct broker *broker);
