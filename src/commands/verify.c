#include "base/clock.h"
#include "base/text.h"
#include "commands/command.h"
#include "db/moment.h"
#include "ops/verify/audit.h"
#include "outbox/names.h"
#include "relay/continuity.h"
#include "replication/timestamp.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_IDS_IN_COMMAND = 1000,
    LEAST_MEMORY_BYTES = 1024,
};

static char *since, *memory;

static const GOptionEntry flags[] = {
    {"since", 0, 0, G_OPTION_ARG_STRING, &since, "Only rows from " MOMENT_HELP, "TIME"},
    {"memory", 0, 0, G_OPTION_ARG_STRING, &memory,
     "For ids; each 16 MB checks a million in one pass (default: 64MB)", "SIZE"},
    {0},
};

/* What the command that mends them must cover. */
struct missing {
    int64_t count;
    int64_t oldest_us, newest_us;
    bool any_timeless;
    GString *id_flags;
};

static void append_word(GString *out, struct slice text)
{
    g_autofree char *word = g_strndup(text.data, text.size);
    g_autofree char *quoted = g_shell_quote(word);
    bool is_plain = *word && !word[strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-:/")];
    g_string_append(out, is_plain ? word : quoted);
}

static void name_missing(void *context, const struct audited_row *row)
{
    struct missing *missing = context;
    g_autoptr(GString) line = g_string_new("missing ");
    append_word(line, row->event.id);
    g_string_append(line, " from topic ");
    append_word(line, row->record.topic);
    if (row->time_us)
        g_string_append_printf(line, ", written %s", time_text(row->time_us).text);
    (void)puts(g_strdelimit(line->str, "\n\r\033", '?'));

    missing->any_timeless |= !row->time_us;
    missing->oldest_us = MIN(missing->oldest_us, row->time_us);
    missing->newest_us = MAX(missing->newest_us, row->time_us);
    if (++missing->count <= MOST_IDS_IN_COMMAND) {
        g_string_append(missing->id_flags, " --id ");
        append_word(missing->id_flags, row->event.id);
    }
}

static void print_mend(const struct config *config, const struct missing *missing, bool has_gap)
{
    g_autoptr(GString) file = g_string_new(config->path ? " -c " : "");
    if (config->path)
        append_word(file, slice_of(config->path));
    if (has_gap)
        (void)printf("\nTo close the gap, then verify again:\n  walpost recover%s\n", file->str);
    else if (missing->count <= MOST_IDS_IN_COMMAND)
        (void)printf("\nTo publish them:\n  walpost replay%s%s\n", file->str,
                     missing->id_flags->str);
    else if (missing->any_timeless)
        (void)printf("\nTo publish the first %d, then verify again:\n  walpost replay%s%s\n",
                     MOST_IDS_IN_COMMAND, file->str, missing->id_flags->str);
    else
        (void)printf("\nTo publish them, and again the events between them:\n"
                     "  walpost replay%s --since %s --before %s\n",
                     file->str, time_text(missing->oldest_us).text,
                     time_text(missing->newest_us + 1).text);
}

static void print_counts(const struct audit *audit)
{
    static const char *const labels[] = {
        [VERDICT_FOUND] = "in Kafka",
        [VERDICT_MISSING] = "missing",
        [VERDICT_PARKED] = "parked or discarded",
        [VERDICT_UNDER_WAY] = "still on their way",
        [VERDICT_EXPIRED] = "past retention or compacted",
    };
    (void)printf("%sEvents of %s\n", audit->counts[VERDICT_MISSING] ? "\n" : "",
                 audit->reader.outbox->table->sql_name);
    for (int i = 0; i < VERDICT_COUNT; i++)
        (void)printf("  %-28s %" PRId64 "\n", labels[i], audit->counts[i]);
}

static bool read_since(struct row_reader *reader, struct error *err)
{
    if (!since)
        return true;
    if (reader->outbox->layout.time < 0)
        return FAIL(err, ERROR_CONFIG, "--since needs outbox.time_column");
    g_autofree char *moment = moment_parse(reader->db, "--since", since, err);
    return moment && (timestamp_parse(slice_of(moment), &reader->since_us) ||
                      FAIL(err, ERROR_CONFIG, "--since: \"%s\" is out of range", since));
}

static bool audit_outbox(const struct config *config, struct audit *audit, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    if (!db)
        return false;
    struct names names = names_resolve(config, db->database);
    struct state state;
    GUARD(outbox_free) struct outbox *outbox = outbox_load(db, config, err);
    audit->reader = (struct row_reader){db, outbox, names.slot};
    if (!outbox || !state_require(db, names.slot, &state, err) || !read_since(&audit->reader, err))
        return false;
    struct error gap;
    audit->has_gap = !continuity_check(&state, NULL, &gap);
    if (audit->has_gap)
        log_failure(LOG_WARNING, &gap);
    if (!audit_run(audit, err))
        return false;
    print_counts(audit);
    if (audit->counts[VERDICT_UNDER_WAY] > 0 && !state.slot.holder)
        log_warning("no relay is running, so the events on their way wait for `walpost relay`");
    if (outbox->after_publish == AFTER_DELETE)
        log_warning("with relay.after_publish = delete, published rows are not there to verify");
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    if (config->relay.sink != SINK_KAFKA)
        return FAIL(err, ERROR_CONFIG, "with relay.sink = handlers there is no Kafka to verify");
    g_autoptr(GString) id_flags = g_string_new(NULL);
    struct missing missing = {.oldest_us = INT64_MAX, .newest_us = INT64_MIN, .id_flags = id_flags};
    struct audit audit = {.on_missing = name_missing, .context = &missing};
    if (!size_parse(memory ? memory : "64MB", &audit.memory_bytes) ||
        audit.memory_bytes < LEAST_MEMORY_BYTES || audit.memory_bytes > 4LL << 30)
        return FAIL(err, ERROR_CONFIG, "--memory takes a size from 1kB to 4GB");
    if (!audit_outbox(config, &audit, err))
        return false;
    if (missing.count == 0)
        return true;
    print_mend(config, &missing, audit.has_gap);
    return FAIL(err, ERROR_FAILED, "events missing from Kafka: %" PRId64, missing.count);
}

const struct command verify_command = {
    .name = "verify",
    .summary = "Audit the outbox against Kafka, and name each missing event",
    .example = "walpost verify -c walpost.ini\nwalpost verify --since 2h",
    .flags = flags,
    .run = run,
};
