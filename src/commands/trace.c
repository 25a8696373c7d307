#include "ops/trace/trace.h"

#include "base/json.h"
#include "base/log.h"
#include "commands/command.h"
#include "db/moment.h"

#include <stdio.h>

enum {
    TIMEOUT_MS = 15000
};

static char *key, *since;
static char **topics;
static gboolean json, payload, no_kafka;

static const GOptionEntry flags[] = {
    {"key", 0, 0, G_OPTION_ARG_STRING, &key, "The newest ten events of this key", "KEY"},
    {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
    {"payload", 0, 0, G_OPTION_ARG_NONE, &payload, "With ID, also show the headers and the payload",
     NULL},
    {"topic", 0, 0, G_OPTION_ARG_STRING_ARRAY, &topics,
     "Where no table has the event, search only this topic; may be repeated", "GLOB"},
    {"since", 0, 0, G_OPTION_ARG_STRING, &since, "Search Kafka from " MOMENT_HELP, "TIME"},
    {"no-kafka", 0, 0, G_OPTION_ARG_NONE, &no_kafka, "Ask only the databases", NULL},
    {0},
};

static bool check_usage(char **arguments, struct error *err)
{
    const char *wanted = key ? key : arguments[0];
    if (g_strv_length(arguments) != (key ? 0 : 1) || !*wanted)
        return FAIL(err, ERROR_CONFIG, "`walpost trace` takes one ID, or --key KEY");
    if (!g_utf8_validate(wanted, -1, NULL))
        return FAIL(err, ERROR_CONFIG, "the id is not UTF-8 text");
    if (key && payload)
        return FAIL(err, ERROR_CONFIG, "--payload goes with an ID");
    return true;
}

static bool run(const struct config_source *source, char **arguments, struct error *err)
{
    if (!check_usage(arguments, err))
        return false;
    g_autoptr(GPtrArray) entries = folder_read(source, err);
    if (!entries)
        return false;
    for (guint i = 0; i < entries->len; i++) {
        const struct folder_entry *entry = entries->pdata[i];
        if (entry->config)
            config_apply_to_log(entry->config);
    }
    struct trace_query query = {arguments[0],
                                key,
                                .topics = topics,
                                .since = since,
                                .asks_kafka = !no_kafka,
                                .is_thorough = true,
                                .shows_payload = payload,
                                .timeout_ms = TIMEOUT_MS};
    g_autoptr(GString) result = g_string_new("{");
    if (!trace_run(entries, &query, result, err))
        return false;
    json_close(result, '}');
    g_autoptr(GString) out = g_string_new(NULL);
    if (json)
        g_string_printf(out, "%s\n", result->str);
    else
        trace_print(out, result->str, payload);
    (void)fputs(out->str, stdout);
    if (json_get(json_get(slice_of(result->str), "events"), "0").data)
        return true;
    error_set(err, ERROR_FAILED, "found no event with that %s", key ? "key" : "id");
    return FAIL_HINT(err,
                     "its transaction may be open or rolled back, it may be past its retention,"
                     " or it may belong to another pipeline: -c takes a folder of them");
}

const struct command trace_command = {
    .name = "trace",
    .arguments = "ID | --key KEY",
    .summary = "Tell an event's story, from its commit through Kafka to each handler",
    .example = "walpost trace 7c0e6a1e-52d3-4f0b-9d55-0c6f1b7a9e41 -c walpost.ini\n"
               "walpost trace --key 4711 -c /etc/walpost/pipelines",
    .flags = flags,
    .run_across = run,
};
