#include "inbox/handlers/handler.h"

#include "base/log.h"

static const struct handler_kind *const kinds[] = {
    [HANDLER_HTTP] = &http_handler,
    [HANDLER_SMTP] = &smtp_handler,
};

const struct handler_kind *handler_kind_of(const struct handler_config *handler)
{
    return (size_t)handler->kind < G_N_ELEMENTS(kinds) ? kinds[handler->kind] : NULL;
}

struct fields fields_of_event(const struct inbox_event *event)
{
    return (struct fields){.id = event->token,
                           .type = event->type,
                           .key = event->key,
                           .topic = event->topic,
                           .source = event->source,
                           .payload = event->payload,
                           .headers = event->headers};
}

void verdict_keep_reply(struct verdict *verdict, struct slice reply)
{
    g_autofree char *valid = g_utf8_make_valid(reply.data, (gssize)reply.size);
    g_autofree char *text = log_redact(g_strstrip(valid));
    const char *whole_characters = NULL;
    g_utf8_validate_len(text, MIN(strlen(text), sizeof verdict->reply - 1), &whole_characters);
    g_strlcpy(verdict->reply, text, (size_t)(whole_characters - text) + 1);
}
