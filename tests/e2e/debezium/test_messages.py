"""Debezium's outbox of logical messages: its import, and the records that it gives."""

import json
from contextlib import closing

import pytest

from support.debezium import STRING, Connect, connector_config
from support.debezium_cases import converters, plain_json, router
from support.debezium_import import options
from support.messages import write_message
from support.wait import wait_until

DECODER = "io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent"
DECODES = {"transforms": "decode,route", "transforms.decode.type": DECODER}
NESTED = {"total": 1.10, "lines": [{"a": 1}, {"b": "é"}], "none": None, "empty": []}
# The members that differ between the messages of a case.
MEMBERS = [
    {"aggregateid": "k", "payload": 'plain é "text"'},
    {"aggregateid": "k", "payload": json.dumps(NESTED)},
    {"aggregateid": 7, "payload": NESTED},
    {"aggregateid": 1 << 40, "payload": {"inner": {"deep": True}}, "type": 5},
    {"aggregateid": 2.5, "payload": 12, "type": False},
    {"aggregateid": "", "payload": "", "id": 99},
]
CASES = {
    "schemas": {},
    "strings": converters(STRING) | router(table_fields_additional_placement="type:header:kind"),
    "expanded": plain_json() | router(table_expand_json_payload=True),
    "envelope": plain_json() | router(table_fields_additional_placement="type:envelope"),
    "nulls": plain_json() | {"transforms.decode.fields.null.include": True},
    "named_envelope": router(table_fields_additional_placement="type:envelope"),
}


def test_the_import_finds_messages_with_or_without_a_table(run_import):
    beside = options(run_import(DECODES | {"message.prefix.include.list": "outbox, shop\\..*"}))
    alone = options(
        run_import(DECODES | {"table.include.list": None, "message.prefix.exclude.list": "beat"})
    )

    assert (beside["outbox.table"], beside["outbox.messages"]) == ("public.outbox", "true")
    assert beside["debezium.message_prefix"] == "outbox|shop\\..*"
    assert (alone["outbox.layout"], alone["outbox.trust_all_roles"]) == ("messages", "true")
    assert alone["debezium.message_prefix"] == "(?!(?:beat)\\z).*"
    assert (
        "before the outbox router"
        in run_import(DECODES | {"transforms": "route,decode"}, expect=2).log
    )


def test_members_stand_for_columns(plugin, walpost, db, kafka):
    topic = kafka.create_topic(f"outbox.event.{db.name}")
    walpost.configure(
        outbox={"layout": "messages", "payload_column": "data", "allow_types": "Paid"},
        relay={"format": "debezium"},
        debezium={"message_prefix": "outbox", "key_converter": "json", "value_converter": "json"},
    ).run("init")
    event = {"id": "a", "aggregatetype": db.name, "aggregateid": 7, "type": "Paid"}
    for prefix, members in [
        ("outbox", {"data": {"n": 1.0, "none": None}}),
        ("outbox2", {"data": "of another program"}),
        ("OUTBOX", {"data": "text", "aggregateid": "7", "id": "b"}),
        ("outbox", {"data": 1, "type": "Other", "id": "c"}),
        ("outbox", {"data": [1], "id": "d"}),
        ("outbox", {"payload": "misnamed"}),
    ]:
        write_message(db, prefix, json.dumps(event | members))
    write_message(db, "outbox", "{")
    id = db.value("SELECT walpost.emit('', 'Paid', 'emitted', %s)::text", [db.name])

    walpost.run("relay", "--until", "now")
    walpost.configure(outbox={"allow_types": None}).run("dead", "retry", "c")

    assert [(r.id, r.key, r.value) for r in kafka.read(topic)] == [
        ("a", b"7", b'{"n":1.0}'),
        ("b", b'"7"', b'"text"'),
        (id, b"null", b'"emitted"'),
        ("c", b"7", b"1"),
    ]
    assert db.column("SELECT event_id FROM walpost.parked ORDER BY number") == ["d", None, None]
    walpost.configure(debezium={"message_prefix": None})
    assert "debezium.message_prefix" in walpost.run("relay", expect=3).log


@pytest.mark.slow
def test_records_of_messages_equal_debeziums(db, kafka, make_walpost, tmp_path):
    configs = {}
    for label, settings in CASES.items():
        name = f"{db.name}_{label}"
        kafka.create_topic(f"outbox.event.{name}")
        configs[name] = connector_config(db, name) | settings | DECODES
        configs[name] |= {"transforms": "decode,outbox", "message.prefix.include.list": name}
        configs[name] |= {"extended.headers.enabled": False, "poll.interval.ms": 100}
        del configs[name]["table.include.list"]

    with closing(Connect(tmp_path, kafka, configs)) as connect:
        connect.start()
        for name in configs:
            db.sql("SELECT pg_copy_logical_replication_slot(%s, %s)", [name, f"{name}2"])
            for n, members in enumerate(MEMBERS):
                event = {"id": f"event-{n}", "aggregatetype": name, "type": "Paid"}
                write_message(db, name, json.dumps(event | members, ensure_ascii=False))
        for name in configs:
            wait_until(
                lambda n=name: (
                    kafka.count(f"outbox.event.{n}") == len(MEMBERS) or connect.failure(n)
                )
            )
            assert connect.failure(name) is None

    differences = []
    for name in configs:
        walpost = make_walpost()
        files = connect.connector_files[name], connect.worker_file
        config = walpost.dir / "imported.ini"
        config.write_text(walpost.run("import-debezium", *files, config=None).stdout)
        copied_slot = "--set", f"relay.slot={name}2"
        walpost.run("init", "--adopt", *copied_slot, config=config)
        walpost.run("relay", "--until", "now", *copied_slot, config=config)

        records = [(r.key, r.value, r.header_list) for r in kafka.read(f"outbox.event.{name}")]
        pairs = zip(records[: len(MEMBERS)], records[len(MEMBERS) :], strict=True)
        differences += [f"{name}\n  Debezium: {a}\n  walpost:  {b}" for a, b in pairs if a != b]
    assert not differences, "\n".join(differences)
