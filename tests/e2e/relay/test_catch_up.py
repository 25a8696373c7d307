"""Far behind, the relay reads through the SQL decoding functions. Only its speed may show it."""

import pytest

from support.events import INSERT, insert_event, insert_numbered, numbers, pending_count
from support.slots import burn_wal
from support.wait import wait_until

COPIES = """SELECT active_pid FROM pg_replication_slots
            WHERE temporary AND database = current_database()"""


def fall_behind(db, topic, each=200, first=0):
    """Writes numbered events over five WAL segments, mostly empty. Returns how many."""
    for segment in range(5):
        insert_numbered(db, topic, each, first=first + segment * each)
        db.sql("SELECT pg_switch_wal()")
    return 5 * each


@pytest.mark.parametrize("stretch", ["40MB", "256MB"])
def test_transactions_that_span_stretches_arrive_once_in_commit_order(
    plugin, stretch, walpost, db, kafka, topic
):
    walpost.configure(relay={"catch_up": stretch}).run("init")
    with db.connect(autocommit=False) as long, db.connect(autocommit=False) as undone:
        long.execute(INSERT, [topic, "k", "T", "1000"])
        undone.execute(INSERT, [topic, "k", "T", "-1"])
        fall_behind(db, topic)
        long.execute(INSERT, [topic, "k", "T", "1001"])
        undone.rollback()

    relay = walpost.start("relay")
    kafka.wait_for_count(topic, 1002)
    insert_event(db, topic, "1002")
    kafka.wait_for_count(topic, 1003)
    wait_until(lambda: not db.column(COPIES), "the copies of the slot to go")
    relay.stop()

    assert "catching up on" in relay.log and "is quicker" not in relay.log
    assert numbers(kafka.scan(topic)) == list(range(1003))
    assert pending_count(db) == 0


def test_records_equal_those_of_the_stream(plugin, walpost, make_walpost, db, kafka, topic):
    streaming = make_walpost(db, kafka, relay={"slot": f"{db.slot}_2", "catch_up": "0"})
    for each in walpost, streaming:
        each.configure(relay={"after_publish": "keep"}).run("init")
    insert_event(db, topic, "🙂\t\\ \x01")
    total = fall_behind(db, topic, each=20) + 1

    assert "catching up on" in walpost.run("relay", "--until", "now").log
    assert "catching up on" not in streaming.run("relay", "--until", "now").log

    seen = [(r.key, r.value, r.header_list, r.timestamp_ms) for r in kafka.scan(topic)]
    assert seen[:total] == seen[total:]


def test_until_ends_the_catch_up_there(plugin, walpost, db, kafka, topic):
    walpost.run("init")
    total = fall_behind(db, topic)
    end = db.current_lsn()
    insert_event(db, topic, "-1")

    assert "catching up on" in walpost.run("relay", "--until", end).log

    assert numbers(kafka.scan(topic)) == list(range(total))


@pytest.mark.parametrize("mishap", ["copies ended", "sigterm", "kill"])
def test_an_interrupted_catch_up_goes_on_where_it_was(plugin, mishap, walpost, db, kafka, topic):
    # With short stretches, some are still to be asked for when the mishap comes.
    walpost.configure(relay={"buffer": "1MB", "catch_up": "32MB", "stop_timeout": "120s"})
    walpost.run("init")
    total = fall_behind(db, topic, each=2000)
    # The row lock holds up marking, so the relay's buffer fills in the middle of the catch-up.
    with db.connect(autocommit=False) as application:
        application.execute("SELECT FROM outbox WHERE payload = '3000' FOR UPDATE")
        relay = walpost.start("relay")
        kafka.wait_for_count(topic, 3001)
        wait_until(lambda: len(db.column(COPIES)) == 2, "both copies of the slot")
        if mishap == "copies ended":
            db.sql(f"SELECT pg_terminate_backend(active_pid, 60000) FROM ({COPIES}) copies")
        elif mishap == "sigterm":
            relay.popen.terminate()
        else:
            relay.kill()
    if mishap == "copies ended":
        relay.wait_for_log("could not catch up .* so the stream goes on")
        kafka.wait_for_count(topic, total)
        relay.popen.terminate()
    relay.wait(expect=None if mishap == "kill" else 0)
    wait_until(lambda: not db.column(COPIES), "the copies of the slot to go")

    walpost.run("relay", "--until", "now")

    seen = numbers(kafka.scan(topic))
    assert (list(dict.fromkeys(seen)) if mishap == "kill" else seen) == list(range(total))
    assert pending_count(db) == 0


@pytest.mark.parametrize("spare_slots", [1, 2])
def test_one_slot_is_left_for_others(spare_slots, make_postgres, make_walpost, kafka, topic):
    db = make_postgres({"max_replication_slots": 2 + spare_slots}).create_database()
    walpost = make_walpost(db, kafka)
    walpost.run("init")
    total = fall_behind(db, topic)

    log = walpost.run("relay", "--until", "now").log

    assert ("catching up on" in log) == (spare_slots > 1)
    assert "could not" not in log and "is quicker" not in log
    assert numbers(kafka.scan(topic)) == list(range(total))


def test_answers_that_the_limit_on_messages_cuts_short_lose_nothing(walpost, db, kafka, topic):
    # After so small a sample, an answer may hold 800 messages.
    walpost.configure(relay={"catch_up": "16MB"}).run("init")
    insert_numbered(db, topic, 1)
    burn_wal(db, 1)
    for first in range(1, 3001, 100):
        insert_numbered(db, topic, 100, first=first)
    burn_wal(db, 20)

    log = walpost.run("relay", "--until", "now").log

    assert "catching up on" in log and "could not" not in log
    assert numbers(kafka.scan(topic)) == list(range(3001))


@pytest.fixture
def keeping(plugin, make_postgres, make_walpost, kafka):
    """(walpost, db) that marks no rows, on a server with no other test's WAL."""
    db = make_postgres().create_database()
    walpost = make_walpost(db, kafka, log={"level": "debug"})
    walpost.configure(relay={"after_publish": "keep", "catch_up": "64MB"}).run("init")
    return walpost, db


def test_stretches_that_are_decoded_at_once_meet_exactly(keeping, kafka, topic):
    walpost, db = keeping
    with db.connect(autocommit=False) as long:
        long.execute(INSERT, [topic, "k", "T", "40000"])
        db.sql(f"""DO $$ BEGIN FOR n IN 0..39999 LOOP
                       SET LOCAL synchronous_commit = off;
                       INSERT INTO outbox (destination, aggregateid, type, payload)
                       VALUES ('{topic}', 'k', 'T', rpad(n::text, 400));
                       COMMIT;
                   END LOOP; END $$""")
    burn_wal(db, 20)

    log = walpost.run("relay", "--until", "now").log

    assert "two stretches at once" in log and "cut short" not in log and "could not" not in log
    assert numbers(kafka.scan(topic)) == list(range(40001))


@pytest.mark.parametrize("plugin", ["pgoutput"])  # wal2json would send the filler
def test_stretch_after_one_that_was_cut_short_is_not_used(keeping, kafka, topic):
    walpost, db = keeping
    # These make the relay expect fewer messages in the next stretch than it has.
    insert_numbered(db, topic, 3000, width=3000)
    db.sql("SELECT pg_logical_emit_message(false, 'filler', repeat('x', 7 << 20))")
    for first in range(3000, 33000, 1000):
        insert_numbered(db, topic, 1000, first=first)
    burn_wal(db, 30)

    log = walpost.run("relay", "--until", "now").log

    assert "two stretches at once" in log and "cut short" in log and "could not" not in log
    assert numbers(kafka.scan(topic)) == list(range(33000))


@pytest.mark.parametrize("small_events", [0, 2000])
def test_large_events_are_left_to_the_stream(small_events, walpost, db, kafka, topic):
    walpost.configure(relay={"catch_up": "64MB"}).run("init")
    db.sql("ALTER TABLE outbox ALTER payload SET STORAGE EXTERNAL")
    insert_numbered(db, topic, small_events)
    db.sql("SELECT pg_switch_wal()" if small_events else "SELECT")
    for part in range(10):
        insert_numbered(db, topic, 16, first=small_events + 16 * part, width=100_000)
    burn_wal(db, 150 if small_events else 20)

    log = walpost.run("relay", "--until", "now").log

    assert "the events are large" in log
    assert numbers(kafka.scan(topic)) == list(range(small_events + 160))


@pytest.mark.parametrize("is_still_open", [True, False])
def test_the_wal_behind_a_long_transaction_is_not_read_again_and_again(
    is_still_open, make_postgres, make_walpost, kafka, topic
):
    db = make_postgres().create_database()
    walpost = make_walpost(db, kafka, relay={"catch_up": "8MB"})
    walpost.run("init")
    with db.connect(autocommit=False) as long:
        long.execute(INSERT, [topic, "k", "T", "-1"])
        total = fall_behind(db, topic) + fall_behind(db, topic, first=1000)
        if not is_still_open:
            long.rollback()

        log = walpost.run("relay", "--until", "now").log

    assert log.count("catching up on") == log.count("too much WAL again") == (not is_still_open)
    assert numbers(kafka.scan(topic)) == list(range(total))
