#include "ops/doctor/doctor.h"

#include "commands/command.h"

static gboolean strict;

static const GOptionEntry flags[] = {
    {"strict", 0, 0, G_OPTION_ARG_NONE, &strict, "Exit 1 on warnings too", NULL},
    {0},
};

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    struct findings findings = {stdout};
    doctor_run(config, &findings);
    int failures = findings.counts[FINDING_FAILURE];
    int warnings = findings.counts[FINDING_WARNING];
    (void)printf("\npassed: %d, warnings: %d, failed: %d\n", findings.counts[FINDING_OK], warnings,
                 failures);
    return (failures == 0 && (warnings == 0 || !strict)) ||
           FAIL(err, ERROR_FAILED, "doctor found faults");
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check the database, broker, topics and handlers, and print each fix",
    .example = "walpost doctor -c walpost.ini",
    .flags = flags,
    .run = run,
};
