"""walpost.save, called as drivers call it."""

import uuid

import psycopg
import pytest
from psycopg.types.json import Jsonb

from support.events import OUTBOX_TABLE
from support.released import released_binary

WITH_HEADERS = OUTBOX_TABLE.replace("payload text", "headers jsonb, payload text")
ROW = "SELECT payload, aggregateid, headers FROM outbox WHERE id = %s"
UUID = uuid.uuid4()


def test_every_kind_of_argument_finds_its_function(walpost, db):
    db.sql(WITH_HEADERS)
    walpost.configure(outbox={"headers_column": "headers"}).run("init")
    calls = {
        "'t', 'T', 'not json '": ("not json ", None, None),
        "'t', 'T', '{\"b\":1}', 'a', 'k'": ('{"b":1}', "k", None),
        "'t'::varchar, 'T'::varchar, 'p'::varchar, 'a'::varchar, 'k'::varchar": ("p", "k", None),
        "'t', 'T', 'p', NULL, NULL": ("p", None, None),
        "'t', 'T', 'p', aggregateid => 'k'": ("p", "k", None),
        "'t', 'T', 'it''s \\ ', 'a', 7": ("it's \\ ", "7", None),
        "'t', 'T', 'p'::varchar, aggregateid => 7::bigint": ("p", "7", None),
        "'t', 'T', jsonb_build_object('b', 1)": ('{"b": 1}', None, None),
        "'t', 'T', '[]'::jsonb, 'a', 'k'": ("[]", "k", None),
        "'t', 'T', '{\"b\":1}', headers => '{\"h\": \"v\"}'": ('{"b":1}', None, {"h": "v"}),
        "'t', 'T', 'p'::text, 'a', 'k', '{\"h\": 1}', 'outbox'": ("p", "k", {"h": 1}),
        "'t', 'T', 'p'::varchar, outbox => 'public.outbox'::varchar": ("p", None, None),
    }
    for arguments, row in calls.items():
        assert db.sql(ROW, [db.value(f"SELECT walpost.save({arguments})")]) == [row], arguments
    bound = "SELECT walpost.save(%s, %s, %s, %s, %s, %s)"
    event_id = db.value(bound, ["t", "T", Jsonb([1]), None, UUID, Jsonb({"h": "v"})])
    assert db.sql(ROW, [event_id]) == [("[1]", str(UUID), {"h": "v"})]


def test_headers_and_key_reach_the_record_from_columns_of_any_name(walpost, db, kafka, topic):
    db.sql(
        """CREATE TABLE "Events" (event_id uuid PRIMARY KEY, stream text, kind text, who bigint,
                                  body bytea, meta jsonb NOT NULL DEFAULT '{}')"""
    )
    columns = {"id_column": "event_id", "type_column": "kind", "key_column": "who"}
    columns |= {"payload_column": "body", "headers_column": "meta", "topic": "{stream}"}
    walpost.configure(outbox={"table": '"Events"'} | columns).run("init")

    first = db.value("""SELECT walpost.save(%s, 'T', '\\x', NULL, 7, '{"h": "v"}')""", [topic])
    db.sql("SELECT walpost.save(%s, 'T', 'plain')", [topic])
    walpost.run("relay", "--until", "now")

    one, two = kafka.read(topic)
    assert (one.id, one.key, one.value, one.headers["h"]) == (str(first), b"7", b"\\x", "v")
    assert two.value == b"plain"


@pytest.mark.parametrize("has_column", [False, True])
def test_headers_that_would_be_lost_are_refused(has_column, walpost, db):
    db.sql(WITH_HEADERS if has_column else OUTBOX_TABLE)
    walpost.run("init")

    with pytest.raises(psycopg.errors.UndefinedColumn, match="headers_column"):
        db.sql("""SELECT walpost.save('t', 'T', 'p', headers => '{"h": "v"}')""")


def test_the_first_outbox_stays_the_default_after_an_upgrade(walpost, make_walpost, db, kafka):
    make_walpost(db, kafka, binary=released_binary()).run("init")
    db.sql("CREATE VIEW dependent AS SELECT walpost.save('t', 'T', 'p')")
    walpost.run("init")
    for name in "second", "billing":
        make_walpost(db, kafka, outbox={"table": name}, relay={"slot": f"{db.slot}_{name}"}).run(
            "init"
        )

    db.sql("SELECT walpost.save('t', 'T', 'a'), walpost.save('t', 'T', 'b', 'x', 1)")
    db.sql("SELECT walpost.save('t', 'T', 'c', outbox => 'billing')")

    assert db.column("SELECT payload FROM outbox ORDER BY 1") == ["a", "b"]
    assert db.column("SELECT payload FROM billing") == ["c"]


def test_it_takes_the_right_to_insert_and_no_other(walpost, db):
    walpost.run("init")
    db.sql(f"CREATE ROLE app_{db.name}")
    call = f"SET ROLE app_{db.name}; SELECT walpost.save('t', 'T', '1'::jsonb, 'a', 7)"
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="table outbox"):
        db.sql(call)

    db.sql(f"GRANT INSERT ON outbox TO app_{db.name}; {call}")

    assert db.column("SELECT aggregateid FROM outbox") == ["7"]
