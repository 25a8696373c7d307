"""A committed insert reaches Kafka, its row is settled, and then its LSN is confirmed."""

import psycopg
import pytest
from confluent_kafka import murmur2

from support.events import (
    INSERT,
    insert_event,
    insert_numbered,
    numbers,
    pending_count,
    wait_until_confirmed,
)
from support.postgres import lsn_value
from support.wait import wait_until


@pytest.fixture(autouse=True)
def initialised(walpost):
    walpost.run("init")


def test_committed_event_is_published_marked_and_confirmed(plugin, walpost, db, kafka, topic):
    relay = walpost.start("relay")
    before = db.value("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)")
    event_id = db.value(
        "SELECT walpost.save(%s, 'OrderPlaced', %s, 'order', '42')::text", [topic, '{"n":  1.10}']
    )
    after = db.value("SELECT ceil(extract(epoch FROM clock_timestamp()) * 1000)")

    [record] = kafka.read(topic, at_least=1)

    assert (record.key, record.value) == (b"42", b'{"n":  1.10}')
    lsn = record.headers["lsn"]
    assert record.headers == {"id": event_id, "type": "OrderPlaced", "source": db.name, "lsn": lsn}
    assert before <= record.timestamp_ms <= after
    wait_until_confirmed(db, lsn)
    assert pending_count(db) == 0
    relay.stop()


def test_only_committed_inserts_into_the_outbox_are_published(plugin, db, topic, relay_all):
    db.sql("CREATE SCHEMA other; CREATE TABLE other.outbox (LIKE outbox INCLUDING DEFAULTS)")
    with db.connect() as connection:
        with connection.transaction(force_rollback=True):
            connection.execute(INSERT, [topic, "k", "T", "rolled back"])
        with connection.transaction():
            connection.execute(INSERT, [topic, "k", "T", "before the savepoint"])
            with connection.transaction():
                connection.execute(INSERT, [topic, "k", "T", "undone"])
                raise psycopg.Rollback
            connection.execute(INSERT, [topic, "k", "T", "after the savepoint"])
    db.sql("INSERT INTO other.outbox SELECT * FROM public.outbox")
    db.sql("SELECT pg_logical_emit_message(true, 'another tool', 'hello')")
    db.sql("UPDATE outbox SET payload = 'changed'; DELETE FROM outbox; TRUNCATE outbox")

    values = [record.value for record in relay_all(topic)]

    assert values == [b"before the savepoint", b"after the savepoint"]


def test_events_arrive_in_commit_order_not_insert_order(plugin, db, topic, relay_all):
    with db.connect(autocommit=False) as slow:
        slow.execute(INSERT, [topic, "key", "T", "inserted first"])
        insert_event(db, topic, "committed first")
        assert [record.value for record in relay_all(topic)] == [b"committed first"]

    first, second = relay_all(topic)

    assert second.value == b"inserted first"
    assert lsn_value(first.headers["lsn"]) < lsn_value(second.headers["lsn"])


def test_keys_are_partitioned_as_java_clients_do(db, kafka, relay_all):
    topic = kafka.create_topic(partitions=7)
    insert_numbered(db, topic, 200, keys=200)
    insert_event(db, topic, key="müşteri 🙂")
    insert_event(db, topic, key="")

    records = relay_all(topic)

    assert len(records) == 202
    assert {r.key: r.partition for r in records} == {r.key: murmur2(r.key, 7) for r in records}


def test_null_differs_from_empty_in_key_and_payload(plugin, db, topic, relay_all):
    db.sql("ALTER TABLE outbox ALTER payload DROP NOT NULL")
    insert_event(db, topic, payload=None, key="deleted")
    insert_event(db, topic, payload="", key=None)
    insert_event(db, topic, payload="null", key="")

    records = [(record.key, record.value) for record in relay_all(topic)]

    assert records == [(b"deleted", None), (None, b""), (b"", b"null")]


def test_columns_may_come_and_go_while_streaming(plugin, walpost, db, kafka, topic):
    relay = walpost.start("relay")
    insert_event(db, topic, "0")
    kafka.wait_for_count(topic, 1)
    db.sql("ALTER TABLE outbox ADD note text DEFAULT 'new'")
    insert_event(db, topic, "1")
    db.sql("ALTER TABLE outbox DROP aggregatetype")
    insert_event(db, topic, "2")

    records = kafka.read(topic, at_least=3)

    assert [(r.key, r.value) for r in records] == [(b"key", b"0"), (b"key", b"1"), (b"key", b"2")]
    relay.stop()


@pytest.mark.parametrize(
    ("after_publish", "rows"),
    [("mark", [(True, 3000)]), ("delete", []), ("keep", [(False, 3000)])],
)
def test_after_publish_settles_rows(plugin, walpost, db, topic, relay_all, after_publish, rows):
    walpost.configure(relay={"after_publish": after_publish})
    insert_numbered(db, topic, 3000)

    relay_all(topic)

    assert db.sql("SELECT is_published, count(*) FROM outbox GROUP BY 1") == rows
    assert numbers(relay_all(topic)) == list(range(3000))


def test_until_lsn_ends_once_that_point_is_confirmed(plugin, walpost, db, kafka, topic):
    insert_numbered(db, topic, 10)
    lsn = db.current_lsn()

    walpost.run("relay", "--until", lsn)

    assert numbers(kafka.read(topic)) == list(range(10))
    assert lsn_value(db.confirmed_lsn()) >= lsn_value(lsn)


def test_until_now_ends_when_there_is_nothing_to_publish(plugin, topic, relay_all):
    assert relay_all(topic) == []


def test_sigterm_inside_a_transaction_repeats_nothing(plugin, walpost, db, kafka, topic):
    # The row lock holds up marking, so the relay cannot reach the end before the signal.
    total = 20_000
    walpost.configure(relay={"buffer": "1MB", "stop_timeout": "120s"})
    insert_numbered(db, topic, total)
    with db.connect(autocommit=False) as application:
        application.execute("SELECT FROM outbox WHERE payload = '0' FOR UPDATE")
        relay = walpost.start("relay")
        kafka.wait_for_count(topic, 1)
        relay.popen.terminate()
    relay.wait()
    assert kafka.count(topic) < total

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.scan(topic)) == list(range(total))
    assert pending_count(db) == 0


def test_kill_between_ack_and_mark_repeats_the_same_record(plugin, walpost, db, kafka, topic):
    insert_event(db, topic, "once or twice")
    with db.connect(autocommit=False) as application:
        application.execute("SELECT FROM outbox FOR UPDATE")
        relay = walpost.start("relay")
        [first] = kafka.read(topic, at_least=1)
        relay.kill()
        assert lsn_value(db.confirmed_lsn()) <= lsn_value(first.headers["lsn"])

    walpost.run("relay", "--until", "now")

    _, again = kafka.read(topic)
    assert (again.key, again.value, again.headers) == (first.key, first.value, first.headers)
    assert pending_count(db) == 0


@pytest.mark.core
def test_relay_reconnects_when_its_sessions_are_ended(plugin, walpost, db, kafka, topic):
    relay = walpost.start("relay")
    insert_event(db, topic, "0")
    wait_until(lambda: pending_count(db) == 0, "the row to be marked")
    db.server.admin.sql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s",
        [db.name],
    )
    insert_event(db, topic, "1")

    assert numbers(kafka.read(topic, at_least=2)) == [0, 1]
    relay.stop()
