"""The relay does not hurt the database, and outlasts what the database does to it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.events import insert_event, insert_numbered, numbers, pending_count
from support.postgres import lsn_value
from support.slots import (
    holder,
    recorded_lsn,
    wait_for_status_reports,
    wait_until_released,
)
from support.wait import wait_until
from support.walpost import RELEASE_BINARY


def test_idle_outbox_in_a_busy_cluster_releases_wal(plugin, walpost, db):
    walpost.configure(replay={"window": "1s"}).run("init")
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")

    # Another database's transactions reach the relay as keepalives only.
    db.server.admin.sql("CREATE TEMP TABLE busy AS SELECT generate_series(1, 10000)")

    wait_until_released(db, db.current_lsn())
    relay.stop()


def test_recording_idle_progress_does_not_feed_itself(walpost, db):
    walpost.configure(relay={"plugin": "wal2json"}).run("init")
    db.sql(
        """CREATE TABLE writes (at timestamptz DEFAULT clock_timestamp());
           CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN INSERT INTO public.writes DEFAULT VALUES; RETURN NEW; END';
           CREATE TRIGGER note AFTER UPDATE OF done_lsn ON walpost.relay EXECUTE FUNCTION note()"""
    )
    walpost.start("relay")

    wait_for_status_reports(db, 5)

    count, seconds = db.sql("SELECT count(*), extract(epoch FROM now() - min(at)) FROM writes")[0]
    assert 1 <= count <= 2 + seconds


def test_broker_outage_keeps_memory_flat_and_the_stream_alive(make_walpost, db, kafka, topic):
    offline = make_walpost(db, binary=RELEASE_BINARY, relay={"catch_up": "0"})
    offline.run("init")
    relay = offline.start("relay")
    relay.wait_for_log("streaming")
    walsender = holder(db)
    insert_event(db, topic, "0")
    first = lsn_value(db.current_lsn())
    insert_numbered(db, topic, 1500, first=1, width=100_000)

    # The stream's wal_sender_timeout is 10 s.
    answered = "SELECT reply_time > %s + interval '11s' FROM pg_stat_replication WHERE pid = %s"
    paused = db.value("SELECT now()")
    wait_until(lambda: db.value(answered, [paused, walsender]), "a late status", interval=0.5)

    assert relay.peak_rss_bytes() < 64_000_000
    assert holder(db) == walsender
    assert lsn_value(db.confirmed_lsn()) < first, "a keepalive overtook an unsent event"
    assert pending_count(db) == 1501


@pytest.mark.parametrize("command", [["relay"], ["replay", "--from"]], ids=["relay", "replay"])
def test_fast_shutdown_finishes_while_kafka_is_down(
    command, make_postgres, make_walpost, kafka, topic
):
    db = make_postgres().create_database()
    offline = make_walpost(db, relay={"buffer": "64kB"})
    offline.run("init")
    start = [db.current_lsn()] if "--from" in command else []
    insert_numbered(db, topic, 100, width=100_000)  # more than the sockets hold
    process = offline.start(*command, *start)
    if not start:
        process.wait_for_log("streaming")
    waiting = "SELECT true FROM pg_stat_activity WHERE wait_event = 'WalSenderWriteData'"
    wait_until(lambda: db.sql(waiting), "the stream to back up")

    db.server.restart("fast")

    if start:
        process.wait(expect=1)
    else:
        process.wait_for_log("streaming", count=2)
        process.kill()
    make_walpost(db, kafka).run("relay", "--until", "now")
    assert numbers(kafka.scan(topic)) == list(range(100))


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_restart_of_the_server_repeats_nothing(mode, make_postgres, make_walpost, kafka, topic):
    db = make_postgres({"synchronous_commit": "off"}).create_database()
    walpost = make_walpost(db, kafka)
    walpost.run("init")
    relay = walpost.start("relay")
    insert_event(db, topic, "0")
    wait_until(lambda: pending_count(db) == 0, "the row to be marked")
    wait_until(lambda: lsn_value(db.confirmed_lsn()) == recorded_lsn(db), "its confirmation")

    db.server.restart(mode)
    insert_event(db, topic, "1")

    assert numbers(kafka.read(topic, at_least=2)) == [0, 1]
    relay.stop()


def test_stalled_stream_is_logged_and_restarted(walpost, db, kafka, topic):
    walpost.configure(relay={"stall_timeout": "3s"}).run("init")
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    walsender = holder(db)

    os.kill(walsender, signal.SIGSTOP)
    try:
        insert_event(db, topic, "0")
        relay.wait_for_log("has stalled")
    finally:
        os.kill(walsender, signal.SIGCONT)

    assert numbers(kafka.read(topic, at_least=1)) == [0]
    assert holder(db) != walsender


def test_relay_will_not_be_a_synchronous_standby(make_postgres, make_walpost, kafka):
    db = make_postgres().create_database()
    walpost = make_walpost(db, kafka, postgres={"url": f"{db.url}?application_name=My%20relay"})
    walpost.run("init")
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")

    db.server.apply("synchronous_standby_names", "*")
    assert "commits would wait for it" in relay.wait(expect=3).log
    db.server.apply("synchronous_standby_names", 'ANY 1 (other, "my RELAY")')
    assert "commits would wait for it" in walpost.run("relay", expect=3).log


def test_commit_that_is_streamed_before_it_is_visible_is_marked_later(
    make_postgres, make_walpost, kafka, topic
):
    settings = {"synchronous_standby_names": "absent", "synchronous_commit": "local"}
    db = make_postgres(settings).create_database()
    walpost = make_walpost(db, kafka)
    walpost.run("init")
    walpost.start("relay")
    with db.connect() as application, ThreadPoolExecutor() as pool:
        application.execute("SET synchronous_commit = on")
        insert = "INSERT INTO outbox (destination, type, payload) VALUES (%s, '', '0')"
        pool.submit(application.execute, insert, [topic])
        try:
            [record] = kafka.read(topic, at_least=1)
            wait_for_status_reports(db, 2)
            assert db.value("SELECT count(*) FROM outbox") == 0
            assert lsn_value(db.confirmed_lsn()) <= lsn_value(record.headers["lsn"])
        finally:
            application.cancel()  # ends the wait for the standby; the commit stands

    wait_until(lambda: db.value("SELECT is_published FROM outbox"), "the row to be marked")


def test_open_transaction_that_outgrows_the_servers_memory_is_not_sent(
    plugin, walpost, db, kafka, topic
):
    db.sql(f"ALTER DATABASE {db.name} SET logical_decoding_work_mem = '64kB'")
    walpost.run("init")
    walpost.start("relay")
    with db.connect(autocommit=False) as application:
        application.execute(
            "INSERT INTO outbox (destination, type, payload)"
            " SELECT %s, '', -n FROM generate_series(1, 5000) n",
            [topic],
        )
        insert_event(db, topic, "0")
        kafka.wait_for_count(topic, 1)
        application.rollback()
    insert_event(db, topic, "1")

    assert numbers(kafka.read(topic, at_least=2)) == [0, 1]


def test_database_that_is_not_in_utf8_is_read_with_pgoutput(
    postgres, make_walpost, kafka, topic, cleanup
):
    db = postgres.create_database(options="ENCODING LATIN1 TEMPLATE template0")
    cleanup.callback(db.drop)
    insisting = make_walpost(db, kafka, relay={"plugin": "wal2json"})
    assert "not UTF8" in insisting.run("init", expect=3).log
    walpost = make_walpost(db, kafka)
    walpost.run("init")
    insert_event(db, topic, "Grüße")

    walpost.run("relay", "--until", "now")

    assert [record.value.decode() for record in kafka.read(topic)] == ["Grüße"]


def test_upgrade_that_takes_wal2json_away_loses_nothing(
    make_postgres, make_walpost, kafka, topic, begin
):
    db = make_postgres().create_database()
    walpost = make_walpost(db, kafka, relay={"plugin": "wal2json"})
    begin(walpost, db)
    insert_event(db, topic, "1")
    setting, without, cure = "dynamic_library_path", str(db.server.dir), "as package postgresql-"
    if db.value("SELECT current_setting('output_plugin_libraries', true)"):
        setting, without, cure = "output_plugin_libraries", "pgoutput", "= pgoutput, wal2json"
    with_it = db.value(f"SHOW {setting}")

    db.server.apply(setting, without)
    log = walpost.run("relay", expect=3).log
    db.server.apply(setting, with_it)
    walpost.run("relay", "--until", "now")

    assert "does not offer wal2json" in log and cure in log
    assert numbers(kafka.read(topic)) == [0, 1]


@pytest.mark.slow
def test_row_that_is_too_large_for_wal2json_needs_a_person(walpost, db, topic):
    walpost.configure(relay={"plugin": "wal2json", "stall_timeout": "10min"}).run("init")
    # Each of these bytes takes six in JSON.
    db.sql(
        "INSERT INTO outbox (destination, type, payload) VALUES (%s, '', repeat(chr(1), %s))",
        [topic, 180_000_000],
    )

    assert "too large for the plugin" in walpost.run("relay", expect=3, timeout=500).log
