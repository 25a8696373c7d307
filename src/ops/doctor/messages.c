/* Whether walpost.emit reaches the pipeline, and who else could write its messages. */
#include "relay/messages.h"

#include "ops/doctor/doctor.h"

static const char find_forgers[] =
    "SELECT string_agg(quote_ident(rolname), ', ' ORDER BY rolname) FROM pg_roles r"
    " WHERE EXISTS (SELECT FROM pg_proc p WHERE proname = 'pg_logical_emit_message'"
    "  AND pronamespace = 'pg_catalog'::regnamespace AND has_function_privilege(r.oid, p.oid, "
    "'EXECUTE'))"
    " AND NOT has_function_privilege(r.oid, 'walpost.emit(text, text, text, text, text, jsonb, "
    "text)',"
    "  'EXECUTE')";

static bool check_no_forgers(struct doctor *doctor, struct error *err)
{
    if (doctor->config->outbox.trust_all_roles)
        return true;
    g_autoptr(PGresult) roles = db_query(doctor->db, err, find_forgers);
    if (!roles)
        return false;
    if (!db_text(roles, 0, 0))
        return true;
    error_set(err, ERROR_OPERATOR,
              "these roles may not call walpost.emit, but could forge events with "
              "pg_logical_emit_message: %s",
              db_text(roles, 0, 0));
    return FAIL_HINT(err, "revoke EXECUTE on that function from them, or grant them walpost.emit "
                          "with `walpost init --print grants --application`");
}

static bool check_set_up(struct doctor *doctor, const char *slot, struct message_state *state,
                         struct error *err)
{
    if (!messages_check_none_ignored(doctor->db, doctor->config, slot, err) ||
        !messages_check_ready(doctor->db, doctor->config, slot, err) ||
        !messages_read_state(doctor->db, slot, state, err))
        return false;
    if (state->takes_emit || !state->is_on)
        return true;
    error_set(err, ERROR_OPERATOR, "an unfinished `walpost drop` has closed walpost.emit");
    return FAIL_HINT(err, "run `walpost init` to open it again, or `walpost drop` to finish");
}

void doctor_check_messages(struct doctor *doctor, const char *slot)
{
    struct message_state state;
    struct error err;
    if (!check_set_up(doctor, slot, &state, &err)) {
        findings_add(doctor->findings, FINDING_FAILURE, "messages", &err);
        return;
    }
    if (!state.is_on)
        return;
    if (!check_no_forgers(doctor, &err)) {
        findings_add(doctor->findings, FINDING_WARNING, "messages", &err);
        return;
    }
    findings_ok(doctor->findings, "messages", "walpost.emit writes to this slot %s; %s",
                state.is_default ? "by default" : "when a call names it",
                doctor->config->outbox.trust_all_roles ? "every role is trusted"
                                                       : "no other role can forge events");
}
