"""The core cases on the oldest and the newest PostgreSQL that walpost supports."""

import pytest

from support.conda import conda_prefix
from support.events import insert_event, insert_numbered, numbers, pending_count
from support.slots import burn_wal, slot_value, wait_until_released
from support.wait import wait_until
from support.workload import TIMED_TABLE, Workload


@pytest.fixture(params=[pytest.param(13, marks=pytest.mark.slow), 18])
def version(request):
    return request.param


@pytest.fixture
def db(version, make_postgres):
    return make_postgres(bin_dir=conda_prefix(f"postgresql={version}") / "bin").create_database()


def test_backfill_kills_and_a_restart_lose_nothing(version, walpost, db, kafka):
    topic = kafka.create_topic(partitions=3)
    db.sql(TIMED_TABLE)
    with Workload(db, topic) as workload:
        wait_until(lambda: pending_count(db) > 50, "rows that are older than the slot")
        assert "using pgoutput" in walpost.configure(outbox={"headers": "raw"}).run("init").stdout
        for _ in range(3):
            workload.bulk.commit([workload.bulk.event() for _ in range(5000)])
            target = kafka.count(topic) + 1000
            relay = walpost.start("relay")
            kafka.wait_for_count(topic, target)
            relay.kill()
    db.server.restart("immediate")

    walpost.run("relay", "--until", "now")

    workload.audit(kafka.scan(topic))
    assert pending_count(db) == 0
    assert version < 17 or slot_value(db, "failover")


def test_catching_up_replay_and_release_of_wal(walpost, db, kafka, topic):
    walpost.run("init")
    start = db.current_lsn()
    for part in range(2):
        insert_numbered(db, topic, 100, first=100 * part)
        burn_wal(db, 20)

    log = walpost.run("relay", "--until", "now").log
    walpost.run("replay", "--from", start)

    assert "catching up" in log and "could not" not in log
    assert numbers(kafka.read(topic)) == 2 * list(range(200))
    walpost.configure(replay={"window": "1s"}).start("relay")
    wait_until_released(db, db.current_lsn())


def test_fast_shutdown_finishes_while_kafka_is_down(make_walpost, db, topic):
    offline = make_walpost(db)
    offline.run("init")
    insert_event(db, topic)
    relay = offline.start("relay")
    relay.wait_for_log("streaming")

    db.server.restart("fast")

    relay.wait_for_log("streaming", count=2)
    assert pending_count(db) == 1


def test_missing_publication_is_a_gap_though_the_server_may_only_warn(
    walpost, db, kafka, topic, begin
):
    begin(walpost, db)
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    db.sql(f"ALTER PUBLICATION {db.slot} RENAME TO aside")
    insert_event(db, topic, "1")
    db.sql(f"ALTER PUBLICATION aside RENAME TO {db.slot}")

    assert "may have been missed" in relay.wait(expect=3).log
    walpost.run("recover")

    assert numbers(kafka.read(topic)) == [0, 1]


def test_invalidated_slot_is_a_gap(version, walpost, db, kafka, topic, begin):
    begin(walpost, db)
    insert_event(db, topic, "1")
    limit, tight, off = {
        13: ("max_slot_wal_keep_size", "1MB", "-1"),
        18: ("idle_replication_slot_timeout", "1s", "0"),
    }[version]
    db.server.apply(limit, tight)
    burn_wal(db, 20)

    def invalidated():
        db.sql("CHECKPOINT")
        return slot_value(db, "wal_status") == "lost"

    wait_until(invalidated, "the slot to be invalidated", interval=0.5)
    db.server.apply(limit, off)

    assert "has invalidated slot" in walpost.run("relay", expect=3).log
    walpost.run("recover")

    assert numbers(kafka.read(topic)) == [0, 1]


def test_status_doctor_verify_and_drop(walpost, db, begin):
    begin(walpost, db)

    for command in ("status", "doctor", "verify", "cleanup", "drop"):
        walpost.run(command)

    assert db.slots() == []
