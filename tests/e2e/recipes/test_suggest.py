"""`walpost suggest`, and how `init` points to it."""

import pytest

TABLE = """
    CREATE SCHEMA app;
    CREATE TABLE app."Outbox" (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(), destination text, aggregateid text,
        payload text, state text, created_at timestamptz DEFAULT clock_timestamp(), note text)
"""
INSERT = 'INSERT INTO app."Outbox" VALUES (DEFAULT, %s, 7, %s, %s)'


def test_its_output_is_a_configuration_and_it_changes_nothing(walpost, db, kafka, topic, tmp_path):
    db.sql(TABLE)
    states = ["done", "done", "odd\n[relay]\nslot = ${env:HOME}", "new", "new"]
    for number, state in enumerate(states):
        db.sql(INSERT, [topic, f"\033{number}", state])

    suggested = walpost.run("suggest")

    assert "done (2 rows), new (2 rows)" in suggested.stdout
    assert "Could not tell what these values mean: odd?[relay]" in suggested.stdout
    assert f"topic  {topic}\n  key    7\n" in suggested.log
    assert "value  \\x1b4\n" in suggested.log
    assert "A backfill would send 2 rows of 5." in suggested.log
    assert (db.value("SELECT to_regnamespace('walpost')"), db.slots()) == (None, [])

    config = tmp_path / "suggested.ini"
    config.write_text(walpost.config_text() + suggested.stdout)
    walpost.run("init", config=config)
    walpost.run("relay", "--until", "now", config=config)
    assert [record.value for record in kafka.read(topic)] == [b"\x1b3", b"\x1b4"]


def test_an_empty_table_is_described_from_its_catalogue(walpost, db):
    db.sql("CREATE TYPE phase AS ENUM ('Waiting', 'Dispatched', 'Dead')")
    db.sql(TABLE.replace("state text", "state phase"))

    suggested = walpost.run("suggest", 'app."Outbox"')

    values = "status_pending = Waiting\nstatus_sent = Dispatched\nstatus_failed = Dead\n"
    assert values in suggested.stdout
    assert "no event yet" in suggested.log


def test_a_table_without_a_payload_is_no_success(walpost, db):
    db.sql("CREATE TABLE txno_outbox (id varchar(36) PRIMARY KEY, invocation text)")

    suggested = walpost.run("suggest", expect=2)

    assert "Could not tell which column is the payload" in suggested.stdout
    assert "does not work as it is" in suggested.log


@pytest.mark.parametrize(
    ("tables", "arguments", "message"),
    [
        ([], [], "is named like an outbox"),
        (["a_outbox", "b_outbox"], [], "public.a_outbox, public.b_outbox"),
        (["outbox"], ["outbx"], "did you mean"),
        (["outbox"], ["out*"], "looks at one table"),
    ],
)
def test_it_asks_which_table(tables, arguments, message, walpost, db):
    for table in tables:
        db.sql(f"CREATE TABLE {table} (id int)")

    assert message in walpost.run("suggest", *arguments, expect=2).log


@pytest.mark.parametrize(
    ("column", "value"), [("published_at timestamptz", "'2020-01-01'"), ("status text", "'SENT'")]
)
def test_init_does_not_publish_sent_rows_again(column, value, walpost, db):
    db.sql(f"CREATE TABLE outbox (id uuid PRIMARY KEY, destination text, payload text, {column})")
    db.sql(f"INSERT INTO outbox VALUES (gen_random_uuid(), 't', 'p', {value})")

    assert "walpost suggest" in walpost.run("init", expect=2).log
    assert db.slots() == []

    assert "walpost suggest" in walpost.configure(relay={"backfill": "none"}).run("init").log


def test_init_points_to_it_where_the_columns_do_not_fit(walpost, db):
    db.sql("CREATE TABLE outbox (event_id uuid PRIMARY KEY, body text)")

    assert "walpost suggest" in walpost.run("init", expect=2).log
