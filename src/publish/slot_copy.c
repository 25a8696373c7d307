#include "publish/slot_copy.h"

#include "base/text.h"
#include "publish/publisher.h"

enum {
    SAMPLE_WAL_BYTES = 2 << 20
};

/* A transaction is always decoded whole, so only this limit stops one that is far over the budget.
 * It takes a privilege, and a lower limit that the administrator has set stays. */
static bool limit_temporary_files(struct db *db, int64_t budget_bytes, struct error *err)
{
    const char *may_set = PQserverVersion(db->conn) >= 150000
                              ? "has_parameter_privilege('temp_file_limit', 'SET')"
                              : "current_setting('is_superuser')::boolean";
    g_autofree char *sql = g_strdup_printf(
        "SELECT set_config(name, $1::bigint::text, false) FROM pg_settings"
        " WHERE name = 'temp_file_limit' AND setting::bigint NOT BETWEEN 0 AND $1 AND %s",
        may_set);
    return db_exec(db, err, sql, number_text(2 * budget_bytes / 1024).text);
}

bool slot_copy_connect(struct slot_copy *copy, struct decoding *decoding,
                       struct publisher *publisher, struct error *err)
{
    copy->db = db_open(decoding->plan.config, DB_DIRECT, err);
    if (!copy->db || !decoding_attach(decoding, copy->db, err))
        return false;
    copy->db->timeout_ms = decoding->plan.stall_timeout_ms;
    copy->db->keep_waiting = publisher_keep_waiting;
    copy->db->context = publisher;
    copy->bulk_read.stream.conn = copy->db->conn;
    g_snprintf(copy->slot, sizeof copy->slot, "walpost_catching_up_%d",
               PQbackendPID(copy->db->conn));
    /* The limits end the copy, and free what it holds, when nobody reads it any more. One of them
     * needs a transaction, which holds no snapshot between its statements. */
    if (!db_exec(copy->db, err,
                 "SET statement_timeout = 0; SET standard_conforming_strings = on;"
                 "SET tcp_user_timeout = '1min'; SET idle_in_transaction_session_timeout = '1min';"
                 "BEGIN ISOLATION LEVEL READ COMMITTED"))
        return false;
    return limit_temporary_files(copy->db, decoding->plan.config->relay.catch_up_bytes, err);
}

void slot_copy_clear(struct slot_copy *copy)
{
    bulk_read_clear(&copy->bulk_read);
    g_clear_pointer(&copy->db, db_close);
}

bool slot_copy_renew(struct slot_copy *copy, const char *original, struct error *err)
{
    if (!db_exec(copy->db, err,
                 "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                 " WHERE slot_name = $1",
                 copy->slot))
        return false;
    return db_exec(copy->db, err, "SELECT pg_copy_logical_replication_slot($1, $2, true)", original,
                   copy->slot);
}

bool slot_copy_make(struct slot_copy *copy, const char *original, lsn_t lsn, struct error *err)
{
    if (!slot_copy_renew(copy, original, err))
        return false;
    return db_exec(copy->db, err,
                   "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots"
                   " WHERE slot_name = $1 AND confirmed_flush_lsn < $2",
                   copy->slot, lsn_text(lsn).text);
}

bool slot_copy_sample(struct slot_copy *copy, lsn_t lsn, char *const *options,
                      struct catch_up_sample *sample, struct error *err)
{
    g_autofree char *sql = bulk_read_sample_query(copy->slot, lsn + SAMPLE_WAL_BYTES,
                                                  CATCH_UP_SAMPLE_MESSAGES, options);
    g_autoptr(PGresult) found = db_query(copy->db, err, sql);
    if (!found)
        return false;
    *sample = (struct catch_up_sample){SAMPLE_WAL_BYTES, (uint64_t)db_number(found, 0, 0),
                                       (uint64_t)db_number(found, 0, 1)};
    if (sample->messages >= CATCH_UP_SAMPLE_MESSAGES)
        sample->wal_bytes = db_lsn(found, 0, 2) - lsn;
    return true;
}

bool slot_copy_look(const struct slot_copy *copy, struct db *db, lsn_t *lsn,
                    struct catch_up_facts *facts, struct error *err)
{
    /* Before version 15, statistics come too late to be of use. A transaction keeps those that it
     * has seen. */
    g_autofree char *sql = g_strdup_printf(
        "SELECT pg_stat_clear_snapshot(); SELECT confirmed_flush_lsn, restart_lsn, %s"
        " FROM pg_replication_slots WHERE slot_name = '%s'",
        PQserverVersion(db->conn) >= 150000
            ? "(pg_stat_get_replication_slot(slot_name)).spill_bytes"
            : "0",
        copy->slot);
    g_autoptr(PGresult) found = db_query(db, err, sql);
    if (!found)
        return false;
    if (PQntuples(found) == 0 || !db_text(found, 0, 1))
        return FAIL(err, ERROR_TRANSIENT, "the temporary slot \"%s\" is gone", copy->slot);
    *lsn = db_lsn(found, 0, 0);
    facts->reread_bytes = *lsn - MIN(db_lsn(found, 0, 1), *lsn);
    facts->spilled_bytes = (uint64_t)db_number(found, 0, 2);
    return true;
}
