"""Concurrent writers that remember what they committed, and an audit of a topic against that."""

import random
import threading
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psycopg

from support.events import OUTBOX_TABLE

# With `[outbox] headers = raw`, each record carries a bytea beside its text payload.
TABLE = OUTBOX_TABLE + "; ALTER TABLE outbox ADD raw bytea"
# Rows that are read from the table keep their order only where each has a time of its own.
TIMED_TABLE = TABLE + "; ALTER TABLE outbox ALTER created_at SET DEFAULT clock_timestamp()"
COLUMNS = "outbox (id, aggregateid, payload, raw, destination, type)"
TEXTS = (
    "plain",
    "🙂👩‍👩‍👧 ğ 中文",
    "".join(map(chr, range(1, 32))) + "\x7f",
    '"\\" \\u0041 \\N \'',
    "",
)


class Event(NamedTuple):
    id: str
    key: str
    payload: str
    raw: bytes | None


class Writer:
    """One session. Its keys are its own, so its order of commits is each key's order."""

    def __init__(self, db, topic, name):
        self.connection = db.connect()
        self.topic = topic
        self.name = name
        self.random = random.Random(name)
        self.committed = []

    def event(self, payload=None, raw=None):
        event_id = str(uuid.UUID(int=self.random.getrandbits(128)))
        key = f"{self.name}-{self.random.randrange(20)}"
        return Event(event_id, key, self.random.choice(TEXTS) if payload is None else payload, raw)

    def insert(self, events):
        for event in events:
            self.connection.execute(
                f"INSERT INTO {COLUMNS} VALUES (%s, %s, %s, %s, %s, 'T')", [*event, self.topic]
            )
        return events

    def copy(self, events):
        with self.connection.cursor().copy(f"COPY {COLUMNS} FROM STDIN") as copy:
            for event in events:
                copy.write_row([*event, self.topic, "T"])
        return events

    def commit(self, events):
        self.committed += self.copy(events)

    def random_transaction(self, pause):
        """Inserts, COPY and savepoints, with pause() in between so that transactions interleave."""
        kept = []
        with self.connection.transaction():
            for _ in range(self.random.randint(1, 4)):
                write = self.random.choice([self.insert, self.copy])
                with self.connection.transaction():
                    raw = self.random.choice([None, bytes(range(256))])
                    written = write([self.event(raw=raw) for _ in range(self.random.randint(1, 5))])
                    if self.random.random() < 0.2:
                        raise psycopg.Rollback
                    kept += written
                pause()
            if self.random.random() < 0.2:
                raise psycopg.Rollback
            self.committed += kept


class Workload:
    """Three writers of random transactions run inside `with`. `bulk` is one for the test's use."""

    def __init__(self, db, topic):
        self.bulk = Writer(db, topic, "bulk")
        self._mixed = [Writer(db, topic, name) for name in ("a", "b", "c")]
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor()

    def __enter__(self):
        self._running = [self._pool.submit(self._write, writer) for writer in self._mixed]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for writer in [self.bulk, *self._mixed]:
            writer.connection.close()
        for running in self._running:
            running.result()

    def _write(self, writer):
        while not self._stop.is_set():
            writer.random_transaction(pause=lambda: self._stop.wait(0.02))

    @property
    def committed(self):
        return [event for writer in [self.bulk, *self._mixed] for event in writer.committed]

    def audit(self, records):
        """Fails unless `records` are the committed events: all, only, unchanged and in order."""
        committed = {event.id: event for event in self.committed}
        first_copies = {}
        for record in records:
            headers = dict(record.header_list)
            event_id = headers["id"].decode()
            event = Event(event_id, record.key.decode(), record.value.decode(), headers.get("raw"))
            assert event_id in committed, f"event {event_id} was never committed"
            assert event == committed[event_id], f"event {event_id} was changed"
            first_copies.setdefault(event_id, event)
        lost = len(committed) - len(first_copies)
        assert not lost, f"{lost} committed events were lost"
        expected = _ids_by_key(committed.values())
        reordered = [
            k for k, ids in _ids_by_key(first_copies.values()).items() if ids != expected[k]
        ]
        assert not reordered, f"keys out of order: {reordered}"


def _ids_by_key(events):
    ids = defaultdict(list)
    for event in events:
        ids[event.key].append(event.id)
    return ids
