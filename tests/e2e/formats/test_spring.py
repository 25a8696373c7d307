"""walpost among services that use the Spring outbox and inbox starters."""

import json
import re

import pytest

from support.events import OUTBOX_TABLE, insert_event
from support.inbox import INBOX_TABLE
from support.java_program import run_java
from support.paths import ROOT
from support.wait import wait_until

# What later versions of the starters add to both tables.
LATER_COLUMNS = """
    ADD version integer NOT NULL DEFAULT 1, ADD attempts integer NOT NULL DEFAULT 0,
    ADD last_error text, ADD dead boolean NOT NULL DEFAULT false, ADD next_attempt_at timestamptz
"""
# The starter's poller knows only its own columns, and Hibernate writes them all back.
POLL = """
    UPDATE inbox SET is_processed = true, type = type, payload = payload, received_at = received_at
    WHERE NOT is_processed RETURNING idempotent_token::text, type, payload
"""
OUTBOX_SHAPE = (
    "SELECT attname, atttypid FROM pg_attribute WHERE attrelid = 'outbox'::regclass"
    " UNION SELECT indexname, 0 FROM pg_indexes WHERE tablename = 'outbox' ORDER BY 1"
)


@pytest.fixture
def spring(db, walpost):
    db.sql(f"{OUTBOX_TABLE}; {INBOX_TABLE}")
    return walpost.configure(
        outbox={"key_column": "type"},
        relay={"format": "envelope", "source": "order-service"},
        inbox={"format": "envelope", "group": db.name},
    )


def test_spring_kafka_and_walpost_read_each_others_envelopes(db, kafka, spring):
    ours, theirs = kafka.create_topic(partitions=5), kafka.create_topic(partitions=5)
    events = {f"com.example.Event{n}": {"n": n, "text": 'é😀"\\\n', "no": None} for n in range(10)}
    ids = {type: insert_event(db, ours, json.dumps(e), type=type) for type, e in events.items()}
    db.sql("UPDATE outbox SET created_at = '2026-03-04 03:06:07.123456+00'")
    spring.configure(inbox={"topics": theirs}).run("init")
    spring.run("relay", "--until", "now")

    lines = run_java("spring", "Envelopes.java", kafka.address, ours, theirs, len(events))

    time = "2026-03-04T03:06:07.123456Z"
    assert {line[1]: line for line in map(json.loads, lines)} == {
        type: [id, type, "order-service", time, events[type], {"x-trace-id": id, "x-key": type}]
        for type, id in ids.items()
    }
    from_walpost, from_spring = (
        {record.key: (record.partition, json.loads(record.value)) for record in kafka.read(topic)}
        for topic in (ours, theirs)
    )
    assert from_walpost == from_spring

    spring.run("inbox", "--only", "consume", "--until", "idle")
    stored = {type: (id, json.loads(payload)) for id, type, payload in db.sql(POLL)}
    assert stored == {type: (ids[type], event) for type, event in events.items()}


def test_starters_tables_poller_and_retention_keep_working(db, topic, spring):
    shape = db.sql(OUTBOX_SHAPE)
    sent = insert_event(db, topic)
    db.sql("UPDATE outbox SET is_published = true")
    left_by_poller = insert_event(db, topic, '{"n": 1}')
    spring.configure(inbox={"topics": topic}, cleanup={"cron": "* * * * * ?"}).run("init")
    relay, inbox = spring.start("relay"), spring.start("inbox", "--only", "consume")
    streamed = insert_event(db, topic, '{"n": 2}')

    wait_until(lambda: db.value("SELECT count(*) FROM inbox") == 2, "both events in the inbox")
    assert sorted(db.sql(POLL), key=lambda row: row[2]) == [
        (left_by_poller, "Created", '{"n": 1}'),
        (streamed, "Created", '{"n": 2}'),
    ]
    db.sql("INSERT INTO inbox VALUES (gen_random_uuid(), 'SavedByJava', '{}')")

    db.sql("UPDATE outbox SET created_at = now() - interval '8 days' WHERE id = %s", [sent])
    db.sql("UPDATE inbox SET received_at = now() - interval '8 days'")
    wait_until(lambda: db.column("SELECT type FROM inbox") == ["SavedByJava"], "the inbox's sweep")
    wait_until(lambda: db.column("SELECT is_published FROM outbox") == [True] * 2, "the outbox's")
    relay.stop()
    inbox.stop()
    assert db.sql(OUTBOX_SHAPE) == shape


def test_later_columns_reach_the_consumer_as_the_manual_says(db, kafka, topic, spring):
    db.sql(f"ALTER TABLE outbox {LATER_COLUMNS}, ADD correlation_id varchar(255)")
    db.sql(f"ALTER TABLE inbox {LATER_COLUMNS}")
    manual = (ROOT / "docs/from-a-poller.md").read_text()
    headers = re.search("`outbox.headers = (.*?)`", manual)[1]
    spring.configure(inbox={"topics": topic}, outbox={"headers": headers}).run("init")
    db.psql(re.search(r"```sql\n(CREATE FUNCTION.*?)```", manual, re.S)[1])
    db.sql("ALTER TABLE outbox ALTER version SET DEFAULT 3, ALTER correlation_id SET DEFAULT 'c'")
    id = insert_event(db, topic)

    spring.run("relay", "--until", "now")
    spring.run("inbox", "--only", "consume", "--until", "idle")

    assert db.sql("SELECT version, dead, attempts FROM inbox") == [(3, False, 0)]
    [record] = kafka.read(topic)
    assert json.loads(record.value)["headers"] == {
        "x-trace-id": id,
        "x-key": "Created",
        "x-correlation-id": "c",
        "x-event-version": "3",
    }
