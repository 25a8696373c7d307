"""relay.sink = handlers: from the outbox to SQL handlers, with no broker."""

import pytest

from support.inbox import dead_letters, define_handler, out_of_order, seen, wait_for_seen
from support.wait import wait_until

OUTBOX = """
    CREATE TABLE outbox (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        aggregateid text,
        type text NOT NULL DEFAULT 'BOOKED',
        payload text,
        status text NOT NULL DEFAULT 'PENDING'
    )
"""


@pytest.fixture
def make_clinic(make_walpost):
    def make(db):
        db.sql(OUTBOX)
        statuses = {f"status_{each}": each.upper() for each in ["pending", "sent", "failed"]}
        walpost = make_walpost(
            db,
            relay={"sink": "handlers", "source": "clinic"},
            outbox={"status_column": "status", **statuses},
            inbox={"max_attempts": 2, "retry_delay": "10ms", "lease": "1s"},
        )
        book(db, 1)
        walpost.run("init")
        define_handler(db)
        return walpost.configure({"handler all": {"function": "on_event"}})

    return make


@pytest.fixture
def clinic(make_clinic, db):
    """Its outbox holds event number 0, which is older than the slot."""
    return make_clinic(db)


def book(db, count, first=0):
    db.sql(f"""INSERT INTO outbox (aggregateid, payload)
               SELECT n % 7, n FROM generate_series({first}, {first + count - 1}) n""")


def statuses(db):
    return db.column("SELECT status FROM outbox ORDER BY id")


def test_a_row_is_sent_once_handled_and_failed_while_it_is_dead(clinic, db, plugin):
    define_handler(db, "IF event.payload = '1' THEN RAISE 'no such patient'; END IF;")
    book(db, 2, first=1)
    db.sql("BEGIN; INSERT INTO outbox (payload) VALUES ('rolled back'); ROLLBACK")
    clinic.run("relay", "--until", "now")
    assert (sorted(seen(db)), statuses(db)) == (["0", "2"], ["SENT", "FAILED", "SENT"])

    define_handler(db)
    clinic.run("dead", "retry", "2")
    clinic.run("relay", "--until", "now")
    assert (seen(db)[2:], statuses(db)) == (["1"], ["SENT"] * 3)


def test_a_row_that_waits_for_a_retry_is_pending_and_holds_no_wal(clinic, db):
    define_handler(db, "RAISE 'later';")
    book(db, 1, first=1)
    written = db.current_lsn()
    clinic.configure(inbox={"retry_delay": "1h"}).run("relay", "--until", "now")
    assert statuses(db) == ["PENDING"] * 2
    assert db.value("SELECT %s::pg_lsn >= %s", [db.confirmed_lsn(), written])
    clinic.run("status")

    define_handler(db)
    db.sql("UPDATE inbox SET retry_at = now()")
    clinic.run("relay", "--until", "now")
    assert statuses(db) == ["SENT"] * 2


def test_killed_relays_handle_each_event_once_and_in_order(clinic, db, plugin):
    define_handler(db, "PERFORM pg_sleep(0.001) WHERE event.payload::int % 10 = 0;")
    clinic.configure(inbox={"max_attempts": 30})
    for turn in range(4):
        relay = clinic.start("relay")
        book(db, 1000, first=1 + 1000 * turn)
        wait_for_seen(db, 1000 * turn + 100)
        relay.kill()
    clinic.run("relay", "--until", "now")
    assert (len(seen(db)), out_of_order(db), set(statuses(db))) == (4001, 0, {"SENT"})


def test_an_event_that_the_inbox_cannot_hold_is_parked(clinic, db):
    db.sql("INSERT INTO outbox (type, payload) VALUES (repeat('x', 600), 'long'), ('Empty', NULL)")
    clinic.run("relay", "--until", "now")
    assert (sorted(seen(db)), statuses(db)) == (["", "0"], ["SENT", "FAILED", "SENT"])
    [letter] = dead_letters(clinic)
    assert letter["side"] == "relay" and "too long" in letter["reason"]

    db.sql("ALTER TABLE inbox ALTER type TYPE text")
    clinic.run("dead", "retry", "--all")
    clinic.run("relay", "--until", "now")
    assert (seen(db)[2:], statuses(db), dead_letters(clinic)) == (["long"], ["SENT"] * 3, [])


def test_nothing_overtakes_such_an_event_where_it_stops_the_relay(clinic, db):
    db.sql("""INSERT INTO outbox (type, payload)
              SELECT CASE n WHEN 2 THEN repeat('x', 600) ELSE 'Fits' END, n
              FROM generate_series(1, 5000) n""")
    clinic.configure(relay={"on_bad_event": "stop"})
    assert "too long" in clinic.run("relay", expect=3).log
    assert db.column("SELECT payload FROM inbox ORDER BY sequence") == ["0", "1"]


def test_recovery_from_a_lost_slot_runs_no_handler_twice(clinic, db):
    clinic.run("relay", "--until", "now")
    db.sql("UPDATE outbox SET status = 'PENDING'")
    wait_until(lambda: not db.value("SELECT bool_or(active) FROM pg_replication_slots"))
    db.sql("SELECT pg_drop_replication_slot(%s)", [db.slot])
    book(db, 1, first=1)
    clinic.run("relay", expect=3)
    clinic.run("recover")
    clinic.run("relay", "--until", "now")
    assert (seen(db), statuses(db)) == (["0", "1"], ["SENT"] * 2)


def test_an_event_under_a_restarted_id_is_parked_and_runs_on_a_retry(clinic, db):
    clinic.run("relay", "--until", "now")
    db.sql("TRUNCATE outbox RESTART IDENTITY")
    book(db, 1, first=1)
    clinic.run("relay", "--until", "now")
    [letter] = dead_letters(clinic)
    assert (seen(db), statuses(db)) == (["0"], ["FAILED"])
    assert "another payload" in letter["reason"]

    clinic.run("dead", "retry", letter["id"])
    clinic.run("relay", "--until", "now")
    assert (seen(db), statuses(db), dead_letters(clinic)) == (["0", "1"], ["SENT"], [])


def test_a_data_error_is_kept_with_the_parked_event_and_not_logged(clinic, db):
    db.sql("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM NEW.payload::int; RETURN NEW; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION refuse();
        INSERT INTO outbox (payload) VALUES ('private words')""")
    assert "private" not in clinic.run("relay", "--until", "now").log
    assert "private words" in dead_letters(clinic)[0]["reason"]


def test_handled_rows_may_be_deleted_instead(clinic, db):
    define_handler(db, "IF event.payload = '1' THEN RAISE 'no'; END IF;")
    book(db, 2, first=1)
    clinic.configure(relay={"after_publish": "delete"}).run("relay", "--until", "now")
    assert db.sql("SELECT payload, status FROM outbox") == [("1", "FAILED")]


def test_no_handler_runs_before_its_transaction_is_visible(make_clinic, make_postgres):
    server = make_postgres({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
    db = server.create_database()
    clinic = make_clinic(db)
    define_handler(db, "PERFORM FROM outbox WHERE id = event.event_id::int; ASSERT FOUND;")
    clinic.start("relay")
    wait_for_seen(db, 1)
    with db.connect() as application:
        application.execute("SET synchronous_commit = on")
        application.pgconn.send_query(b"INSERT INTO outbox (payload) VALUES ('1')")
        wait_until(lambda: db.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        asking = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT FROM pg_locks%'"
        wait_until(lambda: db.sql(asking), "the relay to have the event")
        assert db.value("SELECT count(*) FROM inbox") == 1
        db.sql("SELECT pg_cancel_backend(%s)", [application.info.backend_pid])
        wait_until(lambda: statuses(db) == ["SENT"] * 2)
        application.close()
    assert db.value("SELECT max(attempts) FROM inbox") == 1
