"""`walpost status`, with and without a running relay."""

import json
import time

import pytest

from support.events import OUTBOX_TABLE, insert_event, insert_numbered
from support.postgres import lsn_value
from support.wait import wait_until


def status(walpost, side="relay"):
    return json.loads(walpost.run("status", "--json").stdout)[side]


def test_before_init_it_names_init(walpost):
    assert "walpost init" in walpost.run("status", expect=3).log


def test_unreachable_database_exits_1(make_walpost):
    assert "could not connect" in make_walpost().run("status", expect=1).log


def test_lag_shows_with_no_relay_and_goes_with_one(db, walpost, topic, plugin):
    walpost.run("init")
    insert_numbered(db, topic, 2000, width=500)
    db.sql("UPDATE walpost.relay SET done_time = now() - interval '2 hours'")
    stopped = status(walpost)
    assert (stopped["state"], stopped["holder_pid"]) == ("not running", None)
    assert (stopped["slot"], stopped["plugin"], stopped["pending"]) == (db.slot, plugin, 2000)
    assert stopped["retained_bytes"] >= stopped["lag_bytes"] > 1_000_000
    assert stopped["lag_seconds"] >= 7200
    assert stopped["confirmed_lsn"] == db.confirmed_lsn()
    assert stopped["room_bytes"] is None
    screen = walpost.run("status").stdout
    assert screen.startswith("Relay of public.outbox: not running\n")
    assert "start `walpost relay`" in screen

    walpost.start("relay")
    wait_until(lambda: status(walpost)["pending"] == 0)
    wait_until(lambda: status(walpost)["state"] == "keeping up")
    running = status(walpost)
    holder = db.value("SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s", [db.slot])
    assert (running["holder_pid"], running["holder_address"]) == (holder, "127.0.0.1")
    assert status(walpost, "inbox") is None


def test_replay_reaches_as_far_as_status_says(db, walpost, kafka, topic):
    walpost.run("init")
    insert_event(db, topic)
    relay = walpost.start("relay")
    lsn = kafka.read(topic, 1)[0].headers["lsn"]
    wait_until(lambda: status(walpost)["replay_seconds"] is not None)
    reach = status(walpost)["replay_lsn"]
    assert lsn_value(reach) <= lsn_value(lsn)
    relay.stop()
    walpost.run("replay", "--from", reach)
    assert kafka.count(topic) == 2


def test_relay_that_cannot_publish_is_behind(db, make_walpost):
    walpost = make_walpost(db)
    walpost.run("init")
    insert_event(db, "orders")
    walpost.start("relay")
    wait_until(lambda: status(walpost)["holder_pid"])
    age = "UPDATE walpost.relay SET done_time = now() - interval '10 min'"
    wait_until(lambda: db.sql(age) or status(walpost)["state"] == "behind")


def test_room_shrinks_until_the_slot_is_lost(make_postgres, make_walpost):
    db = make_postgres({"max_slot_wal_keep_size": "32MB"}).create_database()
    walpost = make_walpost(db)
    walpost.run("init")
    room = status(walpost)["room_bytes"]
    assert 0 < room <= 48 << 20
    assert "more and the slot is lost" in walpost.run("status").stdout

    def burn_a_segment():
        db.psql("CREATE TEMP TABLE t (); SELECT pg_switch_wal(); CHECKPOINT")

    burn_a_segment()
    assert status(walpost)["room_bytes"] < room
    wait_until(lambda: burn_a_segment() or status(walpost)["state"] == "broken")
    assert "invalidated" in status(walpost)["cause"]
    assert "walpost recover" in walpost.run("status").stdout


def test_dead_letters_of_the_relay(db, walpost, topic):
    walpost.configure(outbox={"allow_types": "Good"}).run("init")
    insert_event(db, topic, type="Bad")
    walpost.run("relay", "--until", "now")
    assert status(walpost)["dead"] == 1
    assert "walpost dead list" in walpost.run("status").stdout


def test_inbox_backlog_oldest_row_and_dead_letters(db, walpost):
    walpost.configure(inbox={"table": "inbox"}).run("init")
    empty = {"backlog": 0, "oldest_seconds": None, "retrying": 0, "dead": 0}
    calm = {"state": "keeping up", "cause": None, "table": "public.inbox"}
    assert status(walpost, "inbox") == calm | empty
    db.sql(
        """INSERT INTO inbox (idempotent_token, type, payload, received_at, is_processed,
                              retry_at, dead_at)
           SELECT gen_random_uuid(), 'T', '', now() - hours * interval '1h', done, retry, dead
           FROM (VALUES (1, false, NULL, NULL), (2, false, now(), NULL),
                        (8, false, NULL, now()), (9, true, NULL, NULL)) v (hours, done, retry, dead)
        """
    )
    inbox = status(walpost, "inbox")
    assert (inbox["backlog"], inbox["retrying"], inbox["dead"]) == (2, 1, 1)
    assert (inbox["state"], inbox["oldest_seconds"] // 3600) == ("behind", 2)
    assert status(walpost, "relay") is None
    assert "last_error" in walpost.run("status").stdout


def test_locked_tables_name_the_holder_and_still_show_the_wal(db, walpost):
    walpost.configure(relay={"format": "plain"}, inbox={"table": "inbox"}).run("init")
    with db.connect(autocommit=False) as migration:
        migration.execute("LOCK outbox, inbox")
        screen = walpost.run("status").stdout
        assert screen.count(f"pg_terminate_backend({migration.info.backend_pid})") == 2
    assert "Relay of public.outbox: locked" in screen
    assert "Inbox inbox: locked" in screen
    assert "retained WAL" in screen


@pytest.mark.parametrize("indexed", [True, False])
def test_large_outbox_is_estimated_or_left_uncounted_but_never_scanned(db, walpost, indexed):
    walpost.run("init")
    if not indexed:
        db.sql("DROP INDEX outbox_created_at_idx")
    db.sql("ALTER TABLE outbox SET (autovacuum_enabled = off)")
    insert_event(db, "orders")
    db.sql("UPDATE outbox SET is_published = true; ANALYZE outbox; DELETE FROM outbox")
    insert_numbered(db, "orders", 120_000 if indexed else 10)
    assert ("pending rows  over 100000" in walpost.run("status").stdout) == indexed
    db.sql("ANALYZE outbox")
    assert status(walpost)["pending"] == (120_000 if indexed else None)
    line = "about 120000" if indexed else "not counted: no index finds them"
    assert f"pending rows  {line}" in walpost.run("status").stdout


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_ten_million_rows_in_each_table_are_not_read(make_postgres, make_walpost):
    """Half of each is pending, and neither is vacuumed. Run with -s to see the time."""
    db = make_postgres({"autovacuum": "off"}).create_database()
    walpost = make_walpost(db, relay={"backfill": "none"}, inbox={"table": "inbox"})
    walpost.run("init", "--only", "inbox")
    rows = """SELECT lpad(to_hex(n), 32, '0')::uuid, 'T', '{}', n <= 5000000 %s
              FROM generate_series(1, 10000000) AS n"""
    db.psql(
        f"""{OUTBOX_TABLE};
        INSERT INTO outbox (id, type, payload, is_published, destination) {rows % ", 'orders'"};
        INSERT INTO inbox (idempotent_token, type, payload, is_processed) {rows % ""};
        ANALYZE"""
    )
    walpost.run("init")

    started = time.monotonic()
    both = json.loads(walpost.run("status", "--json").stdout)
    print(f"status took {time.monotonic() - started:.2f} s")
    assert both["relay"]["pending"] == pytest.approx(5_000_000, rel=0.1)
    assert both["inbox"]["backlog"] == pytest.approx(5_000_000, rel=0.1)
    reads = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
               WHERE relname IN ('outbox', 'inbox')"""
    wait_until(lambda: min(db.column(reads)) > 100_000)
    assert max(db.column(reads)) < 200_000
