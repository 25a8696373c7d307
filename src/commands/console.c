#include "console/console.h"

#include "commands/command.h"

static char *address;

static const GOptionEntry flags[] = {
    {"listen", 0, 0, G_OPTION_ARG_STRING, &address,
     "Where to listen, over console.listen (default: 127.0.0.1:9188)", "HOST:PORT"},
    {0},
};

static bool run_many(const struct config_source *source, struct error *err)
{
    g_autoptr(GPtrArray) assignments = g_ptr_array_new();
    for (char *const *given = source->assignments; given && *given; given++)
        g_ptr_array_add(assignments, *given);
    g_autofree char *listen = address ? g_strconcat("console.listen=", address, NULL) : NULL;
    g_ptr_array_add(assignments, listen);
    g_ptr_array_add(assignments, NULL);
    struct config_source with_flag = *source;
    with_flag.assignments = (char **)assignments->pdata;
    return console_run(&with_flag, err);
}

const struct command console_command = {
    .name = "console",
    .summary = "Serve web pages and an API that show the pipelines and act on their events",
    .example = "walpost console -c walpost.ini\n"
               "walpost console -c pipelines/ --listen 127.0.0.1:9188",
    .flags = flags,
    .run_many = run_many,
};
