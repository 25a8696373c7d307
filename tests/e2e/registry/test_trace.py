"""`walpost trace` on records that the registry has framed."""

import json

from support.events import insert_event


def test_record_is_found_by_a_key_in_avro(walpost, db, registry, topic):
    fields = [{"name": "total", "type": "long"}]
    registry.register(f"{topic}-value", {"type": "record", "name": "Order", "fields": fields})
    registry.register(f"{topic}-key", "long")
    walpost.configure(registry={"key_format": "avro"}, relay={"after_publish": "delete"})
    ids = [insert_event(db, topic, '{"total": 5}', key) for key in ("1", "4711")]
    walpost.run("relay", "--until", "now")

    def story(*args):
        [event] = json.loads(walpost.run("trace", *args, "--topic", topic, "--json").stdout)[
            "events"
        ]
        return event

    assert story("--key", "4711")["id"] == ids[1]
    event = story(ids[1], "--payload")
    assert (event["key"], json.loads(event["payload"])) == ("4711", {"total": 5})
