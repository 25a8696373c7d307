"""The main cases against the PostgreSQL image of deploy/postgres, which asks for a password."""

from contextlib import closing

import pytest

from support.container import ContainerPostgres
from support.events import (
    insert_event,
    insert_numbered,
    numbers,
    pending_count,
    wait_until_confirmed,
)
from support.wait import wait_until
from support.workload import TABLE, Workload

# The first run builds the image.
pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def postgres():
    with closing(ContainerPostgres()) as server:
        yield server.wait_ready()


def test_image_creates_the_database_it_is_asked_for(postgres):
    assert "shop" in postgres.admin.column("SELECT datname FROM pg_database")


def test_events_flow_and_are_confirmed_across_a_restart(plugin, walpost, db, kafka, topic):
    db.sql(TABLE)
    insert_numbered(db, topic, 10)
    walpost.run("init")
    relay = walpost.start("relay")
    insert_event(db, topic, "10")
    wait_until(lambda: pending_count(db) == 0, "the rows to be marked")

    db.server.restart()
    insert_event(db, topic, "11")

    records = kafka.read(topic, at_least=12)
    assert numbers(records) == list(range(12))
    wait_until_confirmed(db, records[-1].headers["lsn"])
    relay.stop()
    walpost.run("drop")
    assert db.slots() == []


def test_kills_under_load_lose_nothing(plugin, walpost, db, kafka):
    topic = kafka.create_topic(partitions=3)
    db.sql(TABLE)
    walpost.configure(outbox={"headers": "raw"}).run("init")

    with Workload(db, topic) as workload:
        for _ in range(2):
            relay = walpost.start("relay")
            kafka.wait_for_count(topic, kafka.count(topic) + 100)
            relay.kill()
    walpost.run("relay", "--until", "now")

    workload.audit(kafka.scan(topic))
