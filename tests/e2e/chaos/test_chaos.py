"""Every fault at once, in a seeded order, while writers run. TEST_SEED picks another order."""

import os
import time

import pytest

from support.brokers import proxied_broker
from support.chaos import SHARES, Chaos, wait_for_records
from support.events import pending_count
from support.kafka import KafkaClient
from support.librdkafka import with_newest_librdkafka
from support.net import Proxy
from support.oracle import HARMLESS, Traffic
from support.walpost import BINARY, RELEASE_BINARY

SEED = int(os.environ.get("TEST_SEED") or 1)


@pytest.fixture
def run_chaos(plugin, make_postgres, make_walpost, cleanup):
    def run(faults, burst, binary):
        seed = f"{SEED} {plugin}"
        broker, kafka_proxy = cleanup.enter_context(proxied_broker())
        kafka = KafkaClient(broker.address, {"reconnect.backoff.max.ms": 500})
        topic = kafka.create_topic(partitions=6)
        db = make_postgres().create_database()
        db_proxy = cleanup.enter_context(Proxy(db.server.port))
        traffic = Traffic(db, topic, seed)
        url = db.url_for(port=db_proxy.port)
        walpost = make_walpost(db, kafka_proxy, binary=binary, postgres={"url": url})
        walpost.run("init")

        chaos = Chaos(walpost, traffic, db_proxy, broker, kafka_proxy, seed)
        with traffic:
            for number, name in enumerate(chaos.plan(faults)):
                # If faults outran the relay, most events would flow in the calm after them.
                chaos.wait_for_bursts(burst, number - 2)
                before = wait_for_records(kafka, topic, check=chaos.check)
                traffic.burst(burst, oversized=number % 10 == 5)
                # Most faults hit a relay that is publishing; the rest, one that is recovering.
                if chaos.random.random() < 0.8:
                    more = chaos.random.randrange(1, burst)
                    wait_for_records(kafka, topic, before + more, chaos.check)
                print(time.strftime("%T"), plugin, number, name, flush=True)
                chaos.inject(name)
        walpost.run("relay", "--until", "now")
        chaos.relay.stop()

        verdict = traffic.verdict(kafka)
        print(f"seed {SEED}, {plugin}: {chaos.done.total()} faults {dict(chaos.done)}\n{verdict}")
        print(f"{chaos.catch_ups()} rounds of catching up")
        assert verdict.harm == HARMLESS
        assert verdict.committed >= faults * burst
        assert pending_count(db) == verdict.parked > 0
        assert db.value("SELECT count(*) FROM walpost.parked") == verdict.parked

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
