#include "inbox/handlers/sender.h"

#include "base/log.h"
#include "config/rotation.h"
#include "inbox/handlers/blocking.h"
#include "inbox/handlers/multi.h"

/* What the sender keeps for each handler. */
struct receiver {
    char *section;
    int64_t revision; /* of the handler's files when it last opened the endpoint, or tried to */
    struct endpoint *endpoint;
    struct blocking *blocking; /* NULL until it is needed */
};

struct sender {
    const struct config *config;
    struct attempt_listener listener;
    GHashTable *receivers; /* by struct handler_config */
    struct multi *multi;   /* NULL until it is needed */
};

static void receiver_free(void *pointer)
{
    struct receiver *receiver = pointer;
    g_clear_pointer(&receiver->blocking, blocking_stop);
    endpoint_unref(receiver->endpoint);
    g_free(receiver->section);
    g_free(receiver);
}

bool sender_check(const struct config *config, struct error *err)
{
    struct sender *sender = sender_open(config, NULL, NULL, err);
    if (sender)
        sender_close(sender);
    return sender != NULL;
}

struct sender *sender_open(const struct config *config, sender_done_fn *done, void *context,
                           struct error *err)
{
    struct sender *sender = g_new(struct sender, 1);
    *sender = (struct sender){
        config, {done, context}, g_hash_table_new_full(NULL, NULL, NULL, receiver_free)};
    for (guint i = 0; i < config->handlers->len; i++) {
        struct handler_config *handler = config->handlers->pdata[i];
        if (!handler_kind_of(handler))
            continue;
        struct receiver receiver = {.endpoint = endpoint_open(config, handler, err)};
        if (!receiver.endpoint) {
            sender_close(sender);
            return NULL;
        }
        receiver.section = g_strconcat(HANDLER_PREFIX, handler->name, NULL);
        g_hash_table_insert(sender->receivers, handler, g_memdup2(&receiver, sizeof receiver));
    }
    return sender;
}

void sender_close(struct sender *sender)
{
    sender->listener.closing = true;
    g_clear_pointer(&sender->multi, multi_stop);
    g_hash_table_unref(sender->receivers);
    g_free(sender);
}

int sender_concurrency(const struct handler_config *handler)
{
    return handler->concurrency ? (int)handler->concurrency : handler_kind_of(handler)->concurrency;
}

static void follow_files(const struct sender *sender, struct receiver *receiver)
{
    int64_t revision = config_revision(sender->config, receiver->section);
    if (revision == receiver->revision)
        return;
    receiver->revision = revision;
    struct error err;
    struct endpoint *reopened =
        endpoint_reopen(sender->config, receiver->endpoint->handler->name, &err);
    if (!reopened) {
        error_prefix(&err, "a changed file is not used");
        log_failure(LOG_ERROR, &err);
        return;
    }
    endpoint_unref(receiver->endpoint);
    receiver->endpoint = reopened;
}

void sender_send(struct sender *sender, struct delivery *delivery)
{
    struct receiver *receiver = g_hash_table_lookup(sender->receivers, delivery->handler);
    follow_files(sender, receiver);
    struct attempt *attempt = attempt_new(&sender->listener, receiver->endpoint, delivery);
    if (receiver->endpoint->kind->blocks) {
        if (!receiver->blocking)
            receiver->blocking = blocking_new();
        blocking_send(receiver->blocking, attempt);
    } else {
        if (!sender->multi)
            sender->multi = multi_start(&sender->listener);
        multi_send(sender->multi, attempt);
    }
}
