"""Rows that are older than the slot."""

import os
import pty
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from support.events import (
    INSERT,
    OUTBOX_TABLE,
    insert_event,
    insert_numbered,
    numbers,
    pending_count,
)
from support.released import released_binary
from support.slots import wait_for_status_reports
from support.wait import wait_until

READER = """FROM pg_stat_activity WHERE datname = current_database()
            AND query LIKE '%u.row_ctid%' AND pid <> pg_backend_pid()"""


@pytest.fixture(autouse=True)
def existing_table(db):
    db.sql(OUTBOX_TABLE)


@pytest.mark.parametrize(
    ("backfill", "expected"), [("pending", [1, 2, 3]), ("all", [0, 1, 2, 3]), ("none", [3])]
)
def test_old_rows_go_oldest_first_then_the_stream(
    walpost, db, topic, relay_all, backfill, expected
):
    walpost.configure(relay={"backfill": backfill})
    for number in (2, 0, 1):
        insert_event(db, topic, str(number))
    db.sql(
        """UPDATE outbox SET is_published = payload = '0',
                             created_at = date '2020-01-01' + payload::int"""
    )
    walpost.run("init")
    insert_event(db, topic, "3")

    assert numbers(relay_all(topic)) == expected
    assert numbers(relay_all(topic)) == expected, "a finished backfill ran again"


def test_hand_over_leaves_no_gap_while_writers_go_on(plugin, walpost, db, kafka, topic):
    stop = threading.Event()

    def write(key):
        with db.connect() as connection:
            number = 0
            while not stop.wait(0.002):
                connection.execute(INSERT, [topic, key, "Counted", str(number)])
                number += 1
        return number

    insert_numbered(db, topic, 5000, keys=1)
    with ThreadPoolExecutor() as pool:
        writers = {key: pool.submit(write, key) for key in ("a", "b")}
        try:
            wait_until(lambda: pending_count(db) > 5020, "the writers to start")
            walpost.run("init")
            relay = walpost.start("relay")
            wait_until(lambda: any("lsn" in r.headers for r in kafka.scan(topic)), "the stream")
        finally:
            stop.set()
    wait_until(lambda: pending_count(db) == 0, "every row to be marked")
    relay.stop()

    records = kafka.read(topic)
    for key, count in {"0": 5000, **{key: w.result() for key, w in writers.items()}}.items():
        assert numbers(r for r in records if r.key == key.encode()) == list(range(count))


def test_transaction_that_is_open_during_init_is_not_missed(walpost, db, topic, relay_all):
    with db.connect(autocommit=False) as application:
        application.execute(INSERT, [topic, "key", "Counted", "0"])
        init = walpost.start("init")
        waiting = (
            "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"
        )
        wait_until(lambda: db.value(waiting, [db.name]), "init to wait for the transaction")
    init.wait()

    assert numbers(relay_all(topic)) == [0]


def test_backfill_resumes_after_a_crash(walpost, db, kafka, topic, relay_all):
    total = 30_000
    insert_numbered(db, topic, total)
    walpost.run("init")
    with db.connect(autocommit=False) as application:
        # The lock stops marking at the last row, so the backfill cannot finish.
        application.execute("SELECT FROM outbox WHERE payload = %s FOR UPDATE", [str(total - 1)])
        relay = walpost.start("relay")
        wait_until(lambda: pending_count(db) < total, "the first rows to be marked")
        relay.kill()
    insert_event(db, topic, str(total))

    received = numbers(relay_all(topic))

    assert list(dict.fromkeys(received)) == list(range(total + 1))
    assert received.count(0) == 1, "the backfill began again from the first row"
    assert pending_count(db) == 0


def test_backfill_goes_on_when_its_reader_loses_the_connection(walpost, db, kafka, topic):
    total = 9000
    insert_numbered(db, topic, total)
    walpost.configure(relay={"buffer": "1MB"}).run("init")
    with db.connect(autocommit=False) as application:
        # The lock holds up marking, so the buffer fills with chunks still to be read.
        application.execute("SELECT FROM outbox WHERE payload = '0' FOR UPDATE")
        relay = walpost.start("relay")
        kafka.wait_for_count(topic, 1)
        wait_until(lambda: db.value(f"SELECT pg_terminate_backend(pid) {READER}"), "the reader")
    relay.wait_for_log("backfill: .*connection")
    wait_until(lambda: pending_count(db) == 0, "every row to be marked")
    relay.stop()

    assert list(dict.fromkeys(numbers(kafka.scan(topic)))) == list(range(total))


@pytest.mark.parametrize("lister", ["this", "released"])
def test_rows_that_are_scattered_or_have_moved_keep_their_order(
    lister, walpost, make_walpost, db, kafka, topic, relay_all
):
    total = 7000  # four chunks
    insert_numbered(db, topic, total)
    db.sql("CREATE INDEX shuffled ON outbox (md5(payload)); CLUSTER outbox USING shuffled")
    if lister == "released":
        make_walpost(db, kafka, binary=released_binary()).run("init")
    walpost.run("init")
    db.sql("UPDATE outbox SET type = 'Moved' WHERE payload = '10'")
    [place] = db.column("DELETE FROM outbox WHERE payload = '3000' RETURNING ctid::text")
    db.sql("VACUUM (INDEX_CLEANUP ON) outbox")
    # One of the next rows takes the place of the deleted one.
    insert_numbered(db, topic, 500, first=total)
    assert db.value("SELECT payload::int FROM outbox WHERE ctid = %s::tid", [place]) >= total

    assert numbers(relay_all(topic)) == [n for n in range(total + 500) if n != 3000]


def test_reading_ahead_leaves_no_statement_open_while_kafka_is_down(make_walpost, db, topic):
    insert_numbered(db, topic, 300, width=100_000)
    offline = make_walpost(db, relay={"buffer": "1MB"})
    offline.run("init")
    relay = offline.start("relay")
    relay.wait_for_log("publishing 300 rows")
    wait_for_status_reports(db, 1)

    wait_until(
        lambda: db.column(f"SELECT state {READER}") == ["idle"], "the next chunk to be read whole"
    )
    db.sql("SET lock_timeout = '1min'; ALTER TABLE outbox ADD COLUMN note text")
    relay.kill()


def test_progress_is_drawn_on_a_terminal_and_kept_out_of_a_log(make_walpost, db, kafka, topic):
    insert_numbered(db, topic, 2000)
    on_terminal, to_file = (
        make_walpost(db, kafka, relay={"slot": f"{db.name}_{name}", "after_publish": "keep"})
        for name in ("terminal", "file")
    )
    on_terminal.run("init")
    to_file.run("init")
    screen, terminal = pty.openpty()

    relay = on_terminal.start("relay", "--until", "now", stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    drawn = b""
    with open(screen, "rb", buffering=0) as output, suppress(OSError):  # EIO marks its end
        while chunk := output.read(4096):
            drawn += chunk
    relay.wait()

    assert b"\r" in drawn.replace(b"\r\n", b"\n")
    assert b"2000" in drawn.replace(b",", b"")
    assert "\x1b" not in to_file.run("relay", "--until", "now").log
