"""`walpost dead`, `status` and `doctor` where the relay runs the handlers itself."""

import json

import pytest

from support.doctor import Doctor
from support.events import OUTBOX_TABLE, insert_event, pending_count
from support.letters import listed
from support.wait import wait_until

STATUS = {"status_column": "status", "status_pending": "PENDING", "status_sent": "SENT"}


def handler(name, **options):
    return {f"handler {name}": {"types": "*", "kind": "sql", "function": name} | options}


@pytest.fixture
def walpost(make_walpost, db):
    """The handler `mail` refuses the payload "bad", and `sms` whatever is in table `broken`."""
    return make_walpost(db, relay={"sink": "handlers"}, inbox={"max_attempts": 1}).configure(
        handler("mail")
    )


def init(walpost, db):
    walpost.run("init")
    db.sql("CREATE TABLE seen (handler text, payload text); CREATE TABLE broken (payload text)")
    for name, fails in [("mail", "e.payload = 'bad'"), ("sms", "e.payload IN (TABLE broken)")]:
        db.sql(
            f"""CREATE FUNCTION {name}(e inbox) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                    IF {fails} THEN RAISE '{name} is down'; END IF;
                    INSERT INTO seen VALUES ('{name}', e.payload);
                END $$"""
        )


def handle(walpost):
    walpost.run("relay", "--until", "now")


def seen(db):
    return db.sql("SELECT * FROM seen ORDER BY 1, 2")


def test_retry_takes_the_outbox_row_as_it_was_corrected(walpost, db):
    init(walpost, db)
    insert_event(db, "none", "bad")
    handle(walpost)
    db.sql("UPDATE outbox SET payload = 'good'")

    walpost.run("dead", "retry", "--all")
    handle(walpost)

    assert (seen(db), pending_count(db)) == ([("mail", "good")], 0)


def test_retry_does_not_take_a_newer_row_with_the_same_id(walpost, db):
    init(walpost, db)
    event = insert_event(db, "none", "bad")
    handle(walpost)
    db.sql("DELETE FROM outbox")
    db.sql("INSERT INTO outbox (id, destination, type, payload) VALUES (%s, '', 'T', '')", [event])

    walpost.run("dead", "retry", "--all")

    assert db.column("SELECT payload FROM inbox") == ["bad"]


def test_discarded_event_is_not_run_by_a_later_recovery(walpost, db):
    init(walpost, db)
    insert_event(db, "none", "bad")
    handle(walpost)

    walpost.run("dead", "discard", "--all")

    assert pending_count(db) == 0
    db.sql("DELETE FROM inbox")
    walpost.run("recover")
    handle(walpost)
    assert db.value("SELECT count(*) FROM inbox") == 0


@pytest.mark.parametrize(("payload", "fix"), [("good", "reprocess"), ("bad", "dead retry")])
def test_doctor_tells_of_a_row_that_was_set_back_to_pending(walpost, db, payload, fix):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox ADD status text DEFAULT 'PENDING'")
    init(walpost.configure(outbox=STATUS | {"status_failed": "FAILED"}), db)
    event = insert_event(db, "none", payload)
    handle(walpost)
    doctor = Doctor(walpost, db)
    doctor.sees("ok", "left-behind")

    db.sql("UPDATE outbox SET status = 'PENDING'")

    assert fix in doctor.sees("warn", "left-behind", event).fix


def test_each_handler_has_its_own_dead_letters(walpost, db):
    init(walpost.configure(handler("sms", fan_out=True)), db)
    db.sql("INSERT INTO broken VALUES ('good'), ('bad')")
    insert_event(db, "none", "good", key="a")
    insert_event(db, "none", "bad", key="b")
    handle(walpost)
    letters = sorted((each["handler"], each["key"]) for each in listed(walpost))
    assert letters == [("mail", "b"), ("sms", "a"), ("sms", "b")]
    assert "HANDLER" in walpost.run("dead", "list").stdout
    handlers = json.loads(walpost.run("status", "--json").stdout)["inbox"]["handlers"]
    assert (handlers["mail"]["dead"], handlers["sms"]["dead"]) == (1, 2)
    shown = walpost.run("dead", "show", "--handler", "mail").stdout
    assert "failed_attempts:\n" in shown

    walpost.run("dead", "discard", "--error", "mail is down")
    assert pending_count(db) == 2
    db.sql("DELETE FROM broken")
    assert "2 pending again" in walpost.run("dead", "retry", "--handler", "sms").stdout
    handle(walpost)

    assert seen(db) == [("mail", "good"), ("sms", "bad"), ("sms", "good")]
    assert (listed(walpost), pending_count(db)) == ([], 0)


def test_status_counts_skipped_events_by_type(walpost, db):
    init(walpost.configure(handler("mail", types="BOKED")), db)
    for type in ("BOOKED", "BOOKED", "PAID"):
        insert_event(db, "none", type=type)
    handle(walpost)

    inbox = json.loads(walpost.run("status", "--json").stdout)["inbox"]

    assert (inbox["skipped"], inbox["skipped_types"]) == (3, {"BOOKED": 2, "PAID": 1})
    assert "2 of type BOOKED" in walpost.run("status").stdout


def test_status_shows_workers_pauses_and_scheduled_events(walpost, db):
    init(walpost.configure({"handler push": {"types": "*", "kind": "worker", "fan_out": True}}), db)
    walpost.run("pause", "mail")
    insert_event(db, "none")
    db.sql("SELECT walpost.schedule(now() + interval '1 day', 'none', 'T', '{}')")
    relay = walpost.start("relay")
    wait_until(lambda: db.sql("SELECT * FROM walpost.claim('push', 1, '1h')"))
    relay.stop()

    status = json.loads(walpost.run("status", "--json").stdout)

    mail, push = (status["inbox"]["handlers"][name] for name in ("mail", "push"))
    assert (mail["paused"], mail["pending"], push["claimed"]) == (True, 1, 1)
    assert (status["relay"]["scheduled"], status["relay"]["overdue"]) == (1, 0)
    assert "`walpost resume mail`" in walpost.run("status").stdout
    db.sql("UPDATE walpost.scheduled SET due_at = now() - interval '1h'")
    Doctor(walpost, db).sees("FAIL", "scheduled", "1 scheduled event")


def test_clean_up_takes_the_attempts_and_tasks_of_finished_events(walpost, db):
    init(walpost.configure(handler("sms", fan_out=True)), db)
    db.sql("INSERT INTO broken VALUES ('gone'), ('dead')")
    insert_event(db, "none", "gone", key="a")
    insert_event(db, "none", "dead", key="b")
    handle(walpost)
    walpost.run("dead", "discard", "--key", "a")

    walpost.run("cleanup", "--set", "cleanup.inbox_retention=1ms")

    [token] = db.column("SELECT idempotent_token FROM inbox")
    for table in ("inbox_attempt", "inbox_task"):
        assert db.column(f"SELECT DISTINCT token FROM walpost.{table}") == [token]
