"""Real Apache Kafka brokers, and a client that is independent of walpost."""

import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from support.java import classpath
from support.net import HOST, free_port
from support.wait import TIMEOUT_S, stop_and_wait, wait_until

# Start quickly and stay small. A benchmark passes flags of its own.
CHEAP_JVM = ("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
CLUSTER_ID = "d2FscG9zdC10ZXN0cy0wMQ"
PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.segment.delete.delay.ms": 1000,
}


class Kafka:
    """One KRaft node on loopback, not yet started.

    `properties` override server.properties; change the attribute before start() to add listeners.
    """

    def __init__(self, properties=None, jvm_flags=CHEAP_JVM, node_id=1):
        self.port = free_port()
        self.controller_port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.voter = f"{node_id}@{HOST}:{self.controller_port}"
        self.dir = Path(tempfile.mkdtemp(prefix="walpost-kafka-"))
        self.jvm_flags = jvm_flags
        self.process = None
        self.properties = {
            **PROPERTIES,
            "node.id": node_id,
            "controller.quorum.voters": self.voter,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{self.controller_port}",
            "log.dirs": self.dir / "data",
            **(properties or {}),
        }

    @classmethod
    def cluster(cls, size, properties=None):
        """Nodes of one quorum. launch() them all, then wait_ready() on each."""
        nodes = [cls(properties, node_id=number + 1) for number in range(size)]
        for node in nodes:
            node.properties["controller.quorum.voters"] = ",".join(each.voter for each in nodes)
        return nodes

    @property
    def log(self):
        return (self.dir / "server.log").read_text(errors="replace")

    def launch(self, format_args=()):
        """Starts the process without waiting. `format_args` go to the first start's StorageTool."""
        config = self.dir / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        java = ["java", *self.jvm_flags, "-cp", classpath("kafka")]
        with open(self.dir / "server.log", "w") as log:
            output = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            if not (self.dir / "data").exists():
                tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", config]
                formatted = subprocess.run([*java, *tool, *format_args], **output)
                assert formatted.returncode == 0, self.log
            self.process = subprocess.Popen([*java, "kafka.Kafka", config], **output)

    def wait_ready(self):
        def started():
            assert self.process.poll() is None, self.log[-4000:]
            return "Kafka Server started" in self.log

        wait_until(started, "Kafka to start", timeout=2 * TIMEOUT_S, interval=0.2)

    def start(self):
        self.launch()
        self.wait_ready()
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(TIMEOUT_S)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        stop_and_wait(self.process)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        if self.process:
            self.kill()
        shutil.rmtree(self.dir)


@dataclass(frozen=True, slots=True)
class Record:
    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    header_list: list[tuple[str, bytes | None]]

    @property
    def headers(self):
        """The headers as text, by name."""
        return {
            name: None if value is None else value.decode(errors="surrogateescape")
            for name, value in self.header_list
        }

    @property
    def id(self):
        return self.headers["id"]


class KafkaClient:
    """Makes and reads topics at `address`. `config` holds librdkafka properties."""

    def __init__(self, address, config=None):
        self.address = address
        self.config = {"bootstrap.servers": address, "log_level": 2, **(config or {})}
        self.admin = AdminClient(self.config)
        self._topics = []

    def create_topic(self, name=None, partitions=1, config=None, replicas=1):
        """Returns the name, a unique one by default, once every partition has a working leader."""
        name = name or f"t{uuid.uuid4().hex[:12]}"
        settings = {key: str(value) for key, value in (config or {}).items()}
        topic = NewTopic(name, partitions, replicas, config=settings)
        self.admin.create_topics([topic], request_timeout=TIMEOUT_S)[name].result()
        self._topics.append(name)

        def led():
            with suppress(KafkaException):
                return len(self.end_offsets(name)) == partitions
            return False

        wait_until(led, f"leaders of topic {name}", interval=0.02)
        return name

    def delete_topics(self):
        """Deletes the topics that this client made."""
        if self._topics:
            deletions = self.admin.delete_topics(self._topics, operation_timeout=TIMEOUT_S)
            for deletion in deletions.values():
                with suppress(KafkaException):  # the test may have deleted it
                    deletion.result()
        self._topics = []

    def end_offsets(self, topic):
        """The next offset of each partition."""
        partitions = self.admin.list_topics(topic, timeout=TIMEOUT_S).topics[topic].partitions
        if not partitions:
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART))
        wanted = {TopicPartition(topic, number): OffsetSpec.latest() for number in partitions}
        answers = self.admin.list_offsets(wanted, request_timeout=TIMEOUT_S)
        return {where.partition: answer.result().offset for where, answer in answers.items()}

    def count(self, topic):
        """How many records were ever written to the topic."""
        return sum(self.end_offsets(topic).values())

    def wait_for_count(self, topic, count, timeout=TIMEOUT_S):
        wait_until(lambda: self.count(topic) >= count, f"{count} records in {topic}", timeout)

    def read(self, topic, at_least=0, timeout=TIMEOUT_S):
        """Waits for `at_least` records, then returns all there are, each partition in order."""
        self.wait_for_count(topic, at_least, timeout)
        return list(self.scan(topic, timeout))

    def scan(self, topic, timeout=TIMEOUT_S):
        """Yields the topic's records up to its end. Fails if none comes for `timeout` seconds."""
        unread = {number for number, end in self.end_offsets(topic).items() if end}
        settings = {
            "group.id": "test-reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
        }
        with closing(Consumer(self.config | settings)) as consumer:
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
            deadline = time.monotonic() + timeout
            while unread:
                assert time.monotonic() < deadline, f"could not read {topic} to its end"
                for message in consumer.consume(10000, 0.02):
                    if not message.error():
                        deadline = time.monotonic() + timeout
                        yield _record(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())


def _record(message):
    return Record(
        message.topic(),
        message.partition(),
        message.offset(),
        message.timestamp()[1],
        message.key(),
        message.value(),
        message.headers() or [],
    )
