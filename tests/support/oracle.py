"""Writers that outlive database crashes, and a count of what became of their events.

Each transaction ends by taking one global lock and adding a row to the table `commits`. So that
table holds exactly the transactions that committed, in commit order, even where a crash hid the
outcome from the writer. An event follows from its transaction's token and its place there, which
lets millions be checked in a few bytes each. The verdict takes nothing from walpost but its
list of dead letters.
"""

import itertools
import queue
import random
import re
import threading
import time
from array import array
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psycopg

from support.events import outbox_table_in

KEYS = 64
TEXT = '🙂 "quoted" \\ \t '
TABLES = """
    CREATE TABLE commits (rank bigserial, token int, size int, oversized int,
                          lsn pg_lsn DEFAULT pg_current_wal_insert_lsn(),
                          xid bigint DEFAULT txid_current());
    CREATE INDEX ON commits (size);
    CREATE TABLE padding (bytes text);
    ALTER TABLE padding ALTER bytes SET STORAGE EXTERNAL"""
# The event at the place `oversized` is too large for the topic.
EVENTS = f"""(
    SELECT (lpad(to_hex(%(token)s::int), 8, '0') || lpad(to_hex(place), 24, '0'))::uuid AS id,
           %(topic)s::text AS topic, ((%(token)s::int + place) %% {KEYS})::text AS key,
           %(token)s::int || ':' || place || ':' || %(text)s
               || repeat('x', CASE place WHEN %(oversized)s THEN 1100000 ELSE place %% 100 END)
               AS payload
    FROM generate_series(%(first)s::int, %(end)s::int - 1) AS place) event"""
INSERT = (
    "INSERT INTO {schema}.outbox (id, destination, aggregateid, type, payload)"
    f" SELECT id, topic, key, 'Chaos', payload FROM {EVENTS}"
)
INSERT_WITHOUT_ID = (
    "INSERT INTO outbox (destination, aggregateid, type, payload)"
    f" SELECT topic, key, 'Chaos', payload FROM {EVENTS}"
)
EMIT = f"SELECT count(walpost.emit(topic, 'Chaos', payload, NULL, key)) FROM {EVENTS}"
# The ways to write an event: the [outbox] section of each, and the statements that it mixes.
WAYS = {
    "table": ({}, [INSERT]),
    "append": ({"layout": "append"}, [INSERT, INSERT_WITHOUT_ID]),
    "messages": ({"layout": "messages"}, [EMIT]),
    "table_and_messages": ({"messages": True}, [INSERT, EMIT]),
    "append_and_messages": ({"layout": "append", "messages": True}, [INSERT_WITHOUT_ID, EMIT]),
}
PARKED_PAYLOADS = (
    "SELECT left(column_values[array_position(column_names, 'payload')], 30) FROM walpost.parked"
)


def event_id(token, place):
    return f"{token:08x}-0000-0000-0000-{place:012x}"


def key_and_value(token, place):
    value = f"{token}:{place}:{TEXT}{'x' * (place % 100)}"
    return b"%d" % ((token + place) % KEYS), value.encode()


def token_and_place(payload):
    """Gives a token of 0, which no transaction has, for a payload that no writer made."""
    match = re.match(rb"(\d+):(\d+):", payload or b"")
    return (int(match[1]), int(match[2])) if match else (0, 0)


def is_fitting_id(given, token, place):
    """The writer chose it, or walpost made one of version 4 or 7."""
    return given == event_id(token, place) or given[14] in "47"


@dataclass(frozen=True)
class Verdict:
    committed: int
    parked: int  # events that were too large, and are dead letters as they should be
    lost: int  # not in the topic, or, if too large, not among the dead letters
    invented: int  # rolled back, never written, or with another id, key or value
    reordered: int  # first copies behind a later event of their key, or in another partition
    repeated: int

    @property
    def harm(self):
        return {"lost": self.lost, "invented": self.invented, "reordered": self.reordered}


HARMLESS = {"lost": 0, "invented": 0, "reordered": 0}


def judge(commits, records, parked_ids):
    """`commits` are (token, size, oversized) in commit order, `records` in partition order."""
    transactions = {}
    total = 0
    for token, size, _ in commits:
        transactions[token] = (total, size)
        total += size
    seen = bytearray(total)
    first_ids = array("q", [0]) * total
    latest = {}
    partitions = {}
    counts = Counter()
    for record in records:
        named = record.id
        token, place = token_and_place(record.value)
        first, size = transactions.get(token, (0, 0))
        is_written = place < size and (record.key, record.value) == key_and_value(token, place)
        if not is_written or not is_fitting_id(named, token, place):
            counts["invented"] += 1
        elif seen[rank := first + place]:
            counts["repeated" if first_ids[rank] == hash(named) else "invented"] += 1
        else:
            seen[rank] = 1
            first_ids[rank] = hash(named)
            home = partitions.setdefault(record.key, record.partition)
            if rank < latest.get(record.key, 0) or home != record.partition:
                counts["reordered"] += 1
            else:
                latest[record.key] = rank
    oversized = {event_id(token, place) for token, _, place in commits if place >= 0}
    parked = len(oversized & set(parked_ids))
    lost = seen.count(0) - parked
    return Verdict(total, parked, lost, counts["invented"], counts["reordered"], counts["repeated"])


class Traffic:
    """Inside `with`, three writers commit small transactions, and a fourth what burst() orders.

    All share their keys, and their transactions overlap, so insert order is not commit order. Each
    statement goes to the outbox of one of `schemas`, so a transaction can span several. `way` is
    one of WAYS, and `outbox` the section that goes with it.
    """

    def __init__(self, db, topic, seed, schemas=("public",), way="table"):
        self.outbox, self._statements = WAYS[way]
        self.layout = self.outbox.get("layout", "table")
        self.schemas = schemas
        self.db = db
        self.topic = topic
        self.seed = seed
        self._tokens = itertools.count(1)
        self._acknowledged = set()
        self._bursts = queue.SimpleQueue()
        self._stop = threading.Event()
        self._failed = False
        self._pool = ThreadPoolExecutor()
        db.sql(TABLES)
        for schema in schemas if self.layout == "table" else ():
            db.sql(outbox_table_in(schema))

    def __enter__(self):
        sources = [self._trickle(), self._trickle(), self._trickle(), iter(self._bursts.get, None)]
        self._running = [self._pool.submit(self._write, *each) for each in enumerate(sources)]
        return self

    def __exit__(self, failure, *_):
        self._failed = failure is not None
        self._stop.set()
        self._bursts.put(None)
        self._pool.shutdown()
        for running in self._running:
            running.result()

    def burst(self, size, oversized=False):
        """Orders one transaction of `size` events, which is tried until it is known to commit."""
        self._bursts.put((size, size // 2 if oversized else -1))

    def settled_bursts(self, size):
        """How many bursts of that size the relay says it has passed. For pacing, not judging."""
        query = "SELECT count(*) FROM commits, walpost.relay WHERE size = %s AND lsn < done_lsn"
        return self.db.value(query, [size])

    def pad_wal(self, size):
        """Writes about `size` bytes of WAL for another table."""
        self.db.sql(f"TRUNCATE padding; INSERT INTO padding VALUES (repeat('x', {size}))")

    def pending_ids(self):
        if self.layout == "messages":
            return []
        rows = "outbox_pending" if self.layout == "append" else "outbox WHERE NOT is_published"
        queries = (f"SELECT id::text FROM {schema}.{rows}" for schema in self.schemas)
        return sorted(itertools.chain.from_iterable(map(self.db.column, queries)))

    def parked_row_ids(self):
        """Those of the dead letters that were not messages."""
        letters = "SELECT event_id FROM walpost.parked WHERE outbox IS DISTINCT FROM 'walpost.emit'"
        return sorted(self.db.column(letters))

    def verdict(self, kafka):
        commits = self.db.sql("SELECT token, size, oversized FROM commits ORDER BY rank")
        assert self._acknowledged <= {token for token, _, _ in commits}, "the database lost commits"
        payloads = self.db.column(PARKED_PAYLOADS)
        parked = [event_id(*token_and_place(payload.encode())) for payload in payloads]
        return judge(commits, kafka.scan(self.topic), parked)

    def _trickle(self):
        for size in itertools.cycle([1, 5, 2, 13]):
            if self._stop.wait(0.05):
                return
            yield size, -1

    def _write(self, number, orders):
        chance = random.Random(f"{self.seed} writer {number}")
        order = next(orders, None)
        while order and not self._failed:
            try:
                with self.db.connect() as connection:
                    while order and not self._failed:
                        if self._transact(connection, chance, *order):
                            order = next(orders, None)
            except (psycopg.OperationalError, psycopg.Rollback):  # the latter on a lost connection
                time.sleep(0.1)

    def _transact(self, connection, chance, size, oversized):
        token = next(self._tokens)
        fixed = {"token": token, "topic": self.topic, "text": TEXT, "oversized": oversized}
        middle = chance.randrange(size + 1)

        def insert(first, end):
            statement = chance.choice(self._statements).format(schema=chance.choice(self.schemas))
            connection.execute(statement, fixed | {"first": first, "end": end})

        with connection.transaction():
            insert(0, middle)
            if chance.random() < 0.2:
                with connection.transaction(force_rollback=True):
                    insert(size, size + 3)
            self._stop.wait(chance.random() * 0.05)
            with connection.transaction():
                insert(middle, size)
            if rolls_back := chance.random() < 0.1:
                raise psycopg.Rollback
            connection.execute("SELECT pg_advisory_xact_lock(7, 7)")
            connection.execute(
                "INSERT INTO commits VALUES (DEFAULT, %s, %s, %s)", [token, size, oversized]
            )
        if not rolls_back:
            self._acknowledged.add(token)
        return not rolls_back
