#include "inbox/handlers/preview.h"

#include "base/log.h"
#include "base/text.h"
#include "config/settings.h"
#include "inbox/handlers/endpoint.h"
#include "inbox/store/events.h"

static bool comes_from_elsewhere(const struct config *config, const struct handler_config *handler,
                                 const char *key)
{
    g_autofree char *section = g_strconcat(HANDLER_PREFIX, handler->name, NULL);
    const struct setting *setting = settings_find(config->settings, section, key);
    return setting && (setting->path || strcmp(setting->written, setting->value) != 0);
}

static struct endpoint *open_remote(const struct config *config,
                                    const struct handler_config *handler, struct error *err)
{
    if (handler_kind_of(handler))
        return endpoint_open(config, handler, err);
    error_set(err, ERROR_CONFIG, "[handler %s] is of kind %s, which sends no message",
              handler->name, handler_traits(handler)->name);
    return NULL;
}

static bool show(const struct config *config, const struct endpoint *endpoint,
                 const struct inbox_event *event, GString *out, struct error *err)
{
    const struct handler_config *handler = endpoint->handler;
    if (!globs_match(handler->types, event->type))
        log_warning("[handler %s] does not take events of type \"%.*s\"", handler->name,
                    SLICE_ARGS(event->type));
    struct hidden hidden = {comes_from_elsewhere(config, handler, "url"),
                            comes_from_elsewhere(config, handler, "headers")};
    struct fields fields = fields_of_event(event);
    if (endpoint->kind->show(endpoint->state, &fields, hidden, out, err))
        return true;
    err->kind = ERROR_FAILED;
    return FAIL_PREFIX(err, "the event would be dead");
}

static bool write_headers(char *const *headers, GString *json, struct error *err)
{
    json_open(json, NULL, '{');
    for (; headers && *headers; headers++) {
        g_auto(GStrv) parts = g_strsplit(*headers, "=", 2);
        if (g_strv_length(parts) != 2)
            return FAIL(err, ERROR_CONFIG, "--header takes NAME=VALUE");
        json_put_text(json, parts[0], parts[1]);
    }
    json_close(json, '}');
    return true;
}

bool preview_sample(const struct config *config, const struct handler_config *handler,
                    const struct sample_event *sample, GString *out, struct error *err)
{
    GUARD(endpoint_unref) struct endpoint *endpoint = open_remote(config, handler, err);
    g_autoptr(GString) headers = g_string_new(NULL);
    if (!endpoint || !write_headers(sample->headers, headers, err))
        return false;
    const char *texts[] = {sample->payload, sample->type,   sample->key,
                           sample->topic,   sample->source, headers->str};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (texts[i] && !g_utf8_validate(texts[i], -1, NULL))
            return FAIL(err, ERROR_CONFIG, "the event is not valid UTF-8");
    }
    struct inbox_event event = {
        .token = slice_of("00000000-0000-4000-8000-000000000000"),
        .type = slice_of(sample->type ? sample->type : handler->types[0]),
        .payload = slice_of(sample->payload),
        .source = slice_of(sample->source),
        .topic = slice_of(sample->topic),
        .key = slice_of(sample->key),
        .headers = slice_of(headers->str),
    };
    return show(config, endpoint, &event, out, err);
}

static PGresult *read_event(const struct config *config, const struct handler_config *handler,
                            const char *id, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    GUARD(inbox_free) struct inbox *inbox = db ? inbox_load(db, config, err) : NULL;
    if (!inbox)
        return NULL;
    const char *condition = "e.handler = $1";
    if (id)
        condition = g_uuid_string_is_valid(id) ? "e.token = $1::uuid" : "e.event_id = $1";
    g_autofree char *events = inbox_events(inbox);
    g_autofree char *sql = g_strdup_printf(
        "SELECT e.token, e.type, coalesce(e.payload, ''), e.source, e.topic, e.key, e.headers"
        " FROM %s WHERE %s ORDER BY e.sequence DESC NULLS LAST LIMIT 1",
        events, condition);
    return db_query(db, err, sql, id ? id : handler->name);
}

bool preview_stored(const struct config *config, const struct handler_config *handler,
                    const char *id, GString *out, struct error *err)
{
    GUARD(endpoint_unref) struct endpoint *endpoint = open_remote(config, handler, err);
    g_autoptr(PGresult) rows = endpoint ? read_event(config, handler, id, err) : NULL;
    if (!rows)
        return false;
    if (PQntuples(rows) == 0) {
        error_set(err, ERROR_FAILED,
                  id ? "the inbox has no event \"%s\"" : "the inbox has no event for [handler %s]",
                  id ? id : handler->name);
        return FAIL_HINT(err, "make one up with --payload or --payload-file");
    }
    struct inbox_event event = {
        .token = db_slice(rows, 0, 0),
        .type = db_slice(rows, 0, 1),
        .payload = db_slice(rows, 0, 2),
        .source = db_slice(rows, 0, 3),
        .topic = db_slice(rows, 0, 4),
        .key = db_slice(rows, 0, 5),
        .headers = db_slice(rows, 0, 6),
    };
    return show(config, endpoint, &event, out, err);
}
