"""Topics, keys, types, payloads and headers that stand inside a column."""

import base64
import json

import pytest

from support.walpost import RELEASE_BINARY

TABLE = "CREATE TABLE outbox (id serial PRIMARY KEY, content text)"
INSERT = "INSERT INTO outbox (content) SELECT unnest(%s::text[])"


def rows(*contents):
    return [[each if isinstance(each, str) else json.dumps(each) for each in contents]]


def extra_headers(record):
    return {k: v for k, v in record.headers.items() if k not in ("id", "source", "lsn")}


def test_every_part_of_an_event_can_come_from_json(relay_rows, route, topic):
    content = {
        "To": f"kafka://topic/{topic}",
        "Headers": {"cap-key": "é\n", "type": "Created", "source": "forged", "none": None},
        "Value": {"total": 12.5},
        "a.b": [base64.b64encode(b'{"trace": "t-1"}').decode()],
    }
    [record] = relay_rows(
        TABLE,
        INSERT,
        rows(content),
        topic="{regex(content.To, '^kafka://topic/(.{1,99})$')}",
        key="{content.Headers.cap-key}",
        payload="{content.Value}",
        headers_column="content.Headers",
        headers="{base64(content.'a.b'.0).trace}:trace, {schema}.{table}:from,"
        " {regex(content.To, '^\\w{1,5}')}:scheme, {content.absent|}:absent",
    )

    assert (record.key, record.value) == ("é\n".encode(), b'{"total": 12.5}')
    assert record.headers["source"] == "shop"
    assert extra_headers(record) == {
        "type": "Created",
        "trace": "t-1",
        "from": "public.outbox",
        "scheme": "kafka",
        "cap-key": "é\n",
        "none": None,
    }


def test_fallbacks_quoting_and_binary_payloads(relay_rows):
    records = relay_rows(
        TABLE,
        INSERT,
        rows({"key": 7, "type": "A", "body": "AP_-"}, {"key": None, "body": "AA=="}),
        key="{content.key|{id}}",
        type="{content.type|}",
        payload="{base64(content.body)}",
        headers="{json(content.type)|09:00}:quoted",
    )

    assert [(r.key, r.value, extra_headers(r)) for r in records] == [
        (b"7", b"\x00\xff\xfe", {"type": "A", "quoted": '"A"'}),
        (b"2", b"\x00", {"quoted": "09:00"}),
    ]


def test_a_field_that_is_missing_or_unreadable_parks_its_row_with_the_path(relay_rows, db):
    good = {"key": "k", "type": "QQ==", "body": "QQ"}
    records = relay_rows(
        TABLE,
        INSERT,
        rows(
            {**good, "key": None}, "secret", {**good, "body": "!"}, {**good, "type": "/w=="}, good
        ),
        key="{content.key}",
        type="{base64(content.type)}",
        payload="{base64(content.body)}",
    )

    assert [record.id for record in records] == ["5"]
    reasons = db.column("SELECT reason FROM walpost.parked ORDER BY event_id")
    causes = [
        "{content.key} is missing",
        "{base64(content.type)}: not valid JSON",
        "{base64(content.body)}: not base64",
        "type is not UTF-8",
    ]
    for reason, cause in zip(reasons, causes, strict=True):
        assert cause in reason
        assert "secret" not in reason


def test_mistakes_in_a_template_are_refused(walpost, db):
    db.sql(TABLE)
    mistakes = {
        "{contnet.a}": 'did you mean "content"',
        "{content.}": "a name must follow",
        "{ content.a }": "would be sent as it stands",
        "{content.a": "would be sent as it stands",
        "{regex(content, '(')}": "{regex(content, '(')}",
        "{base64(content}": "a ) is missing",
    }
    for template, cause in mistakes.items():
        walpost.configure(outbox={"topic": "t", "payload": template}, relay={"source": "shop"})
        assert cause in walpost.run("init", expect=2).log, template


@pytest.mark.parametrize("through", ["template", "expand_json"])
def test_a_large_json_array_takes_a_small_multiple_of_its_size(
    make_walpost, db, kafka, topic, through
):
    walpost = make_walpost(db, kafka, binary=RELEASE_BINARY, relay={"plugin": "pgoutput"})
    if through == "template":
        walpost.configure(outbox={"payload": "{payload.last}"})
    else:
        walpost.configure(
            relay={"format": "debezium"},
            debezium={"expand_json": True, "value_converter": "json", "route_replacement": topic},
        )
    walpost.run("init")
    relay = walpost.start("relay")
    # Expanding drops the nulls and the blanks, so that the record is small enough for the broker.
    db.sql(
        """INSERT INTO outbox (destination, aggregatetype, type, payload)
           VALUES (%s, 'a', 'Big', '{"items":[' || repeat(%s, 300000) || '{}],"last":1}')""",
        [topic, "{" + ",".join(f'"{name}":null' for name in "abcdef") + "},"],
    )

    [record] = kafka.read(topic, at_least=1)
    assert record.value == b"1" or json.loads(record.value) == {"items": [{}] * 300001, "last": 1}
    assert relay.peak_rss_bytes() < 30e6 + 5 * db.value("SELECT length(payload) FROM outbox")
