"""The application's settings and functions do not reach walpost's own statements."""

import json
from contextlib import closing

import pytest

from support.conda import conda_prefix
from support.events import insert_event, pending_count
from support.inbox import add_row, define_handler, seen
from support.pgbouncer import PgBouncer


@pytest.fixture(params=["direct", "pooled"])
def pool(request, walpost, db, cleanup):
    """Call it after the database's defaults are set, since the pooler keeps its connections."""

    def start():
        if request.param == "pooled":
            pooler = cleanup.enter_context(closing(PgBouncer(db.server)))
            walpost.configure(
                postgres={"url": db.url_for(port=pooler.port), "replication_url": db.url}
            )

    return start


def test_functions_on_the_applications_path_are_never_called(walpost, db, topic, pool):
    walpost.configure(outbox={"allow_types": "Created"}).run("init")
    insert_event(db, topic)
    insert_event(db, topic, type="Forbidden")
    db.sql(
        f"CREATE SCHEMA trap; ALTER DATABASE {db.name} SET search_path = trap, public, pg_catalog"
    )
    for signature in [
        "array_position(text[], text) RETURNS int",
        "to_regclass(text) RETURNS regclass",
        "pg_current_wal_lsn() RETURNS pg_lsn",
        "current_setting(text) RETURNS text",
    ]:
        db.sql(f"CREATE FUNCTION trap.{signature} LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END'")
    pool()

    walpost.run("relay", "--until", "now")
    walpost.run("status")
    letters = json.loads(walpost.run("dead", "list", "--json").stdout)
    walpost.configure(outbox={"allow_types": None}).run("dead", "retry", "--all")

    assert [letter["type"] for letter in letters] == ["Forbidden"]
    assert pending_count(db) == 0


@pytest.mark.parametrize("timing", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_triggers_on_the_outbox_keep_the_applications_path(walpost, db, topic, pool, timing):
    walpost.run("init")
    db.sql(f"""
        CREATE SCHEMA app; CREATE TABLE app.audit (id uuid);
        ALTER DATABASE {db.name} SET search_path = app, public;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END';
        CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON outbox {timing}
            FOR EACH ROW EXECUTE FUNCTION note()""")
    id = insert_event(db, topic)
    pool()

    walpost.run("relay", "--until", "now")

    assert db.column("SELECT id::text FROM audit") == [id]


@pytest.mark.parametrize(
    "default",
    [
        "default_transaction_read_only = on",
        "default_transaction_isolation = serializable",
        "array_nulls = off",
        "standard_conforming_strings = off",
    ],
)
def test_a_default_of_the_database_stops_nothing(walpost, db, kafka, topic, pool, default):
    walpost.configure(inbox={"table": "inbox"}, relay={"format": "plain"}).run("init")
    define_handler(db)
    add_row(db, "hello")
    insert_event(db, topic, key=None)
    db.sql(f"ALTER DATABASE {db.name} SET {default}")
    pool()

    walpost.configure({"handler all": {"function": "on_event"}}).run("init")
    walpost.run("relay", "--until", "now")
    walpost.run("inbox", "--only", "process", "--until", "idle")
    walpost.run("cleanup")
    walpost.run("drop")

    assert (kafka.count(topic), seen(db), db.slots()) == (1, ["hello"], [])


def test_transaction_timeout_is_lifted(make_postgres, make_walpost, kafka, topic):
    db = make_postgres(bin_dir=conda_prefix("postgresql=18") / "bin").create_database()
    walpost = make_walpost(db, kafka)
    walpost.run("init")
    db.sql("""
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_sleep(1.2); RETURN NEW; END';
        CREATE TRIGGER slow BEFORE UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION slow()""")
    insert_event(db, topic)
    db.sql(f"ALTER DATABASE {db.name} SET transaction_timeout = '1s'")

    walpost.run("relay", "--until", "now")

    assert kafka.count(topic) == 1


@pytest.mark.parametrize(
    "statement",
    ["RAISE 'bad %', NEW.payload", "PERFORM NEW.payload::int", "ASSERT false, NEW.payload"],
)
def test_what_a_trigger_says_of_an_event_is_not_logged(walpost, db, topic, statement):
    walpost.configure(log={"level": "debug"}).run("init")
    db.sql(f"""
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN RAISE WARNING '%', NEW.payload; {statement}; RETURN NEW; END $$;
        CREATE TRIGGER tell BEFORE UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION tell()""")
    insert_event(db, topic, '{"card": "4111-1111"}')

    relay = walpost.start("relay")
    relay.wait_for_log("SQLSTATE (P0001|22P02|P0004)")

    assert "4111-1111" not in relay.log
