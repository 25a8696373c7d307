#include "ops/verify/report.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_IDS_IN_COMMAND = 1000
};

/* What the command that mends one table must cover. */
struct missing {
    int64_t count;
    int64_t oldest_us, newest_us;
    bool any_timeless;
    GString *id_flags;
};

struct report {
    const struct outboxes *outboxes;
    struct missing *tables; /* by outbox->index */
};

struct report *report_new(const struct outboxes *outboxes)
{
    struct report *report = g_new(struct report, 1);
    *report = (struct report){outboxes, g_new(struct missing, outboxes->count)};
    for (size_t i = 0; i < outboxes->count; i++)
        report->tables[i] = (struct missing){
            .oldest_us = INT64_MAX, .newest_us = INT64_MIN, .id_flags = g_string_new(NULL)};
    return report;
}

void report_free(struct report *report)
{
    for (size_t i = 0; i < report->outboxes->count; i++)
        g_string_free(report->tables[i].id_flags, TRUE);
    g_free(report->tables);
    g_free(report);
}

static void append_word(GString *out, const char *before, struct slice text)
{
    g_autofree char *word = g_strndup(text.data, text.size);
    g_autofree char *quoted = g_shell_quote(word);
    bool is_plain = *word && !word[strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-:/")];
    g_string_append_printf(out, "%s%s", before, is_plain ? word : quoted);
}

static void print_line(GString *line)
{
    (void)puts(g_strdelimit(line->str, "\n\r\033", '?'));
}

void report_missing(void *context, const struct audited_row *row)
{
    struct report *report = context;
    g_autoptr(GString) line = g_string_new(NULL);
    append_word(line, "missing ", row->event.id);
    if (report->outboxes->is_many)
        g_string_append_printf(line, " of %s", row->outbox->name);
    append_word(line, " from topic ", row->record.topic);
    if (row->time_us)
        g_string_append_printf(line, ", written %s", time_text(row->time_us).text);
    print_line(line);

    struct missing *missing = &report->tables[row->outbox->index];
    missing->any_timeless |= !row->time_us;
    missing->oldest_us = MIN(missing->oldest_us, row->time_us);
    missing->newest_us = MAX(missing->newest_us, row->time_us);
    if (++missing->count <= MOST_IDS_IN_COMMAND)
        append_word(missing->id_flags, " --id ", row->event.id);
}

void report_repeated_id(const struct outbox *outbox, const char *id, int64_t rows)
{
    g_autoptr(GString) line = g_string_new(NULL);
    append_word(line, "repeated id ", slice_of(id));
    g_string_append_printf(line, " is in %" PRId64 " rows of %s", rows, outbox->name);
    print_line(line);
}

static void print_replay(const struct missing *missing, const char *flags)
{
    if (missing->count <= MOST_IDS_IN_COMMAND)
        (void)printf("\nTo publish them:\n  walpost replay%s%s\n", flags, missing->id_flags->str);
    else if (missing->any_timeless)
        (void)printf("\nTo publish the first %d, then verify again:\n  walpost replay%s%s\n",
                     MOST_IDS_IN_COMMAND, flags, missing->id_flags->str);
    else
        (void)printf("\nTo publish them, and again the events between them:\n"
                     "  walpost replay%s --since %s --before %s\n",
                     flags, time_text(missing->oldest_us).text,
                     time_text(missing->newest_us + 1).text);
}

static void print_remedy(const struct report *report, bool has_gap)
{
    const struct outboxes *outboxes = report->outboxes;
    g_autoptr(GString) flags = g_string_new(NULL);
    if (outboxes->config->path)
        append_word(flags, " -c ", slice_of(outboxes->config->path));
    if (outboxes->config->pipeline)
        append_word(flags, " --pipeline ", slice_of(outboxes->config->pipeline));
    if (has_gap) {
        (void)printf("\nTo close the gap, then verify again:\n  walpost recover%s\n", flags->str);
        return;
    }
    size_t common = flags->len;
    for (size_t i = 0; i < outboxes->count; i++) {
        if (report->tables[i].count == 0)
            continue;
        g_string_truncate(flags, common);
        if (outboxes->is_many)
            append_word(flags, " --table ", slice_of(outboxes->items[i]->name));
        print_replay(&report->tables[i], flags->str);
    }
}

void report_end(const struct report *report, const struct audit *audit)
{
    static const char *const labels[] = {
        [AUDIT_FOUND] = "in Kafka",
        [AUDIT_MISSING] = "missing",
        [AUDIT_PARKED] = "parked or discarded",
        [AUDIT_UNDER_WAY] = "still on their way",
        [AUDIT_EXPIRED] = "past retention or compacted",
        [AUDIT_WAITING] = "waiting for their time",
    };
    const GPtrArray *tables = audit->reader.tables;
    const struct outbox *first = tables->pdata[0];
    struct count_text many = count_text(tables->len, "table");
    (void)printf("%sEvents of %s\n", audit->counts[AUDIT_MISSING] ? "\n" : "",
                 tables->len == 1 ? first->name : many.text);
    for (int i = 0; i < AUDIT_COUNT; i++) {
        if (i != AUDIT_WAITING || audit->counts[i] > 0)
            (void)printf("  %-28s %" PRId64 "\n", labels[i], audit->counts[i]);
    }
    if (audit->counts[AUDIT_MISSING] > 0)
        print_remedy(report, audit->has_gap);
}
