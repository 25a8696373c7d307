"""`walpost events`, `pause`, `resume` and `--fail-on-dead`."""

import json

import pytest

from support.events import insert_event, pending_count
from support.inbox import add_row, define_handler, seen, wait_for_seen

FAILS = """
    IF event.type = 'Flaky' AND to_regclass('mended') IS NULL THEN RAISE 'Gateway is down'; END IF;
    IF event.type = 'Doomed' THEN RAISE 'no such customer'; END IF;
"""


@pytest.fixture
def app(walpost, db):
    """A relay with handlers as its sink. Flaky events retry in an hour, and Doomed ones die."""
    walpost.configure(
        relay={"sink": "handlers"}, inbox={"retry_delay": "1h", "retry_max_delay": "1h"}
    ).run("init")
    define_handler(db, FAILS)
    handlers = {
        "handler doomed": {"types": "Doomed", "function": "on_event", "max_attempts": 1},
        "handler mail": {"types": "Created, Flaky", "function": "on_event"},
    }
    walpost.configure(handlers).run("init")
    return walpost


def listed(walpost, *args):
    return json.loads(walpost.run("events", *args, "--json").stdout)


def states(walpost, *args):
    return {event["key"]: event["state"] for event in listed(walpost, *args)}


def settle(walpost):
    walpost.run("relay", "--until", "now")


def schedule(db, key):
    return db.value(
        "SELECT walpost.schedule(now() + '1 day', 'x', 'Created', %s, 'a', %s)::text", [key, key]
    )


def test_each_state_is_listed_and_filtered(app, db):
    for type in ("Created", "Flaky", "Doomed", "Unknown"):
        insert_event(db, "x", key=type.lower(), type=type)
    settle(app)
    schedule(db, "later")
    insert_event(db, "x", key="fresh")

    assert states(app) == {
        "flaky": "retrying",
        "doomed": "dead",
        "later": "scheduled",
        "fresh": "pending",
    }
    assert len(listed(app)) == 4
    assert states(app, "--state", "done,skipped") == {"created": "done", "unknown": "skipped"}
    assert states(app, "--handler", "doomed") == {"doomed": "dead"}
    assert (
        states(app, "--type", "Fl*") == states(app, "--error", "gateway") == {"flaky": "retrying"}
    )
    assert states(app, "--key", "fresh") == {"fresh": "pending"}
    assert states(app, "--before", "1h") == {}
    [flaky] = listed(app, "--state", "retrying")
    assert [attempt["handler"] for attempt in flaky["failed_attempts"]] == ["mail"]
    assert "Gateway is down" in app.run("events", "show", flaky["id"].upper()).stdout
    assert len(app.run("events").stdout.splitlines()) == 5


def test_a_relay_to_kafka_lists_its_outbox(walpost, db, topic):
    walpost.configure(outbox={"allow_types": "Created"}).run("init")
    insert_event(db, topic, key="sent")
    insert_event(db, topic, key="parked", type="Forbidden")
    assert "1 event died" in walpost.run("relay", "--until", "now", "--fail-on-dead", expect=1).log
    insert_event(db, topic, key="fresh")

    assert [(event["key"], event["state"]) for event in listed(walpost)] == [
        ("parked", "dead"),
        ("fresh", "pending"),
    ]
    assert states(walpost, "--state", "done") == {"sent": "done"}


def test_retry_runs_retrying_events_but_scheduled_ones_only_on_request(app, db):
    insert_event(db, "x", "flaky", type="Flaky")
    settle(app)
    later = schedule(db, "later")
    db.sql("CREATE TABLE mended ()")

    assert "1 event would be made due now" in app.run("events", "retry", "--dry-run").stdout
    settle(app)
    assert seen(db) == []
    assert app.run("events", "retry").stdout == "1 event made due now\n"
    settle(app)
    assert seen(db) == ["flaky"]

    app.run("events", "retry", later)
    app.start("relay")
    wait_for_seen(db, 2)


def test_cancel_gives_events_up_and_frees_their_key(app, db):
    insert_event(db, "x", "flaky", type="Flaky")
    insert_event(db, "x", "behind")
    settle(app)
    schedule(db, "withdrawn")
    schedule(db, "kept")

    assert len(listed(app, "cancel", "--all", "--dry-run")) == 4
    assert app.run("events", "cancel", "--type", "Flaky").stdout == "1 event cancelled\n"
    assert listed(app, "cancel", "--key", "withdrawn") == {"changed": 1}
    settle(app)

    assert seen(db) == ["behind"]
    assert states(app) == {"kept": "scheduled"}
    assert pending_count(db) == 0


@pytest.mark.parametrize(
    ("args", "code", "text"),
    [
        ("events cancel", 2, "--all"),
        ("events --state waiting", 2, "is not a state"),
        ("events retry --state dead", 2, "walpost dead"),
        ("events --handler mial", 2, "mail"),
        ("events cancel nothing", 1, 'no event "nothing"'),
        ("events purge", 2, "list, show, retry or cancel"),
        ("pause mial", 2, "mail"),
        ("resume", 2, "handler"),
        ("relay --fail-on-dead", 2, "--until"),
    ],
)
def test_a_mistake_is_no_silent_success(app, args, code, text):
    assert text in app.run(*args.split(), expect=code).log


def test_a_pause_holds_across_restarts_until_resume(app, db):
    assert "is paused" in app.run("pause", "mail").stdout
    assert "already paused" in app.run("pause", "mail").stdout
    insert_event(db, "x", "held")
    settle(app)
    relay = app.start("relay")
    relay.wait_for_log("streaming")
    assert (seen(db), states(app, "--handler", "mail")) == ([], {"key": "pending"})

    app.run("resume", "mail")

    wait_for_seen(db, 1)


def test_fail_on_dead_counts_only_this_run(app, db):
    process = ["inbox", "--only", "process", "--until", "idle", "--fail-on-dead"]
    add_row(db, type="Doomed")

    assert "1 event died" in app.run(*process, expect=1).log
    add_row(db)
    app.run(*process)
