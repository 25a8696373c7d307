"""Each format gives the same record from every source, and the inbox reads it back."""

import json
import re

import pytest

from support.events import OUTBOX_TABLE
from support.inbox import produce

COLUMNS = """
    ALTER TABLE outbox ADD blob bytea, ADD amount numeric(10,2), ADD flag boolean,
        ADD day date, ADD ratio float8
"""
INSERT = r"""
    INSERT INTO outbox (destination, aggregatetype, aggregateid, type, payload,
                        blob, amount, flag, day, ratio)
    VALUES (%s, %s, 'k"é', %s, %s, '\x00ff', 12.5, true, '2026-03-04', 0.1::float8 + 0.2)
    RETURNING id::text
"""
PAYLOAD = '{"n": 12345678901234567890.10, "text": "é😀\\"\\n"}'
EXTRAS = ("blob", "amount", "flag", "day", "ratio", "created_at")
POSITION_HEADERS = ("lsn", "ce_lsn", "__debezium.context.runId")


@pytest.fixture(params=["envelope", "cloudevents", "debezium"])
def formatted(request, db, walpost):
    db.sql(f"{OUTBOX_TABLE}; {COLUMNS}")
    walpost.configure(relay={"format": request.param}, inbox={"format": request.param})
    if request.param != "debezium":
        return walpost.configure(outbox={"headers": ",".join(EXTRAS)})
    placements = ["type:header", *(f"{name}:envelope" for name in EXTRAS)]
    return walpost.configure(
        debezium={"route_replacement": "$1", "placements": ",".join(placements)}
    )


def essence(record):
    headers = [header for header in record.header_list if header[0] not in POSITION_HEADERS]
    return record.key, record.value, headers


def test_backfill_replay_and_retry_equal_the_stream(db, kafka, topic, formatted, plugin):
    formatted.run("init")
    start = db.current_lsn()
    db.sql(INSERT, [topic, topic, "Created", PAYLOAD])
    formatted.run("relay", "--until", "now")
    formatted.run("replay", "--from", start)
    formatted.run("replay", "--since", "2000-01-01")

    formatted.run("drop")
    formatted.configure(relay={"backfill": "all"}).run("init")
    formatted.run("relay", "--until", "now")

    db.sql("CREATE TABLE copy AS TABLE outbox; DELETE FROM outbox; INSERT INTO outbox TABLE copy")
    formatted.run("relay", "--until", "now", "--set", "outbox.allow_types=Other")
    assert kafka.count(topic) == 4
    formatted.run("dead", "retry", "--all")

    streamed, *others = map(essence, kafka.read(topic, 5))
    assert others == [streamed] * 4


def test_inbox_gets_the_event_that_the_outbox_had(db, topic, formatted):
    formatted.configure(inbox={"topics": topic, "group": db.name}).run("init")
    id = db.value(INSERT, [topic, topic, "Created", PAYLOAD])
    formatted.run("relay", "--until", "now")
    formatted.run("verify")
    formatted.run("inbox", "--only", "consume", "--until", "idle")

    stored = db.sql("SELECT idempotent_token::text, type, key, payload FROM inbox")
    assert stored == [(id, "Created", 'k"é', PAYLOAD)]


@pytest.mark.parametrize(
    ("converter", "header_converter"), [("json", "json_schema"), ("string", "json")]
)
def test_inbox_undoes_debeziums_converters(db, topic, walpost, converter, header_converter):
    db.sql(f"{OUTBOX_TABLE}; {COLUMNS}")
    walpost.configure(
        relay={"format": "debezium"},
        inbox={"format": "debezium", "topics": topic, "group": db.name, "type_header": "eventType"},
        debezium={
            "key_converter": converter,
            "value_converter": converter,
            "header_converter": header_converter,
            "route_replacement": "$1",
            "placements": f"type:{'envelope' if converter == 'json' else 'header'}:eventType",
        },
    ).run("init")
    id = db.value(INSERT, [topic, topic, "Created", PAYLOAD])
    walpost.run("relay", "--until", "now")
    walpost.run("inbox", "--only", "consume", "--until", "idle")

    stored = db.sql("SELECT idempotent_token::text, type, key, payload FROM inbox")
    assert stored == [(id, "Created", 'k"é', PAYLOAD)]


def test_record_in_another_format_becomes_a_dead_letter(db, kafka, topic, formatted):
    formatted.configure(inbox={"topics": topic, "group": db.name}).run("init")
    produce(kafka, topic, [{"value": '{"secret": 1}'}])
    formatted.run("inbox", "--only", "consume", "--until", "idle")

    assert db.value("SELECT count(*) FROM inbox WHERE dead_at IS NULL") == 0
    [letter] = json.loads(formatted.run("dead", "list", "--json").stdout)
    assert re.search("no envelope|no CloudEvent|a schema and a payload", str(letter))


def test_envelope_parks_what_is_not_json_and_goes_on(db, kafka, topic, walpost):
    db.sql(f"{OUTBOX_TABLE}; {COLUMNS}")
    walpost.configure(relay={"format": "envelope"}).run("init")
    payloads = ["secret text", "[" * 100_000, "[" * 500 + "]" * 500, "[" * 499 + "]" * 499]
    ids = [db.value(INSERT, [topic, topic, "Created", payload]) for payload in payloads]

    relay = walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == ids[3:]
    parked = db.sql("SELECT event_id, reason FROM walpost.parked ORDER BY number")
    assert [id for id, _ in parked] == ids[:3]
    assert "not valid JSON" in parked[0][1]
    assert all("deeper than 500" in reason for _, reason in parked[1:])
    assert "secret" not in relay.log
