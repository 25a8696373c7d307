#include "ops/doctor/doctor.h"

#include "commands/command.h"
#include "commands/each.h"

static gboolean strict;

static const GOptionEntry flags[] = {
    {"strict", 0, 0, G_OPTION_ARG_NONE, &strict, "Exit 1 on warnings too", NULL},
    {0},
};

static bool examine(const struct config *config, GString *output G_GNUC_UNUSED, struct error *err)
{
    struct findings findings = {stdout};
    doctor_run(config, &findings);
    int failures = findings.counts[FINDING_FAILURE];
    int warnings = findings.counts[FINDING_WARNING];
    (void)printf("\npassed: %d, warnings: %d, failed: %d\n", findings.counts[FINDING_OK], warnings,
                 failures);
    if (failures > 0 || (warnings > 0 && strict))
        return FAIL(err, ERROR_FAILED, "doctor found faults");
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    return examine(config, NULL, err);
}

static void print_mistake(void *unused G_GNUC_UNUSED, const char *name G_GNUC_UNUSED,
                          const GString *output G_GNUC_UNUSED, const struct error *failure)
{
    if (failure && failure->kind == ERROR_CONFIG)
        findings_add(&(struct findings){stdout}, FINDING_FAILURE, "configuration", failure);
    (void)putchar('\n');
}

/* One at a time, because the checks take a slot and a WAL sender, of which there may be few. */
static bool run_many(const struct config_source *source, struct error *err)
{
    return each_pipeline(source, (struct each){examine, each_print_name, print_mistake}, err);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check the database, broker, topics and handlers, and print each fix",
    .example = "walpost doctor -c walpost.ini",
    .flags = flags,
    .run = run,
    .run_many = run_many,
};
