"""walpost.emit's events on their way to Kafka or to a handler."""

import json
from datetime import UTC, datetime

import pytest

from support.events import INSERT, insert_event, numbers, pending_count
from support.inbox import define_handler, seen, wait_for_seen
from support.letters import listed
from support.messages import emit, emit_numbered, write_message
from support.wait import wait_until

EMIT = "SELECT walpost.emit(%s, 'T', %s, NULL, 'k')"
AWKWARD = "it's \\ \"🙂\",\n\x01 NULL,''\\'"


def drain(walpost, **options):
    return walpost.run("relay", "--until", "now", **options)


@pytest.mark.core
def test_messages_and_rows_arrive_in_commit_order(plugin, walpost, db, kafka, topic):
    walpost.configure(outbox={"messages": True}).run("init")
    start = db.current_lsn()
    with db.connect(autocommit=False) as long, db.connect(autocommit=False) as undone:
        long.execute(EMIT, [topic, "2"])
        undone.execute(EMIT, [topic, "-1"])
        first = emit(db, topic, "0")
        long.execute(INSERT, [topic, "k", "T", "3"])
        long.execute("SAVEPOINT s")
        long.execute(EMIT, [topic, "-2"])
        long.execute("ROLLBACK TO s")
        long.execute(EMIT, [topic, "4"])
        insert_event(db, topic, "1")
        undone.rollback()
    write_message(db, "another program", b"\x00\xff{")
    write_message(db, "another program", "x", transactional=False)

    relay = walpost.start("relay")
    kafka.wait_for_count(topic, 5)
    emit(db, topic, "5")
    kafka.wait_for_count(topic, 6)
    relay.stop()
    drain(walpost)

    records = kafka.read(topic)
    assert numbers(records) == list(range(6))
    assert (records[0].id, records[0].key) == (first, b"key")
    assert records[0].headers["source"] == records[1].headers["source"]
    assert (pending_count(db), listed(walpost)) == (0, [])

    walpost.run("replay", "--from", start)
    walpost.run("replay", "--from", start, "--table", "walpost.emit", "--id", first)
    assert "messages are left out" in walpost.run("replay", "--since", "1h", "--dry-run").log
    again = kafka.read(topic)[6:]
    assert [(r.value, r.header_list) for r in again] == [
        (r.value, r.header_list) for r in [*records, records[0]]
    ]


def test_every_form_of_call_keeps_its_text(plugin, walpost, db, kafka, topic):
    walpost.configure(outbox={"layout": "messages", "headers": "aggregatetype"}).run("init")
    calls = {
        "%(t)s, %(a)s, %(a)s, %(a)s, %(a)s, jsonb_build_object('h', %(a)s::text)": (AWKWARD,) * 2,
        "%(t)s, 'T', ''": ("", None),
        "%(t)s, 'T', 'NULL', 'order', ''": ("NULL", ""),
        "%(t)s, 'T', 'x', 'order', 7": ("x", "7"),
        "%(t)s::varchar, 'T'::varchar, 'x'::varchar, NULL, 'k'::varchar": ("x", "k"),
        "%(t)s, 'T', 'x'::text, aggregateid => true, headers => '{}'": ("x", "true"),
        "%(t)s, 'T', jsonb_build_object('a', 1), aggregateid => 12::bigint": ('{"a": 1}', "12"),
        "%(t)s, 'T', '[]'::jsonb": ("[]", None),
    }
    ids = [db.value(f"SELECT walpost.emit({c})::text", {"t": topic, "a": AWKWARD}) for c in calls]

    drain(walpost)

    records = kafka.read(topic)
    assert [record.id for record in records] == ids
    assert [(r.value.decode(), r.key if r.key is None else r.key.decode()) for r in records] == [
        *calls.values()
    ]
    assert [records[0].headers[name] for name in ("type", "aggregatetype", "h")] == [AWKWARD] * 3


def test_what_is_no_event_is_parked_and_the_rest_can_be_retried(plugin, walpost, db, kafka, topic):
    walpost.configure(outbox={"messages": True, "allow_types": "Created"})
    walpost.configure(relay={"format": "cloudevents"}).run("init")
    prefix = f"walpost.{db.slot}"
    whole = f"'{topic}','Created',NULL,NULL,NULL,-1,{'0' * 8}-0000-0000-0000-{'0' * 12}".encode()
    malformed = [b"", b"{}", whole[:-1], whole.replace(b"-1", b"\xff"), whole.replace(b"-1", b"\0")]
    for content in malformed:
        write_message(db, prefix, content)
    write_message(db, prefix, whole, transactional=False)
    refused = emit(db, topic, "1", type="Other")
    emit(db, topic, "0")
    emitted_by = datetime.now(UTC)

    drain(walpost)
    drain(walpost)

    reasons = db.column("SELECT reason FROM walpost.parked ORDER BY number")
    assert reasons[:5] == ["the message is not one that walpost.emit writes"] * 5
    assert "not transactional" in reasons[5]
    assert len(reasons) == 7
    assert numbers(kafka.read(topic)) == [0]
    assert refused in walpost.run("events", "--state", "dead").stdout

    walpost.configure(outbox={"allow_types": None})
    walpost.run("dead", "retry", "--all", expect=1)
    retried = kafka.read(topic)[1:]
    assert [(r.headers["ce_id"], r.value) for r in retried] == [(refused, b"1")]
    assert datetime.fromisoformat(retried[0].headers["ce_time"]) < emitted_by
    assert len(listed(walpost)) == 6
    walpost.run("dead", "discard", "--all")
    assert listed(walpost) == []


def test_catching_up_reads_messages_too(plugin, walpost, db, kafka, topic):
    walpost.configure(outbox={"layout": "messages"}, relay={"catch_up": "5MB"}).run("init")
    for segment in range(4):
        emit_numbered(db, topic, 200, first=segment * 200)
        write_message(db, f"walpost.{db.slot}", "x", transactional=False)
        db.sql("SELECT pg_switch_wal()")

    relay = drain(walpost)

    assert "catching up on" in relay.log
    assert "could not catch up" not in relay.log
    assert numbers(kafka.scan(topic)) == list(range(800))
    assert len(listed(walpost)) == 4


def test_exactly_once_repeats_no_message_after_a_kill(walpost, db, kafka, topic, cleanup):
    walpost.configure(outbox={"layout": "messages"}, relay={"delivery": "exactly_once"}).run("init")
    cleanup.callback(kafka.admin.delete_topics, [f"walpost.position.{db.slot}"])
    relay = walpost.start("relay")
    emit(db, topic, "0")
    wait_until(lambda: db.value("SELECT ordinal FROM walpost.relay"), "the first checkpoint")
    with db.connect(autocommit=False) as holder:
        holder.execute("SELECT FROM walpost.relay FOR UPDATE")
        emit_numbered(db, topic, 49, first=1)
        wait_until(lambda: len(kafka.read(topic)) == 50, "the events to be committed")
        relay.kill()
    emit(db, topic, "50")

    drain(walpost)

    assert numbers(kafka.read(topic)) == list(range(51))


def test_handlers_take_messages_beside_a_table_with_other_columns(make_walpost, db):
    db.sql("""CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, k text,
                                   tenant text, body text, is_published boolean DEFAULT false)""")
    walpost = make_walpost(
        db,
        relay={"sink": "handlers", "source": "shop"},
        outbox={"messages": True, "key_column": "k", "payload_column": "body", "headers": "tenant"},
    )
    walpost.run("init")
    define_handler(db)
    walpost.configure({"handler all": {"function": "on_event"}})
    start = db.current_lsn()
    db.sql("INSERT INTO outbox (k, body) VALUES ('key', '0')")
    emit(db, "any", "1")

    running = walpost.start("run")
    wait_for_seen(db, 2)
    wait_until(lambda: pending_count(db) == 0, "the row to be marked")
    walpost.run("replay", "--from", start)
    emit(db, "any", "2")
    wait_for_seen(db, 3)
    running.stop()

    assert sorted(seen(db)) == ["0", "1", "2"]


@pytest.mark.parametrize("format", ["envelope", "debezium"])
def test_a_message_gives_the_record_that_a_row_would(format, walpost, db, kafka):
    topic = kafka.create_topic(f"outbox.event.{db.name}")
    walpost.configure(outbox={"messages": True}, relay={"format": format}).run("init")
    arguments = f"'{topic}', 'Paid', '{json.dumps({'a': 1})}', '{db.name}', 7"
    [ids] = db.sql(f"SELECT walpost.save({arguments})::text, walpost.emit({arguments})::text")

    drain(walpost)

    def comparable(record, id):
        value = json.loads(record.value.replace(id.encode(), b"ID"))
        value.pop("time", None)
        return (
            record.key,
            value,
            [(name, "ID" if v == id else v) for name, v in record.headers.items()],
        )

    row, message = map(comparable, kafka.read(topic), ids)
    assert message == row


def test_text_of_another_encoding_arrives_as_utf8(postgres, make_walpost, kafka, topic, cleanup):
    db = postgres.create_database(options="ENCODING WIN1252 TEMPLATE template0")
    cleanup.callback(db.drop)
    walpost = make_walpost(db, kafka, outbox={"layout": "messages", "allow_types": "Created"})
    walpost.run("init")
    emit(db, topic, "5 €", key="é")
    emit(db, topic, "6 €", key="é", type="Other")

    drain(walpost)
    walpost.configure(outbox={"allow_types": None}).run("dead", "retry", "--all")

    assert [(r.key.decode(), r.value.decode()) for r in kafka.read(topic)] == [
        ("é", "5 €"),
        ("é", "6 €"),
    ]
