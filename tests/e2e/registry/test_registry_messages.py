"""Events of walpost.emit through the real registry."""

from support.letters import parked_ids
from support.messages import emit


def test_a_message_is_checked_and_framed_as_a_row_is(walpost, registry, db, kafka, topic):
    schema = {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}
    schema_id = registry.register(f"{topic}-value", schema)
    walpost.configure(outbox={"messages": True}).run("init")
    misfit = emit(db, topic, '{"id": true}')
    emit(db, topic, '{"id": 7}')

    walpost.run("relay", "--until", "now")

    assert [r.value for r in kafka.read(topic)] == [b"\0" + schema_id.to_bytes(4, "big") + b"\x0e"]
    assert parked_ids(db) == [misfit]
