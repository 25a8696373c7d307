/* Picks the command, reads its flags and the configuration, and turns its result into an exit code.
 */
#include "base/text.h"
#include "commands/command.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* jemalloc reads this. It would keep freed pages for ten seconds, which doubles a busy peak. */
const char *malloc_conf = "dirty_decay_ms:1000";

static const struct command *const commands[] = {
    &init_command,      &suggest_command, &run_command,     &relay_command,
    &inbox_command,     &status_command,  &doctor_command,  &verify_command,
    &console_command,   &events_command,  &trace_command,   &dead_command,
    &pause_command,     &resume_command,  &replay_command,  &recover_command,
    &reprocess_command, &render_command,  &cleanup_command, &import_debezium_command,
    &options_command,   &drop_command,
};

static void print_overview(FILE *to)
{
    (void)fputs(
        "Usage: walpost COMMAND [-c FILE|FOLDER] [--pipeline NAME] [--set section.key=value]...\n\n"
        "Relays a PostgreSQL outbox table to Kafka, and handles each event once.\n\n"
        "Commands:\n",
        to);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        (void)fprintf(to, "  %-16s %s\n", commands[i]->name, commands[i]->summary);
    }
    (void)fputs(
        "\n`walpost COMMAND --help` gives its flags and an example; `walpost --version` the "
        "version.\nExit codes: 0 done, 1 failed, 2 usage or configuration, 3 a person must "
        "act.\n",
        to);
}

static const struct command *find_command(const char *name, struct error *err)
{
    struct suggestion near = {.word = name};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        suggestion_offer(&near, commands[i]->name);
    }
    error_set(err, ERROR_CONFIG, "unknown command \"%s\"", name);
    if (near.best)
        error_hint(err, "did you mean `walpost %s`?", near.best);
    else
        error_hint(err, "`walpost --help` lists the commands");
    return NULL;
}

static GOptionContext *describe(const struct command *command, const GOptionEntry *shared_flags)
{
    g_autofree char *program = g_strconcat("walpost ", command->name, NULL);
    g_set_prgname(program);
    GOptionContext *context = g_option_context_new(command->arguments);
    g_autoptr(GString) example = g_string_new("Example:\n");
    g_string_append(example, command->example);
    g_string_replace(example, "\n", "\n  ", 0);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, example->str);
    if (command->flags)
        g_option_context_add_main_entries(context, command->flags, NULL);
    g_option_context_add_main_entries(context, shared_flags, NULL);
    return context;
}

static bool run(const struct command *command, const struct config_source *source, char **arguments,
                struct error *err)
{
    if (command->needs_no_config)
        return command->run(NULL, arguments, err);
    if (command->run_across)
        return command->run_across(source, arguments, err);
    if (!command->run || (command->run_many && !source->pipeline && source_is_folder(source)))
        return command->run_many(source, err);
    GUARD(config_free) struct config *config = folder_read_one(source, err);
    if (!config)
        return false;
    config_apply_to_log(config);
    return command->run(config, arguments, err);
}

static bool parse_and_run(const struct command *command, int argc, char **argv, struct error *err)
{
    g_autofree char *path = NULL;
    g_autofree char *pipeline = NULL;
    g_auto(GStrv) assignments = NULL;
    g_auto(GStrv) arguments = NULL;
    const GOptionEntry shared_flags[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &path,
         "The configuration file, or a folder of them (default: $WALPOST_CONFIG, else none)",
         "FILE|FOLDER"},
        {"pipeline", 0, 0, G_OPTION_ARG_STRING, &pipeline, "Only this pipeline of the folder",
         "NAME"},
        {"set", 0, 0, G_OPTION_ARG_STRING_ARRAY, &assignments,
         "Set one option, over the file and the environment", "section.key=value"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments, NULL, NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = describe(command, shared_flags);
    g_autoptr(GError) problem = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &problem) ||
        (arguments && !command->arguments)) {
        /* A stray word, or what follows an unknown flag's =, may be a password. */
        const char *why = problem ? problem->message : "it takes only flags";
        error_set(err, ERROR_CONFIG, "%.*s", (int)strcspn(why, "="), why);
        error_hint(err, "see `walpost %s --help`", command->name);
        return FAIL_PREFIX(err, "walpost %s", command->name);
    }

    const char *named = path ? path : g_getenv("WALPOST_CONFIG");
    const struct config_source source = {named && *named ? named : NULL, environ, assignments,
                                         pipeline};
    return run(command, &source, arguments ? arguments : (char *[]){NULL}, err);
}

/* The command may stand after the shared flags too. Returns its index, or 0. */
static int command_position(int argc, char **argv)
{
    static const char *const with_value[] = {"-c", "--config", "--pipeline", "--set", NULL};
    for (int i = 1; i < argc; i += g_strv_contains(with_value, argv[i]) ? 2 : 1) {
        if (argv[i][0] != '-')
            return i;
    }
    return 0;
}

int main(int argc, char **argv)
{
    /* GLib converts flags and help text to the locale's character set. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    (void)signal(SIGPIPE, SIG_IGN);
    /* Huge pages would round each thread's heap and stack up to megabytes. */
    (void)prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);

    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        (void)puts("walpost " WALPOST_VERSION);
        return 0;
    }
    if (argc == 3 && strcmp(argv[1], "help") == 0) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    bool wants_help =
        argc == 2 && g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1]);
    int position = command_position(argc, argv);
    if (wants_help || position == 0) {
        print_overview(wants_help ? stdout : stderr);
        return wants_help ? 0 : 2;
    }

    struct error err;
    const struct command *command = find_command(argv[position], &err);
    memmove(argv + 2, argv + 1, (size_t)(position - 1) * sizeof *argv);
    if (command && parse_and_run(command, argc - 1, argv + 1, &err)) {
        if (fflush(stdout) == 0 && !ferror(stdout))
            return 0;
        error_set(&err, ERROR_FAILED, "could not write to standard output");
    }
    (void)fflush(stdout);
    log_failure(LOG_ERROR, &err);
    return error_exit_code(&err);
}
