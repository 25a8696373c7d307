/* The outbox table, its publication and its slot. */
#include "config/cleanup.h"
#include "db/migration.h"
#include "ops/doctor/doctor.h"
#include "outbox/encoder.h"
#include "outbox/names.h"
#include "relay/continuity.h"
#include "relay/preflight.h"

struct relay_check {
    struct doctor *doctor;
    struct db *replication; /* may be NULL */
    struct names names;
    struct outbox *outbox; /* NULL where it does not fit the configuration */
    struct state state;
    bool may_read_rows, has_free_slots;
};

static void check_schema(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct error err;
    if (!findings_judge(doctor->findings, "schema", migration_check(doctor->db, "relay", "", &err),
                        &err, "walpost's tables are up to date") ||
        !doctor_check_grants(doctor, (const char *[]){"walpost.relay", "walpost.backlog",
                                                      "walpost.waypoint", "walpost.parked",
                                                      "walpost.swept", "walpost.discarded", NULL}))
        return;
    if (!state_require(doctor->db, check->names.slot, &check->state, &err))
        findings_add(doctor->findings, FINDING_FAILURE, "slot", &err);
}

/* The plugin that the slot has or must have; NULL where `init` is free to choose. */
static const char *plugin_of(const struct relay_check *check)
{
    static const char *const chosen[] = {NULL, "wal2json", "pgoutput"};
    return check->state.recorded ? check->state.plugin
                                 : chosen[check->doctor->config->relay.plugin];
}

static void check_table(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    if (!doctor_may_enter(doctor, doctor->config->outbox.table))
        return;
    struct error err;
    GUARD(outbox_free) struct outbox *outbox = outbox_load(doctor->db, doctor->config, &err);
    GUARD(encoder_free) struct encoder *encoder = outbox ? encoder_new(outbox, &err) : NULL;
    const char *plugin = plugin_of(check);
    if (!encoder || !preflight_table(doctor->db, outbox->table, plugin ? plugin : "", &err)) {
        findings_add(doctor->findings, FINDING_FAILURE, "outbox", &err);
        return;
    }
    static const char *const fates[] = {
        [AFTER_MARK] = "marked", [AFTER_DELETE] = "deleted", [AFTER_KEEP] = "kept"};
    findings_ok(doctor->findings, "outbox", "%s has the columns; published rows are %s",
                outbox->table->sql_name, fates[outbox->after_publish]);
    check->outbox = g_steal_pointer(&outbox);
}

static bool may_clean(struct doctor *doctor, const struct outbox *outbox, struct error *err)
{
    if (!cleanup_is_scheduled(&doctor->config->cleanup) || outbox->after_publish != AFTER_MARK ||
        outbox->layout.time < 0)
        return true;
    const char *table = outbox->table->sql_name;
    g_autoptr(PGresult) facts =
        db_query(doctor->db, err,
                 "SELECT has_table_privilege($1, 'DELETE'), quote_ident(current_user)", table);
    if (!facts || db_bool(facts, 0, 0))
        return facts != NULL;
    error_set(err, ERROR_OPERATOR, "clean-up will fail, as role %s lacks DELETE on %s",
              db_text(facts, 0, 1), table);
    return FAIL_HINT(err, "run `GRANT DELETE ON %s TO %s`, or set cleanup.cron = off", table,
                     db_text(facts, 0, 1));
}

static void check_privileges(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct error err;
    if (!check->outbox)
        return;
    check->may_read_rows = preflight_privileges(doctor->db, check->outbox, &err);
    if (check->may_read_rows && !may_clean(doctor, check->outbox, &err))
        findings_add(doctor->findings, FINDING_WARNING, "privileges", &err);
    else
        findings_judge(doctor->findings, "privileges", check->may_read_rows, &err,
                       "the role has what it needs on the outbox");
}

static void check_free_slots(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct slot own;
    struct slot trailing;
    struct error err;
    /* The replay slot is no use without a third, which each replay takes for a while. */
    bool passed =
        state_read_slot(doctor->db, check->names.slot, &own, &err) &&
        state_read_slot(doctor->db, check->names.replay_slot, &trailing, &err) &&
        preflight_free_slots(
            doctor->db, !own.exists + (doctor->config->replay.window_ms && !trailing.exists), &err);
    if (passed && doctor->config->replay.window_ms && !preflight_free_slots(doctor->db, 1, &err)) {
        error_prefix(&err, "`replay --from` will fail");
        findings_add(doctor->findings, FINDING_WARNING, "free-slots", &err);
        return;
    }
    findings_judge(doctor->findings, "free-slots", passed, &err, "max_replication_slots suffices");
    check->has_free_slots = passed && preflight_free_slots(doctor->db, 1, &err);
}

static void check_plugin(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct error err;
    if (g_strcmp0(plugin_of(check), "wal2json") == 0 && check->replication &&
        check->has_free_slots && !check->state.slot.holder)
        findings_judge(doctor->findings, "plugin", preflight_wal2json(check->replication, &err),
                       &err, "the server offers wal2json");
    if (check->outbox && *check->state.publication)
        findings_judge(
            doctor->findings, "publication",
            preflight_publication(doctor->db, check->outbox->table, check->state.publication, &err),
            &err, "it passes on every insert");
}

static bool slot_is_sound(struct relay_check *check, struct error *err)
{
    struct history history;
    if ((check->outbox && !continuity_check_config(&check->state, check->outbox, err)) ||
        (check->replication && !history_read(check->replication, &history, err)) ||
        !continuity_check(&check->state, check->replication ? &history : NULL, err))
        return false;
    if (check->state.slot.exists)
        return true;
    error_set(err, ERROR_OPERATOR, "slot \"%s\" has not been made yet", check->names.slot);
    return FAIL_HINT(err, "run `walpost init`");
}

static void check_slot(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct error err;
    if (!check->state.recorded)
        return;
    if (!slot_is_sound(check, &err)) {
        findings_add(doctor->findings, FINDING_FAILURE, "slot", &err);
        return;
    }
    findings_ok(doctor->findings, "slot", "%s (%s) has missed nothing; %s relay holds it",
                check->names.slot, check->state.plugin, check->state.slot.holder ? "a" : "no");
    if (check->may_read_rows)
        doctor_check_left_behind(doctor, check->outbox, check->names.slot);
}

static void check_failover(struct relay_check *check)
{
    doctor_check_failover(check->doctor, check->names.slot);
}

static void check_contents(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    if (check->may_read_rows)
        doctor_gather_topics(doctor, check->outbox);
    if (!check->state.recorded)
        return;
    struct error err;
    g_autoptr(PGresult) dead = db_query(
        doctor->db, &err, "SELECT count(*) FROM walpost.parked WHERE slot = $1", check->names.slot);
    if (dead)
        doctor_report_dead(doctor, db_number(dead, 0, 0), check->state.outbox);
    else
        findings_add(doctor->findings, FINDING_FAILURE, "dead-letters", &err);
}

void doctor_check_relay(struct doctor *doctor)
{
    static void (*const steps[])(struct relay_check *) = {
        check_free_slots, check_schema, check_table,    check_privileges,
        check_plugin,     check_slot,   check_failover, check_contents,
    };
    GUARD(db_close) struct db *replication = doctor_check_server(doctor);
    struct relay_check check = {doctor, replication,
                                names_resolve(doctor->config, doctor->db->database)};
    for (size_t i = 0; i < G_N_ELEMENTS(steps) && doctor_is_connected(doctor); i++)
        steps[i](&check);
    if (check.outbox)
        outbox_free(check.outbox);
}
