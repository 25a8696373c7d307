"""Databases whose text the server cannot always convert to UTF-8."""

import pytest

from support.events import OUTBOX_TABLE

# The bytes of "é€", and bytes that are no character.
ENCODINGS = {"SQL_ASCII": ("c3a9e282ac", "e9"), "WIN1252": ("e980", "81")}


@pytest.mark.parametrize("route", ["stream", "backfill"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_row_that_is_no_utf8_is_parked(
    encoding, route, postgres, cleanup, make_walpost, kafka, topic
):
    db = postgres.create_database(options=f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    cleanup.callback(db.drop)
    good, bad = (f"convert_from('\\x{text}', '{encoding}')" for text in ENCODINGS[encoding])
    walpost = make_walpost(db, kafka)
    db.psql(OUTBOX_TABLE)
    if route == "stream":
        walpost.run("init")
    for payload in (f"'0' || {good}", f"'1' || {bad}", "'2'"):
        db.psql(
            f"INSERT INTO outbox (destination, type, payload) VALUES ('{topic}', '', {payload})"
        )
    walpost.run("init")

    log = walpost.run("relay", "--until", "now").log

    assert 'column "payload" holds bytes that' in log
    assert "correct the row, then run `walpost dead retry`" in log
    assert [record.value.decode() for record in kafka.read(topic)] == ["0é€", "2"]

    walpost.run("dead", "retry", "--all", expect=1)
    db.psql("UPDATE outbox SET payload = '1' WHERE NOT is_published")
    walpost.run("dead", "retry", "--all")
    assert kafka.read(topic)[-1].value == b"1"
