#include "config/relay.h"

#include "config/config.h"

#include <string.h>

const struct sink_kind *sink_kind_of(const struct config *config)
{
    static const struct sink_kind kinds[] = {
        [SINK_KAFKA] = {.uses_kafka = true, .needs_topic = true, .marks_rows = true},
        [SINK_HANDLERS] = {.runs_handlers = true},
    };
    return &kinds[config->relay.sink];
}

#define FIELD(name) offsetof(struct relay_config, name)

static const struct option relay_options[] = {
    {"slot", OPTION_TEXT, FIELD(slot), "",
     "The replication slot. Empty is `walpost_<database>`, folded to a legal name."},
    {"publication", OPTION_TEXT, FIELD(publication), "",
     "The publication, for pgoutput. Empty is the same `walpost_<database>`."},
    {"source", OPTION_TEXT, FIELD(source), "",
     "The producer's name in records. Empty is the database's name. Where ids are no UUIDs it "
     "must be set, and differ between outboxes, because inboxes tell events apart by both."},
    {"plugin", OPTION_CHOICE, FIELD(plugin), "auto",
     "`auto` is an existing slot's plugin; for a new slot wal2json, or pgoutput where the server "
     "lacks wal2json or it cannot serve the table.",
     .choices = "auto|wal2json|pgoutput"},
    {"format", OPTION_CHOICE, FIELD(format), "plain", "The records' format.",
     .choices = FORMAT_CHOICES},
    {"after_publish", OPTION_CHOICE, FIELD(after_publish), "auto",
     "What becomes of a published row. `auto` marks it where there is a status column, else keeps "
     "it.",
     .choices = "auto|mark|delete|keep"},
    {"backfill", OPTION_CHOICE, FIELD(backfill), "pending",
     "Which rows older than the slot are published; read by `init`. With no status column every "
     "row is pending.",
     .choices = "pending|all|none"},
    {"on_bad_event", OPTION_CHOICE, FIELD(on_bad_event), "park",
     "An event that can never be published becomes a dead letter, or ends the relay with exit 3.",
     .choices = "park|stop"},
    {"park_limit", OPTION_NUMBER, FIELD(park_limit), "0",
     "With this many dead letters, the relay parks no more. It waits at the next bad event as in "
     "an "
     "outage, and is not ready. `0` is no limit."},
    {"topic_wait", OPTION_DURATION, FIELD(topic_wait_ms), "30s",
     "How long brokers may call a topic missing or forbidden before its events count as bad."},
    {"on_gap", OPTION_CHOICE, FIELD(on_gap), "stop",
     "On a gap, exit 3 or do what `walpost recover` does. `recover` suits tables whose rows nobody "
     "else deletes or marks.",
     .choices = "stop|recover"},
    {"sink", OPTION_CHOICE, FIELD(sink), "kafka",
     "`handlers` needs no broker: the relay stores events in the inbox table and runs the "
     "handlers.",
     .choices = "kafka|handlers"},
    {"delivery", OPTION_CHOICE, FIELD(delivery), "at_least_once",
     "With `exactly_once`, events are published in Kafka transactions, and a `read_committed` "
     "consumer sees each once.",
     .choices = "at_least_once|exactly_once"},
    {"position_topic", OPTION_TEXT, FIELD(position_topic), "",
     "The compacted topic of `exactly_once`. Empty is `walpost.position.SLOT`."},
    {"stop_timeout", OPTION_DURATION, FIELD(stop_timeout_ms), "10s",
     "How long a stop waits for events under way. Those left are sent again at the next start."},
    {"stall_timeout", OPTION_DURATION, FIELD(stall_timeout_ms), "30s",
     "A stream that is silent for this long is restarted. It doubles while restarts bring no "
     "progress, since the server may be busy with one huge transaction.",
     .least = 3000},
    {"buffer", OPTION_SIZE, FIELD(buffer_bytes), "16MB",
     "Memory for events under way. Raise it for a distant broker.", .least = 64 * 1024LL,
     .most = 4LL << 30},
    {"catch_up", OPTION_SIZE, FIELD(catch_up_bytes), "256MB",
     "A relay that is far behind has the server decode up to this much WAL at a time, on two "
     "temporary slots, into temporary files of about that size. That is up to twice as fast as "
     "the stream. `0` turns it off.",
     .most = 64LL << 30},
    {0},
};

static bool check_relay(const struct config *config, const void *values, struct error *err)
{
    const struct relay_config *relay = values;
    if (relay->slot && !g_regex_match_simple("^[a-z0-9_]{1,63}\\z", relay->slot, 0, 0))
        return FAIL(err, ERROR_CONFIG,
                    "relay.slot \"%s\" is not 1 to 63 lower-case letters, digits or _",
                    relay->slot);
    if (relay->publication && strlen(relay->publication) > 63)
        return FAIL(err, ERROR_CONFIG, "relay.publication is longer than 63 bytes");
    if (relay->catch_up_bytes > 0 && relay->catch_up_bytes < 1024 * 1024LL)
        return FAIL(err, ERROR_CONFIG, "relay.catch_up is 0, or at least 1MB");
    if (!sink_kind_of(config)->uses_kafka && relay->format != FORMAT_PLAIN)
        return FAIL(err, ERROR_CONFIG, "relay.format has no meaning with relay.sink = handlers");
    if (!sink_kind_of(config)->uses_kafka && relay->delivery != DELIVERY_AT_LEAST_ONCE)
        return FAIL(err, ERROR_CONFIG, "relay.delivery has no meaning with relay.sink = handlers");
    return true;
}

const struct section relay_section = {"relay", "From the slot to the sink.", relay_options,
                                      check_relay};

static const struct option replay_options[] = {
    {"window", OPTION_DURATION, offsetof(struct replay_config, window_ms), "1h",
     "How far back `replay --from` reaches. A second slot holds that much WAL. `0s` turns it off."},
    {"max_wal", OPTION_SIZE, offsetof(struct replay_config, max_wal_bytes), "1GB",
     "The most WAL held for it; beyond that the window shrinks.", .least = 1024 * 1024LL},
    {0},
};

const struct section replay_section = {"replay", "What is kept for replays from the WAL.",
                                       replay_options, NULL};
