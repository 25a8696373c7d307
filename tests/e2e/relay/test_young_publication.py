"""PostgreSQL 18 only warns about WAL from before the publication, and leaves its changes out."""

import pytest

from support.conda import conda_prefix
from support.events import OUTBOX_TABLE, insert_event, numbers


@pytest.mark.parametrize("route", ["stream", "catch-up"])
def test_slot_that_is_older_than_its_publication_is_a_gap(
    route, make_postgres, make_walpost, kafka, topic
):
    db = make_postgres(bin_dir=conda_prefix("postgresql=18") / "bin").create_database()
    walpost = make_walpost(db, kafka)
    db.sql(f"ALTER DATABASE {db.name} SET client_min_messages = error")
    db.sql(OUTBOX_TABLE)
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [db.slot])
    insert_event(db, topic, "0")
    insert_event(db, topic, "1")
    db.sql(f"CREATE PUBLICATION {db.slot} FOR TABLE outbox")
    for _ in range(4 if route == "catch-up" else 0):
        db.sql("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
    insert_event(db, topic, "2")
    walpost.run("init", "--adopt")

    log = walpost.run("relay", "--until", "now", expect=3).log

    assert ("catching up" in log) == (route == "catch-up")
    assert "may have been missed" in log
    walpost.run("recover")
    assert numbers(kafka.read(topic)) == [0, 1, 2]
