/* The routes for the login, the overview and the handlers. */
#include "base/clock.h"
#include "base/json.h"
#include "console/console.h"
#include "console/overview.h"
#include "console/route.h"
#include "inbox/store/counts.h"
#include "inbox/store/registry.h"

#include <event2/http.h>

static bool session(struct request *request, struct error *err G_GNUC_UNUSED)
{
    GString *out = request->reply;
    json_put_text(out, "role", request->may_act ? "operator" : "reader");
    json_put_bool(out, "may_act", request->may_act);
    json_put_text(out, "payloads", request->hides_payloads ? "hide" : "show");
    json_put_text(out, "version", WALPOST_VERSION);
    json_open(out, "pipelines", '[');
    for (guint i = 0; i < request->entries->len; i++)
        overview_put_outline(out, request->console->overviews->pdata[i]);
    json_close(out, ']');
    return true;
}

static bool list_pipelines(struct request *request, struct error *err G_GNUC_UNUSED)
{
    json_put_text(request->reply, "now", time_text(g_get_real_time()).text);
    json_open(request->reply, "pipelines", '[');
    for (guint i = 0; i < request->entries->len; i++)
        overview_put(request->reply, NULL, request->console->overviews->pdata[i], false);
    json_close(request->reply, ']');
    return true;
}

static bool show_pipeline(struct request *request, struct error *err G_GNUC_UNUSED)
{
    json_put_text(request->reply, "now", time_text(g_get_real_time()).text);
    overview_put(request->reply, "pipeline", request->overview, true);
    return true;
}

static struct inbox *load_inbox(struct request *request, struct error *err)
{
    struct db *db = request_db(request, err);
    return db ? inbox_load(db, request->config, err) : NULL;
}

static bool list_handlers(struct request *request, struct error *err)
{
    g_autoptr(PGresult) counts = NULL;
    if (request->config->handlers->len > 0) {
        GUARD(inbox_free) struct inbox *inbox = load_inbox(request, err);
        counts = inbox ? inbox_handler_counts(request->db, inbox, err) : NULL;
        if (!counts)
            return false;
    }
    overview_put_handlers(request->reply, request->overview, counts);
    return true;
}

static bool set_paused(struct request *request, bool paused, struct error *err)
{
    const struct handler_config *handler =
        handler_named(request->config, request_text(request, "handler"), err);
    if (!handler) {
        request->status = HTTP_NOTFOUND;
        return false;
    }
    GUARD(inbox_free) struct inbox *inbox = load_inbox(request, err);
    bool changed = false;
    if (!inbox || !inbox_pause(request->db, inbox, handler->name, paused, &changed, err))
        return false;
    json_put_text(request->reply, "handler", handler->name);
    json_put_bool(request->reply, "paused", paused);
    json_put_bool(request->reply, "changed", changed);
    return true;
}

static bool pause_handler(struct request *request, struct error *err)
{
    return set_paused(request, true, err);
}

static bool resume_handler(struct request *request, struct error *err)
{
    return set_paused(request, false, err);
}

const struct route pipeline_routes[] = {
    {"GET", "/api/session", session, .is_instant = true},
    {"GET", "/api/pipelines", list_pipelines, .is_instant = true},
    {"GET", "/api/pipelines/{pipeline}", show_pipeline, .is_instant = true},
    {"GET", "/api/pipelines/{pipeline}/handlers", list_handlers},
    {"POST", "/api/pipelines/{pipeline}/handlers/{handler}/pause", pause_handler,
     .action = "pause"},
    {"POST", "/api/pipelines/{pipeline}/handlers/{handler}/resume", resume_handler,
     .action = "resume"},
    {0},
};
