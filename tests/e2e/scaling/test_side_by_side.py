"""Relays on several outbox tables and databases share a server and a topic, and nothing else."""

from collections import defaultdict
from dataclasses import dataclass

import pytest

from support.events import OUTBOX_TABLE
from support.postgres import Database
from support.wait import wait_until
from support.walpost import Walpost

KEYS = 20


@dataclass
class Shard:
    """An outbox table and its relay. Its keys are its own, and its payloads count up."""

    name: str
    db: Database
    table: str
    walpost: Walpost
    topic: str
    written: int = 0

    def write(self, count):
        self.db.sql(
            f"""INSERT INTO {self.table} (destination, aggregateid, type, payload)
                SELECT %s, %s::text || '/' || n %% {KEYS}, 'Counted', n
                FROM generate_series(%s::int, %s::int) AS n""",
            [self.topic, self.name, self.written, self.written + count - 1],
        )
        self.written += count

    def pending(self):
        return self.db.value(f"SELECT count(*) FROM {self.table} WHERE NOT is_published")


@pytest.fixture
def shards(db, postgres, kafka, make_walpost, cleanup):
    """Three tables of one database, on both plugins, and one of another database."""
    other_db = postgres.create_database()
    cleanup.callback(other_db.drop)
    topic = kafka.create_topic(partitions=3)
    made = []
    for database, table, plugin in [
        (db, "outbox_0", "pgoutput"),
        (db, "outbox_1", "pgoutput"),
        (db, "outbox_2", "wal2json"),
        (other_db, "outbox_0", "wal2json"),
    ]:
        name = f"{database.name}_{table}"
        database.sql(OUTBOX_TABLE.replace("outbox", table))
        relay = {"slot": name, "publication": name, "source": name, "plugin": plugin}
        walpost = make_walpost(database, kafka, outbox={"table": table}, relay=relay)
        made.append(Shard(name, database, table, walpost, topic))
    # All at once, as a deployment would start them.
    for init in [shard.walpost.start("init") for shard in made]:
        init.wait()
    return made


def write_and_settle(shards):
    for _ in range(3):
        for shard in shards:
            shard.write(100)
    wait_until(lambda: not any(shard.pending() for shard in shards), "every row to be marked")


def assert_each_event_once_and_in_order(kafka, shards):
    found = defaultdict(list)
    for record in kafka.read(shards[0].topic):
        found[record.headers["source"], record.key.decode()].append(int(record.value))
    assert found == {
        (shard.name, f"{shard.name}/{key}"): list(range(key, shard.written, KEYS))
        for shard in shards
        for key in range(KEYS)
    }


def test_each_relay_publishes_its_own_table_whatever_happens_to_the_others(shards, kafka):
    relays = [shard.walpost.start("relay") for shard in shards]
    write_and_settle(shards)

    paused, retired, *others = shards
    relays[0].stop()
    paused.write(100)
    relays[1].stop()
    retired.walpost.run("drop")
    write_and_settle(others)
    assert paused.pending() == 100

    relays[0] = paused.walpost.start("relay")
    write_and_settle([paused, *others])

    for relay in relays:
        relay.stop()
    assert_each_event_once_and_in_order(kafka, shards)
    assert not [slot for slot in retired.db.slots() if retired.name in slot]
