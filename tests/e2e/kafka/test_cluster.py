"""Three brokers, replication factor 3, and leaders that die under load."""

from contextlib import ExitStack, closing, suppress

import pytest
from confluent_kafka import KafkaException

from support.brokers import QUICK_FAILOVER
from support.chaos import wait_for_records
from support.events import insert_numbered, numbers, pending_count, wait_until_confirmed
from support.kafka import Kafka, KafkaClient
from support.letters import parked_ids
from support.oracle import HARMLESS, Traffic
from support.wait import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def brokers():
    """By node id."""
    nodes = Kafka.cluster(3, QUICK_FAILOVER | {"auto.create.topics.enable": "true"})
    with ExitStack() as stack:
        for node in nodes:
            stack.enter_context(closing(node)).launch()
        for node in nodes:
            node.wait_ready()
        yield dict(enumerate(nodes, start=1))


@pytest.fixture
def kafka(brokers):
    addresses = ",".join(broker.address for broker in brokers.values())
    return KafkaClient(addresses, {"reconnect.backoff.max.ms": 500})


def wait_for_partitions(kafka, topic, condition):
    """Returns the topic's partitions once each meets the condition."""

    def all_do():
        with suppress(KafkaException):
            found = [*kafka.admin.list_topics(topic, timeout=2).topics[topic].partitions.values()]
            return all(map(condition, found)) and found

    return wait_until(all_do, f"the partitions of {topic}", interval=0.3)


def in_sync(partition):
    return len(partition.isrs) == 3


def test_leaders_die_under_load_and_nothing_is_lost(brokers, kafka, walpost, db):
    topic = kafka.create_topic(partitions=6, replicas=3, config={"min.insync.replicas": 2})
    traffic = Traffic(db, topic, seed="cluster")
    walpost.configure(relay={"topic_wait": "5s"}).run("init")
    relay = walpost.start("relay")

    faults = [(Kafka.kill, Kafka.start), (Kafka.freeze, Kafka.thaw), (Kafka.stop, Kafka.start)]
    with traffic:
        for harm, mend in [*faults, faults[0]]:
            leader = wait_for_partitions(kafka, topic, in_sync)[0].leader
            before = wait_for_records(kafka, topic)
            for _ in range(3):
                traffic.burst(10_000)
            wait_for_records(kafka, topic, before + 5000)
            harm(brokers[leader])
            traffic.burst(1000)
            wait_until_confirmed(db, db.current_lsn())  # by the two that are left
            mend(brokers[leader])
    walpost.run("relay", "--until", "now")
    relay.stop()

    verdict = traffic.verdict(kafka)
    print(verdict)
    assert verdict.harm == HARMLESS
    assert (parked_ids(db), pending_count(db)) == ([], 0)


def test_too_few_replicas_in_sync_is_an_outage(brokers, kafka, walpost, db):
    topic = kafka.create_topic(replicas=3, config={"min.insync.replicas": 3})
    [partition] = wait_for_partitions(kafka, topic, in_sync)
    follower = next(node for number, node in brokers.items() if number != partition.leader)
    walpost.configure(relay={"topic_wait": "0s"}).run("init")
    follower.kill()
    wait_for_partitions(kafka, topic, lambda partition: not in_sync(partition))

    insert_numbered(db, topic, 100)
    relay = walpost.start("relay")
    relay.wait_for_log("kafka is down")
    assert (parked_ids(db), pending_count(db)) == ([], 100)
    follower.start()

    wait_until(lambda: pending_count(db) == 0, "the events")
    relay.stop()
    assert numbers(kafka.read(topic)) == [*range(100)]


def test_brokers_may_create_a_topic_on_demand(kafka, walpost, db):
    walpost.run("init")
    insert_numbered(db, db.name, 100)

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(db.name)) == [*range(100)]
