"""What is measured, in order."""

from bench.backlog import Backfill, Backlog, SharedBacklog
from bench.contenders import (
    EXACTLY_ONCE,
    FOR_LARGE_EVENTS,
    FOR_LATENCY,
    SHIPPED_JVM,
    TUNED,
    TUNED_JVM,
    AvroRelay,
    Contender,
    Debezium,
    Decoding,
    Nobody,
    Poller,
    Relay,
)
from bench.estate import Connectors, EstateRest, Pipelines, TenantBacklog, Tenants
from bench.inbox import InboxBacklog, InboxRest, Wake, Webhooks
from bench.live import CommitRate, Latency, Rest, Start
from support.kafka import CHEAP_JVM


def relay(plugin, after_publish):
    return Relay(f"{plugin}-{after_publish}", {"plugin": plugin, "after_publish": after_publish})


def stream_only(plugin):
    return Relay(f"{plugin}-stream", relay(plugin, "keep").options | {"catch_up": 0})


def tuned(options=TUNED):
    return Debezium("debezium-tuned", TUNED_JVM, options)


def tuned_exactly_once(options=TUNED):
    return Debezium("debezium-once", TUNED_JVM, options | EXACTLY_ONCE)


def exactly_once(contender):
    return Relay(f"{contender.name}-once", contender.options | {"delivery": "exactly_once"})


DEFAULTS = Relay("defaults")
PGOUTPUT = relay("pgoutput", "keep")
WAL2JSON = relay("wal2json", "keep")
STREAMS = [stream_only("pgoutput"), stream_only("wal2json")]
LIMITS = [Decoding(f"{plugin}-limit", plugin) for plugin in ("pgoutput", "wal2json")]
POLLER = Poller("poller")
SHIPPED = Debezium("debezium-shipped", SHIPPED_JVM)
NEW_SHIPPED = Debezium("debezium-shipped", SHIPPED_JVM, is_warm=False)
# The quick compiler alone and the serial collector start soonest.
NEW_TUNED = Debezium("debezium-tuned", CHEAP_JVM, FOR_LATENCY, is_warm=False)
INBOX = [Contender("inbox")]

HEADLINE = [*LIMITS, tuned(), PGOUTPUT, WAL2JSON, *STREAMS, DEFAULTS]
SLOW = [SHIPPED, POLLER]
MODES = [relay("pgoutput", "mark"), relay("pgoutput", "delete"), relay("wal2json", "delete")]
WALPOST = [PGOUTPUT, DEFAULTS]
EVENTS = 300_000

SCENARIOS = {
    "backlog-slow": SharedBacklog(
        "Backlog written over two minutes, 10-row transactions",
        [LIMITS[0], tuned(), PGOUTPUT, STREAMS[0]],
        EVENTS,
        10,
        writing_s=120,
    ),
    "backlog-x10": SharedBacklog(
        "Long backlog, 100-row transactions", [PGOUTPUT], 10 * EVENTS, 100
    ),
    "backlog-100": Backlog(
        "Backlog, 100-row transactions", HEADLINE + SLOW + MODES, EVENTS, 100, SLOW + MODES
    ),
    "backlog-1": Backlog("Backlog, 1-row transactions", HEADLINE + SLOW, EVENTS // 2, 1, SLOW),
    "backlog-1000": Backlog("Backlog, 1,000-row transactions", WALPOST, EVENTS, 1000),
    "marking": Backlog("Short backlog, marked", [DEFAULTS], 100_000, 100),
    "marking-x10": Backlog("Long backlog, marked", [DEFAULTS], 1_000_000, 100),
    "backfill": Backfill(
        "Backfill", [tuned(TUNED | {"snapshot.mode": "initial"}), *WALPOST], 200_000, 100
    ),
    "latency": Latency(
        "INSERT to consumer at 1,000 commits a second",
        [SHIPPED, tuned(FOR_LATENCY), POLLER, DEFAULTS],
        commits_per_s=1000,
        warm_s=1.5,
        seconds=5,
    ),
    "exactly-once": Backlog(
        "Exactly once: backlog, 100-row transactions",
        [tuned_exactly_once(), PGOUTPUT, exactly_once(PGOUTPUT), DEFAULTS, exactly_once(DEFAULTS)],
        EVENTS,
        100,
    ),
    "latency-once": Latency(
        "Exactly once: INSERT to consumer at 1,000 commits a second",
        [tuned_exactly_once(FOR_LATENCY), exactly_once(DEFAULTS)],
        commits_per_s=1000,
        warm_s=1.5,
        seconds=5,
    ),
    "avro": Backlog(
        "Avro: backlog, 100-row transactions",
        [PGOUTPUT, AvroRelay("pgoutput-avro", PGOUTPUT.options)],
        EVENTS,
        100,
    ),
    "commit-rate": CommitRate(
        "The application's commit rate",
        [Nobody("no-relay"), SHIPPED, tuned(), POLLER, *WALPOST],
        warm_s=1,
        seconds=3,
    ),
    # It fills the JVMs' heaps, so it comes after the other scenarios that report their memory.
    "backlog-10kb": Backlog(
        "Backlog of 10 kB events, 100-row transactions",
        [*LIMITS, SHIPPED, tuned(FOR_LARGE_EVENTS), PGOUTPUT, WAL2JSON, DEFAULTS],
        15_000,
        100,
        payload_bytes=10_000,
    ),
    "start": Start("Start to first event", [NEW_SHIPPED, NEW_TUNED, DEFAULTS]),
    "rest": Rest("At rest", [DEFAULTS], seconds=10),
    "pipelines": EstateRest(
        "Many pipelines at rest",
        [
            Pipelines("walpost-100", 100),
            Pipelines("walpost-20", 20),
            Connectors("debezium-20", 20, NEW_SHIPPED),
        ],
        seconds=10,
    ),
    "tenants": TenantBacklog(
        "Backlog of many tenants, 100-row transactions",
        [
            Tenants(f"{each.name}-{count}", count, each.options)
            for each in WALPOST
            for count in (1, 1000)
        ],
        EVENTS,
        100,
    ),
    "inbox": InboxBacklog("Inbox with a one-insert SQL handler", INBOX, EVENTS),
    "inbox-x10": InboxBacklog("Inbox, ten times the records", INBOX, 10 * EVENTS),
    "inbox-wake": Wake("Idle inbox, producer to handler", INBOX, events=100, apart_s=0.03),
    "inbox-rest": InboxRest("Inbox at rest", INBOX, seconds=10),
    "webhooks": Webhooks("Webhooks to a receiver that takes 100 ms", INBOX, 6000, delay_s=0.1),
}


def warm_up(jvm, uses_transactions):
    """Unmeasured work that gets a new worker's JVM to compile its hot code."""
    if jvm == SHIPPED_JVM:
        return [Backlog("", [SHIPPED], 50_000, 1), Backlog("", [SHIPPED] * 2, 150_000, 100)]
    debezium = tuned_exactly_once if uses_transactions else tuned
    return [
        Backlog("", [debezium()] * 2, 100_000, 1),
        Latency("", [debezium(FOR_LATENCY)], commits_per_s=2000, warm_s=1, seconds=9),
        Backlog("", [debezium()] * 3, EVENTS, 100),
    ]
