"""Filters and due times mean the same on the stream, in a backfill and in a recovery."""

import pytest

from support.events import OUTBOX_TABLE, numbers


@pytest.mark.parametrize("route", ["stream", "backfill", "recover"])
def test_only_events_that_are_due_are_published(route, walpost, db, kafka, topic):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox ADD due timestamptz")
    walpost.configure(outbox={"where": "type <> 'Draft'", "due_column": "due"})
    if route != "backfill":
        walpost.run("init")
    db.sql(
        """INSERT INTO outbox (destination, type, payload, due) VALUES
           (%(t)s, 'Created', '0', NULL), (%(t)s, 'Draft', '8', NULL),
           ('no topic!', 'Draft', '8', NULL), (%(t)s, 'Created', '9', now() + '1 day'),
           (%(t)s, 'Created', '1', now() - interval '1 day')""",
        {"t": topic},
    )
    if route == "backfill":
        walpost.run("init")
    if route == "recover":
        db.sql("SELECT pg_drop_replication_slot(%s)", [db.slot])
        walpost.run("recover")

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0, 1]
    assert db.column("SELECT payload FROM outbox WHERE is_published ORDER BY 1") == ["0", "1"]
    assert db.value("SELECT count(*) FROM walpost.parked") == 0
    assert db.value("SELECT count(*) FROM walpost.waiting") == 1
    assert "waiting for their due time" in walpost.run("drop", expect=3).log


def test_init_tells_of_rows_that_nobody_will_send(walpost, db):
    db.sql(
        OUTBOX_TABLE
        + """; ALTER TABLE outbox ADD status text;
           INSERT INTO outbox (destination, type, payload, status)
           VALUES ('t', '', '', 'PROCESSING')"""
    )
    walpost.configure(
        outbox={"status_column": "status", "status_pending": "NEW", "status_sent": "SENT"}
    )

    assert "PROCESSING" in walpost.run("init").log
