"""From the real Debezium to walpost and back, while events are being written."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from support.debezium import Connect, connector_config
from support.wait import wait_until

TABLES = """
    CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text NOT NULL,
                         aggregateid text NOT NULL, type text NOT NULL, payload jsonb);
    CREATE TABLE orders (id bigserial PRIMARY KEY, state text)
"""
INSERT = (
    "INSERT INTO outbox (aggregatetype, aggregateid, type, payload)"
    " VALUES (%s, %s, 'Counted', %s) RETURNING id::text"
)
WRITERS = 3
RUN_ID = "__debezium.context.runId"


def write(db, key, stop):
    """Commits events among other changes, and deletes half at once. Returns their ids in order."""
    ids = []
    with db.connect() as connection:
        for number in count():
            if stop.wait(0.002):
                return ids
            with connection.transaction(force_rollback=number % 10 == 9):
                [id] = connection.execute(INSERT, [db.name, key, str(number)]).fetchone()
                connection.execute("INSERT INTO orders (state) VALUES ('new')")
                change = "DELETE FROM outbox" if number % 2 else "UPDATE outbox SET payload = '-1'"
                connection.execute(f"{change} WHERE id = %s", [id])
            if number % 10 != 9:
                ids.append(id)
    return ids


def test_cut_over_and_back_loses_nothing(db, kafka, walpost, tmp_path, cleanup):
    """Takes the manual's steps. The second cut-over follows a crash of the worker."""
    db.sql(TABLES)
    topic = kafka.create_topic(f"outbox.event.{db.name}", partitions=3)
    old_id = db.value(INSERT, [db.name, "old", "0"])
    config = connector_config(db, db.name)
    del config["publication.name"]
    connect = Connect(tmp_path, kafka, {db.name: config}, {"offset.flush.interval.ms": 1000})
    cleanup.enter_context(closing(connect)).start()
    fetched, imported = tmp_path / "fetched.json", tmp_path / "walpost.ini"
    fetched.write_text(json.dumps(connect.rest("GET", f"{db.name}/config")))
    files = fetched, connect.worker_file
    imported.write_text(walpost.run("import-debezium", *files, config=None).stdout)

    def wait_for_more_than_the_backlog():
        marker = db.value(INSERT, [db.name, "marker", "0"])
        wait_until(lambda: marker in {r.id for r in kafka.scan(topic)}, "the marker", interval=0.5)
        kafka.wait_for_count(topic, kafka.count(topic) + 300)
        return marker

    def slot(fact):
        return db.value(f"SELECT {fact} FROM pg_replication_slots WHERE slot_name = %s", [db.name])

    def take_over():
        wait_until(lambda: not slot("active"), "the slot to be free")
        walpost.run("init", "--adopt", config=imported)
        walpost.run("doctor", config=imported)
        return walpost.start("relay", config=imported)

    def wait_until_debeziums_offset_is_gone(lsn):
        """As after any real time on walpost. With that offset, Debezium refuses to start."""
        released = f"restart_lsn > '{lsn}'"
        wait_until(lambda: db.sql("CHECKPOINT") or slot(released), "WAL to go", interval=0.5)

    stop = threading.Event()
    pool = cleanup.enter_context(ThreadPoolExecutor())
    cleanup.callback(stop.set)
    writers = [pool.submit(write, db, f"writer{n}", stop) for n in range(WRITERS)]
    markers = [wait_for_more_than_the_backlog()]

    connect.rest("PUT", f"{db.name}/stop")
    relay = take_over()
    wait_until_debeziums_offset_is_gone(db.current_lsn())
    markers.append(wait_for_more_than_the_backlog())

    relay.stop()
    walpost.run("drop", "--force", config=imported)
    connect.rest("PATCH", f"{db.name}/config", {"snapshot.mode": "no_data"})
    connect.rest("DELETE", f"{db.name}/offsets")
    connect.rest("PUT", f"{db.name}/resume")
    markers.append(wait_for_more_than_the_backlog())

    connect.kill()
    take_over()
    markers.append(wait_for_more_than_the_backlog())
    stop.set()
    sequences = [[old_id], markers, *(writer.result() for writer in writers)]
    written = {id for ids in sequences for id in ids}
    wait_until(lambda: written <= {r.id for r in kafka.scan(topic)}, "every event", interval=0.5)

    records = kafka.read(topic)
    assert len({record.headers[RUN_ID] for record in records}) == 4
    by_key = {}
    for record in records:
        by_key.setdefault((record.key, record.partition), []).append(record.id)
    assert sorted(list(dict.fromkeys(ids)) for ids in by_key.values()) == sorted(sequences)
    assert [record.id for record in records].count(old_id) == 1
    assert not any(b'"-1"' in record.value for record in records)
    print(f"{len(written)} events, {len(records) - len(written)} repeats")
