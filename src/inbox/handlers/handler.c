#include "inbox/handlers/handler.h"

static const struct handler_kind *const kinds[] = {
    [HANDLER_HTTP] = &http_handler,
    [HANDLER_SMTP] = &smtp_handler,
};

const struct handler_kind *handler_kind_of(const struct handler_config *handler)
{
    return (size_t)handler->kind < G_N_ELEMENTS(kinds) ? kinds[handler->kind] : NULL;
}
