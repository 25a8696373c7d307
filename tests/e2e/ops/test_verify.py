"""`walpost verify` names what Kafka lacks, and only that."""

import os
import re
import shlex
import uuid
from contextlib import suppress

import pytest
from confluent_kafka import Producer, TopicPartition

from support.events import insert_event, insert_numbered
from support.wait import wait_until
from support.walpost import RELEASE_BINARY

LABELS = {
    "found": "in Kafka",
    "missing": "missing",
    "parked": "parked or discarded",
    "under_way": "still on their way",
    "expired": "past retention or compacted",
}


def verify(walpost, *flags, **expected):
    """Checks the counts, of which those not given are 0, and returns the output."""
    out = walpost.run("verify", *flags, expect=1 if expected.get("missing") else 0).stdout
    counts = {
        name: int(re.search(rf"^  {label} +(\d+)$", out, re.MULTILINE)[1])
        for name, label in LABELS.items()
    }
    assert counts == dict.fromkeys(LABELS, 0) | expected
    return out


def named(out):
    return sorted(re.findall(r"^missing (\S+) from topic", out, re.MULTILINE))


def mend(walpost, out):
    command = re.search(r"^  walpost (.*)", out, re.MULTILINE)[1]
    walpost.run(*shlex.split(command), config=None)


def insert_unseen(db, topic, count=1, age="0s", key="key"):
    """Rows that claim to be published, as after a broker lost them. Run no relay afterwards."""
    return db.column(
        """INSERT INTO outbox (destination, aggregatetype, aggregateid, type, payload,
                               is_published, created_at)
           SELECT %s, %s, %s, 'T', '{}', true, now() - %s::interval FROM generate_series(1, %s)
           RETURNING id::text""",
        [topic, topic, key, age, count],
    )


@pytest.mark.parametrize("format", ["plain", "envelope", "cloudevents", "debezium"])
def test_missing_events_are_named_and_the_printed_replay_mends_them(db, walpost, kafka, format):
    name = f"t{uuid.uuid4().hex[:12]}"
    topic = kafka.create_topic(f"outbox.event.{name}" if format == "debezium" else name, 3)
    walpost.configure(relay={"format": format}).run("init")
    insert_unseen(db, name, 40)
    walpost.run("relay", "--until", "now")
    verify(walpost, found=40)

    lost = insert_unseen(db, name, 2) + insert_unseen(db, name, age="3 days")
    out = verify(walpost, found=40, missing=3)
    assert named(out) == sorted(lost)
    mend(walpost, out)
    assert kafka.count(topic) == 43
    verify(walpost, found=43)


def test_parked_and_unsent_events_are_not_missing(db, walpost, kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 2000})
    walpost.configure(outbox={"allow_types": "Created"}).run("init")
    insert_event(db, topic)
    insert_event(db, topic, type="Forbidden")
    insert_event(db, topic, "x" * 5000)
    walpost.run("relay", "--until", "now")
    insert_event(db, topic)
    verify(walpost, found=1, parked=2, under_way=1)
    assert "no relay is running" in walpost.processes[-1].log
    walpost.run("dead", "discard", "--all")
    verify(walpost, found=1, parked=2, under_way=1)


def test_pending_events_are_missing_once_the_slot_is_lost(db, walpost, topic):
    walpost.run("init")
    event = insert_event(db, topic)
    db.sql("SELECT pg_drop_replication_slot(%s)", [db.slot])
    out = verify(walpost, missing=1)
    assert named(out) == [event]
    mend(walpost, out)
    verify(walpost, found=1)


def test_progress_shows_on_a_terminal(db, walpost, topic):
    walpost.run("init")
    insert_event(db, topic)
    walpost.run("relay", "--until", "now")
    screen, terminal = os.openpty()
    walpost.run("verify", stderr=terminal)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert "rows read: 1" in shown
    assert "records: 1 of 1" in shown


def test_running_relay_leaves_nothing_in_doubt_where_rows_are_not_marked(db, walpost, kafka, topic):
    walpost.configure(relay={"after_publish": "keep"}).run("init")
    insert_event(db, topic)
    moved = insert_event(db, topic)
    walpost.start("relay")
    kafka.wait_for_count(topic, 2)
    db.sql("UPDATE outbox SET destination = %s WHERE id = %s", [kafka.create_topic(), moved])
    wait_until(lambda: walpost.run("verify", expect=None).returncode == 1)
    assert named(verify(walpost, found=1, missing=1)) == [moved]


def test_retention_excuses_only_what_is_older_than_the_oldest_record(db, walpost, kafka, topic):
    walpost.run("init")
    insert_numbered(db, topic, 5)
    insert_numbered(db, topic, 3)
    walpost.run("relay", "--until", "now")
    for deletion in kafka.admin.delete_records([TopicPartition(topic, 0, 5)]).values():
        deletion.result()
    lost = insert_unseen(db, topic)
    assert named(verify(walpost, found=3, expired=5, missing=1)) == lost


def test_compacted_topic_excuses_what_it_lacks(db, walpost, kafka):
    walpost.run("init")
    insert_unseen(db, kafka.create_topic(config={"cleanup.policy": "compact"}))
    verify(walpost, expired=1)


def test_topic_that_is_gone_loses_its_events(db, walpost):
    walpost.run("init")
    insert_unseen(db, "no-such-topic", 2)
    verify(walpost, missing=2)


def test_since_leaves_older_rows_out(db, walpost, topic):
    walpost.run("init")
    insert_event(db, topic)
    walpost.run("relay", "--until", "now")
    insert_unseen(db, topic, age="3 days")
    verify(walpost, "--since", db.value("SELECT (now() - interval '1 day')::text"), found=1)
    assert "--since" in walpost.run("verify", "--since", "last tuesday", expect=2).log


def test_little_memory_takes_more_passes_to_the_same_answer(db, walpost, kafka):
    topic = kafka.create_topic(partitions=4)
    walpost.run("init")
    insert_numbered(db, topic, 3000)
    walpost.run("relay", "--until", "now")
    lost = insert_unseen(db, topic, 1100)
    out = verify(walpost, "--memory", "16kB", found=3000, missing=1100)
    assert "pass 4" in walpost.processes[-1].log
    assert named(out) == sorted(lost)
    mend(walpost, out)
    verify(walpost, found=4100)


def test_another_source_with_the_same_number_is_another_event(db, walpost, kafka, topic):
    db.sql("CREATE TABLE outbox (id bigint, destination text, payload text, is_published bool)")
    walpost.configure(relay={"source": "shop", "backfill": "none"}).run("init")
    db.sql("INSERT INTO outbox VALUES (1, %s, '', false)", [topic])
    walpost.run("relay", "--until", "now")
    db.sql("INSERT INTO outbox VALUES (2, %s, '', true)", [topic])
    producer = Producer(kafka.config)
    producer.produce(topic, b"", headers={"id": "2", "source": "warehouse"})
    producer.produce(topic, b"\xff no id at all")
    producer.flush()
    out = verify(walpost, found=1, missing=1)
    assert named(out) == ["2"]
    mend(walpost, out)
    verify(walpost, found=2)


def test_it_refuses_what_it_cannot_do(walpost):
    assert "walpost init" in walpost.run("verify", expect=None).log
    assert "--memory" in walpost.run("verify", "--memory", "lots", expect=2).log


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_million_events_fit_the_memory_given(db, make_walpost, kafka):
    """Run with -s to see the peak."""
    topic = kafka.create_topic(partitions=4)
    walpost = make_walpost(db, kafka, binary=RELEASE_BINARY)
    walpost.run("init")
    for first in range(0, 1_000_000, 100_000):
        insert_numbered(db, topic, 100_000, first, width=100)
    walpost.run("relay", "--until", "now", timeout=900)
    audit = walpost.start("verify", "--memory", "8MB")
    peaks = []

    def has_ended():
        with suppress(OSError, TypeError):  # its figures go as it exits
            peaks.append(audit.peak_rss_bytes())
        return not audit.running

    wait_until(has_ended, timeout=900)
    print(f"peak: {max(peaks) >> 20} MB")
    assert re.search(r"in Kafka +1000000\n", audit.wait().stdout)
    assert "pass 2" in audit.log
    assert max(peaks) < 56 << 20
