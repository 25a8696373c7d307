#include "base/json.h"
#include "commands/command.h"
#include "commands/each.h"
#include "ops/status_report.h"

/* Pipelines that are asked side by side, since an unreachable one takes seconds to fail. */
enum {
    AT_ONCE = 8
};

static gboolean as_json;

static const GOptionEntry flags[] = {
    {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Write one JSON object", NULL},
    {0},
};

static bool describe(const struct config *config, GString *out, struct error *err)
{
    GUARD(status_free) struct status *status = status_read(config, err);
    if (!status)
        return false;
    if (!as_json) {
        status_put_text(out, status);
        return true;
    }
    json_open(out, NULL, '{');
    status_put_json(out, status);
    json_close(out, '}');
    g_string_append_c(out, '\n');
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    g_autoptr(GString) out = g_string_new(NULL);
    if (!describe(config, out, err))
        return false;
    (void)fputs(out->str, stdout);
    return true;
}

static void print_text(void *unused G_GNUC_UNUSED, const char *name, const GString *output,
                       const struct error *failure)
{
    each_print_name(name);
    if (!failure)
        (void)printf("%s\n", output->str);
    else if (*failure->hint)
        (void)printf("error: %s\nhint: %s\n\n", failure->text, failure->hint);
    else
        (void)printf("error: %s\n\n", failure->text);
}

static void add_json(void *members, const char *name, const GString *output,
                     const struct error *failure)
{
    if (!failure) {
        g_autofree char *object = g_strchomp(g_strdup(output->str));
        json_put_raw(members, name, slice_of(object));
        return;
    }
    json_open(members, name, '{');
    json_put_text(members, "error", failure->text);
    json_put_text(members, "hint", *failure->hint ? failure->hint : NULL);
    json_close(members, '}');
}

static bool run_many(const struct config_source *source, struct error *err)
{
    g_autoptr(GString) json = g_string_new(NULL);
    json_open(json, NULL, '{');
    json_open(json, "pipelines", '{');
    struct each each = {describe, .after = as_json ? add_json : print_text, .context = json,
                        .at_once = AT_ONCE};
    bool ok = each_pipeline(source, each, err);
    json_close(json, '}');
    json_close(json, '}');
    if (as_json)
        (void)puts(json->str);
    return ok;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show whether the relay and the inbox are keeping up",
    .example = "walpost status -c walpost.ini\nwalpost status --json | jq .relay.lag_seconds",
    .flags = flags,
    .run = run,
    .run_many = run_many,
};
