"""A real primary and standby, and a promotion."""

from contextlib import closing

import pytest

from support.conda import conda_prefix
from support.events import insert_event, numbers, pending_count
from support.net import HOST
from support.postgres import Database, Postgres, lsn_value
from support.slots import burn_wal, slot_value, wait_for_status_reports
from support.wait import wait_until
from support.workload import TABLE, Workload


@pytest.fixture
def make_pair(make_postgres, make_walpost, kafka, cleanup):
    """Returns one database on a primary and on its standby, and a Walpost that knows both."""

    def make(bin_dir=None, standby_settings=None):
        primary = make_postgres(bin_dir=bin_dir)
        old = primary.create_database()
        old.sql("SELECT pg_create_physical_replication_slot('standby', true)")
        settings = {"primary_slot_name": "standby", **(standby_settings or {})}
        standby = cleanup.enter_context(closing(Postgres(settings, bin_dir, primary))).start()
        # The standby comes first, so the relay has to look for the primary.
        url = f"postgresql://postgres@{HOST}:{standby.port},{HOST}:{primary.port}/{old.name}"
        return old, Database(standby, old.name), make_walpost(old, kafka, postgres={"url": url})

    return make


@pytest.fixture
def failover_pair(make_pair):
    settings = {"sync_replication_slots": "on", "hot_standby_feedback": "on"}
    old, new, walpost = make_pair(conda_prefix("postgresql=18") / "bin", settings)
    old.server.apply("synchronized_standby_slots", "standby")
    return old, new, walpost


def wait_until_replicated(old, new):
    lsn = lsn_value(old.current_lsn())
    replayed = "SELECT pg_last_wal_replay_lsn()::text"
    wait_until(lambda: lsn_value(new.server.admin.value(replayed)) >= lsn, "the standby")


def start_and_sync(walpost, old, new):
    """Returns a running relay whose slot is ready on the standby, which takes a slot that moves."""
    walpost.run("init")
    relay = walpost.start("relay")

    def synced():
        old.sql("SELECT pg_log_standby_snapshot()")
        return slot_value(new, "synced AND NOT temporary AND invalidation_reason IS NULL")

    wait_until_replicated(old, new)
    wait_until(synced, "the slot to reach the standby", interval=0.5)
    return relay


@pytest.mark.parametrize("on_gap", ["stop", "recover"])
def test_promotion_without_a_failover_slot_is_a_detected_gap(on_gap, make_pair, kafka, topic):
    old, new, walpost = make_pair()
    walpost.configure(relay={"on_gap": on_gap}).run("init")
    relay = walpost.start("relay")
    insert_event(old, topic, "0")
    wait_until(lambda: pending_count(old) == 0, "the row to be marked")
    relay.freeze()
    insert_event(old, topic, "1")
    wait_until_replicated(old, new)
    old.server.crash()
    new.server.promote()
    insert_event(new, topic, "2")

    relay.thaw()

    relay.wait_for_log("the database was promoted or restored")
    if on_gap == "stop":
        relay.wait(expect=3)
        walpost.run("recover")
    wait_until(lambda: pending_count(new) == 0, "the rows to be marked")
    assert list(dict.fromkeys(numbers(kafka.read(topic)))) == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_failover_slot_follows_a_promotion_with_nothing_lost(mode, failover_pair, kafka):
    old, new, walpost = failover_pair
    topic = kafka.create_topic(partitions=3)
    old.sql(TABLE)
    # With the rows gone, only the slot can deliver what the relay had not yet published.
    walpost.configure(outbox={"headers": "raw"}, relay={"after_publish": "delete"})
    relay = start_and_sync(walpost, old, new)
    with Workload(old, topic) as workload:
        kafka.wait_for_count(topic, 300)
        relay.freeze()
        workload.bulk.commit([workload.bulk.event() for _ in range(5000)])
    old.sql("DELETE FROM outbox")
    wait_until_replicated(old, new)
    old.server.stop(mode)
    new.server.promote()

    relay.thaw()

    relay.wait_for_log("has followed a promotion")
    start = new.current_lsn()
    after = insert_event(new, kafka.create_topic())
    walpost.run("relay", "--until", "now")
    workload.audit(kafka.scan(topic))
    assert new.slots() == [new.slot, f"{new.slot}_replay"]
    assert after in walpost.run("replay", "--dry-run", "--from", start).stdout
    relay.stop()


@pytest.mark.slow
def test_standby_that_has_the_slot_but_not_its_record_is_a_gap(failover_pair):
    old, new, walpost = failover_pair
    start_and_sync(walpost, old, new).stop()
    old.server.crash()
    new.server.promote()
    # As if the relay's last commit had not reached the standby.
    new.sql("UPDATE walpost.relay SET done_lsn = confirmed_flush_lsn - 1 FROM pg_replication_slots")

    assert "promoted before it had the relay's record" in walpost.run("relay", expect=3).log


@pytest.mark.slow
def test_until_now_ends_on_a_promoted_server_with_less_wal(failover_pair):
    old, new, walpost = failover_pair
    start_and_sync(walpost, old, new).stop()
    new.server.stop()
    burn_wal(old, 40)
    relay = walpost.start("relay", "--until", "now")
    relay.wait_for_log("streaming")

    old.server.crash()
    new.server.start()
    new.server.promote()

    relay.wait()


@pytest.mark.slow
def test_kafka_never_has_a_commit_that_the_standby_lacks(failover_pair, kafka, topic):
    old, new, walpost = failover_pair
    relay = start_and_sync(walpost, old, new)
    new.server.stop()

    insert_event(old, topic, "lost with the primary")
    burn_wal(old, 40)  # enough to tempt the relay into catching up past the stream
    relay.kill()
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    wait_for_status_reports(old, 3)
    old.server.crash()
    new.server.start()
    new.server.promote()
    insert_event(new, topic, "0")

    assert [record.value for record in kafka.read(topic, at_least=1)] == [b"0"]
