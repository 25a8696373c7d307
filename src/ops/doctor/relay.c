/* The outbox tables, their publication and their slot. */
#include "base/text.h"
#include "cleanup/cleanup.h"
#include "config/cleanup.h"
#include "db/migration.h"
#include "ops/doctor/doctor.h"
#include "outbox/names.h"
#include "parked/parked.h"
#include "relay/admission.h"
#include "relay/continuity.h"
#include "relay/preflight.h"
#include "relay/replay_slot.h"
#include "relay/served.h"

/* Of a thousand tenants with the same fault, the first few say enough. */
enum {
    MOST_SHOWN = 20
};

struct relay_check {
    struct doctor *doctor;
    struct db *replication; /* may be NULL */
    struct names names;
    struct outboxes *outboxes; /* NULL where they do not fit the configuration */
    struct state state;
    bool may_read_rows, has_free_slots;
};

static void check_schema(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct error err;
    if (!findings_judge(doctor->findings, "schema", migration_check(doctor->db, "relay", "", &err),
                        &err, "walpost's tables are up to date") ||
        !doctor_check_grants(doctor, (const char *[]){RELAY_STATE_TABLES, NULL}))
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

/* Reports an array of struct outbox_finding as failures. Returns whether there was none. */
static bool report(struct relay_check *check, const char *name, const GArray *findings)
{
    for (guint i = 0; i < MIN(findings->len, MOST_SHOWN); i++)
        findings_add(check->doctor->findings, FINDING_FAILURE, name,
                     &g_array_index(findings, struct outbox_finding, i).what);
    return findings->len == 0;
}

static struct outboxes *load_outboxes(struct relay_check *check, struct error *err)
{
    struct doctor *doctor = check->doctor;
    GUARD(outboxes_free) struct outboxes *outboxes = outboxes_load(doctor->db, doctor->config, err);
    bool columns_may_be_new = false;
    if (!outboxes || !admission_check_encoders(outboxes, err))
        return NULL;
    if (check->state.recorded &&
        !served_check(doctor->db, &check->state, outboxes, &columns_may_be_new, err))
        return NULL;
    return g_steal_pointer(&outboxes);
}

static bool may_enter(struct doctor *doctor)
{
    struct error err; /* loading the outboxes meets it again */
    g_auto(GStrv) named = outboxes_named(doctor->db, doctor->config, &err);
    for (char **table = named; table && *table; table++) {
        if (!doctor_may_enter(doctor, *table))
            return false;
    }
    return true;
}

static void check_tables(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct error err;
    if (!may_enter(doctor))
        return;
    const struct outboxes *outboxes = check->outboxes = load_outboxes(check, &err);
    if (!outboxes) {
        findings_add(doctor->findings, FINDING_FAILURE, "outbox", &err);
        return;
    }
    int failures = doctor->findings->counts[FINDING_FAILURE];
    doctor_check_outboxes(doctor, outboxes);
    for (size_t i = 0; g_strcmp0(plugin_of(check), "wal2json") == 0 && i < outboxes->count; i++) {
        if (!admission_check_wal2json(doctor->db, outboxes->items[i]->table, &err))
            findings_add(doctor->findings, FINDING_FAILURE, "outbox", &err);
    }
    if (doctor->findings->counts[FINDING_FAILURE] > failures || outboxes->count == 0)
        return;
    static const char *const fates[] = {
        [AFTER_MARK] = "marked", [AFTER_DELETE] = "deleted", [AFTER_KEEP] = "kept"};
    findings_ok(doctor->findings, "outbox", "%s %s the columns; published rows are %s",
                outboxes->count > 1 ? count_text((int64_t)outboxes->count, "table").text
                                    : outboxes->items[0]->name,
                outboxes->count > 1 ? "have" : "has", fates[outboxes->items[0]->after_publish]);
}

static bool may_clean(struct doctor *doctor, const struct outboxes *outboxes, struct error *err)
{
    if (!cleanup_is_scheduled(&doctor->config->cleanup))
        return true;
    g_autofree char *oids = served_oids(outboxes, false);
    g_autoptr(PGresult) lacking =
        db_query(doctor->db, err,
                 "SELECT relid, quote_ident(current_user) FROM unnest($1::oid[]) relid"
                 " WHERE NOT has_table_privilege(relid, 'DELETE')",
                 oids);
    if (!lacking)
        return false;
    for (int row = 0; row < PQntuples(lacking); row++) {
        const struct outbox *outbox = outboxes_by_oid(outboxes, (Oid)db_number(lacking, row, 0));
        const char *role = db_text(lacking, row, 1);
        if (!cleanup_deletes_from(outbox))
            continue;
        error_set(err, ERROR_OPERATOR, "clean-up will fail, as role %s lacks DELETE on %s", role,
                  outbox->name);
        return FAIL_HINT(err, "run `GRANT DELETE ON %s TO %s`, or set cleanup.cron = off",
                         outbox->name, role);
    }
    return true;
}

/* The findings that only the check of the role has. */
static GArray *find_lacking_privileges(struct relay_check *check, struct error *err)
{
    struct db *db = check->doctor->db;
    g_autoptr(GArray) general = outboxes_check(db, check->outboxes, 0, err);
    g_autoptr(GArray) all =
        general ? outboxes_check(db, check->outboxes, OUTBOX_CHECK_ROLE, err) : NULL;
    if (!all)
        return NULL;
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < general->len; i++)
        g_hash_table_add(known, g_array_index(general, struct outbox_finding, i).what.text);
    GArray *lacking = g_array_new(FALSE, FALSE, sizeof(struct outbox_finding));
    for (guint i = 0; i < all->len; i++) {
        const struct outbox_finding *finding = &g_array_index(all, struct outbox_finding, i);
        if (!g_hash_table_contains(known, finding->what.text))
            g_array_append_vals(lacking, finding, 1);
    }
    return lacking;
}

static void check_privileges(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    struct error err;
    if (!check->outboxes || doctor->config->outbox.layout == LAYOUT_MESSAGES)
        return;
    g_autoptr(GArray) lacking = find_lacking_privileges(check, &err);
    if (!lacking) {
        findings_add(doctor->findings, FINDING_FAILURE, "privileges", &err);
        return;
    }
    check->may_read_rows = report(check, "privileges", lacking);
    if (!check->may_read_rows)
        return;
    if (may_clean(doctor, check->outboxes, &err))
        findings_ok(doctor->findings, "privileges", "the role has what it needs on the outbox");
    else
        findings_add(doctor->findings, FINDING_WARNING, "privileges", &err);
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
}

static void check_publication(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    const char *name = check->state.publication;
    struct error err;
    if (!check->outboxes || !*name)
        return;
    g_autoptr(GArray) unpublished =
        admission_check_publication(doctor->db, name, &err)
            ? admission_find_unpublished(doctor->db, check->outboxes, name, &err)
            : NULL;
    if (!unpublished)
        findings_add(doctor->findings, FINDING_FAILURE, "publication", &err);
    else if (report(check, "publication", unpublished))
        findings_ok(doctor->findings, "publication", "it passes on every insert");
}

static bool has_lost_no_table(struct relay_check *check, struct error *err)
{
    g_autoptr(PGresult) losses = served_losses(check->doctor->db, check->names.slot, err);
    if (!losses)
        return false;
    if (PQntuples(losses) == 0)
        return true;
    error_set(err, ERROR_GAP, "%s", db_text(losses, 0, 0));
    return FAIL_HINT(err, "to accept the loss, stop the relays and run `walpost recover`");
}

static bool slot_is_sound(struct relay_check *check, struct error *err)
{
    struct history history;
    if ((check->outboxes && !continuity_check_outboxes(&check->state, check->outboxes, err)) ||
        (check->replication && !history_read(check->replication, &history, err)) ||
        !continuity_check(&check->state, check->replication ? &history : NULL, err))
        return false;
    if (check->state.slot.exists)
        return has_lost_no_table(check, err);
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
    if (doctor->config->replay.window_ms > 0)
        findings_judge(doctor->findings, "replay-slot",
                       replay_slot_check(doctor->db, doctor->config, &check->names, &err), &err,
                       "it holds no more WAL than replay.max_wal");
    if (check->may_read_rows)
        doctor_find_left_behind(doctor, check->outboxes, check->names.slot);
}

static void check_messages(struct relay_check *check)
{
    if (check->state.recorded)
        doctor_check_messages(check->doctor, check->names.slot);
}

static void check_failover(struct relay_check *check)
{
    doctor_check_failover(check->doctor, check->names.slot);
}

static void check_contents(struct relay_check *check)
{
    struct doctor *doctor = check->doctor;
    if (check->may_read_rows)
        doctor_sample_topics(doctor, check->outboxes);
    if (!check->state.recorded)
        return;
    struct error err;
    int64_t dead = 0;
    if (parked_count(doctor->db, check->names.slot, &dead, &err))
        doctor_report_dead(doctor, dead, check->state.outbox);
    else
        findings_add(doctor->findings, FINDING_FAILURE, "dead-letters", &err);
}

void doctor_check_relay(struct doctor *doctor)
{
    static void (*const steps[])(struct relay_check *) = {
        check_free_slots,  check_schema, check_tables,   check_privileges, check_plugin,
        check_publication, check_slot,   check_messages, check_failover,   check_contents,
    };
    GUARD(db_close) struct db *replication = doctor_check_server(doctor);
    struct relay_check check = {doctor, replication,
                                names_resolve(doctor->config, doctor->db->database)};
    for (size_t i = 0; i < G_N_ELEMENTS(steps) && doctor_is_connected(doctor); i++)
        steps[i](&check);
    g_clear_pointer(&check.outboxes, outboxes_free);
}
