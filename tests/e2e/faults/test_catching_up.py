"""Faults while a relay that is far behind reads through temporary copies of its slot."""

import os
import re
import signal

import pytest

from support.events import insert_numbered, numbers, pending_count
from support.slots import burn_wal
from support.wait import wait_until

TOTAL = 6000


def fall_behind(walpost, db, topic):
    """Commits events that are spread over more WAL than a relay would stream."""
    walpost.configure(relay={"buffer": "2MB"}).run("init")
    for part in range(3):
        insert_numbered(db, topic, TOTAL // 3, first=part * TOTAL // 3, width=1500)
        burn_wal(db, 12)


def copies(db):
    query = "SELECT active_pid FROM pg_replication_slots WHERE temporary AND database = %s"
    return db.column(query, [db.name])


def start_catching_up(walpost, db):
    relay = walpost.start("relay")
    relay.wait_for_log("catching up")
    wait_until(lambda: len(copies(db)) == 2, "the copies of the slot")
    return relay


def wait_until_caught_up(db, kafka, topic):
    wait_until(lambda: pending_count(db) == 0, "the rows to be marked")
    wait_until(lambda: not copies(db), "the copies of the slot to go")
    assert list(dict.fromkeys(numbers(kafka.scan(topic)))) == list(range(TOTAL))


def hold_back_marking(db, cleanup, number):
    application = cleanup.enter_context(db.connect(autocommit=False))
    application.execute("SELECT FROM outbox WHERE payload::int = %s FOR UPDATE", [number])
    return application


def test_standby_takes_over_from_a_relay_that_is_catching_up(
    plugin, walpost, db, kafka, topic, cleanup
):
    fall_behind(walpost, db, topic)
    application = hold_back_marking(db, cleanup, 5)
    first = start_catching_up(walpost, db)
    walpost.start("relay").wait_for_log("standby")
    kafka.wait_for_count(topic, 6)

    first.kill()
    application.rollback()

    wait_until_caught_up(db, kafka, topic)


def test_lost_copy_costs_no_event(walpost, db, kafka, topic, cleanup):
    fall_behind(walpost, db, topic)
    application = hold_back_marking(db, cleanup, 5)
    relay = start_catching_up(walpost, db)
    kafka.wait_for_count(topic, 6)

    for backend in copies(db):
        db.sql("SELECT pg_terminate_backend(%s)", [backend])
    application.rollback()

    wait_until_caught_up(db, kafka, topic)
    assert "could not catch up" in relay.log
    assert kafka.count(topic) == TOTAL


def test_fast_shutdown_finishes_while_catching_up_with_kafka_down(
    make_postgres, make_walpost, kafka, topic
):
    db = make_postgres().create_database()
    offline = make_walpost(db)
    fall_behind(offline, db, topic)
    relay = start_catching_up(offline, db)

    db.server.stop("fast")

    relay.stop()
    db.server.start()
    make_walpost(db, kafka).start("relay")
    wait_until_caught_up(db, kafka, topic)


@pytest.mark.parametrize("free_slots", [0, 2])
def test_few_free_slots_only_slow_it_down(free_slots, make_postgres, make_walpost, kafka, topic):
    db = make_postgres({"max_replication_slots": 2 + free_slots}).create_database()
    walpost = make_walpost(db, kafka)
    fall_behind(walpost, db, topic)

    log = walpost.configure(relay={"buffer": None}).run("relay", "--until", "now").log

    assert "could not" not in log
    assert numbers(kafka.scan(topic)) == list(range(TOTAL))


def test_frozen_copy_is_logged_and_left(walpost, db, kafka, topic, cleanup):
    # With short stretches, some are still to be asked for when the backends freeze.
    fall_behind(walpost.configure(relay={"stall_timeout": "3s", "catch_up": "16MB"}), db, topic)
    application = hold_back_marking(db, cleanup, 5)
    relay = start_catching_up(walpost, db)
    kafka.wait_for_count(topic, 6)

    frozen = copies(db)
    try:
        for backend in frozen:
            os.kill(backend, signal.SIGSTOP)
        application.rollback()
        named = relay.wait_for_log(r"could not catch up .* nothing came from server process (\d+)")
        wait_until(lambda: pending_count(db) == 0, "the rows to be marked")
    finally:
        for backend in frozen:
            os.kill(backend, signal.SIGCONT)

    assert int(named[1]) in frozen
    wait_until_caught_up(db, kafka, topic)


@pytest.mark.parametrize("transactions", [300, 1])
def test_temporary_files_stay_near_the_budget_with_compressible_payloads(
    transactions, walpost, db, kafka, topic
):
    db.sql(f"ALTER DATABASE {db.name} SET log_temp_files = 0")
    db.sql(f"ALTER DATABASE {db.name} SET work_mem = '64kB'")
    walpost.configure(relay={"catch_up": "3MB"}, kafka={"compression.type": "lz4"}).run("init")
    with db.connect() as connection:
        for first in range(0, 3000, 3000 // transactions):
            connection.execute(
                """INSERT INTO outbox (destination, type, payload)
                   SELECT %s, 'T', n || repeat(' ', 3000)
                   FROM generate_series(%s::int, %s::int) n""",
                [topic, first, first + 3000 // transactions - 1],
            )
    burn_wal(db, 33)
    logged = len(db.server.log)

    log = walpost.run("relay", "--until", "now").log

    sizes = [int(size) for size in re.findall(r'", size (\d+)', db.server.log[logged:])]
    assert 2**20 < max(sizes) <= 6.1 * 2**20
    assert ("temp_file_limit" in log) == (transactions == 1)
    assert numbers(kafka.scan(topic)) == list(range(3000))
