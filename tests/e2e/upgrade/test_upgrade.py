"""What the released walpost stored opens whole, and `init` upgrades beside it while it runs."""

import pytest

from support.events import OUTBOX_TABLE, insert_event, insert_numbered, pending_count
from support.inbox import dead_letters, define_handler, produce, seen, wait_for_seen
from support.released import released_binary
from support.wait import wait_until

FAIL_WHILE_BROKEN = """
    IF EXISTS (SELECT FROM broken WHERE payload = event.payload) THEN RAISE 'broken'; END IF;"""
ROWS = """SELECT idempotent_token, type, payload, key, is_processed, attempts, retry_at, dead_at,
                 last_error FROM inbox ORDER BY sequence"""


@pytest.fixture
def old_and_new(plugin, make_walpost, db, kafka, topic):
    """Both versions with one configuration. The released one has been set up, with 3 older rows."""
    sections = {
        "outbox": {"allow_types": "Created, Counted"},
        "inbox": {"topics": topic, "group": topic, "retry_delay": "1h", "poll_interval": "100ms"},
        "handler all": {"function": "on_event"},
    }
    old = make_walpost(db, kafka, binary=released_binary(), **sections)
    db.sql(OUTBOX_TABLE)
    insert_numbered(db, topic, 3, keys=1)
    old.run("init")
    db.sql("CREATE TABLE broken AS SELECT unnest(ARRAY['dead', 'retrying']) AS payload")
    define_handler(db, FAIL_WHILE_BROKEN)
    return old, make_walpost(db, kafka, **sections)


def pass_on(walpost, *flags):
    walpost.run("relay", "--until", "now")
    walpost.run("inbox", "--until", "idle", *flags)


def test_pending_retrying_and_dead_events_on_both_sides_go_on(old_and_new, db, kafka, topic):
    old, new = old_and_new
    insert_event(db, topic, "parked", type="Refused")
    insert_event(db, topic, "dead", key="d")
    pass_on(old, "--set", "inbox.max_attempts=1")
    insert_event(db, topic, "retrying", key="r")
    insert_event(db, topic, "behind the retry", key="r")
    produce(kafka, topic, [{"value": b"\0", "headers": {"id": "unstorable", "type": "T"}}])
    pass_on(old)
    insert_event(db, topic, "stored")
    pass_on(old, "--only", "consume")
    insert_event(db, topic, "in the slot")
    rows, letters = db.sql(ROWS), dead_letters(old)
    assert len(letters) == 3 and seen(db) == ["0", "1", "2"]

    assert "walpost init" in new.run("relay", expect=3).log
    new.run("init")

    assert db.sql(ROWS) == rows
    for before, after in zip(letters, dead_letters(new), strict=True):
        assert before.items() <= after.items()
    pass_on(new)
    assert seen(db)[3:] == ["stored", "in the slot"]

    db.sql("DELETE FROM broken; UPDATE inbox SET retry_at = now() WHERE retry_at IS NOT NULL")
    new.configure(outbox={"allow_types": "*"})
    new.run("dead", "retry", "--all", expect=1)  # the record with a NUL can still not be stored
    pass_on(new)
    assert seen(db, "r") == ["retrying", "behind the retry"]
    assert sorted(seen(db)[5:]) == ["behind the retry", "dead", "parked", "retrying"]
    assert (len(dead_letters(new)), pending_count(db)) == (1, 0)

    # The tokens are the same, so the new inbox knows the events that the old one handled.
    handled = seen(db)
    new.run("replay", "--since", "1h")
    pass_on(new)
    assert (seen(db), len(dead_letters(new))) == (handled, 1)
    new.run("verify")


def test_a_backfill_that_the_released_version_listed_is_published(old_and_new, db):
    _, new = old_and_new

    new.run("init")
    pass_on(new)

    assert seen(db) == ["0", "1", "2"]


def test_released_processes_work_on_through_init_and_hand_over(old_and_new, db, topic):
    old, new = old_and_new
    running = [old.start("relay"), old.start("inbox")]
    wait_for_seen(db, 3)

    new.run("init")

    insert_event(db, topic, "parked", type="Refused")
    insert_event(db, topic, "retrying", key="r")
    insert_numbered(db, topic, 3, first=3, keys=1)
    wait_for_seen(db, 6)
    wait_until(lambda: len(dead_letters(new)) == 1, "the parked event")
    wait_until(lambda: db.value("SELECT count(retry_at) FROM inbox"), "the failed attempt")
    # A released process that is restarted before the rollout reaches it starts as before.
    running.pop(0).stop()
    running.append(old.start("relay"))
    running[-1].wait_for_log("streaming")

    successors = [new.start("relay"), new.start("inbox")]
    successors[0].wait_for_log("standby")
    insert_numbered(db, topic, 3, first=6, keys=1)
    for process in running:
        process.stop()
    insert_numbered(db, topic, 3, first=9, keys=1)
    wait_for_seen(db, 12)
    for process in successors:
        process.stop()

    assert seen(db) == [str(number) for number in range(12)]
    assert dead_letters(old)[0]["id"] == dead_letters(new)[0]["id"]
