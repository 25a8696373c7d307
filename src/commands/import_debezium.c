#include "base/log.h"
#include "commands/command.h"
#include "import/import.h"

#include <stdio.h>

static bool run(const struct config *config G_GNUC_UNUSED, char **arguments, struct error *err)
{
    if (!arguments[0] || g_strv_length(arguments) > 2) {
        error_set(err, ERROR_CONFIG, "expected a connector's file, and perhaps its worker's");
        return FAIL_HINT(err, "see `walpost import-debezium --help`");
    }
    GUARD(draft_free) struct draft *draft = import_debezium(arguments[0], arguments[1], err);
    if (!draft)
        return false;
    for (guint i = 0; i < draft->refused->len; i++)
        log_error("%s", (const char *)draft->refused->pdata[i]);
    if (draft->refused->len)
        return FAIL(err, ERROR_CONFIG, "nothing was imported: walpost cannot honour the %s above",
                    draft->refused->len == 1 ? "setting" : "settings");

    for (guint i = 0; i < draft->notes->len; i++)
        log_warning("%s", (const char *)draft->notes->pdata[i]);
    g_autoptr(GString) file = g_string_new(NULL);
    draft_append(draft, file);
    (void)fputs(file->str, stdout);
    return true;
}

const struct command import_debezium_command = {
    .name = "import-debezium",
    .arguments = "CONNECTOR [WORKER]",
    .summary = "Print the configuration that equals a Debezium outbox connector",
    .example = "walpost import-debezium connector.json worker.properties > walpost.ini",
    .needs_no_config = true,
    .run = run,
};
