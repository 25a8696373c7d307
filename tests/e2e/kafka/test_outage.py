"""However a broker is out of reach, and for however long, no event is to blame."""

import time

import pytest

from support.brokers import proxied_broker
from support.events import insert_numbered, numbers, pending_count
from support.kafka import KafkaClient
from support.letters import parked_ids
from support.net import Proxy
from support.wait import wait_until


@pytest.fixture(scope="module")
def way_in():
    with proxied_broker() as (broker, proxy):
        yield KafkaClient(broker.address), proxy


@pytest.mark.parametrize("fault", [Proxy.cut, Proxy.blackhole])
def test_outage_far_beyond_topic_wait_parks_nothing(way_in, db, make_walpost, fault):
    kafka, proxy = way_in
    known, unseen = kafka.create_topic(), kafka.create_topic()
    walpost = make_walpost(db, proxy, relay={"topic_wait": "0s"})
    walpost.run("init")
    relay = walpost.start("relay")
    insert_numbered(db, known, 10)
    wait_until(lambda: pending_count(db) == 0, "the first events")

    fault(proxy)
    insert_numbered(db, known, 10, first=10)
    insert_numbered(db, unseen, 10)
    relay.wait_for_log("kafka is down")
    assert (parked_ids(db), pending_count(db)) == ([], 20)
    proxy.restore()

    wait_until(lambda: pending_count(db) == 0, "the later events")
    assert numbers(kafka.read(known)) == [*range(20)]
    assert numbers(kafka.read(unseen)) == [*range(10)]
    assert "kafka is working again" in relay.stop().log


@pytest.mark.slow
def test_outage_beyond_librdkafkas_own_patience_leaves_no_gap(way_in, db, make_walpost):
    kafka, proxy = way_in
    topic = kafka.create_topic()
    walpost = make_walpost(db, proxy)
    walpost.run("init")
    relay = walpost.start("relay")
    insert_numbered(db, topic, 10)
    kafka.wait_for_count(topic, 10)

    proxy.cut()
    insert_numbered(db, topic, 10, first=10)
    time.sleep(310)  # message.timeout.ms is 300 s by default
    insert_numbered(db, topic, 10, first=20)
    proxy.restore()

    assert numbers(kafka.read(topic, at_least=30)) == [*range(30)]
    relay.stop()
    assert parked_ids(db) == []
