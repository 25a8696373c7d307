#include "kafka/producer.h"
#include "kafka/topic.h"
#include "publish/sink_registry.h"
#include "publish/sink_transactions.h"

struct kafka_sink {
    struct sink sink;
    struct producer *producer;
};

static struct producer *producer_of(struct sink *sink)
{
    return ((struct kafka_sink *)sink)->producer;
}

static void send_record(struct sink *sink, uint64_t ticket, const struct event *event,
                        const struct record *record)
{
    struct message *message = message_new(record, sink_may_borrow_value(event, record));
    producer_send_message(producer_of(sink), ticket, message, event->origin.live);
}

static bool poll_producer(struct sink *sink, int *wait_ms, struct error *err)
{
    return producer_poll(producer_of(sink), wait_ms, err);
}

static void close_sink(struct sink *sink)
{
    producer_free(producer_of(sink));
    g_free(sink);
}

static struct sink *open_producer(const struct config *config, struct sink_listener listener,
                                  struct error *err)
{
    struct producer *producer = producer_new(
        config,
        (struct producer_listener){listener.done, listener.context, listener.stops_at_refusal},
        err);
    if (!producer)
        return NULL;
    struct kafka_sink *self = g_new(struct kafka_sink, 1);
    *self = (struct kafka_sink){{send_record, poll_producer, close_sink, producer_fd(producer)},
                                producer};
    return &self->sink;
}

struct sink *sink_kafka_open(const struct config *config, struct sink_listener listener,
                             struct error *err)
{
    struct sink *sink = listener.exactly_once ? sink_transactions_open(config, listener, err)
                                              : open_producer(config, listener, err);
    return sink && config->registry.url ? sink_open_registry(config, sink, listener, err) : sink;
}
