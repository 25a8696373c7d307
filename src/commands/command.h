/* A subcommand. Each stands in the file named after it and keeps its flags there. */
#pragma once

#include "config/folder.h"

struct command {
    const char *name;
    const char *arguments; /* for the usage line; NULL where it takes none */
    const char *summary;   /* one line */
    const char *example;   /* command lines, one on each line */
    const GOptionEntry *flags;
    bool needs_no_config; /* run() then gets NULL */
    /* `arguments` are the words left after the flags, NULL-terminated. Results go to standard
     * output; the caller logs a failure and exits as its kind says. */
    bool (*run)(const struct config *config, char **arguments, struct error *err);
    /* For a command that takes a whole folder. It is called instead of run() for a folder without
     * --pipeline, and always where there is no run(). */
    bool (*run_many)(const struct config_source *source, struct error *err);
    /* For a command that takes arguments and works on all pipelines at once. It has no run(). */
    bool (*run_across)(const struct config_source *source, char **arguments, struct error *err);
};

/* A row for the flags of a command that has --until. */
#define FAIL_ON_DEAD_FLAG(variable)                                                                \
    {                                                                                              \
        "fail-on-dead", 0, 0, G_OPTION_ARG_NONE, variable,                                         \
            "With --until, exit 1 if an event became a dead letter", NULL                          \
    }

extern const struct command init_command, suggest_command, run_command, relay_command,
    inbox_command, replay_command, reprocess_command, render_command, recover_command, dead_command,
    events_command, trace_command, pause_command, resume_command, status_command, doctor_command,
    verify_command, cleanup_command, import_debezium_command, options_command, drop_command,
    console_command;
