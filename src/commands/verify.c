#include "base/text.h"
#include "commands/command.h"
#include "db/moment.h"
#include "ops/verify/report.h"
#include "outbox/names.h"
#include "outbox/row_store.h"
#include "relay/continuity.h"
#include "relay/replay_rows.h"
#include "replication/timestamp.h"

#include <inttypes.h>

enum {
    LEAST_MEMORY_BYTES = 1024
};

static char *since, *memory, *table_names;

static const GOptionEntry flags[] = {
    {"since", 0, 0, G_OPTION_ARG_STRING, &since, "Only rows from " MOMENT_HELP, "TIME"},
    {"table", 0, 0, G_OPTION_ARG_STRING, &table_names, REPLAY_TABLE_HELP, "TABLES"},
    {"memory", 0, 0, G_OPTION_ARG_STRING, &memory,
     "For ids; each 16 MB checks a million in one pass (default: 64MB)", "SIZE"},
    {0},
};

static bool prepare_reader(struct row_reader *reader, struct error *err)
{
    if (!replay_require_visible(reader->db, reader->tables, err))
        return false;
    if (!since)
        return true;
    for (guint i = 0; i < reader->tables->len; i++) {
        if (!row_store_require_time(reader->tables->pdata[i], "--since", err))
            return false;
    }
    g_autofree char *moment = moment_parse(reader->db, "--since", since, err);
    if (!moment)
        return false;
    if (!timestamp_parse(slice_of(moment), &reader->since_us))
        return FAIL(err, ERROR_CONFIG, "--since: \"%s\" is out of range", since);
    return true;
}

/* Rows that share an id would all count as found once one of them is in Kafka, and an inbox keeps
 * only one of them. */
static bool check_ids(const struct row_reader *reader, struct error *err)
{
    const struct outbox *first = NULL;
    int64_t count = 0;
    for (guint i = 0; i < reader->tables->len; i++) {
        const struct outbox *outbox = reader->tables->pdata[i];
        if (outbox->rows->id_is_unique)
            continue;
        g_autoptr(PGresult) repeated = rows_find_repeated_ids(reader, outbox, err);
        if (!repeated)
            return false;
        for (int row = 0; row < PQntuples(repeated); row++)
            report_repeated_id(outbox, db_text(repeated, row, 0), db_number(repeated, row, 1));
        if (PQntuples(repeated) > 0) {
            count += db_number(repeated, 0, 2);
            first = first ? first : outbox;
        }
    }
    if (!first)
        return true;
    error_set(err, ERROR_FAILED, "events cannot be told apart, because several rows share %s",
              count_text(count, "id").text);
    row_store_hint_unique_id(first, err);
    return false;
}

static void warn_of_limits(const struct audit *audit, const struct state *state)
{
    if (audit->counts[AUDIT_UNDER_WAY] > 0 && !state->slot.holder)
        log_warning("no relay is running, so the events on their way wait for `walpost relay`");
    if (audit->outboxes->items[0]->after_publish == AFTER_DELETE)
        log_warning("with relay.after_publish = delete, published rows are not there to verify");
    for (guint i = 0; !table_names && i < audit->outboxes->left_out->len; i++)
        log_warning("%s", ((const struct left_out *)audit->outboxes->left_out->pdata[i])->text);
}

static bool audit_tables(struct audit *audit, struct error *err)
{
    struct state state;
    if (!state_require(audit->reader.db, audit->reader.slot, &state, err) ||
        !prepare_reader(&audit->reader, err))
        return false;
    struct error gap;
    audit->has_gap = !continuity_check(&state, NULL, &gap);
    if (audit->has_gap)
        log_failure(LOG_WARNING, &gap);
    GUARD(report_free) struct report *report = report_new(audit->outboxes);
    audit->on_missing = report_missing;
    audit->context = report;
    if (!audit_run(audit, err))
        return false;
    bool ids_differ = check_ids(&audit->reader, err);
    report_end(report, audit);
    warn_of_limits(audit, &state);
    if (!ids_differ)
        return false;
    if (audit->counts[AUDIT_MISSING] > 0)
        return FAIL(err, ERROR_FAILED, "events missing from Kafka: %" PRId64,
                    audit->counts[AUDIT_MISSING]);
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    if (!sink_kind_of(config)->uses_kafka)
        return FAIL(err, ERROR_CONFIG, "with this relay.sink there is no Kafka to verify");
    struct audit audit = {0};
    if (!size_parse(memory ? memory : "64MB", &audit.memory_bytes) ||
        audit.memory_bytes < LEAST_MEMORY_BYTES || audit.memory_bytes > 4LL << 30)
        return FAIL(err, ERROR_CONFIG, "--memory takes a size from 1kB to 4GB");
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    if (!db)
        return false;
    GUARD(outboxes_free) struct outboxes *outboxes = outboxes_load(db, config, err);
    if (!outboxes)
        return false;
    g_autoptr(GPtrArray) tables = replay_choose_tables(outboxes, table_names, err);
    if (!tables)
        return false;
    struct names names = names_resolve(config, db->database);
    audit.outboxes = outboxes;
    audit.reader = (struct row_reader){.db = db, .slot = names.slot, .tables = tables};
    return audit_tables(&audit, err);
}

const struct command verify_command = {
    .name = "verify",
    .summary = "Audit the outbox against Kafka, and name each missing event",
    .example = "walpost verify -c walpost.ini\nwalpost verify --since 2h",
    .flags = flags,
    .run = run,
};
