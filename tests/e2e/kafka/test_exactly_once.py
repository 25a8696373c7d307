"""relay.delivery = exactly_once, as a read_committed consumer sees it."""

import json

import pytest
from confluent_kafka import Producer

from support.doctor import Doctor
from support.events import insert_event, insert_numbered, numbers, pending_count
from support.letters import listed, parked_ids
from support.wait import TIMEOUT_S, wait_until


@pytest.fixture
def positions(db, kafka):
    name = f"walpost.position.{db.slot}"
    yield name
    for deletion in kafka.admin.delete_topics([name, f"{name}.due"]).values():
        deletion.exception()


@pytest.fixture
def relay(walpost, positions):
    walpost.configure(relay={"delivery": "exactly_once"}).run("init")
    return walpost


def drain(relay, **options):
    return relay.run("relay", "--until", "now", **options)


def committed(kafka, topic):
    return numbers(kafka.read(topic))


def by_key(records):
    return sorted(numbers(records), key=lambda n: n % 100)


def block_marks(db):
    """The relay then publishes, and cannot settle, until the returned function is called."""
    db.sql("""
        CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NULL; END $$;
        CREATE TRIGGER wait BEFORE UPDATE ON outbox EXECUTE FUNCTION wait()""")
    holder = db.connect()
    holder.execute("SELECT pg_advisory_lock(7)")
    return holder.close


def kill_before_it_settles(relay, db, kafka, topic, count):
    unblock = block_marks(db)
    process = relay.start("relay")
    wait_until(lambda: len(committed(kafka, topic)) >= count, f"{count} committed records")
    process.kill()
    unblock()
    db.sql("DROP FUNCTION wait CASCADE")
    return process


@pytest.mark.core
def test_kill_between_kafkas_commit_and_the_databases_repeats_nothing(
    relay, db, kafka, topic, plugin
):
    for first in (0, 100):
        insert_numbered(db, topic, 100, first)
        kill_before_it_settles(relay, db, kafka, topic, first + 100)
    insert_numbered(db, topic, 100, 200)
    assert pending_count(db) == 300

    drain(relay)

    assert (committed(kafka, topic), pending_count(db)) == ([*range(300)], 0)
    relay.run("verify")


def test_killed_backfill_repeats_nothing_and_a_recovery_is_not_held_back(relay, db, kafka, topic):
    relay.run("drop")
    insert_numbered(db, topic, 300)
    relay.run("init")
    kill_before_it_settles(relay, db, kafka, topic, 300)

    drain(relay)
    assert sorted(committed(kafka, topic)) == [*range(300)]

    db.sql("UPDATE outbox SET is_published = false")
    relay.run("recover")
    assert len(committed(kafka, topic)) == 600


def test_kills_under_load_and_a_frozen_relay_repeat_nothing(relay, db, kafka):
    topic = kafka.create_topic(partitions=3)
    for turn in range(4):
        process = relay.start("relay")
        written = kafka.count(topic)
        for batch in range(10):
            insert_numbered(db, topic, 200, first=2000 * turn + 200 * batch)
        kafka.wait_for_count(topic, written + 1)
        if turn < 3:
            process.kill()
    process.freeze()
    db.sql(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = %s",
        [db.slot],
    )
    successor = relay.start("relay")
    wait_until(lambda: pending_count(db) == 0, "the successor")
    process.thaw()
    process.wait_for_log("standby")
    insert_numbered(db, topic, 100, first=8000)
    wait_until(lambda: pending_count(db) == 0, "the last events")
    process.stop()
    successor.stop()

    assert by_key(kafka.read(topic)) == sorted(range(8100), key=lambda n: n % 100)


def test_database_transaction_is_one_kafka_transaction(relay, db, kafka, topic):
    for first in (0, 12_000):
        insert_numbered(db, topic, 12_000, first)

    drain(relay)

    # A transaction's marker takes an offset.
    assert [record.offset for record in kafka.read(topic)] == [
        *range(12_000),
        *range(12_001, 24_001),
    ]


def test_transaction_larger_than_the_buffer_is_split(relay, db, kafka, topic):
    insert_numbered(db, topic, 3000, width=1000)
    drain(relay.configure(relay={"buffer": "1MB"}))
    assert committed(kafka, topic) == [*range(3000)]


def test_refused_record_is_parked_alone_and_its_neighbours_keep_their_order(relay, db, kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 20_000})
    insert_numbered(db, topic, 50)
    large = insert_event(db, topic, "x" * 50_000)
    homeless = insert_event(db, f"{topic}-absent")
    insert_numbered(db, topic, 50, first=50)
    relay.configure(relay={"topic_wait": "200ms"})

    kill_before_it_settles(relay, db, kafka, topic, 100)
    drain(relay)

    assert (committed(kafka, topic), parked_ids(db)) == ([*range(100)], [large, homeless])
    assert any("too large" in letter["reason"] for letter in listed(relay))


def test_nothing_overtakes_a_refused_record_that_stops_the_relay(relay, db, kafka, topic):
    small = kafka.create_topic(config={"max.message.bytes": 20_000})
    insert_numbered(db, topic, 5)
    insert_event(db, small, "x" * 50_000)
    insert_numbered(db, topic, 5, first=5)
    relay.configure(relay={"on_bad_event": "stop"})

    for _ in range(2):
        assert "too large" in drain(relay, expect=3).log

    assert committed(kafka, topic) == [*range(5)]


def test_switching_the_mode_loses_nothing(relay, db, kafka, topic):
    for turn, delivery in enumerate(["exactly_once", "at_least_once", "exactly_once"]):
        insert_numbered(db, topic, 10, first=10 * turn)
        log = drain(relay.configure(relay={"delivery": delivery})).log

    assert committed(kafka, topic) == [*range(30)]
    assert "behind the record in the database" in log


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "is lost"),
        ({"lsn": "FFFF/0"}, "ahead of the database"),
        ({"lsn": "FFFF/0", "timeline": 9}, "timeline 9"),
        ({"lsn": "nonsense"}, "is damaged"),
    ],
)
def test_wrong_position_is_a_message_and_skips_nothing(
    relay, db, kafka, topic, positions, change, message
):
    insert_numbered(db, topic, 10)
    drain(relay)
    last = kafka.read(positions)[-1]
    if change:
        producer = Producer(kafka.config)
        producer.produce(positions, json.dumps(json.loads(last.value) | change), last.key)
        producer.flush(TIMEOUT_S)
    else:
        kafka.admin.delete_topics([positions])[positions].result()
    insert_numbered(db, topic, 10, first=10)

    assert message in drain(relay).log

    assert committed(kafka, topic) == [*range(20)]


def test_position_is_read_past_another_producers_open_transaction(
    relay, db, kafka, topic, positions
):
    insert_numbered(db, topic, 1)
    drain(relay)
    insert_numbered(db, topic, 9, first=1)
    kill_before_it_settles(relay, db, kafka, topic, 10)
    other = Producer(kafka.config | {"transactional.id": topic})
    other.init_transactions(TIMEOUT_S)
    other.begin_transaction()
    other.produce(positions, "other", "other")
    other.flush()
    written = kafka.count(positions)

    process = relay.start("relay", "--until", "now")
    kafka.wait_for_count(positions, written + 2)
    other.abort_transaction(TIMEOUT_S)
    process.wait()

    assert committed(kafka, topic) == [*range(10)]


def test_doctor_checks_the_position_topic_and_fences_no_relay(relay, db, kafka, topic):
    process = relay.start("relay")
    insert_event(db, topic)
    wait_until(lambda: pending_count(db) == 0, "the first event")
    doctor = Doctor(relay, db)
    doctor.sees("ok", "position")
    doctor.sees("ok", "transactions")
    insert_event(db, topic)
    wait_until(lambda: pending_count(db) == 0, "the second event")
    assert "is down" not in process.stop().log

    relay.configure(relay={"position_topic": kafka.create_topic()})
    doctor.sees("FAIL", "position", "is not compacted")


def test_due_row_is_published_once_across_a_kill(relay, db, kafka, topic):
    db.sql("ALTER TABLE outbox ADD due_at timestamptz")
    relay.configure(outbox={"due_column": "due_at"}).run("init")
    db.sql(
        """INSERT INTO outbox (destination, type, payload, due_at)
           SELECT %s, 'T', '{}', now() + '2s' FROM generate_series(1, 10)""",
        [topic],
    )
    unblock = block_marks(db)
    process = relay.start("relay")
    kafka.read(topic, at_least=11)
    process.kill()
    unblock()

    relay.start("relay")

    wait_until(lambda: pending_count(db) == 0, "the marks")
    assert len(kafka.read(topic)) == 10
