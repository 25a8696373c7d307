"""How pending rows are told from sent ones: by a time, by several values, or by both."""

import json

import pytest

from support.doctor import Doctor

OLD = "now() - interval '300 days'"


@pytest.mark.parametrize(
    "options",
    [
        {"sent_at_column": "sent_at"},
        {"status_column": "sent_at", "status_pending": "", "status_sent": "now"},
    ],
    ids=["sent_at_column", "status_sent_now"],
)
def test_a_sent_time_alone_says_what_is_pending(walpost, db, kafka, topic, options):
    walpost.configure(outbox={"topic": topic, **options}, relay={"source": "shop"})
    db.sql(f"""CREATE TABLE outbox (id int PRIMARY KEY, payload text, sent_at timestamptz,
                                    created_at timestamptz DEFAULT {OLD});
               CREATE INDEX ON outbox (id) WHERE sent_at IS NULL;
               INSERT INTO outbox VALUES (1, 'sent', {OLD}), (2, 'waits', NULL)""")
    walpost.run("init")
    db.sql("INSERT INTO outbox VALUES (3, 'new', NULL, now())")
    status = json.loads(walpost.run("status", "--json", expect=None).stdout)
    assert status["relay"]["pending"] == 2
    walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == ["2", "3"]
    assert db.value("SELECT count(*) FROM outbox WHERE sent_at > now() - interval '1 h'") == 2
    walpost.run("verify", "--since", "1h")
    walpost.run("cleanup")
    assert db.column("SELECT id FROM outbox") == [3]


def test_a_check_that_ties_the_status_to_the_time_holds(relay_rows, walpost, db):
    relay_rows(
        """CREATE TABLE outbox (id int PRIMARY KEY, type text, payload text, sent_at timestamptz,
                                status text CHECK ((status = 'SENT') = (sent_at IS NOT NULL)))""",
        "INSERT INTO outbox (id, type, status) VALUES (1, 'Good', 'NEW'), (2, 'Bad', 'NEW')",
        status_column="status",
        status_pending="NEW",
        status_sent="SENT",
        status_failed="FAILED",
        sent_at_column="sent_at",
        allow_types="Good",
    )

    marks = db.sql("SELECT status, sent_at FROM outbox ORDER BY id")
    assert [status for status, _ in marks] == ["SENT", "FAILED"]
    walpost.run("replay", "--id", "1")
    assert db.sql("SELECT status, sent_at FROM outbox ORDER BY id") == marks


def test_several_values_are_pending_and_others_are_reported(walpost, db, kafka, topic):
    statuses = {"status_pending": "PENDING, RETRY, NULL", "status_sent": "SENT"}
    walpost.configure(
        outbox={"topic": topic, "status_column": "status", **statuses}, relay={"source": "shop"}
    )
    db.sql("""CREATE TABLE outbox (id serial PRIMARY KEY, payload text, status text);
              INSERT INTO outbox (status)
              VALUES ('PENDING'), ('RETRY'), (NULL), ('SENT'), ('PROCESSING'), ('PROCESSING')""")

    assert "PROCESSING (2)" in walpost.run("init").log
    walpost.run("relay", "--until", "now")
    assert [record.id for record in kafka.read(topic)] == ["1", "2", "3"]
    Doctor(walpost, db).sees("warn", "outbox", "PROCESSING (2)")


def test_options_that_could_mark_nothing_are_refused(make_walpost, db):
    db.sql("""CREATE TABLE outbox (id uuid PRIMARY KEY, payload text, destination text,
              status text, ms bigint, small int, made timestamptz NOT NULL)""")
    lists = {"status_column": "status", "status_pending": "NEW, SENT", "status_sent": "SENT"}
    mistakes = [
        (lists, "SENT is also a pending value"),
        ({"sent_at_column": "status"}, "not a time"),
        ({"sent_at_column": "ms"}, "outbox.time_unit"),
        ({"sent_at_column": "small", "time_unit": "ms"}, "too small"),
        ({"sent_at_column": "made"}, "no row would be pending"),
        ({"status_column": "made"}, "outbox.sent_at_column"),
        ({"status_skipped": "SKIPPED"}, "no status column"),
        ({"time_unit": "days"}, "seconds, milliseconds or microseconds"),
        ({"time_zone": "Mars/Olympus"}, "outbox.time_zone"),
    ]
    for options, cause in mistakes:
        assert cause in make_walpost(db, outbox=options).run("init", expect=2).log, options


@pytest.mark.parametrize(
    "column, pending",
    [
        ("text", r"NEW\, UNSENT"),
        ("text DEFAULT 'NEW, UNSENT'", "NEW, UNSENT"),
        ("state", "NEW, UNSENT"),
    ],
)
def test_a_pending_value_can_hold_a_comma(walpost, db, kafka, topic, column, pending):
    statuses = {"status_column": "status", "status_pending": pending, "status_sent": "SENT"}
    walpost.configure(outbox={"topic": topic, **statuses}, relay={"source": "shop"})
    db.sql(f"""CREATE TYPE state AS ENUM ('NEW', 'NEW, UNSENT', 'SENT');
               CREATE TABLE outbox (id int PRIMARY KEY, status {column}, payload text);
               INSERT INTO outbox VALUES (1, 'NEW'), (2, 'NEW, UNSENT')""")
    walpost.run("init")
    walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == ["2"]
