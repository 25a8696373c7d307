"""Topics that come, go and limit what they take, under a running relay."""

import re
import uuid

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource, NewPartitions

from support.events import insert_event, insert_numbered, numbers, pending_count
from support.letters import listed, parked_ids
from support.wait import TIMEOUT_S, wait_until


@pytest.fixture(autouse=True)
def initialised(walpost):
    walpost.run("init")


def test_topic_that_comes_within_topic_wait_gets_its_events_and_delays_no_other(
    walpost, db, kafka, topic
):
    late = f"t{uuid.uuid4().hex[:12]}"
    relay = walpost.configure(relay={"topic_wait": "10m"}).start("relay")
    insert_numbered(db, late, 100)
    insert_event(db, topic)
    relay.wait_for_log(f'waiting up to 10m for topic "{late}"')
    kafka.wait_for_count(topic, 1)

    kafka.create_topic(late)

    assert numbers(kafka.read(late, at_least=100)) == [*range(100)]
    relay.stop()
    assert (parked_ids(db), pending_count(db)) == ([], 0)


def delete_topic(kafka, topic):
    kafka.admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in kafka.admin.list_topics().topics, "the topic to go")


def test_events_for_a_deleted_topic_are_parked(walpost, db, kafka, topic):
    relay = walpost.configure(relay={"topic_wait": "300ms"}).start("relay")
    insert_event(db, topic)
    wait_until(lambda: pending_count(db) == 0, "the first event")
    delete_topic(kafka, topic)

    orphan = insert_event(db, topic)

    assert wait_until(lambda: parked_ids(db), "the dead letter") == [orphan]
    assert "does not exist" in listed(walpost)[0]["reason"]
    relay.stop()


def test_topic_that_is_recreated_with_fewer_partitions_gets_later_events(walpost, db, kafka):
    topic = kafka.create_topic(partitions=4)
    relay = walpost.start("relay")
    insert_numbered(db, topic, 100)
    wait_until(lambda: pending_count(db) == 0, "the first events")
    delete_topic(kafka, topic)
    kafka.create_topic(topic)

    insert_numbered(db, topic, 1000, first=100)

    wait_until(lambda: pending_count(db) == 0, "the later events")
    relay.stop()
    stored = [*dict.fromkeys(numbers(kafka.read(topic)))]
    assert sorted(stored, key=lambda n: n % 100) == sorted(range(100, 1100), key=lambda n: n % 100)


@pytest.mark.slow
def test_added_partitions_come_into_use(walpost, db, kafka, topic):
    relay = walpost.start("relay")
    insert_event(db, topic)
    kafka.wait_for_count(topic, 1)

    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()

    def in_use():
        insert_numbered(db, topic, 20)
        return kafka.end_offsets(topic).get(1)

    wait_until(in_use, "records in the new partition", interval=1)
    relay.stop()
    assert parked_ids(db) == []


def test_batches_over_the_topics_limit_park_nothing(walpost, db, kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 10_000})
    insert_numbered(db, topic, 600, width=2000)

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [*range(600)]
    assert parked_ids(db) == []


def test_only_the_topic_limits_a_records_size(walpost, db, kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 10_000_000})
    insert_numbered(db, topic, 2, width=5_000_000)

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0, 1]


@pytest.mark.parametrize("limit", ["queue.buffering.max.messages", "queue.buffering.max.kbytes"])
def test_full_queue_is_back_pressure(walpost, db, kafka, topic, limit):
    insert_numbered(db, topic, 2000, width=200)

    walpost.configure(kafka={limit: 20}).run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [*range(2000)]
    assert parked_ids(db) == []


def test_missing_topics_by_the_dozen_are_parked(walpost, db, kafka, topic):
    db.sql(
        """INSERT INTO outbox (destination, type, payload)
           SELECT %s || CASE n %% 2 WHEN 0 THEN '' ELSE '-' || n END, 'T', n
           FROM generate_series(0, 99) n""",
        [topic],
    )

    walpost.configure(relay={"topic_wait": "300ms"}).run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [*range(0, 100, 2)]
    assert len(parked_ids(db)) == 50


@pytest.fixture
def new_name(kafka):
    """The name of a topic that does not exist."""
    name = f"t{uuid.uuid4().hex[:12]}"
    yield name
    kafka.admin.delete_topics([name])[name].exception()


def test_missing_topic_is_created_as_configured(walpost, db, kafka, new_name):
    settings = "cleanup.policy = compact,delete, retention.ms=86400000"
    walpost.configure(topics={"create": True, "partitions": 3, "settings": settings})
    insert_numbered(db, new_name, 30)
    assert "the relay can create it" in walpost.run("doctor", expect=None).stdout
    assert new_name not in kafka.admin.list_topics().topics

    walpost.configure(relay={"topic_wait": "0s"}).run("relay", "--until", "now")

    assert sorted(numbers(kafka.read(new_name))) == [*range(30)]
    assert len(kafka.end_offsets(new_name)) == 3
    [answer] = kafka.admin.describe_configs([ConfigResource("topic", new_name)]).values()
    made = {name: entry.value for name, entry in answer.result().items()}
    assert (made["cleanup.policy"], made["retention.ms"]) == ("compact,delete", "86400000")


def test_topic_that_cannot_be_created_is_parked_with_the_reason(walpost, db, new_name):
    walpost.configure(topics={"create": True, "replication_factor": 9})
    insert_event(db, new_name)
    assert "the relay cannot create it" in walpost.run("doctor", expect=1).stdout

    walpost.configure(relay={"topic_wait": "100ms"}).run("relay", "--until", "now")

    assert re.search("could not be created: .*replication factor", listed(walpost)[0]["reason"])


@pytest.mark.parametrize(
    ("topics", "cause"),
    [({"partitions": 3}, "without topics.create"), ({"create": True, "settings": "a"}, "NAME=")],
)
def test_mistake_in_topics_is_refused(walpost, topics, cause):
    assert cause in walpost.configure(topics=topics).run("relay", expect=2).log


def test_verify_misses_an_aborted_record_and_sees_past_an_open_transaction(
    walpost, db, kafka, topic
):
    aborted = insert_event(db, kafka.create_topic())
    walpost.run("relay", "--until", "now")
    db.sql("UPDATE outbox SET destination = %s", [topic])
    producer = Producer(kafka.config | {"transactional.id": topic})
    producer.init_transactions(TIMEOUT_S)
    producer.begin_transaction()
    producer.produce(topic, "{}", headers={"id": aborted})
    producer.flush()
    producer.abort_transaction(TIMEOUT_S)
    producer.begin_transaction()
    producer.produce(topic, "open")
    producer.flush()
    insert_event(db, topic)
    walpost.run("relay", "--until", "now")

    done = walpost.run("verify", expect=1)

    assert re.findall(r"^missing (\S+)", done.stdout, re.MULTILINE) == [aborted]
    assert "a transaction is open" in done.log
    producer.abort_transaction(TIMEOUT_S)
