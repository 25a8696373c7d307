"""The servers that all contenders share."""

import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition

from bench.events import BODIES, KEYS, PARTITIONS, bodies
from support.kafka import Kafka, KafkaClient
from support.postgres import Postgres
from support.registry import Registry
from support.released import released_binary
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

    def walpost(self, db, is_released=False, **sections):
        """walpost with its defaults, apart from `sections` and the command line's --set."""
        binary = released_binary() if is_released else RELEASE_BINARY
        walpost = Walpost(self.dir / self.name("walpost"), binary=binary)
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
