"""Whatever moves events from an outbox to the broker.

enter(stage) makes a contender's slot, so it comes before the events are written. It returns a run,
which has start(), pid, check() and stop(). A run that is left over ends with its stage.
"""

import json
import signal
import sys
import urllib.request
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from bench.events import AVRO_SCHEMA
from bench.meter import reset_peak_memory, wait_until_idle
from bench.rig import KAFKA_JVM
from bench.stage import MARKED_LAYOUTS
from support.debezium import STRING, Connect, connector_config
from support.monitor import DIRECT, http_get
from support.wait import TIMEOUT_S, wait_until
from support.walpost import Process

SHIPPED_JVM = ("-Xms256m", "-Xmx2g", *KAFKA_JVM)
TUNED_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")
TUNED = {
    "key.converter": STRING,
    "value.converter": STRING,
    "extended.headers.enabled": "false",
    "max.batch.size": 8192,
    "max.queue.size": 32768,
    "poll.interval.ms": 5,
    "statistics.metrics.enabled": "false",
    "producer.override.enable.idempotence": "true",
    "producer.override.max.in.flight.requests.per.connection": 5,
    "producer.override.batch.size": 262144,
    "producer.override.linger.ms": 5,
}
FOR_LATENCY = TUNED | {"poll.interval.ms": 1, "producer.override.linger.ms": 0}
# The usual queue of 10 kB events would fill the heap.
FOR_LARGE_EVENTS = TUNED | {"max.batch.size": 1024, "max.queue.size": 4096}
# Only a distributed worker delivers exactly once.
EXACTLY_ONCE = {"exactly.once.support": "required", "transaction.boundary": "poll"}
EXACTLY_ONCE_WORKER = {"group.id": "connect", "exactly.once.source.support": "enabled"}
WAL2JSON_OPTIONS = (
    "'format-version', '2', 'actions', 'insert', 'include-xids', '1', 'include-lsn', '1',"
    " 'include-timestamp', '1', 'include-types', '0', 'include-schemas', '0',"
    " 'add-tables', 'public.outbox'"
)


@dataclass(frozen=True)
class Contender:
    """`layout` is the outbox that it reads, as for Stage."""

    name: str
    layout: str | None = field(default="table", kw_only=True)
    relays = True
    changes_rows = False
    uses_transactions = False
    warm_worker = None


class Nobody(Contender):
    relays = False


@dataclass(frozen=True)
class Relay(Contender):
    """walpost. `options` are what differs from its defaults."""

    options: dict = field(default_factory=dict)
    is_released: bool = False

    @property
    def changes_rows(self):
        return self.layout in MARKED_LAYOUTS and self.options.get("after_publish") != "keep"

    @property
    def uses_transactions(self):
        return self.options.get("delivery") == "exactly_once"

    def sections(self, stage):
        outbox = {} if self.layout in MARKED_LAYOUTS else {"layout": self.layout}
        return {"relay": {"slot": stage.rig.name("walpost"), **self.options}, "outbox": outbox}

    def enter(self, stage):
        walpost = stage.rig.walpost(stage.db, self.is_released, **self.sections(stage))
        stage.enter_context(closing(walpost)).run("init")
        return WalpostRun(stage, walpost, "relay")


class AvroRelay(Relay):
    def sections(self, stage):
        registry = stage.rig.registry
        registry.register(f"{stage.topic}-value", AVRO_SCHEMA)
        wait_until_idle(registry.process.pid)
        return super().sections(stage) | {"registry": {"url": registry.url}}


class Poller(Contender):
    changes_rows = True

    def enter(self, stage):
        script = Path(__file__).with_name("poller.py")
        command = [sys.executable, "-I", script, stage.db.url, stage.rig.kafka.address]
        files = stage.rig.dir / stage.rig.name("poller")
        return ProcessRun(stage, lambda: Process(command, files), -signal.SIGTERM)


class ProcessRun:
    def __init__(self, stage, launch, exit_code=0):
        self.exit_code = exit_code
        self.stage = stage
        self.launch = launch

    def start(self):
        self.process = self.launch()
        self.stage.callback(self.process.kill)
        self.pid = self.process.pid

    def check(self):
        assert self.process.running, self.process.log[-4000:]

    def stop(self):
        self.process.stop(expect=self.exit_code)


class WalpostRun(ProcessRun):
    def __init__(self, stage, walpost, *command):
        super().__init__(stage, lambda: walpost.start(*command))
        self.walpost = walpost


@dataclass(frozen=True)
class Decoding(Contender):
    """The server alone. Its enter() returns a function that decodes and counts the messages."""

    plugin: str

    def enter(self, stage):
        slot = make_slot(stage.db, stage.rig.name("slot"), self.plugin)
        pgoutput = f"'proto_version', '1', 'publication_names', '{slot}'"
        options = pgoutput if self.plugin == "pgoutput" else WAL2JSON_OPTIONS
        changes = f"pg_logical_slot_peek_binary_changes('{slot}', NULL, NULL, {options})"
        return lambda: stage.value(f"SELECT count(*) FROM {changes}")


def make_slot(db, name, plugin="pgoutput"):
    """Makes a slot and a publication of that name, and returns it."""
    db.sql(f"CREATE PUBLICATION {name} FOR TABLE outbox WITH (publish = 'insert')")
    db.sql("SELECT pg_create_logical_replication_slot(%s, %s)", [name, plugin])
    return name


@dataclass(frozen=True)
class Debezium(Contender):
    """A connector in the warm worker that has these JVM flags, or in a new one of its own."""

    jvm: tuple
    options: dict = field(default_factory=dict)
    is_warm: bool = True

    @property
    def uses_transactions(self):
        return "exactly.once.support" in self.options

    @property
    def warm_worker(self):
        """Contenders for which this is equal share a worker."""
        return (self.jvm, self.uses_transactions) if self.is_warm else None

    def config(self, db, name):
        """Makes the connector's slot, and returns its configuration."""
        make_slot(db, name)
        routing = {
            "snapshot.mode": "no_data",
            "transforms.outbox.route.by.field": "destination",
            "transforms.outbox.route.topic.replacement": "${routedByValue}",
        }
        return connector_config(db, name) | routing | self.options

    def enter(self, stage):
        name = stage.rig.name("slot")
        config = self.config(stage.db, name)
        if self.is_warm:
            return ConnectorRun(stage, warm_worker(stage.rig, *self.warm_worker), name, config)
        worker = Connect(stage.rig.dir / name, stage.rig.kafka, {name: config}, jvm_flags=self.jvm)
        return WorkerRun(stage.enter_context(closing(worker)))


class DistributedConnect(Connect):
    main = "org.apache.kafka.connect.cli.ConnectDistributed"

    def storage(self):
        stores = ("config", "offset", "status")
        return {
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
            **{f"{store}.storage.topic": f"connect-{store}" for store in stores},
            **{f"{store}.storage.replication.factor": 1 for store in stores},
        }


def warm_worker(rig, jvm_flags, uses_transactions):
    """The one worker of that kind."""
    kind = jvm_flags, uses_transactions
    if kind not in rig.workers:
        folder = rig.dir / rig.name("worker")
        if uses_transactions:
            worker = DistributedConnect(folder, rig.kafka, {}, EXACTLY_ONCE_WORKER, jvm_flags)
        else:
            worker = Connect(folder, rig.kafka, {}, jvm_flags=jvm_flags)
        run = WorkerRun(rig.enter_context(closing(worker)))
        run.start()
        address = worker.url.removeprefix("http://")
        wait_until(
            lambda: run.check() or http_get(address, "/health")[0] == 200,
            "Kafka Connect",
            interval=0.2,
        )
        rig.workers[kind] = worker
    return rig.workers[kind]


class WorkerRun:
    def __init__(self, worker):
        self.worker = worker

    def start(self):
        self.pid = self.worker.launch().pid

    def check(self):
        assert self.worker.process.poll() is None, self.worker.log[-4000:]

    def stop(self):
        self.worker.kill()


class ConnectorRun(WorkerRun):
    def __init__(self, stage, worker, name, config):
        super().__init__(worker)
        self.name = name
        self.config = {key: str(value) for key, value in config.items()}
        self.pid = worker.pid
        self.running = False
        stage.callback(self.stop)

    def start(self):
        self.check()
        reset_peak_memory(self.pid)
        self._call("PUT", "/config", json.dumps(self.config).encode())
        self.running = True

    def stop(self):
        if self.running:
            self.running = False
            self._call("DELETE")
            # Its compiler and collector go on for a while, which the next turn must not pay for.
            wait_until_idle(self.pid)

    def _call(self, method, path="", body=None):
        url = f"{self.worker.url}/connectors/{self.name}{path}"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        request.method = method
        DIRECT.open(request, timeout=TIMEOUT_S).close()
