/* The way to the server, and its settings. */
#include "base/text.h"
#include "db/migration.h"
#include "ops/doctor/doctor.h"
#include "relay/preflight.h"
#include "relay/state.h"

/* A pooler makes up the process id that it announces, as its sessions have no fixed one. */
static bool is_pooled(struct db *db)
{
    struct error ignored;
    g_autoptr(PGresult) pid = db_query(db, &ignored, "SELECT pg_backend_pid()");
    return pid && db_number(pid, 0, 0) != PQbackendPID(db->conn);
}

static bool is_same_database(struct db *a, struct db *b, struct error *err)
{
    static const char identity[] =
        "SELECT current_database() || extract(epoch FROM pg_postmaster_start_time())";
    g_autoptr(PGresult) first = db_query(a, err, identity);
    g_autoptr(PGresult) second = first ? db_query(b, err, identity) : NULL;
    if (!second || g_str_equal(db_text(first, 0, 0), db_text(second, 0, 0)))
        return second != NULL;
    error_set(err, ERROR_CONFIG, "postgres.url and replication_url lead to different databases");
    return FAIL_HINT(err, "point postgres.replication_url at database \"%s\" of the same primary",
                     a->database);
}

static void report_pooler(struct doctor *doctor, bool streams)
{
    struct error err;
    GUARD(db_close)
    struct db *replication = streams ? db_open(doctor->config, DB_REPLICATION, &err) : NULL;
    bool fails = streams && !replication;
    error_set(&err, ERROR_CONFIG, "postgres.%s leads through a pooler, which %s",
              doctor->config->postgres.replication_url ? "replication_url" : "url",
              fails ? "cannot carry the replication stream" : "may not pass LISTEN on");
    error_hint(&err, "set postgres.replication_url to PostgreSQL's own host and port");
    findings_add(doctor->findings, fails ? FINDING_FAILURE : FINDING_WARNING, "pooler", &err);
}

struct db *doctor_open_direct(struct doctor *doctor, bool streams)
{
    struct error err;
    /* Opening a direct connection sets session state, which must not stay in a pool. */
    bool pooled = !doctor->config->postgres.replication_url && is_pooled(doctor->db);
    if (!doctor_is_connected(doctor))
        return NULL;
    GUARD(db_close)
    struct db *direct = pooled ? NULL : doctor_hurry(db_open(doctor->config, DB_DIRECT, &err));
    if (pooled || (direct && is_pooled(direct))) {
        report_pooler(doctor, streams);
        return NULL;
    }
    if (!direct && doctor->config->postgres.replication_url)
        error_hint(&err, "check postgres.replication_url");
    if (!findings_judge(doctor->findings, "pooler",
                        direct && is_same_database(doctor->db, direct, &err), &err,
                        "none in the way of the stream and LISTEN"))
        return NULL;
    return g_steal_pointer(&direct);
}

/* walpost's own session overrides the setting, so its value comes from where it was set. */
static void check_writable(struct doctor *doctor)
{
    struct error err;
    g_autoptr(PGresult) setting = db_query(
        doctor->db, &err,
        "SELECT reset_val = 'on', coalesce((SELECT CASE WHEN setrole = 0"
        " THEN format('ALTER DATABASE %I', current_database()) ELSE 'ALTER ROLE ' ||"
        " setrole::regrole || CASE WHEN setdatabase = 0 THEN ''"
        " ELSE format(' IN DATABASE %I', current_database()) END END FROM pg_db_role_setting"
        " WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = "
        "current_database()))"
        " AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))"
        " AND array_to_string(setconfig, ',') ~ name ORDER BY setrole = 0, setdatabase = 0 LIMIT "
        "1),"
        " 'ALTER SYSTEM') FROM pg_settings WHERE name = 'default_transaction_read_only'");
    if (!setting) {
        findings_add(doctor->findings, FINDING_FAILURE, "read-only", &err);
        return;
    }
    if (!db_bool(setting, 0, 0)) {
        findings_ok(doctor->findings, "read-only", "transactions may write by default");
        return;
    }
    error_set(&err, ERROR_OPERATOR,
              "default_transaction_read_only is on; walpost overrides it and goes on writing, but "
              "providers turn it on when a disk is nearly full");
    error_hint(&err,
               "unless it is meant, run `SET default_transaction_read_only = off; %s RESET "
               "default_transaction_read_only; SELECT pg_reload_conf()`",
               db_text(setting, 0, 1));
    findings_add(doctor->findings, FINDING_WARNING, "read-only", &err);
}

void doctor_check_defaults(struct doctor *doctor)
{
    check_writable(doctor);
    struct error err;
    if (!doctor_is_connected(doctor))
        return;
    if (migration_check_not_newer(doctor->db, &err))
        findings_ok(doctor->findings, "version", "no newer walpost has migrated the database");
    else
        findings_add(doctor->findings, FINDING_WARNING, "version", &err);
}

/* The names of the physical standbys that are connected. */
#define STANDBYS                                                                                   \
    "(SELECT string_agg(DISTINCT quote_ident(application_name), ', ') FROM pg_stat_replication r"  \
    " WHERE (SELECT datid IS NULL FROM pg_stat_activity a WHERE a.pid = r.pid))"

static void check_asynchronous(struct doctor *doctor, struct db *direct)
{
    struct error err;
    bool passed = preflight_asynchronous(direct, &err);
    if (!passed && err.kind == ERROR_OPERATOR) {
        struct error ignored;
        g_autoptr(PGresult) names = db_query(
            direct, &ignored,
            "SELECT quote_literal(coalesce(replace(names, '*', " STANDBYS "), ''))"
            " FROM current_setting('synchronous_standby_names') names WHERE names ~ '[*]'");
        if (names && PQntuples(names) > 0)
            error_hint(&err,
                       "name the real standbys; for those connected now, run `ALTER SYSTEM SET "
                       "synchronous_standby_names = %s; SELECT pg_reload_conf()`",
                       db_text(names, 0, 0));
    }
    findings_judge(doctor->findings, "synchronous", passed, &err, "no commit waits for the relay");
}

static void check_wal_limit(struct doctor *doctor)
{
    struct error err;
    g_autoptr(PGresult) limit = db_query(
        doctor->db, &err, "SELECT pg_size_bytes(current_setting('max_slot_wal_keep_size'))");
    if (!limit) {
        findings_add(doctor->findings, FINDING_FAILURE, "wal-limit", &err);
        return;
    }
    const struct replay_config *replay = &doctor->config->replay;
    int64_t bytes = db_number(limit, 0, 0);
    int64_t for_replay = replay->window_ms ? replay->max_wal_bytes : 0;
    if (bytes > for_replay) {
        findings_ok(doctor->findings, "wal-limit", "slots may keep %s", size_text(bytes).text);
        return;
    }
    if (bytes < 0)
        error_set(&err, ERROR_OPERATOR,
                  "max_slot_wal_keep_size is not set, so a stopped relay can fill the disk");
    else
        error_set(&err, ERROR_OPERATOR,
                  "max_slot_wal_keep_size = %s leaves no room beyond the %s kept for replays",
                  size_text(bytes).text, size_text(for_replay).text);
    error_hint(&err,
               "with a size that the disk can spare, run `ALTER SYSTEM SET max_slot_wal_keep_size "
               "= '%sGB'; SELECT pg_reload_conf()`",
               number_text(20 + (for_replay >> 30) / 10 * 20).text);
    findings_add(doctor->findings, FINDING_WARNING, "wal-limit", &err);
}

static struct db *check_replication(struct doctor *doctor, struct db *direct)
{
    struct error err;
    struct db *replication = doctor_hurry(preflight_connect(doctor->config, &err));
    struct error ignored;
    g_autoptr(PGresult) full =
        replication ? NULL
                    : db_query(direct, &ignored,
                               "SELECT most FROM current_setting('max_wal_senders') most"
                               " WHERE most::int <= (SELECT count(*) FROM pg_stat_replication)");
    if (PQntuples(full) > 0)
        error_hint(&err, "run `ALTER SYSTEM SET max_wal_senders = %d` and restart PostgreSQL",
                   (int)db_number(full, 0, 0) + 10);
    findings_judge(doctor->findings, "replication", replication, &err, "the role may stream");
    return replication;
}

struct db *doctor_check_server(struct doctor *doctor)
{
    struct error err;
    GUARD(db_close) struct db *direct = doctor_open_direct(doctor, true);
    if (!doctor_is_connected(doctor))
        return NULL;
    bool is_logical = findings_judge(doctor->findings, "wal-level",
                                     preflight_server(doctor->db, &err), &err, "logical");
    check_wal_limit(doctor);
    if (!direct)
        return NULL;
    check_asynchronous(doctor, direct);
    return is_logical && doctor_is_connected(doctor) ? check_replication(doctor, direct) : NULL;
}

/* `facts` is as in doctor_check_failover(). */
static bool survives_failover(const struct doctor *doctor, const struct slot *slot,
                              const char *name, const PGresult *facts, struct error *err)
{
    if (PQserverVersion(doctor->db->conn) < 170000) {
        error_set(err, ERROR_OPERATOR,
                  "before PostgreSQL 17 a failover loses the slot, and the relay then stops");
        return FAIL_HINT(err, "run `walpost recover` after each failover, or set `relay.on_gap = "
                              "recover` if nothing else deletes or marks the rows");
    }
    if (slot->exists && !slot->failover) {
        error_set(err, ERROR_OPERATOR, "slot \"%s\" is not copied to the standbys", name);
        return FAIL_HINT(err,
                         "stop the relay, connect with replication=database and run "
                         "`ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true)`",
                         name);
    }
    if (db_text(facts, 0, 2))
        return true;
    error_set(err, ERROR_OPERATOR,
              "synchronized_standby_slots is empty, so Kafka can get a commit that a promoted "
              "standby never had");
    if (!db_text(facts, 0, 1))
        return FAIL_HINT(err, "give each standby a physical slot, by primary_slot_name");
    return FAIL_HINT(err,
                     "run `ALTER SYSTEM SET synchronized_standby_slots = '%s'; SELECT "
                     "pg_reload_conf()`, and turn sync_replication_slots and hot_standby_feedback "
                     "on at the standbys",
                     db_text(facts, 0, 1));
}

void doctor_check_failover(struct doctor *doctor, const char *slot)
{
    struct error err;
    struct slot found;
    g_autoptr(PGresult) facts =
        db_query(doctor->db, &err,
                 "SELECT " STANDBYS " IS NOT NULL, (SELECT string_agg(slot_name, ', ')"
                 " FROM pg_replication_slots WHERE slot_type = 'physical' AND active"
                 " AND NOT temporary),"
                 " nullif(current_setting('synchronized_standby_slots', true), '')");
    if (!facts || !state_read_slot(doctor->db, slot, &found, &err))
        findings_add(doctor->findings, FINDING_FAILURE, "failover", &err);
    else if (!db_bool(facts, 0, 0))
        findings_ok(doctor->findings, "failover", "no standby is connected");
    else if (survives_failover(doctor, &found, slot, facts, &err))
        findings_ok(doctor->findings, "failover", "the slot follows where standbys sync slots");
    else if (PQserverVersion(doctor->db->conn) < 170000 &&
             doctor->config->relay.on_gap == ON_GAP_RECOVER)
        findings_ok(doctor->findings, "failover", "the relay recovers from the table afterwards");
    else
        findings_add(doctor->findings, FINDING_WARNING, "failover", &err);
}
