"""Every fault at once, in a seeded order, while writers run. TEST_SEED picks another order."""

import itertools

import pytest

from support.chaos import SHARES
from support.librdkafka import with_newest_librdkafka
from support.oracle import WAYS, Traffic
from support.wait import wait_until
from support.walpost import BINARY, RELEASE_BINARY

PLUGINS = ("wal2json", "pgoutput")
DELIVERIES = ("at_least_once", "exactly_once")
# With test_estate.py, which has marked tables at least once, each way to write an event meets both
# plugins and both deliveries. The other combinations are slow.
USUAL = {
    ("append", "pgoutput", "at_least_once"),
    ("append", "wal2json", "exactly_once"),
    ("messages", "wal2json", "at_least_once"),
    ("table_and_messages", "pgoutput", "exactly_once"),
}
FEW_FAULTS = len(SHARES) + 2
EAGER_CLEANUP = {"cron": "*/2 * * * * *", "outbox_retention": "0s"}
# Transactions that commit after the relay's position, but have no pending row.
PUBLISHED_TOO_SOON = """
    SELECT token FROM commits, walpost.relay
    WHERE lsn > done_lsn AND xid NOT IN (SELECT DISTINCT xid FROM outbox_pending)"""

# Partitions that have rows, but no parked one.
NEEDLESSLY_KEPT = """
    SELECT tableoid::regclass FROM outbox
    EXCEPT SELECT tableoid FROM outbox WHERE id IN (SELECT id FROM outbox_pending)"""


@pytest.fixture
def run_chaos(plugin, servers, make_walpost):
    def run(way, delivery, faults=FEW_FAULTS, burst=2000, binary=BINARY):
        db = servers.postgres.create_database()
        traffic = Traffic(db, servers.kafka.create_topic(partitions=6), servers.seed, way=way)
        walpost = make_walpost(binary=binary, outbox=traffic.outbox, relay={"delivery": delivery})
        if traffic.layout == "append":
            walpost.configure(cleanup=EAGER_CLEANUP)
        walpost.configure(servers.addresses(db)).run("init")

        def check_record():
            assert way != "append" or db.column(PUBLISHED_TOO_SOON) == []

        chaos = servers.chaos(lambda: walpost.start("relay"), traffic)
        with traffic:
            chaos.run(faults, burst, servers.kafka, check_record)
        walpost.run("relay", "--until", "now")
        chaos.relay.stop()
        if traffic.layout == "append":
            # A relay that was killed may have left a transaction for the next snapshot to record.
            relay = walpost.start("relay", "--set", "cleanup.cron=off")
            relay.wait_for_log("streaming")
            wait_until(lambda: traffic.pending_ids() == traffic.parked_row_ids(), "a snapshot")
            relay.stop()
            walpost.run("cleanup")
            assert db.column(NEEDLESSLY_KEPT) == []

        print(f"{chaos.done.total()} faults {dict(chaos.done)}")
        print(f"{chaos.catch_ups()} rounds of catching up")
        verdict = servers.audit(traffic)
        assert verdict.committed >= faults * burst
        assert verdict.parked > 0
        assert delivery == "at_least_once" or verdict.repeated == 0

    return run


@pytest.mark.parametrize(
    ("way", "plugin", "delivery"),
    [
        pytest.param(*each, marks=() if each in USUAL else pytest.mark.slow)
        for each in itertools.product(WAYS, PLUGINS, DELIVERIES)
    ],
)
@pytest.mark.timeout(1800)
def test_each_fault_loses_invents_and_reorders_nothing(run_chaos, way, delivery):
    run_chaos(way, delivery)


@pytest.mark.slow
def test_each_fault_on_the_newest_librdkafka(run_chaos, tmp_path):
    run_chaos("table", "at_least_once", binary=with_newest_librdkafka(BINARY, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["table", "append", "messages"])
@pytest.mark.parametrize(("delivery", "burst"), [("at_least_once", 10_000), ("exactly_once", 2000)])
@pytest.mark.timeout(3600)
def test_hundreds_of_faults_over_millions_of_events(run_chaos, way, delivery, burst):
    run_chaos(way, delivery, faults=250, burst=burst, binary=RELEASE_BINARY)
