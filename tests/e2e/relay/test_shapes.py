"""Outbox tables as people have them, read by both plugins and by backfill."""

import pytest

from support.events import OUTBOX_TABLE

ID = "0b0e7a52-3c1d-4b7e-9d55-6f1a2c3d4e5f"
AWKWARD = 'é 🙂 "quoted" \\ back\\u0041 / \x01\x1f\x7f\b\f\t\r\n\u2028 \'; DROP TABLE outbox; --'


@pytest.fixture(params=["wal2json", "pgoutput", "backfill"])
def publish(request, walpost, db, kafka, topic):
    """publish(ddl, insert, params, **options): the records, by one of the three routes.

    Every route is held to the same expectations, so they all give the same bytes.
    """
    backfill = request.param == "backfill"

    def run(ddl, insert, params=None, read=topic, **outbox):
        walpost.configure(outbox=outbox, relay={"source": "shop"})
        if not backfill:
            walpost.configure(relay={"plugin": request.param})
        db.sql(ddl)
        if not backfill:
            walpost.run("init")
        db.sql(insert, {"topic": topic, "id": ID, **(params or {})})
        if backfill:
            walpost.run("init")
        walpost.run("relay", "--until", "now")
        records = kafka.read(read)
        assert all(("lsn" in record.headers) != backfill for record in records)
        return [
            (r.key, r.value, {name: value for name, value in r.headers.items() if name != "lsn"})
            for r in records
        ]

    return run


def headers(event_id=ID, type="Created", **more):
    return {"id": event_id, "type": type, "source": "shop", **more}


def test_default_table_keeps_awkward_text_and_is_not_altered(publish, db):
    records = publish(
        OUTBOX_TABLE,
        """INSERT INTO outbox (id, destination, aggregateid, type, payload)
           VALUES (%(id)s, %(topic)s, %(text)s::text, %(text)s::text, %(text)s::text)""",
        {"text": AWKWARD},
    )

    assert records == [(AWKWARD.encode(), AWKWARD.encode(), headers(type=AWKWARD))]
    assert db.value("SELECT relnatts FROM pg_class WHERE oid = 'outbox'::regclass") == 8


def test_debezium_table_routes_by_a_topic_template(publish, db, kafka):
    topic = kafka.create_topic(f"outbox.{db.name}.Order.v1")

    records = publish(
        """CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype varchar(255),
                                aggregateid varchar(255), type varchar(255), payload jsonb)""",
        """INSERT INTO outbox VALUES (%(id)s, 'Order', '7', 'Created',
                                      '{"b":12345678901234567890.10,"a":"é"}')""",
        read=topic,
        topic=f"outbox.{db.name}.{{aggregatetype}}.v1",
    )

    assert records == [(b"7", '{"a": "é", "b": 12345678901234567890.10}'.encode(), headers())]


@pytest.mark.parametrize("status_type", ["varchar(20)", "outbox_status"])
def test_jpa_table_goes_from_pending_to_sent(publish, db, topic, status_type):
    records = publish(
        f"""CREATE TYPE outbox_status AS ENUM ('PENDING', 'SENT', 'FAILED');
            CREATE TABLE outbox_events (
                id uuid PRIMARY KEY, aggregate_type text, aggregate_id bigint, event_type text,
                payload text, status {status_type}, created_at timestamp(6) DEFAULT now())""",
        "INSERT INTO outbox_events VALUES (%(id)s, 'Visit', 9, 'Created', '{}', 'PENDING')",
        table="outbox_events",
        topic=topic,
        key_column="aggregate_id",
        type_column="event_type",
        status_column="status",
        status_pending="PENDING",
        status_sent="SENT",
        status_failed="FAILED",
    )

    assert records == [(b"9", b"{}", headers())]
    assert db.column("SELECT status::text FROM outbox_events") == ["SENT"]


def test_bigint_id_keeps_every_digit_and_json_its_spacing(publish, db):
    records = publish(
        OUTBOX_TABLE
        + """; ALTER TABLE outbox ALTER id DROP DEFAULT, ALTER id TYPE bigint USING 0,
                                  ALTER payload TYPE json USING payload::json""",
        """INSERT INTO outbox (id, destination, type, payload)
           VALUES (9007199254740993, %(topic)s, 'Created', '{ "n" :1e400, "s":"\\u00e9" }')""",
    )

    assert records == [(None, b'{ "n" :1e400, "s":"\\u00e9" }', headers("9007199254740993"))]
    assert db.column("SELECT is_published FROM outbox") == [True]


def test_bytea_payload_is_sent_raw_whatever_the_database_prints(publish, db):
    db.sql(f"ALTER DATABASE {db.name} SET bytea_output = escape")

    records = publish(
        OUTBOX_TABLE + "; ALTER TABLE outbox ALTER payload TYPE bytea USING payload::bytea",
        """INSERT INTO outbox (id, destination, type, payload)
           VALUES (%(id)s, %(topic)s, 'Created', %(payload)s)""",
        {"payload": bytes(range(256))},
    )

    assert records == [(None, bytes(range(256)), headers())]


def test_quoted_mixed_case_names(publish, db):
    records = publish(
        """CREATE SCHEMA "My Shop";
           CREATE TABLE "My Shop"."Outbox.Messages, *" (
               "Id" uuid PRIMARY KEY, "Topic" text, "Key" text, "Type" text, "Body Text" text,
               "Sent" boolean DEFAULT false)""",
        """INSERT INTO "My Shop"."Outbox.Messages, *"
           VALUES (%(id)s, %(topic)s, 'k', 'Created', 'body')""",
        table='"My Shop"."Outbox.Messages, *"',
        topic="{Topic}",
        id_column="Id",
        key_column="Key",
        type_column="Type",
        payload_column="Body Text",
        status_column="Sent",
    )

    assert records == [(b"k", b"body", headers())]
    assert db.column('SELECT "Sent" FROM "My Shop"."Outbox.Messages, *"') == [True]


@pytest.mark.parametrize("route", ["stream", "backfill"])
def test_partitioned_table_with_a_reordered_partition(route, walpost, db, topic, relay_all):
    db.sql(
        """CREATE TABLE outbox (id uuid DEFAULT gen_random_uuid(), destination text, type text,
                                payload text, is_published boolean DEFAULT false,
                                created_at timestamptz) PARTITION BY RANGE (created_at);
           CREATE TABLE early PARTITION OF outbox FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
           CREATE TABLE late (created_at timestamptz, is_published boolean, payload text,
                              type text, destination text, id uuid);
           ALTER TABLE outbox ATTACH PARTITION late FOR VALUES FROM ('2020-01-01') TO (MAXVALUE)"""
    )
    if route == "stream":
        walpost.run("init")
    db.sql(
        """INSERT INTO outbox (destination, type, payload, created_at)
           VALUES (%(t)s, 'T', 'early', '2019-01-01'), (%(t)s, 'T', 'late', '2021-01-01')""",
        {"t": topic},
    )
    walpost.run("init")

    assert [record.value for record in relay_all(topic)] == [b"early", b"late"]
    assert db.column("SELECT is_published FROM outbox") == [True, True]


def test_columns_of_any_type_become_headers(publish, db):
    db.sql(f"ALTER DATABASE {db.name} SET timezone = 'Asia/Tokyo'")
    db.sql(f"ALTER DATABASE {db.name} SET datestyle = 'German'")

    records = publish(
        OUTBOX_TABLE + "; ALTER TABLE outbox ADD amount numeric, ADD urgent boolean, ADD note text",
        """INSERT INTO outbox (id, destination, type, payload, aggregatetype, amount, urgent,
                               created_at)
           VALUES (%(id)s, %(topic)s, 'Created', '', 'Order', 0.10, true, '2024-02-29 12:00+01')""",
        headers="aggregatetype:kind, amount, urgent,note, created_at:at",
    )

    extra = {"kind": "Order", "amount": "0.10", "urgent": "true", "at": "2024-02-29 11:00:00+00"}
    assert records == [(None, b"", headers(**extra))]


def test_members_of_a_json_column_become_headers(publish):
    records = publish(
        OUTBOX_TABLE + "; ALTER TABLE outbox ADD context jsonb",
        """INSERT INTO outbox (id, destination, type, payload, context)
           VALUES (%(id)s, %(topic)s, 'Created', '', %(context)s)""",
        {"context": '{"traceparent": "00-ab-cd-01", "tenant": "caf\\u00e9 \\"A\\"", "tries": 3}'},
        headers_column="context",
    )

    extra = {"traceparent": "00-ab-cd-01", "tenant": 'café "A"', "tries": "3"}
    assert records == [(None, b"", headers(**extra))]
