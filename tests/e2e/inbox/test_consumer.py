"""From Kafka into the inbox table."""

import base64
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from support.events import insert_numbered
from support.inbox import (
    consume_all,
    dead_letters,
    define_handler,
    numbered,
    out_of_order,
    produce,
    seen,
    wait_for_seen,
)
from support.librdkafka import with_newest_librdkafka
from support.monitor import Monitored
from support.postgres import Database, Postgres
from support.wait import TIMEOUT_S, wait_until
from support.walpost import RELEASE_BINARY

NAMESPACE = uuid.UUID("5f0c7a52-9d3e-4b61-8a47-1eb2c6d094f3")
ID = "3f2a9c1e-0000-4000-8000-00000000abcd"


def payloads(db):
    return db.column("SELECT payload::text FROM inbox ORDER BY sequence")


def group_member(kafka, group):
    return closing(Consumer(kafka.config | {"group.id": group, "enable.auto.commit": False}))


def committed(kafka, topic):
    with group_member(kafka, topic) as member:
        return member.committed([TopicPartition(topic, 0)], TIMEOUT_S)[0].offset


def commit(kafka, topic, offset):
    with group_member(kafka, topic) as member:
        member.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)


def test_a_record_that_comes_twice_is_stored_and_handled_once(inbox, db, kafka, topic):
    produce(kafka, topic, [*numbered(300), *numbered(300)])
    running = Monitored(inbox, "inbox")
    wait_for_seen(db, 300)
    produce(kafka, topic, numbered(301))
    running.wait_for_metric(
        'walpost_inbox_handled_total{handler="all",outcome="done"}', lambda done: done == 301
    )
    running.wait_for_metric('walpost_inbox_received_total{outcome="repeat"}', lambda n: n == 600)
    running.wait_for("/readyz", 200)
    running.process.stop()
    assert (len(seen(db)), out_of_order(db), committed(kafka, topic)) == (301, 0, 901)


def test_records_of_other_producers_get_a_token_a_type_and_a_payload(inbox, db, kafka, topic):
    records = [
        {"value": "uuid", "key": "k", "headers": {"id": ID.upper(), "type": "T", "tenant": "é"}},
        {"value": "repeat", "headers": {"id": ID}},
        {"value": "bare"},
        {"value": "shop 1", "headers": {"id": "1", "source": "shop"}},
        {"value": "bank 1", "headers": {"id": "1", "source": "bank"}},
        {"value": "topic 1", "headers": {"id": "1", "type": ""}},
        {"value": None, "key": "gone"},
        {"value": "binary", "key": b"\0\xff", "headers": {"id": b"\0", "b": b"\x80", "n": None}},
    ]
    produce(kafka, topic, records)
    consume_all(inbox)

    def token(name):
        return uuid.uuid5(NAMESPACE, name)

    assert db.sql(
        "SELECT idempotent_token, type, payload, key, headers FROM inbox ORDER BY sequence"
    ) == [
        (uuid.UUID(ID), "T", "uuid", "k", {"tenant": "é"}),
        (token(f"{topic}\n0\n2"), topic, "bare", None, {}),
        (token("shop\n1"), topic, "shop 1", None, {}),
        (token("bank\n1"), topic, "bank 1", None, {}),
        (token(f"{topic}\n1"), topic, "topic 1", None, {"type": ""}),
        (token(f"{topic}\n0\n6"), topic, "", "gone", {}),
        (token(f"{topic}\n\0"), topic, "binary", "\\x00ff", {"b": "\\x80", "n": None}),
    ]


def test_the_type_may_come_from_another_header(inbox, db, kafka, topic):
    inbox.configure(inbox={"type_header": "__TypeId__"})
    headers = [{"__TypeId__": "com.example.Order", "type": "x"}, {"type": "x"}]
    produce(kafka, topic, [{"value": "{}", "headers": each} for each in headers])
    consume_all(inbox)
    assert db.column("SELECT type FROM inbox ORDER BY sequence") == ["com.example.Order", topic]


def test_every_compression_is_read_and_aborted_transactions_are_not(inbox, db, kafka, topic):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        produce(kafka, topic, [{"value": codec * 500}], **{"compression.type": codec})
    producer = Producer(kafka.config | {"transactional.id": topic})
    producer.init_transactions(TIMEOUT_S)
    for end in ["abort", "commit", "abort"]:
        producer.begin_transaction()
        producer.produce(topic, end)
        producer.flush()
        getattr(producer, f"{end}_transaction")(TIMEOUT_S)
    kafka.wait_for_count(topic, 4 + 6)
    consume_all(inbox)
    assert payloads(db) == [*(codec * 500 for codec in codecs), "commit"]


def test_a_record_that_cannot_be_stored_is_kept_whole_and_stalls_nothing(inbox, db, kafka, topic):
    db.sql("ALTER TABLE inbox ADD CHECK (payload <> 'forbidden')")
    bad = [
        {"value": b"nul \0", "key": b"\xff", "headers": [("a", b"\0"), ("a", None)]},
        {"value": b"latin \xe9"},
        {"value": b"long", "headers": {"type": "x" * 513}},
        {"value": b"odd type", "headers": {"type": b"\xff"}},
        {"value": b"forbidden"},
    ]
    fits = {"value": "512 letters", "headers": {"type": "é" * 512}}
    produce(kafka, topic, [{"value": "first"}, *bad, fits])
    log = inbox.run("inbox", "--until", "idle").log
    assert payloads(db) == ["first", "512 letters"]
    assert committed(kafka, topic) == 7
    assert "forbidden" not in log

    kept = db.sql("""SELECT value, key, header_names, header_values, reason
                     FROM walpost.inbox_rejected ORDER BY kafka_offset""")
    assert [row[0] for row in kept] == [record["value"] for record in bad]
    assert kept[0][1:4] == (b"\xff", [b"a", b"a"], [b"\0", None])
    for row, word in zip(kept, ["NUL", "UTF-8", "too long", "UTF-8", "check"], strict=True):
        assert word in row[4]

    db.sql("ALTER TABLE inbox ALTER type TYPE text, DROP CONSTRAINT inbox_payload_check")
    assert "inbox: 2 pending again" in inbox.run("dead", "retry", "--all", expect=1).stdout
    assert payloads(db)[2:] == ["long", "forbidden"]
    shown = inbox.run("dead", "show", *(letter["id"] for letter in dead_letters(inbox))).stdout
    assert "payload: nul \\000" in shown
    assert inbox.run("dead", "discard", "--all").stdout == "3 discarded\n"


def test_records_read_in_the_wrong_format_are_stored_once_it_is_corrected(inbox, db, kafka, topic):
    produce(kafka, topic, numbered(5))
    consume_all(inbox.configure(inbox={"format": "envelope"}))
    assert len(dead_letters(inbox)) == 5
    inbox.configure(inbox={"format": "plain"}).run("dead", "retry", "--all")
    assert (payloads(db), dead_letters(inbox)) == (list("01234"), [])


def test_a_json_payload_column_refuses_only_what_is_no_json(inbox, db, kafka, topic):
    db.sql("ALTER TABLE inbox ALTER payload TYPE jsonb USING payload::jsonb")
    produce(kafka, topic, [{"value": value, "key": "k"} for value in ["[1]", "{", None, "2"]])
    inbox.run("inbox", "--until", "idle")
    assert (seen(db), len(dead_letters(inbox))) == (["[1]", "null", "2"], 1)


def test_a_record_larger_than_a_fetch_arrives_whole(inbox, db, kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 20_000_000})
    value = base64.b64encode(bytes(range(256)) * 40_000).decode()
    produce(kafka, topic, [{"value": value}, {"value": "next"}], **{"message.max.bytes": 10**8})
    consume_all(inbox.configure(inbox={"topics": topic}, kafka={"message.max.bytes": 20_000_000}))
    assert payloads(db) == [value, "next"]


def test_rows_that_a_failover_lost_are_read_again(make_inbox, make_postgres, kafka, topic, cleanup):
    primary = make_postgres()
    db = primary.create_database()
    inbox = make_inbox(db, kafka, topic)
    produce(kafka, topic, numbered(4))
    consume_all(inbox)
    standby = cleanup.enter_context(closing(Postgres(standby_of=primary)))
    produce(kafka, topic, numbered(6, first=4))
    consume_all(inbox)
    primary.crash()
    standby.start().promote()

    db = Database(standby, db.name)
    assert (len(payloads(db)), committed(kafka, topic)) == (4, 10)
    assert "ahead of the database" in consume_all(inbox.configure(postgres={"url": db.url})).log
    assert payloads(db) == list("0123456789")

    db.sql("TRUNCATE inbox, walpost.inbox_offset")
    consume_all(inbox)
    assert len(payloads(db)) == 10


def test_it_goes_on_where_the_group_was_and_follows_a_rewind(inbox, db, kafka, topic):
    produce(kafka, topic, numbered(5))
    commit(kafka, topic, 3)
    consume_all(inbox)
    assert payloads(db) == ["3", "4"]
    commit(kafka, topic, 1)
    consume_all(inbox)
    assert payloads(db) == ["3", "4", "1", "2"]


def test_a_missing_topic_is_named_and_joins_when_it_appears(inbox, db, kafka, topic):
    late = f"{topic}-late"
    inbox.configure(inbox={"topics": f"{topic}, {late}"})
    inbox.configure(kafka={"topic.metadata.refresh.interval.ms": 300})
    assert late in consume_all(inbox, expect=1).log
    inbox.start("inbox").wait_for_log(f"warning.*{late}")
    produce(kafka, topic, numbered(1))
    wait_for_seen(db, 1)
    produce(kafka, kafka.create_topic(late), numbered(1, first=1))
    wait_for_seen(db, 2)


def test_a_batch_wakes_the_processor_with_one_notification(inbox, db, kafka, topic):
    inbox.configure(inbox={"poll_interval": "1d"})
    inbox.start("inbox", "--only", "process").wait_for_log("handling")
    produce(kafka, topic, numbered(3000))
    with db.connect() as listener:
        listener.execute("LISTEN walpost_inbox")
        consume_all(inbox)
        listener.execute("SELECT")
        notifications = len(list(listener.notifies(timeout=0)))
    wait_for_seen(db, 3000)
    assert notifications == db.value("SELECT count(DISTINCT received_at) FROM inbox") < 300


@pytest.mark.parametrize("format", ["plain", "envelope", "cloudevents"])
def test_the_whole_path_from_outbox_to_handler(inbox, db, topic, format):
    inbox.configure(relay={"format": format}, inbox={"format": format}).run("init")
    insert_numbered(db, topic, 200, keys=7)
    inbox.run("relay", "--until", "now")
    inbox.run("replay", "--since", "1h")
    inbox.run("inbox", "--until", "idle")
    assert (len(seen(db)), out_of_order(db)) == (200, 0)
    assert db.sql("SELECT idempotent_token, type, payload, key FROM inbox ORDER BY 1") == db.sql(
        "SELECT id, type, payload, aggregateid FROM outbox ORDER BY 1"
    )


def test_a_recreated_topic_is_read_from_its_start(inbox, db, kafka, topic):
    produce(kafka, topic, numbered(3))
    consume_all(inbox)
    kafka.admin.delete_topics([topic], operation_timeout=TIMEOUT_S)[topic].result()
    wait_until(lambda: committed(kafka, topic) < 0, "the group to forget the topic")
    produce(kafka, kafka.create_topic(topic), numbered(5, first=3))
    assert "read again from the start" in consume_all(inbox).log
    assert payloads(db) == list("01234567")


def delete_topic(kafka, topic):
    kafka.admin.delete_topics([topic], operation_timeout=TIMEOUT_S)[topic].result()
    wait_until(lambda: topic not in kafka.admin.list_topics().topics, "the topic to go")


@pytest.mark.core
@pytest.mark.parametrize("frozen", [True, False], ids=["unseen", "seen"])
def test_a_topic_that_is_recreated_under_it_loses_nothing(inbox, db, kafka, topic, frozen):
    process = inbox.start("inbox")
    produce(kafka, topic, numbered(3, keys=1))
    wait_for_seen(db, 3)
    wait_until(lambda: committed(kafka, topic) == 3, "the commit")

    if frozen:
        process.freeze()
    delete_topic(kafka, topic)
    produce(kafka, kafka.create_topic(topic), numbered(7, keys=1, first=3))
    process.thaw()

    wait_for_seen(db, 10)
    process.stop()
    assert sorted(seen(db)) == list("0123456789")


def test_records_without_ids_in_a_recreated_topic_are_new_events(inbox, db, kafka, topic):
    produce(kafka, topic, [{"value": value} for value in "ab"])
    consume_all(inbox)
    delete_topic(kafka, topic)
    wait_until(lambda: committed(kafka, topic) < 0, "the group to forget the topic")
    produce(kafka, kafka.create_topic(topic), [{"value": value} for value in "cde"])
    consume_all(inbox)
    commit(kafka, topic, 0)
    consume_all(inbox)
    assert (payloads(db), dead_letters(inbox)) == (list("abcde"), [])


@pytest.mark.core
def test_a_deleted_topic_holds_up_neither_a_reconnect_nor_a_stop(inbox, db, kafka, topic):
    other = kafka.create_topic()
    inbox.configure(inbox={"topics": f"{topic}, {other}"})
    inbox.configure(kafka={"topic.metadata.refresh.interval.ms": 300})
    process = inbox.start("inbox")
    produce(kafka, topic, numbered(1))
    wait_for_seen(db, 1)

    delete_topic(kafka, topic)
    process.wait_for_log(f"warning.*{topic}")
    db.sql("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
              WHERE datname = current_database() AND pid <> pg_backend_pid()""")
    produce(kafka, other, numbered(1, first=1))

    wait_for_seen(db, 2)
    process.stop()


def test_it_stops_while_no_broker_answers(make_inbox, db):
    process = make_inbox(db, topic="orders").start("inbox")
    process.wait_for_log("consumer is down")
    assert "slow to close" not in process.stop().log


def test_the_newer_group_protocol_works_where_librdkafka_has_it(inbox, db, kafka, topic, tmp_path):
    inbox.binary = with_newest_librdkafka(inbox.binary, tmp_path)
    produce(kafka, topic, numbered(5))
    consume_all(inbox.configure(kafka={"group.protocol": "consumer"}))
    assert (payloads(db), committed(kafka, topic)) == (list("01234"), 5)


def under_one_id(*values, **headers):
    return [{"value": value, "headers": {"id": ID, "type": "T"} | headers} for value in values]


@pytest.mark.parametrize("column", ["text", "jsonb"])
def test_a_known_id_with_other_content_is_a_dead_letter(inbox, db, kafka, topic, column):
    db.sql(f"ALTER TABLE inbox ALTER payload TYPE {column} USING payload::{column}")
    first, rewritten = '{"a": 1.0, "b": ["é"]}', '{"b":["\\u00e9"],\n"a":1e0}'
    others = [*under_one_id("2", "3"), *under_one_id(first, type="U")]
    produce(kafka, topic, [*under_one_id(first, rewritten), *others])
    consume_all(inbox)
    produce(kafka, topic, [*under_one_id(rewritten, " 2.0"), *others])
    consume_all(inbox)
    reasons = sorted(letter["reason"].split("another ")[1][:4] for letter in dead_letters(inbox))
    assert (payloads(db), reasons) == ([first], ["payl", "payl", "type"])

    inbox.run("dead", "retry", "--all")
    produce(kafka, topic, others)
    inbox.run("inbox", "--until", "idle")
    assert (sorted(seen(db)), dead_letters(inbox)) == (["2", "3", first, first], [])
    assert db.value("SELECT idempotent_token::text FROM inbox ORDER BY sequence LIMIT 1") == ID


@pytest.mark.parametrize(("format", "letters"), [("cloudevents", 1), ("plain", 0)])
def test_only_a_cloudevent_is_another_under_another_source(
    inbox, db, kafka, topic, format, letters
):
    prefix = "ce_" if format == "cloudevents" else ""
    for source in ["shop", "bank"]:
        headers = {"id": ID, "type": "T", "source": source, "specversion": "1.0"}
        headers = {prefix + name: value for name, value in headers.items()}
        produce(kafka, topic, [{"value": "{}", "headers": headers}])
    consume_all(inbox.configure(inbox={"format": format}))
    assert (len(payloads(db)), len(dead_letters(inbox))) == (1, letters)


def test_rejected_records_under_one_id_are_all_kept(inbox, db, kafka, topic):
    produce(kafka, topic, under_one_id(b"\xfe", b"\xff", b"\xfe", b"\xff"))
    consume_all(inbox)
    assert db.column("SELECT value FROM walpost.inbox_rejected ORDER BY 1") == [b"\xfe", b"\xff"]


@pytest.mark.parametrize(
    "refusal",
    [
        "PERFORM NEW.payload::int",
        "RAISE '%', NEW.payload",
        "RAISE '%', NEW.payload USING ERRCODE = 'U0001'",
    ],
    ids=["cast", "raise", "own code"],
)
def test_a_data_error_is_kept_with_the_record_and_not_logged(inbox, db, kafka, topic, refusal):
    db.sql(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {refusal}; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION refuse()""")
    produce(kafka, topic, [{"value": "private words"}])
    assert "private" not in consume_all(inbox).log
    assert "private words" in dead_letters(inbox)[0]["reason"]


def test_many_rejected_records_take_few_log_lines_and_transactions(inbox, db, kafka, topic):
    produce(kafka, topic, numbered(5000))
    log = consume_all(inbox.configure(inbox={"format": "envelope"})).log
    batches = db.value("SELECT count(DISTINCT dead_at) FROM walpost.inbox_rejected")
    assert log.count("could not store") == batches < 500

    inbox.configure(inbox={"format": "plain"}).run("dead", "retry", "--all")
    assert payloads(db) == [str(n) for n in range(5000)]
    assert db.value("SELECT count(DISTINCT received_at) FROM inbox") == 3


def test_a_backlog_of_twice_the_budget_is_handled_in_64_mb(inbox, db, kafka):
    topic = kafka.create_topic(partitions=6)
    total = 64_000
    records = numbered(total, keys=10_000)
    produce(kafka, topic, (each | {"value": each["value"].ljust(2000)} for each in records))
    define_handler(db, "event.payload := trim(event.payload);")
    inbox.binary = RELEASE_BINARY
    process = inbox.configure(inbox={"topics": topic}).start("inbox")
    wait_for_seen(db, total)
    assert process.peak_rss_bytes() < 64_000_000
    assert (len(seen(db)), out_of_order(db)) == (total, 0)
