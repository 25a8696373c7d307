"""What is measured, in order."""

from bench.backlog import Backfill, Backlog, BacklogBehindOpenTransaction, SharedBacklog
from bench.console import ConsoleReplies, Request
from bench.contenders import (
    EXACTLY_ONCE,
    FOR_LARGE_EVENTS,
    FOR_LATENCY,
    SHIPPED_JVM,
    TUNED,
    TUNED_JVM,
    AvroRelay,
    Debezium,
    Decoding,
    Nobody,
    Poller,
    Relay,
)
from bench.estate import Connectors, EstateRest, Pipelines, TenantBacklog, Tenants
from bench.inbox import Inbox, InboxBacklog, InboxRest, Wake, Webhooks
from bench.lifetime import Lifetime
from bench.live import CommitRate, Latency, Rest, Start, Sustained
from bench.queues import Graphile, Pgmq, River, SqlHandler, WalpostWorker
from bench.workers import JobBacklog, OpenTransaction
from support.kafka import CHEAP_JVM


def relay(plugin, after_publish):
    return Relay(f"{plugin}-{after_publish}", {"plugin": plugin, "after_publish": after_publish})


def written(way, plugin):
    layout = "messages" if way == "emit" else way
    return Relay(f"{plugin}-{way}", {"plugin": plugin}, layout=layout)


def tuned(options=TUNED):
    return Debezium("debezium-tuned", TUNED_JVM, options)


def tuned_exactly_once(options=TUNED):
    return Debezium("debezium-once", TUNED_JVM, options | EXACTLY_ONCE)


def exactly_once(contender):
    return Relay(f"{contender.name}-once", contender.options | {"delivery": "exactly_once"})


DEFAULTS = Relay("defaults")
PGOUTPUT = relay("pgoutput", "keep")
WAL2JSON = relay("wal2json", "keep")
STREAM = Relay("pgoutput-stream", PGOUTPUT.options | {"catch_up": 0})
LIMITS = [Decoding(f"{plugin}-limit", plugin) for plugin in ("pgoutput", "wal2json")]
POLLER = Poller("poller")
SHIPPED = Debezium("debezium-shipped", SHIPPED_JVM)
NEW_SHIPPED = Debezium("debezium-shipped", SHIPPED_JVM, is_warm=False)
# The quick compiler alone and the serial collector start soonest.
NEW_TUNED = Debezium("debezium-tuned", CHEAP_JVM, FOR_LATENCY, is_warm=False)
RANDOM_IDS = Relay("defaults-random-ids", layout="released")
RELEASED = Relay("released-defaults", is_released=True, layout="released")
RELEASED_KEEP = Relay("released-keep", PGOUTPUT.options, is_released=True, layout="released")
NEW_WAYS = [written(way, "pgoutput") for way in ("append", "emit")]
WAL2JSON_WAYS = [written(way, "wal2json") for way in ("append", "emit")]
INBOX = [Inbox("inbox")]
WORKER = WalpostWorker("walpost-worker", is_ordered=True)

HEADLINE = [LIMITS[0], tuned(), PGOUTPUT, WAL2JSON, STREAM, DEFAULTS, *NEW_WAYS, *WAL2JSON_WAYS]
SLOW = [SHIPPED, POLLER]
MODES = [relay("pgoutput", "mark"), relay("pgoutput", "delete")]
WALPOST = [PGOUTPUT, DEFAULTS]
EVENTS = 300_000

SCENARIOS = {
    "backlog-slow": SharedBacklog(
        "Backlog written over two minutes, 10-row transactions",
        [tuned(), PGOUTPUT, STREAM],
        EVENTS,
        10,
        writing_s=120,
    ),
    "backlog-100": Backlog(
        "Backlog, 100-row transactions",
        [*HEADLINE, RELEASED_KEEP, RELEASED, RANDOM_IDS, *SLOW, *MODES],
        EVENTS,
        100,
        SLOW,
    ),
    "backlog-1": Backlog("Backlog, 1-row transactions", [*HEADLINE, RELEASED_KEEP], EVENTS // 2, 1),
    "backlog-open": BacklogBehindOpenTransaction(
        "Backlog behind an open transaction, 100-row transactions",
        [tuned(), PGOUTPUT, STREAM],
        2 * EVENTS,
        100,
    ),
    "backlog-x10": Backlog(
        "Long backlog, 100-row transactions",
        [PGOUTPUT, STREAM, DEFAULTS],
        10 * EVENTS,
        100,
        most_turns=1,
    ),
    "lifetime": Lifetime(
        "An event's whole life in the database",
        [RELEASED, DEFAULTS, *NEW_WAYS, *WAL2JSON_WAYS, tuned()],
        100_000,
        100,
        seconds=4,
    ),
    "sustained": Sustained(
        "Sustained, with two writers of 100-row transactions",
        [tuned(), *WALPOST, *NEW_WAYS],
        writers=2,
        each=100,
        warm_s=1,
        seconds=5,
    ),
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
    "latency-busy": Latency(
        "INSERT to consumer at 3,000 commits a second",
        [tuned(FOR_LATENCY), DEFAULTS, RELEASED],
        commits_per_s=3000,
        warm_s=1,
        seconds=3,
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
        [Nobody("no-relay"), tuned(), POLLER, *WALPOST, *NEW_WAYS],
        warm_s=1,
        seconds=3,
    ),
    # It fills the JVMs' heaps, so it comes after the other scenarios that report their memory.
    "backlog-10kb": Backlog(
        "Backlog of 10 kB events, 100-row transactions",
        [*LIMITS, tuned(FOR_LARGE_EVENTS), PGOUTPUT, DEFAULTS, NEW_WAYS[1]],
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
        most_turns=1,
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
    "inbox": InboxBacklog(
        "Inbox with a one-insert SQL handler",
        [
            Inbox("bare-statements", function=None),
            *INBOX,
            Inbox("inbox-batch", function="on_orders"),
            Inbox("released-inbox", is_released=True),
        ],
        EVENTS // 2,
    ),
    "inbox-x10": InboxBacklog("Inbox, ten times the records", INBOX, 5 * EVENTS, most_turns=1),
    "workers": JobBacklog(
        "Workers beside job queues",
        [
            WORKER,
            River("river"),
            Graphile("graphile"),
            Graphile("graphile-ordered", is_ordered=True),
            Pgmq("pgmq"),
            Pgmq("pgmq-ordered", is_ordered=True),
            WalpostWorker("walpost-worker-100", is_ordered=True, jobs_per_transaction=100),
            Pgmq("pgmq-100", jobs_per_transaction=100),
            Pgmq("pgmq-ordered-100", is_ordered=True, jobs_per_transaction=100),
        ],
        50_000,
        most_s=4,
    ),
    "workers-open": OpenTransaction(
        "Queues under a transaction that stays open for ten minutes",
        [SqlHandler("inbox", True), WORKER, River("river"), Graphile("graphile"), Pgmq("pgmq")],
        rate=250,
        seconds=600,
        window_s=20,
        most_turns=1,
    ),
    "inbox-wake": Wake("Idle inbox, producer to handler", INBOX, events=100, apart_s=0.03),
    "inbox-rest": InboxRest("Inbox at rest", INBOX, seconds=10),
    "webhooks": Webhooks("Webhooks to a receiver that takes 100 ms", INBOX, 6000, delay_s=0.1),
    "console": ConsoleReplies(
        "The console, with ten million rows in the outbox and in the inbox",
        [
            Request("overview", "pipelines", "pipelines"),
            Request("trace-by-id", "trace?id={id}&kafka=false", "events"),
            Request("event-by-id", "pipelines/{pipeline}/events?id={id}", "events"),
            Request("events", "pipelines/{pipeline}/events", "events"),
            Request("events-of-a-key", "pipelines/{pipeline}/events?key=order-0", "events"),
            Request("dead-letters", "pipelines/{pipeline}/dead", "letters"),
            Request("dead-letter-groups", "pipelines/{pipeline}/dead/groups", "groups"),
            Request("handlers", "pipelines/{pipeline}/handlers", "handlers"),
            Request("scheduled", "pipelines/{pipeline}/scheduled", "events"),
        ],
        rows=10_000_000,
        most_turns=1,
    ),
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
