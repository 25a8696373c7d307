"""The tables that `walpost init` makes, and what it says about those that it finds."""

import pytest

from support.events import OUTBOX_TABLE

STATUS = {"status_column": "state", "status_pending": "NEW, RETRY", "status_sent": "SENT"}


@pytest.mark.parametrize("by_script", [False, True])
def test_new_outbox_gets_the_headers_column(db, walpost, kafka, topic, by_script):
    walpost.configure(outbox={"headers_column": "headers", "headers": "tenant"})
    if by_script:
        for _ in range(2):
            db.psql(walpost.run("init", "--print", "schema").stdout)
    walpost.run("init")
    db.sql("""SELECT walpost.save(%s, 'T', 'x', headers => '{"trace": "1"}')""", [topic])
    db.sql("SELECT walpost.save(%s, 'T', 'y')", [topic])
    walpost.run("relay", "--until", "now")
    assert [record.headers.get("trace") for record in kafka.read(topic)] == ["1", None]


@pytest.mark.parametrize(
    "options",
    [
        STATUS | {"status_failed": "FAILED", "sent_at_column": "sent_at"},
        {"status_column": "", "sent_at_column": "sent_at", "due_column": "due_at"},
        {"time_column": "made", "time_unit": "milliseconds"},
        {"id_column": "event_id", "key_column": '"Key"', "payload_column": "body"},
    ],
)
def test_new_outbox_has_the_columns_that_are_configured(db, walpost, kafka, topic, options):
    walpost.configure(outbox=options).run("init")
    db.sql("SELECT walpost.save(%s, 'T', 'x', aggregateid => 'k')", [topic])
    walpost.run("relay", "--until", "now")
    assert [(record.key, record.value) for record in kafka.read(topic)] == [(b"k", b"x")]
    assert "pending rows  0" in walpost.run("status").stdout


def test_slip_in_a_template_makes_no_table(db, walpost):
    log = walpost.configure(outbox={"topic": "{destinaton}"}).run("init", expect=2).log
    assert "destination" in log
    assert db.value("SELECT to_regclass('outbox')") is None


def test_second_outbox_says_where_save_writes(db, walpost, make_walpost, kafka):
    assert "walpost.save" not in walpost.run("init").stdout
    other = make_walpost(db, kafka, outbox={"table": "audit"}, relay={"slot": f"{db.slot}_audit"})
    said = other.run("init").stdout
    assert "walpost.save writes to public.outbox" in said
    assert "outbox => 'public.audit'" in said


def test_table_that_does_not_fit_points_to_suggest(db, walpost):
    db.sql("CREATE TABLE outbox (id uuid PRIMARY KEY, body text)")
    assert "`walpost suggest" in walpost.run("init", expect=2).log


def test_rows_that_look_sent_are_not_published_again(db, walpost, topic):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox DROP is_published, ADD published_at timestamptz")
    db.sql(
        """INSERT INTO outbox (destination, type, payload, published_at)
           VALUES (%s, 'T', '', now() - interval '300 days')""",
        [topic],
    )
    assert "published_at" in walpost.run("init", expect=2).log
    assert db.slots() == []
