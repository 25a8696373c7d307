"""The main promise: concurrent writers, a relay that keeps being killed, and nothing lost."""

import shutil
import subprocess
from contextlib import closing

import pytest

from support.events import pending_count
from support.kafka import Kafka, KafkaClient
from support.net import HOST, Proxy, free_port
from support.paths import ROOT
from support.slots import wait_for_status_reports
from support.walpost import BINARY
from support.workload import TABLE, Workload

# An edit of the source by which all that was read is confirmed, acknowledged or not.
MUTATION = ("replication/window.c", "end == window->pushed ? window->head", "true ? window->head")


@pytest.fixture(scope="module")
def proxied_kafka():
    """A client of a private broker, and a proxy that is the relay's only way to that broker."""
    broker = Kafka()
    hidden_port = free_port()
    with closing(broker), Proxy(hidden_port) as proxy:
        broker.properties["listeners"] += f",PROXIED://{HOST}:{hidden_port}"
        broker.properties |= {
            "advertised.listeners": f"PLAINTEXT://{broker.address},PROXIED://{proxy.address}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT"
            ),
        }
        yield KafkaClient(broker.start().address), proxy


def write_while_killing_the_relay(make_walpost, db, kafka, proxy, binary):
    topic = kafka.create_topic(partitions=6)
    db.sql(TABLE)
    walpost = make_walpost(db, proxy, binary=binary, outbox={"headers": "raw"})
    walpost.run("init")

    def start_and_publish(count):
        target = kafka.count(topic) + count
        relay = walpost.start("relay")
        kafka.wait_for_count(topic, target)
        return relay

    with Workload(db, topic) as workload:
        bulk = workload.bulk
        start_and_publish(100).kill()

        # What is sent from here on dies with the relay, which gets every chance to confirm it.
        relay = start_and_publish(100)
        proxy.blackhole()
        bulk.commit([bulk.event("🙂\x01" + "x" * 900_000), bulk.event(raw=bytes(range(256)))])
        wait_for_status_reports(db, 3)
        relay.kill()
        proxy.cut()
        proxy.restore()

        bulk.commit([bulk.event() for _ in range(200_000)])
        for _ in range(3):
            start_and_publish(20_000).kill()

    walpost.run("relay", "--until", "now")
    workload.audit(kafka.scan(topic))
    assert pending_count(db) == 0


def test_kills_under_load_lose_change_and_reorder_nothing(plugin, make_walpost, db, proxied_kafka):
    write_while_killing_the_relay(make_walpost, db, *proxied_kafka, BINARY)


@pytest.mark.slow
def test_a_relay_that_confirms_before_the_ack_is_caught(make_walpost, db, proxied_kafka, tmp_path):
    copy = tmp_path / "mutant"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", "build"))
    name, old, new = MUTATION
    source = (copy / name).read_text()
    assert source.count(old) == 1, "the mutation no longer fits the source"
    (copy / name).write_text(source.replace(old, new))
    subprocess.run(["cmake", "--preset", "dev"], cwd=copy, check=True)
    subprocess.run(["cmake", "--build", "build/dev", "--target", "walpost"], cwd=copy, check=True)

    with pytest.raises(AssertionError, match="committed events were lost"):
        write_while_killing_the_relay(make_walpost, db, *proxied_kafka, copy / "build/dev/walpost")
