/* [relay] and [replay] */
#pragma once

#include "config/option.h"

#define FORMAT_CHOICES "plain|envelope|cloudevents|debezium"
enum format_choice {
    FORMAT_PLAIN,
    FORMAT_ENVELOPE,
    FORMAT_CLOUDEVENTS,
    FORMAT_DEBEZIUM,
};

enum plugin_choice {
    PLUGIN_AUTO,
    PLUGIN_WAL2JSON,
    PLUGIN_PGOUTPUT,
};

enum after_publish {
    AFTER_AUTO,
    AFTER_MARK,
    AFTER_DELETE,
    AFTER_KEEP,
};

enum backfill {
    BACKFILL_PENDING,
    BACKFILL_ALL,
    BACKFILL_NONE,
};

struct relay_config {
    char *slot, *publication, *source;
    enum plugin_choice plugin;
    enum format_choice format;
    enum after_publish after_publish;
    enum backfill backfill;
    enum {
        ON_BAD_EVENT_PARK,
        ON_BAD_EVENT_STOP
    } on_bad_event;
    int64_t park_limit;
    int64_t topic_wait_ms;
    enum {
        ON_GAP_STOP,
        ON_GAP_RECOVER
    } on_gap;
    enum {
        SINK_KAFKA,
        SINK_HANDLERS
    } sink;
    enum {
        DELIVERY_AT_LEAST_ONCE,
        DELIVERY_EXACTLY_ONCE
    } delivery;
    char *position_topic;
    int64_t stop_timeout_ms;
    int64_t stall_timeout_ms;
    int64_t buffer_bytes;
    int64_t catch_up_bytes;
};

struct replay_config {
    int64_t window_ms;
    int64_t max_wal_bytes;
};

/* What a sink does. Code elsewhere asks this, and never which sink is in use. */
struct sink_kind {
    bool uses_kafka;    /* it sends records, in relay.format, to the brokers in [kafka] */
    bool needs_topic;   /* an event without a topic cannot be published */
    bool runs_handlers; /* it stores events in the inbox table, and the relay runs the handlers */
    bool marks_rows;    /* a row is marked once the sink has its event, not by a handler later */
};

const struct sink_kind *sink_kind_of(const struct config *config);

extern const struct section relay_section, replay_section;
