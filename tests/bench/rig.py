"""The servers that all contenders share, and a fresh database with an outbox in them."""

import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition

from bench.events import BODIES, KEYS, PARTITIONS, audit, bodies, numbers_in_topic
from support.events import OUTBOX_TABLE
from support.kafka import Kafka, KafkaClient
from support.postgres import Postgres
from support.registry import Registry
from support.wait import TIMEOUT_S, wait_until
from support.walpost import RELEASE_BINARY, Walpost

POSTGRES = {
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "2GB",
    "min_wal_size": "4GB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "30min",
    "random_page_cost": 1.1,
    "max_replication_slots": 300,
    "max_wal_senders": 150,
    "max_connections": 500,
}
# What Kafka's start scripts pass, apart from the heap.
KAFKA_JVM = (
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
)


class Rig(ExitStack):
    """PostgreSQL and a warm broker. `options` are the command line's."""

    def __init__(self, options):
        super().__init__()
        self.options = options
        self.workers = {}
        self.broker_pids = []
        self._topic = None

    def start(self, kafka=None):
        """`kafka` is a client of a broker to use as it is, whose CPU is then not counted."""
        self.dir = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="walpost-bench-")))
        self.postgres = self.enter_context(closing(Postgres(POSTGRES))).start()
        self.kafka = kafka
        if not kafka:
            broker = self.enter_context(closing(Kafka(jvm_flags=("-Xms1g", "-Xmx1g", *KAFKA_JVM))))
            self.kafka = KafkaClient(broker.start().address)
            self.broker_pids = [broker.process.pid]
            self._warm_broker()

    @cached_property
    def registry(self):
        return self.enter_context(closing(Registry(self.dir))).wait_ready()

    def name(self, stem):
        return f"{stem}_{uuid.uuid4().hex[:8]}"

    def pause(self, seconds):
        time.sleep(seconds * self.options.scale)

    def scaled(self, count):
        return max(1, round(count * self.options.scale))

    def walpost(self, db, **sections):
        """walpost with its defaults, apart from `sections` and the command line's --set."""
        walpost = Walpost(self.dir / self.name("walpost"), binary=RELEASE_BINARY)
        walpost.configure(postgres={"url": db.url}, kafka={"bootstrap.servers": self.kafka.address})
        walpost.configure(sections)
        for section, key, value in self.options.set:
            walpost.configure({section: {key: value}})
        return walpost

    def empty_topic(self, topic):
        """Deletes the last topic, before the kernel gets to write it out, and makes this one."""
        if last := self._topic:
            self.kafka.admin.delete_topics([last], operation_timeout=TIMEOUT_S)[last].result()
            wait_until(lambda: last not in self.kafka.admin.list_topics().topics, interval=0.01)
        self._topic = topic
        return self.kafka.create_topic(topic, PARTITIONS)

    def _warm_broker(self):
        topic = self.empty_topic("warm-up")
        lines = "".join(f"{key}|{bodies(300)[key % BODIES]}\n" for key in range(KEYS)).encode()
        kcat = ["kcat", "-P", "-b", self.kafka.address, "-t", topic, "-K|", "-Hid=1"]
        flags = ["-Xenable.idempotence=true", "-Xbatch.num.messages=50", "-Xlog_level=3"]
        subprocess.run([*kcat, *flags], input=lines * self.scaled(60), check=True)

        # The first group makes the broker create its offsets topic.
        with closing(Consumer(self.kafka.config | {"group.id": topic})) as consumer:

            def coordinated():
                with suppress(KafkaException):
                    return consumer.committed([TopicPartition(topic, 0)], timeout=5)
                return False

            wait_until(coordinated, "a group coordinator")


class Stage(ExitStack):
    """A new database with an empty outbox. What is pushed on it ends before the database does."""

    def __init__(self, rig, payload_bytes=300, postgres=None):
        super().__init__()
        self.rig = rig
        self.topic = rig.name("events")
        self.postgres = postgres or rig.postgres
        self.db = self.postgres.create_database()
        self.callback(self.db.drop)
        self.sql = self.enter_context(self.db.connect())
        workload = Path(__file__).with_name("workload.sql").read_text()
        self.sql.execute(OUTBOX_TABLE)
        self.sql.execute(workload.format(topic=self.topic, keys=KEYS, bodies=BODIES))
        with self.sql.cursor().copy("COPY body FROM STDIN") as copy:
            for row in enumerate(bodies(payload_bytes)):
                copy.write_row(row)
        self.sql.execute("ANALYZE body")

    def value(self, query, params=None):
        return self.sql.execute(query, params).fetchone()[0]

    def write_backlog(self, events, each, seconds=0, schemas=("public",)):
        """Transactions go to the outboxes of `schemas` in turn."""
        self.schemas = schemas
        self.sql.execute("SET synchronous_commit = off")
        call = f"CALL write_backlog({events}, {each}, {seconds}, %s)"
        self.last_schema, self.last_id = self.sql.execute(call, [list(schemas)]).fetchone()
        self.sql.execute("RESET synchronous_commit")
        for schema in schemas:
            self.sql.execute(f"ANALYZE {schema}.outbox (id, is_published, created_at)")

    def last_is_pending(self):
        query = f"SELECT FROM {self.last_schema}.outbox WHERE NOT is_published AND id = %s"
        return self.value(f"SELECT EXISTS ({query})", [self.last_id])

    def any_is_pending(self):
        query = "SELECT EXISTS (SELECT FROM {}.outbox WHERE NOT is_published)"
        return any(self.value(query.format(schema)) for schema in self.schemas)

    def committed(self):
        return len(numbers_in_topic(self.rig.kafka, self.topic))

    def is_committed(self, number):
        """Whether that event, one of the last, is in a Kafka transaction that has committed."""
        return number in numbers_in_topic(self.rig.kafka, self.topic, "-20")

    def published(self):
        """The markers of Kafka's transactions count too."""
        return self.rig.kafka.count(self.topic)

    def audit(self, events):
        audit(numbers_in_topic(self.rig.kafka, self.topic), events)
