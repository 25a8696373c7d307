"""A second relay waits, and takes over."""

import psycopg
import pytest

from support.events import insert_event, numbers, pending_count
from support.net import Proxy
from support.wait import wait_until

# Makes the relay's marking wait for as long as someone holds the advisory lock.
GATE = """
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
    CREATE TRIGGER gate BEFORE UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION gate()
"""
NOTE_RETREATS = """
    CREATE TABLE retreats (lsn pg_lsn);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO public.retreats VALUES (NEW.done_lsn); RETURN NEW; END';
    CREATE TRIGGER note AFTER UPDATE ON walpost.relay FOR EACH ROW
        WHEN (NEW.done_lsn < OLD.done_lsn) EXECUTE FUNCTION note()
"""


def start_pair(active, standby):
    first = active.start("relay")
    first.wait_for_log("streaming")
    second = standby.start("relay")
    second.wait_for_log("standby")
    return first, second


def wait_until_marked(db):
    wait_until(lambda: pending_count(db) == 0, "the rows to be marked")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_standby_takes_over_when_the_relay_ends(end, walpost, db, kafka, topic):
    walpost.run("init")
    first, second = start_pair(walpost, walpost)
    insert_event(db, topic, "0")
    wait_until_marked(db)
    assert "streaming" not in second.log

    getattr(first, end)()
    insert_event(db, topic, "1")

    assert numbers(kafka.read(topic, at_least=2)) == [0, 1]
    second.stop()


def test_frozen_relay_is_replaced_and_wakes_up_as_the_standby(walpost, db, kafka, topic):
    walpost.run("init")
    db.sql(GATE)
    db.sql(NOTE_RETREATS)
    first, second = start_pair(walpost, walpost)
    with db.connect() as application:
        application.execute("SELECT pg_advisory_lock(1)")
        insert_event(db, topic, "0")
        kafka.wait_for_count(topic, 1)
        first.freeze()  # with event 0 sent and still to be recorded
    insert_event(db, topic, "1")
    wait_until_marked(db)

    first.thaw()
    first.wait_for_log("standby")

    assert db.value("SELECT count(*) FROM retreats") == 0
    second.stop()
    insert_event(db, topic, "2")
    wait_until_marked(db)
    assert list(dict.fromkeys(numbers(kafka.read(topic)))) == [0, 1, 2]


def test_record_refuses_a_relay_that_was_replaced(walpost, db, begin):
    begin(walpost, db)
    old_epoch = db.value("SELECT epoch FROM walpost.relay")
    walpost.run("relay", "--until", "now")

    with pytest.raises(psycopg.errors.ObjectInUse, match="another relay has taken slot"):
        db.sql("SELECT walpost.advance(%s, %s, '0/1', '0/1', 0, now())", [db.slot, old_epoch])


def test_standby_takes_over_from_a_host_that_is_lost(walpost, make_walpost, db, kafka, topic):
    walpost.run("init")
    with Proxy(db.server.port) as network:
        remote = make_walpost(db, kafka, postgres={"url": db.url_for(port=network.port)})
        start_pair(remote, walpost)

        network.blackhole()
        insert_event(db, topic, "0")

        wait_until_marked(db)
    assert numbers(kafka.read(topic)) == [0]


def test_session_that_the_last_relay_left_in_a_transaction_is_ended(
    walpost, db, kafka, topic, begin, cleanup
):
    begin(walpost, db)
    leftover = psycopg.connect(db.url, application_name="walpost")
    cleanup.callback(leftover.close)
    leftover.execute("SELECT walpost.guard(slot, epoch) FROM walpost.relay")
    insert_event(db, topic, "1")

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0, 1]
    with pytest.raises(psycopg.OperationalError):
        leftover.execute("SELECT")


def test_until_now_beside_a_relay_waits_for_that_one(walpost, db, kafka, topic):
    walpost.run("init")
    walpost.start("relay").wait_for_log("streaming")
    insert_event(db, topic, "0")

    assert "streaming" not in walpost.run("relay", "--until", "now").log

    assert numbers(kafka.read(topic)) == [0]
