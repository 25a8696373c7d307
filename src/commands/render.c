#include "base/log.h"
#include "base/text.h"
#include "commands/command.h"
#include "inbox/handlers/preview.h"

#include <stdio.h>

static struct sample_event sample;
static char *payload_file, *event_id;

static const GOptionEntry flags[] = {
    {"payload", 0, 0, G_OPTION_ARG_FILENAME, &sample.payload, "The payload of a made-up event",
     "TEXT"},
    {"payload-file", 0, 0, G_OPTION_ARG_FILENAME, &payload_file,
     "The same from a file, or - for standard input", "FILE"},
    {"type", 0, 0, G_OPTION_ARG_FILENAME, &sample.type,
     "Its type; the handler's first unless given", "TYPE"},
    {"key", 0, 0, G_OPTION_ARG_FILENAME, &sample.key, "Its key", "KEY"},
    {"topic", 0, 0, G_OPTION_ARG_FILENAME, &sample.topic, "Its topic", "TOPIC"},
    {"source", 0, 0, G_OPTION_ARG_FILENAME, &sample.source, "Its source", "SOURCE"},
    {"header", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &sample.headers,
     "One of its headers; may be repeated", "NAME=VALUE"},
    {"id", 0, 0, G_OPTION_ARG_STRING, &event_id,
     "Take this event from the inbox. With neither this nor a payload, the handler's newest", "ID"},
    {0},
};

static bool check_flags(struct error *err)
{
    bool has_details = sample.type || sample.key || sample.topic || sample.source || sample.headers;
    int events = (sample.payload != NULL) + (payload_file != NULL) + (event_id != NULL);
    if (events > 1)
        return FAIL(err, ERROR_CONFIG,
                    "render takes only one of --payload, --payload-file and --id");
    if (has_details && !sample.payload && !payload_file)
        return FAIL(err, ERROR_CONFIG, "a made-up event needs --payload or --payload-file");
    return true;
}

static bool run(const struct config *config, char **arguments, struct error *err)
{
    if (!arguments[0] || arguments[1])
        return FAIL(err, ERROR_CONFIG, "render takes the name of one handler");
    const struct handler_config *handler = handler_named(config, arguments[0], err);
    if (!handler || !check_flags(err))
        return false;
    g_autofree char *read = NULL;
    if (payload_file &&
        !(read = text_read_file(strcmp(payload_file, "-") == 0 ? "/dev/stdin" : payload_file, err)))
        return false;
    struct sample_event event = sample;
    event.payload = read ? read : sample.payload;

    g_autoptr(GString) out = g_string_new(NULL);
    bool ok = event.payload ? preview_sample(config, handler, &event, out, err)
                            : preview_stored(config, handler, event_id, out, err);
    if (!ok)
        return false;
    g_autofree char *shown = log_redact(out->str);
    (void)fputs(shown, stdout);
    return true;
}

const struct command render_command = {
    .name = "render",
    .arguments = "HANDLER",
    .summary = "Show the webhook or e-mail that an event would make, and send nothing",
    .example = "walpost render mail --payload-file booked.json -c walpost.ini\n"
               "walpost render mail --id 42 -c walpost.ini",
    .flags = flags,
    .run = run,
};
