"""Records through the real Apicurio registry, judged by Confluent's client and by fastavro."""

import io
import json
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf.wrappers_pb2 import DoubleValue, StringValue

from support.avro_samples import Samples
from support.events import INSERT, insert_event, pending_count
from support.inbox import consume_all, dead_letters, produce
from support.monitor import Monitored
from support.net import Proxy
from support.registry import registry_url
from support.wait import wait_until

BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def record(name, **fields):
    """Each field is a type, or a pair of a type and its default."""
    listed = [
        {"name": field, "type": of[0], "default": of[1]}
        if isinstance(of, tuple)
        else {"name": field, "type": of}
        for field, of in fields.items()
    ]
    return {"type": "record", "name": name, "namespace": "shop", "fields": listed}


def frame(schema_id, body):
    return b"\0" + schema_id.to_bytes(4, "big") + body


def avro_bytes(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def confluent_reads(registry, topic, data, part="value"):
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry.url}), conf=BY_TOPIC)
    return deserialize(data, SerializationContext(topic, part))


def relay(walpost):
    return walpost.run("relay", "--until", "now")


def stored(db):
    return db.column("SELECT payload FROM inbox ORDER BY sequence")


def reasons(walpost):
    return sorted(letter["reason"] for letter in dead_letters(walpost))


def test_an_order_as_people_write_it_is_read_by_confluents_client(
    walpost, registry, db, kafka, topic
):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    registry.register(f"{topic}-price", record("Price", amount=money, currency=("string", "EUR")))
    order = record(
        "Order",
        id="long",
        at={"type": "long", "logicalType": "timestamp-micros"},
        total="shop.Price",
        note=(["null", "string"], None),
        replaces=(["null", "Order"], None),
    )
    reference = {"name": "shop.Price", "subject": f"{topic}-price", "version": 1}
    registry.register(f"{topic}-value", order, references=[reference])
    registry.register(f"{topic}-key", "long")
    walpost.configure(registry={"key_format": "avro"}, relay={"format": "cloudevents"})
    payload = """{"at": "2026-03-04 09:30:00.25+01", "id": 9007199254740993, "note": "gift",
                  "total": {"amount": 1234567890123456789012345678.9},
                  "replaces": {"id": "7", "at": 0, "total": {"amount": "-0.01"}}}"""
    insert_event(db, topic, payload, key="4711")

    relay(walpost)
    consume_all(walpost.configure(inbox={"format": "cloudevents"}))

    [sent] = kafka.read(topic)
    read = confluent_reads(registry, topic, sent.value)
    assert read.pop("replaces")["total"] == {"amount": Decimal("-0.01"), "currency": "EUR"}
    assert read == {
        "id": 9007199254740993,
        "at": datetime(2026, 3, 4, 8, 30, 0, 250000, UTC),
        "total": {"amount": Decimal("1234567890123456789012345678.90"), "currency": "EUR"},
        "note": "gift",
    }
    assert confluent_reads(registry, topic, sent.key, "key") == 4711
    assert dict(sent.header_list)["content-type"] == b"application/avro"
    assert db.value("SELECT key FROM inbox") == "4711"
    assert stored(db)[0].startswith(
        '{"id":9007199254740993,"at":"2026-03-04T08:30:00.250000Z",'
        '"total":{"amount":1234567890123456789012345678.90,"currency":"EUR"},"note":"gift",'
    )
    walpost.run("verify")


def test_random_schemas_agree_with_fastavro_in_both_directions(walpost, registry, db, kafka, topic):
    walpost.configure(registry={"subject": "{topic}-{type}"})
    events = []
    for seed in range(40):
        schema, make = Samples(seed).record(3)
        schema_id = registry.register(f"{topic}-S{seed}", schema)
        events += [(f"S{seed}", schema, schema_id, *make()) for _ in range(10)]

    def publish(texts):
        rows = [(topic, "k", kind, text) for (kind, *_), text in zip(events, texts, strict=True)]
        with db.connect() as connection:
            connection.cursor().executemany(INSERT, rows)
        relay(walpost)
        assert reasons(walpost) == []
        records = kafka.read(topic)[-len(events) :]
        for (_, schema, schema_id, value, text), sent in zip(events, records, strict=True):
            assert sent.value[:5] == frame(schema_id, b"")
            assert fastavro.schemaless_reader(io.BytesIO(sent.value[5:]), schema) == value, text

    # What the inbox makes of fastavro's bytes is published in turn, and must mean the same.
    theirs = [frame(number, avro_bytes(schema, value)) for _, schema, number, value, _ in events]
    produce(kafka, topic, [{"value": value} for value in theirs])
    consume_all(walpost)
    publish(stored(db))
    publish([text for *_, text in events])


def test_a_misfit_is_tried_on_the_newest_version_and_then_parked_alone(
    walpost, registry, db, kafka, topic
):
    lines = {"type": "array", "items": record("Line", count="int")}
    first = registry.register(f"{topic}-value", record("Order", lines=lines))
    running = walpost.start("relay")
    insert_event(db, topic, '{"lines": []}')
    kafka.wait_for_count(topic, 1)

    second = registry.register(f"{topic}-value", record("Order", lines=lines, note=("string", "")))
    for payload in [
        '{"lines": [], "note": "new"}',
        '{"lines": [{"count": 1}, {"count": 31337.5}]}',
        '{"lines": [], "colour": "red"}',
        '{"lines": [{"count": 2}]}',
    ]:
        insert_event(db, topic, payload)
    wait_until(lambda: pending_count(db) == len(reasons(walpost)) == 2, "the dead letters")

    assert [sent.value for sent in kafka.read(topic)] == [
        frame(first, b"\0"),
        frame(second, b"\0\x06new"),
        frame(second, b"\x02\x04\0\0"),
    ]
    assert [reason.partition('-value": ')[2] for reason in reasons(walpost)] == [
        "$.colour is not in the schema",
        "$.lines[1].count (int) is not a whole number",
    ]
    assert "31337.5" not in running.stop().log

    insert_event(db, topic, '{"lines": []}')
    relay(walpost.configure(registry={"version": 1}))
    assert kafka.read(topic)[-1].value == frame(first, b"\0")


def test_a_repeat_under_a_newer_schema_is_a_repeat_and_another_event_is_not(
    walpost, registry, db, kafka, topic
):
    client = SchemaRegistryClient({"url": registry.url})
    headers = {"id": str(uuid.uuid4()), "type": "Order"}

    def written(schema, value):
        serialize = AvroSerializer(client, json.dumps(schema), conf=BY_TOPIC)
        return {"value": serialize(value, SerializationContext(topic, "value")), "headers": headers}

    old = record("Order", id="int", gone=("string", "x"))
    new = record("Order", id="long", added=("string", "y"))
    records = [written(old, {"id": 1}), written(new, {"id": 1}), written(new, {"id": 2})]
    broken = [{"value": frame(999999, b"")}, {"value": records[0]["value"] + b"!"}]
    produce(kafka, topic, [*records, *broken, {"value": b'{"plain": true}'}])

    consume_all(walpost)

    assert stored(db) == ['{"id":1,"gone":"x"}', '{"plain": true}']
    found = " | ".join(reasons(walpost))
    assert len(reasons(walpost)) == 3 and "another payload" in found
    assert "schema 999999: the registry does not have it" in found
    assert "does not fit its schema" in found


def test_an_outage_of_the_registry_parks_nothing_and_keeps_the_order(
    walpost, registry, db, kafka, topic, cleanup
):
    registry.register(f"{topic}-value", "long")
    other = kafka.create_topic()
    proxy = cleanup.enter_context(Proxy(registry.port))
    walpost.configure(registry={"url": registry_url(proxy.address), "topics": topic})
    proxy.cut()
    for number in range(3):
        insert_event(db, topic, str(number))
    insert_event(db, other, "as it is")

    running = Monitored(walpost, "relay")
    running.wait_for("/readyz", 503, "could not reach the registry")
    assert "could not reach the registry" in walpost.run("doctor", expect=1).stdout
    proxy.restore()
    running.wait_for("/readyz", 200)
    wait_until(lambda: pending_count(db) == 0, "the events")
    assert [sent.value for sent in kafka.read(other)] == [b"as it is"]

    proxy.cut()
    insert_event(db, topic, "3")  # its schema is cached
    kafka.wait_for_count(topic, 4)
    inbox = walpost.start("inbox", "--only", "consume", "--until", "idle")
    inbox.wait_for_log("could not reach the registry")
    proxy.restore()
    inbox.wait()
    assert (stored(db), reasons(walpost)) == (["0", "1", "2", "3"], [])


def test_json_schema_gets_the_framing_and_a_wrong_subject_is_named(
    walpost, registry, db, kafka, topic
):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    schema_id = registry.register(f"{topic}-value", schema, "JSON")
    unregistered = kafka.create_topic()
    for destination, payload in (topic, '{"a": 1.10}'), (topic, "{"), (unregistered, "{}"):
        insert_event(db, destination, payload)

    assert "holds json_schema, not avro" in walpost.run("doctor", expect=1).stdout
    relay(walpost.configure(registry={"value_format": "json_schema"}))
    consume_all(walpost)

    assert [sent.value for sent in kafka.read(topic)] == [frame(schema_id, b'{"a": 1.10}')]
    assert stored(db) == ['{"a": 1.10}']
    no_subject, not_json = reasons(walpost)
    assert "not valid JSON" in not_json
    assert no_subject == f'subject "{unregistered}-value": the registry does not have it'


def test_protobuf_gets_the_indexes_of_its_message(walpost, registry, db, kafka, topic):
    schema = """syntax = "proto3"; package shop.v1;
        message Rate { double value = 1; }  // message Decoy {
        message Order { enum State { NEW = 0; } message Id { int64 value = 1; }
                        message Note { string value = 1; } }"""
    schema_id = registry.register(f"{topic}-value", schema, "PROTOBUF")
    db.sql("ALTER TABLE outbox ALTER payload TYPE bytea USING payload::bytea")
    rate, note = DoubleValue(value=1.5).SerializeToString(), StringValue(value="hi")
    for kind, payload in [
        ("Rate", rate),
        ("shop.v1.Order.Note", note.SerializeToString()),
        ("Decoy", rate),
        ("Rate", b'{"value": 1.5}'),
    ]:
        insert_event(db, topic, payload, type=kind)

    relay(walpost.configure(registry={"value_format": "protobuf", "message": "{type}"}))
    consume_all(walpost)

    first, nested = [sent.value for sent in kafka.read(topic)]
    assert first == frame(schema_id, b"\0" + rate)
    assert nested.startswith(frame(schema_id, b"\x04\x02\x02"))
    assert ProtobufDeserializer(StringValue, BY_TOPIC)(nested, None) == note
    assert stored(db) == ["CQAAAAAAAPg/", "CgJoaQ=="]
    no_message, not_encoded = reasons(walpost)
    assert 'no message "Decoy"' in no_message and "not an encoded Protobuf" in not_encoded
