"""What is particular to the Python package, as installed from its wheel."""

import sys
import threading
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from support import client_builds
from support.paths import ROOT
from support.shell import output_of
from support.wait import TIMEOUT_S, wait_until


@pytest.fixture
def client(monkeypatch):
    monkeypatch.syspath_prepend(client_builds.python_package())
    return __import__("walpost")


@pytest.fixture
def relay(db, make_walpost):
    walpost = make_walpost(db, relay={"sink": "handlers"}, outbox={"headers_column": "headers"})
    walpost.configure({"handler billing": {"kind": "worker"}}).run("init")
    return walpost.start("relay")


@pytest.fixture
def start(before_drop):
    def start(worker):
        thread = threading.Thread(target=worker.run)
        thread.start()
        before_drop.callback(thread.join, TIMEOUT_S)
        before_drop.callback(worker.stop)

    return start


def test_unit_tests_pass_on_the_installed_package():
    site = client_builds.python_package()
    assert (site / "walpost/py.typed").exists()
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "tests"]
    output_of(*command, cwd=ROOT / "clients/python", env={"PYTHONPATH": str(site)})


def test_saved_and_scheduled_events_reach_a_handler_whole(client, db, relay, start):
    now = datetime.now(UTC)
    with psycopg.connect(db.url, row_factory=psycopg.rows.dict_row) as connection:
        client.save(connection, "orders", "RolledBack", {})
        connection.rollback()
        client.save(
            connection,
            "orders",
            "Saved",
            {"é": "%s'"},
            key=7,
            headers={"tenant": "a"},
            outbox="outbox",
        )
        assert client.cancel(
            connection,
            client.schedule(connection, now + timedelta(days=1), "orders", "Cancelled", {}),
        )
        client.schedule(connection, now + timedelta(days=1), "orders", "Replaced", {}, name="due")
        client.schedule(connection, now, "orders", "Due", [1], name="due", headers={"tenant": "b"})
        assert not client.cancel(connection, name="other")

    seen = []
    worker = client.Worker(db.url)
    worker.handler("billing")(lambda _, event: seen.append(event))
    start(worker)
    wait_until(lambda: len(seen) == 2, "both events")
    assert sorted((e.type, e.key, e.topic, e.payload, e.headers["tenant"]) for e in seen) == [
        ("Due", None, "orders", [1], "b"),
        ("Saved", "7", "orders", {"é": "%s'"}, "a"),
    ]


def test_handler_chooses_the_delay_of_its_retry(client, db, relay, start):
    worker = client.Worker(db.url)

    @worker.handler("billing")
    def bill(_connection, _event):
        raise client.RetryLater("closed\0 today", timedelta(days=1))

    start(worker)
    db.sql("SELECT walpost.save('orders', 'Placed', '{}')")
    delayed = "SELECT last_error FROM inbox WHERE retry_at > now() + '23h'"
    assert "RetryLater: closed today" in wait_until(lambda: db.value(delayed), "the failure")


def test_handler_that_hangs_loses_its_event_after_the_timeout(client, db, relay, start):
    second = timedelta(seconds=1)
    worker = client.Worker(db.url, lease=second, timeout=second)
    taken_over = threading.Event()

    @worker.handler("billing", concurrency=2)
    def bill(_connection, event):
        if event.attempt == 1:
            taken_over.wait(TIMEOUT_S)
        else:
            taken_over.set()

    start(worker)
    db.sql("SELECT walpost.save('orders', 'Placed', '{}')")
    assert taken_over.wait(TIMEOUT_S)


def test_unknown_handler_ends_the_worker_with_an_error(client, db, relay):
    worker = client.Worker(db.url)
    worker.handler("biling")(print)
    with pytest.raises(psycopg.errors.UndefinedObject, match="biling"):
        worker.run()
