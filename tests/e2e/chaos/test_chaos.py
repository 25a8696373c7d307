"""Every fault at once, in a seeded order, while writers run. TEST_SEED picks another order."""

import pytest

from support.chaos import SHARES
from support.librdkafka import with_newest_librdkafka
from support.oracle import Traffic
from support.walpost import BINARY, RELEASE_BINARY


@pytest.fixture
def run_chaos(plugin, servers, make_walpost):
    def run(faults, burst, binary, **relay):
        db = servers.postgres.create_database()
        traffic = Traffic(db, servers.kafka.create_topic(partitions=6), servers.seed)
        walpost = make_walpost(binary=binary, relay=relay).configure(servers.addresses(db))
        walpost.run("init")

        chaos = servers.chaos(lambda: walpost.start("relay"), traffic)
        with traffic:
            chaos.run(faults, burst, servers.kafka)
        walpost.run("relay", "--until", "now")
        chaos.relay.stop()

        print(f"{chaos.done.total()} faults {dict(chaos.done)}")
        print(f"{chaos.catch_ups()} rounds of catching up")
        verdict = servers.audit(traffic)
        assert verdict.committed >= faults * burst
        assert verdict.parked > 0
        return verdict

    return run


def test_each_fault_loses_invents_and_reorders_nothing(run_chaos):
    run_chaos(faults=len(SHARES) + 2, burst=2000, binary=BINARY)


@pytest.mark.slow
def test_each_fault_on_the_newest_librdkafka(run_chaos, tmp_path):
    run_chaos(faults=len(SHARES) + 2, burst=2000, binary=with_newest_librdkafka(BINARY, tmp_path))


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_hundreds_of_faults_over_millions_of_events(run_chaos):
    run_chaos(faults=250, burst=10_000, binary=RELEASE_BINARY)


@pytest.mark.parametrize(
    ("faults", "burst", "binary"),
    [
        pytest.param(len(SHARES) + 2, 2000, BINARY, id="each fault"),
        pytest.param(250, 2000, RELEASE_BINARY, id="hundreds_of_faults", marks=pytest.mark.slow),
    ],
)
@pytest.mark.timeout(3600)
def test_exactly_once_repeats_nothing(run_chaos, faults, burst, binary):
    assert run_chaos(faults, burst, binary, delivery="exactly_once").repeated == 0
