#include "ops/doctor/doctor.h"

#include "base/thread.h"
#include "cleanup/halves.h"
#include "inbox/handlers/endpoint.h"
#include "ops/broker.h"
#include "ops/lock.h"
#include "outbox/names.h"

enum {
    BROKER_TIMEOUT_MS = 8000,
    STATEMENT_TIMEOUT_MS = 4000,
    LOCK_TIMEOUT_MS = 2000,
};

/* A check that waits for the network, on a thread of its own. */
struct call {
    const struct config *config;
    const struct handler_config *handler; /* NULL for the broker */
    GThread *thread;                      /* NULL where there is nothing to check */
    struct error err;
};

static void *call_broker(void *pointer)
{
    struct call *call = pointer;
    return broker_open(call->config, BROKER_TIMEOUT_MS, &call->err);
}

static void start_broker(struct call *call, unsigned halves)
{
    const struct config *config = call->config;
    bool needed =
        (halves & HALF_OUTBOX && sink_kind_of(config)->uses_kafka) || *config->inbox.topics;
    if (needed && !call->thread)
        call->thread = thread_start("broker", call_broker, call);
}

static void *call_endpoint(void *pointer)
{
    struct call *call = pointer;
    return endpoint_try(call->config, call->handler, &call->err) ? call : NULL;
}

bool doctor_is_connected(const struct doctor *doctor)
{
    return doctor->db && !doctor->db->given_up && PQstatus(doctor->db->conn) == CONNECTION_OK;
}

struct db *doctor_hurry(struct db *db)
{
    if (db) {
        db->timeout_ms = STATEMENT_TIMEOUT_MS;
        db->lock_timeout_ms = LOCK_TIMEOUT_MS;
    }
    return db;
}

bool doctor_may_enter(struct doctor *doctor, const char *table)
{
    struct error err;
    bool locked = false;
    if (lock_find(doctor->db, table, &locked, &err) && !locked)
        return true;
    findings_add(doctor->findings, FINDING_FAILURE, "lock", &err);
    return false;
}

static void check_database(struct doctor *doctor, struct call *broker)
{
    struct error err;
    doctor->db = doctor_hurry(db_open(doctor->config, DB_POOLED, &err));
    if (!doctor->db) {
        findings_add(doctor->findings, FINDING_FAILURE, "database", &err);
        return;
    }
    PGconn *conn = doctor->db->conn;
    findings_ok(doctor->findings, "database", "\"%s\" on PostgreSQL %d, as role \"%s\", %s TLS",
                doctor->db->database, PQserverVersion(conn) / 10000, PQuser(conn),
                PQsslInUse(conn) ? "with" : "without");
    unsigned halves = halves_of(doctor->config, doctor->db);
    start_broker(broker, halves);
    doctor_check_defaults(doctor);
    if (halves & HALF_OUTBOX) {
        g_strlcpy(doctor->slot, names_resolve(doctor->config, doctor->db->database).slot,
                  sizeof doctor->slot);
        doctor_check_relay(doctor);
    } else {
        struct db *direct = doctor_open_direct(doctor, false);
        if (direct)
            db_close(direct);
    }
    if (halves & HALF_INBOX && doctor_is_connected(doctor))
        doctor_check_inbox(doctor);
    if (!doctor_is_connected(doctor)) {
        error_set(&err, ERROR_TRANSIENT, "PostgreSQL stopped answering, so checks were left out");
        error_hint(&err,
                   "look for long waits in pg_stat_activity, then run `walpost doctor` again");
        findings_add(doctor->findings, FINDING_FAILURE, "database", &err);
    }
}

static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static void finish_broker(struct doctor *doctor, struct call *call)
{
    GUARD(broker_close) struct broker *broker = g_thread_join(call->thread);
    if (!broker) {
        findings_add(doctor->findings, FINDING_FAILURE, "kafka", &call->err);
        return;
    }
    findings_ok(doctor->findings, "kafka", "connected; brokers: %d", broker->metadata->broker_cnt);
    doctor_check_topics(doctor, broker);
}

static void finish_endpoint(struct findings *findings, struct call *call)
{
    const char *name = call->handler->name;
    if (g_thread_join(call->thread)) {
        findings_ok(findings, "handler", "[handler %s] can connect", name);
        return;
    }
    /* A mistake in the configuration names its section already. */
    if (call->err.kind != ERROR_CONFIG)
        error_prefix(&call->err, "[handler %s]", name);
    if (!*call->err.hint)
        error_hint(&call->err, call->err.kind == ERROR_CONFIG
                                   ? "correct that section of the configuration"
                                   : "check its url, and that the server is up");
    findings_add(findings, FINDING_FAILURE, "handler", &call->err);
}

void doctor_run(const struct config *config, struct findings *findings)
{
    struct call broker = {config};
    start_broker(&broker, halves_of(config, NULL));
    g_autofree struct call *endpoints = g_new0(struct call, config->handlers->len);
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        endpoints[i] = (struct call){config, handler};
        if (handler_traits(handler)->is_remote)
            endpoints[i].thread = thread_start("endpoint", call_endpoint, &endpoints[i]);
    }

    g_autoptr(GTree) topics = g_tree_new_full(compare_names, NULL, g_free, g_free);
    struct doctor doctor = {config, findings, .topics = topics};
    check_database(&doctor, &broker);
    g_clear_pointer(&doctor.db, db_close);
    if (config->registry.url)
        doctor_check_registry(&doctor);
    if (broker.thread)
        finish_broker(&doctor, &broker);
    for (guint i = 0; i < config->handlers->len; i++) {
        if (endpoints[i].thread)
            finish_endpoint(findings, &endpoints[i]);
    }
}
