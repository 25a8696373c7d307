"""`walpost replay`, from the WAL and from the table."""

import os
import pty
import re
import uuid
from contextlib import suppress

import pytest

from support.events import insert_event, insert_numbered, numbers, pending_count
from support.slots import burn_wal, insert_and_delete, wait_until_free, wait_until_released
from support.wait import wait_until


def own_slots(db):
    return [db.slot, f"{db.slot}_replay"]


def listed(walpost, *flags, expect=0):
    """The ids that a dry run prints."""
    lines = walpost.run("replay", "--dry-run", *flags, expect=expect).stdout.splitlines()
    return [line.split("\t")[0] for line in lines]


def test_replay_from_a_saved_lsn_repeats_records_beside_a_relay(plugin, walpost, db, kafka, topic):
    walpost.configure(relay={"after_publish": "delete"}).run("init")
    relay = walpost.start("relay")
    insert_event(db, topic, "0")
    insert_numbered(db, topic, 2, first=1)
    insert_event(db, topic, "3")
    originals = kafka.read(topic, at_least=4)
    wait_until(lambda: pending_count(db) == 0, "the rows to be deleted")

    assert "replayed 3 events" in walpost.run("replay", "--from", originals[2].headers["lsn"]).log

    def content(records):
        return [(r.key, r.value, r.header_list, r.timestamp_ms) for r in records]

    assert content(kafka.read(topic)[4:]) == content(originals[1:])
    assert db.slots() == own_slots(db)
    assert relay.running


def test_replay_moves_no_slot_and_marks_no_row(walpost, db, kafka, topic):
    walpost.run("init")
    start = db.current_lsn()
    insert_event(db, topic, "0")
    positions = [db.confirmed_lsn(slot) for slot in own_slots(db)]

    walpost.run("replay", "--from", start)

    assert numbers(kafka.read(topic)) == [0]
    assert [db.confirmed_lsn(slot) for slot in own_slots(db)] == positions
    assert pending_count(db) == 1


def test_to_includes_its_transaction_and_no_later_one(plugin, walpost, db, kafka, topic):
    walpost.run("init")
    ids = [insert_event(db, topic) for _ in range(4)]
    walpost.run("relay", "--until", "now")
    lsns = [record.headers["lsn"] for record in kafka.read(topic)]

    assert listed(walpost, "--from", lsns[1], "--to", lsns[2]) == ids[1:3]
    assert listed(walpost, "--from", lsns[1], "--to", lsns[1]) == [ids[1]]
    assert kafka.count(topic) == 4


def test_lsn_in_the_log_starts_after_what_was_published(walpost, db, topic):
    walpost.run("init")
    insert_event(db, topic)
    log = walpost.run("relay", "--until", "now").log
    later = insert_event(db, topic)

    assert listed(walpost, "--from", re.search(r"confirmed up to (\S+)", log)[1]) == [later]


@pytest.mark.parametrize("source", ["wal", "table"])
def test_filters_and_redirection(source, walpost, db, kafka, topic):
    walpost.run("init")
    start = ["--from", db.current_lsn()] if source == "wal" else ["--since", "1h"]
    placed = insert_event(db, "orders", "0", type="OrderPlaced")
    paid = insert_event(db, "payments", "1", type="OrderPaid")
    booked = insert_event(db, "orders", "2", type="Booked")

    assert listed(walpost, *start, "--type", "Order*") == [placed, paid]
    assert listed(walpost, *start, "--topic", "ord*", "--type", "Order*") == [placed]
    assert listed(walpost, *start, "--id", booked.upper(), "--id", paid) == [paid, booked]
    walpost.run("replay", *start, "--topic", "orders", "--to-topic", topic)

    assert [record.id for record in kafka.read(topic)] == [placed, booked]


def test_since_and_before_read_the_table_oldest_first(walpost, db, kafka, topic):
    walpost.run("init")
    for number in (2, 0, 3, 1):
        insert_event(db, topic, str(number))
    db.sql("UPDATE outbox SET is_published = true, created_at = date '2020-01-01' + payload::int")

    walpost.run("replay", "--since", "2020-01-02", "--before", "2020-01-04")

    assert numbers(kafka.read(topic)) == [1, 2]


def test_since_fails_where_rows_have_been_removed(walpost, db, topic, begin):
    begin(walpost, db)
    db.sql("UPDATE outbox SET created_at = now() - interval '30 days'")
    walpost.run("cleanup")

    assert "reaches back to" in walpost.run("replay", "--since", "60d", expect=1).log
    walpost.configure(relay={"after_publish": "delete"})
    assert "keeps no published row" in walpost.run("replay", "--since", "1h", expect=1).log


def test_id_alone_reads_the_table_and_names_what_it_lacks(walpost, db, kafka, topic):
    walpost.run("init")
    ids = [insert_event(db, topic, str(number)) for number in range(3)]
    absent = str(uuid.uuid4())

    walpost.run("replay", "--id", ids[2].upper(), "--id", ids[0], "--id", ids[0])
    log = walpost.run("replay", "--id", absent, "--id", ids[1], expect=1).log

    assert numbers(kafka.read(topic)) == [0, 2, 1]
    assert f"has no row with id {absent}" in log
    assert "uuid" in walpost.run("replay", "--id", "17", expect=2).log


def test_id_alone_takes_any_text_and_needs_no_time_column(walpost, db):
    ids = ["it's", 'a,"b}\\', "NULL"]
    db.sql("CREATE TABLE outbox (id text PRIMARY KEY, payload text, destination text)")
    walpost.configure(relay={"source": "shop"}).run("init")
    db.sql("INSERT INTO outbox SELECT unnest(%s::text[]), '', 'orders'", [[*ids, "other"]])

    assert listed(walpost, *(f"--id={each}" for each in ids)) == ids


def test_replay_out_of_reach_says_how_far_it_can_go(walpost, db, topic):
    too_early = db.current_lsn()
    walpost.run("init")
    event = insert_event(db, topic)

    log = walpost.run("replay", "--from", too_early, expect=1).log

    assert listed(walpost, "--from", re.search(r"reaches back to (\w+/\w+)", log)[1]) == [event]
    assert "in the future" in walpost.run("replay", "--from", "FFFF/0", expect=1).log


def test_replay_across_a_changed_publication_does_not_claim_success(walpost, db, topic, begin):
    begin(walpost.configure(relay={"plugin": "pgoutput"}), db)
    start = db.current_lsn()
    shown = insert_and_delete(db, topic, "1")
    db.sql(f"ALTER PUBLICATION {db.slot} DROP TABLE outbox")
    insert_and_delete(db, topic, "2")
    db.sql(f"ALTER PUBLICATION {db.slot} ADD TABLE outbox")
    assert listed(walpost, "--from", start, expect=1) == [shown]

    assert "no longer reaches them" in walpost.run("recover").log
    healed = db.current_lsn()
    later = insert_event(db, topic)

    assert listed(walpost, "--from", start, expect=1) == [shown, later]
    assert "may have missed events before" in walpost.processes[-1].log
    assert listed(walpost, "--from", healed) == [later]


def test_event_that_cannot_be_published_fails_the_replay_and_is_not_parked(
    walpost, db, kafka, topic
):
    walpost.run("init")
    start = db.current_lsn()
    bad = insert_event(db, "not a topic")
    insert_event(db, topic, "0")

    assert bad in walpost.run("replay", "--from", start, expect=1).log

    assert numbers(kafka.read(topic)) == [0]
    assert db.value("SELECT count(*) FROM walpost.parked") == 0


def test_progress_is_drawn_on_a_terminal(walpost, db, topic):
    walpost.run("init")
    start = db.current_lsn()
    insert_event(db, topic)
    screen, terminal = pty.openpty()

    replay = walpost.start("replay", "--from", start, stderr=terminal)
    os.close(terminal)
    drawn = b""
    with open(screen, "rb", buffering=0) as output, suppress(OSError):  # EIO marks its end
        while chunk := output.read(4096):
            drawn += chunk

    replay.wait()
    assert re.search(rb"replay: \d+[^\n]*\r(?!\n)", drawn)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_interrupted_replay_leaves_no_slot(end, make_walpost, db, topic):
    walpost = make_walpost(db, relay={"stop_timeout": "100ms"})  # with no broker it cannot finish
    walpost.run("init")
    start = db.current_lsn()
    insert_event(db, topic)
    replay = walpost.start("replay", "--from", start)
    streaming = """SELECT pid FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
                   WHERE temporary AND database = current_database() AND state <> 'startup'"""
    wait_until(lambda: db.sql(streaming), "the replay to stream")

    if end == "kill":
        replay.kill()
    else:
        replay.stop(expect=1)

    wait_until(lambda: db.slots() == own_slots(db), "the replay's slot to go")


@pytest.mark.parametrize("limit", [{"window": "1s"}, {"max_wal": "4MB"}], ids=["window", "max_wal"])
def test_limits_release_the_wal_kept_for_replays(limit, walpost, db, kafka, topic, begin):
    begin(walpost.configure(replay=limit), db)
    [record] = kafka.read(topic)
    burn_wal(db, 8)
    past = db.current_lsn()
    burn_wal(db, 8)

    relay = walpost.start("relay")
    wait_until_released(db, past)
    relay.stop()

    log = walpost.run("replay", "--from", record.headers["lsn"], expect=1).log
    assert "reaches back to" in log


def test_wal_inside_the_window_is_kept_when_the_relay_has_let_go(walpost, db, kafka, topic, begin):
    begin(walpost, db)
    [record] = kafka.read(topic)
    burn_wal(db, 1)
    past = db.current_lsn()
    for _ in range(2):
        db.sql("CHECKPOINT")
        walpost.run("relay", "--until", "now")
    query = "SELECT slot_name FROM pg_replication_slots WHERE restart_lsn > %s::pg_lsn"
    assert db.column(query, [past]) == [db.slot]

    assert listed(walpost, "--from", record.headers["lsn"]) == [record.id]


def test_window_of_zero_drops_the_replay_slot_and_a_window_makes_it_again(walpost, db, begin):
    begin(walpost, db)

    walpost.configure(replay={"window": "0s"}).run("relay", "--until", "now")
    assert db.slots() == [db.slot]
    wait_until_free(db)

    walpost.configure(replay={"window": "1h"}).run("relay", "--until", "now")
    assert db.slots() == own_slots(db)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "replay takes"),
        ("--type Order*", "replay takes"),
        ("--from 0/1 --since 1h", "replay takes"),
        ("--id 1 --to 0/1", "replay takes"),
        ("--from yesterday", "takes an LSN"),
        ("--from 0/2 --to 0/1", "lies before"),
        ("--since 1h --to-topic a/b", "not a topic's name"),
    ],
)
def test_flags_that_make_no_sense(flags, words, make_walpost):
    assert words in make_walpost().run("replay", *flags.split(), expect=2).log
