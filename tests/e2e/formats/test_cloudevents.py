"""The cloudevents format against the official Python SDK."""

from datetime import UTC, datetime

from cloudevents.core.bindings.kafka import (
    KafkaMessage,
    from_kafka_event,
    to_binary_event,
    to_structured_event,
)
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka import Producer

from support.events import OUTBOX_TABLE, insert_event


def test_sdk_reads_the_relays_events(db, kafka, topic, walpost):
    db.sql(OUTBOX_TABLE)
    db.sql("ALTER TABLE outbox ALTER created_at SET DEFAULT '2026-03-04 03:06:07.12+02'")
    db.sql("ALTER TABLE outbox ADD tenant text DEFAULT 'north'")
    walpost.configure(
        relay={"format": "cloudevents", "source": "/shop/orders"},
        outbox={"headers": "tenant:ce_tenant"},
    ).run("init")
    ids = [insert_event(db, topic, payload) for payload in ('{"total": 12.5}', "just text é")]
    walpost.run("relay", "--until", "now")

    events = [
        from_kafka_event(KafkaMessage(dict(record.header_list), record.key, record.value))
        for record in kafka.read(topic)
    ]

    assert [event.get_id() for event in events] == ids
    assert [event.get_data() for event in events] == [{"total": 12.5}, "just text é"]
    for event in events:
        assert (event.get_source(), event.get_type()) == ("/shop/orders", "Created")
        assert event.get_time() == datetime(2026, 3, 4, 1, 6, 7, 120000, UTC)
        assert event.get_extension("tenant") == "north"


def test_inbox_stores_the_sdks_events_once_in_either_mode(db, kafka, topic, walpost):
    walpost.configure(inbox={"format": "cloudevents", "topics": topic, "group": db.name})
    walpost.run("init")
    producer = Producer(kafka.config)
    sends = [("/a", to_binary_event), ("/a", to_structured_event), ("/b", to_structured_event)]
    for source, mode in sends:
        attributes = {"id": "1", "type": "Paid", "source": source, "specversion": "1.0"}
        message = mode(CloudEvent(attributes | {"datacontenttype": "application/json"}, {"n": 1}))
        producer.produce(topic, message.value, headers=message.headers)
    producer.produce(topic, b"something else")
    assert producer.flush(60) == 0

    walpost.run("inbox", "--only", "consume", "--until", "idle")

    stored = db.sql(
        "SELECT source, type, payload::json FROM inbox WHERE dead_at IS NULL ORDER BY 1"
    )
    assert stored == [("/a", "Paid", {"n": 1}), ("/b", "Paid", {"n": 1})]
    assert "no CloudEvent" in walpost.run("dead", "list").stdout
