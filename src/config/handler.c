#include "config/handler.h"

#define FIELD(name) offsetof(struct handler_config, name)

static const struct option options[] = {
    {"types", OPTION_LIST, FIELD(types), "*",
     "Globs, comma separated. An event goes to the first handler that matches its type."},
    {"kind", OPTION_CHOICE, FIELD(kind), "sql", "A SQL function, a webhook or an e-mail.",
     .choices = "sql|http|smtp"},
    {"timeout", OPTION_DURATION, FIELD(timeout_ms), "30s",
     "An attempt that takes longer has failed.", .least = 1, .most = 24 * 3600 * 1000LL},
    {"concurrency", OPTION_NUMBER, FIELD(concurrency), "0",
     "http, smtp: how many calls one process has under way at once. 0 is 200 for http and 4 for "
     "smtp.",
     .most = 10000},
    {"function", OPTION_TEXT, FIELD(function), "",
     "sql: the function, named as in SQL. Its one argument is the inbox row."},
    {0},
};

static bool check(const struct config *config G_GNUC_UNUSED, const void *values, struct error *err)
{
    const struct handler_config *handler = values;
    if (!handler->types[0])
        return FAIL(err, ERROR_CONFIG, "types cannot be empty");
    if ((handler->kind == HANDLER_SQL) != (handler->function != NULL))
        return FAIL(err, ERROR_CONFIG, "kind = sql needs a function, and no other kind takes one");
    if (handler->kind == HANDLER_SQL && handler->concurrency)
        return FAIL(err, ERROR_CONFIG, "kind = sql takes no concurrency: set inbox.workers");
    return true;
}

const struct section handler_section = {"handler", "What runs on an inbox event.", options, check};
