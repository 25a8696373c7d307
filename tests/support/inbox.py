"""Feeding an inbox, and a SQL handler that records what it saw."""

import json
import uuid

from confluent_kafka import Producer
from psycopg.rows import namedtuple_row

from support.wait import TIMEOUT_S, wait_until

# The table as applications already have it.
INBOX_TABLE = """
    CREATE TABLE inbox (
        idempotent_token uuid PRIMARY KEY,
        type varchar(512) NOT NULL,
        payload text NOT NULL,
        is_processed boolean NOT NULL DEFAULT false,
        received_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON inbox (received_at) WHERE NOT is_processed
"""


def define_handler(db, before="", name="on_event"):
    """A function that runs the PL/pgSQL in `before` on `event`, then adds it to table `seen`."""
    db.sql(f"""
        CREATE TABLE IF NOT EXISTS seen (
            n bigint GENERATED ALWAYS AS IDENTITY, handler text, key text, payload text);
        CREATE OR REPLACE FUNCTION {name}(event inbox) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            {before}
            INSERT INTO seen (handler, key, payload) VALUES ('{name}', event.key, event.payload);
        END $$""")


def seen(db, key=None):
    """The payloads that were handled, in order."""
    return db.column(
        "SELECT payload FROM seen WHERE key = %(key)s OR %(key)s::text IS NULL ORDER BY n",
        {"key": key},
    )


def wait_for_seen(db, count):
    wait_until(lambda: db.value("SELECT count(*) FROM seen") >= count, f"{count} handled events")


def add_row(db, payload="{}", key=None, type="Created"):
    """Inserts an inbox row as an application would, and returns its token."""
    return db.value(
        "INSERT INTO inbox (idempotent_token, type, payload, key)"
        " VALUES (gen_random_uuid(), %s, %s, %s) RETURNING idempotent_token::text",
        [type, payload, key],
    )


def add_numbered(db, count, key="n % 100", type="'Counted'", first=0):
    """Inserts rows whose payloads count up. `key` and `type` are SQL expressions of that n."""
    db.sql(f"""INSERT INTO inbox (idempotent_token, type, payload, key)
               SELECT gen_random_uuid(), {type}, n, {key}
               FROM generate_series({first}, {first + count - 1}) n""")


def out_of_order(db):
    """How many numbered events were handled twice, or after a later one of their key."""
    return db.value("""
        SELECT count(*) FROM (
            SELECT payload::int <= lag(payload::int) OVER (PARTITION BY key ORDER BY n) AS late
            FROM seen) pairs WHERE late""")


def produce(kafka, topic, records, **settings):
    """Sends records, each a dict of Producer.produce()'s arguments."""
    failures = []
    producer = Producer(
        kafka.config
        | {"enable.idempotence": True, "on_delivery": lambda error, _: failures.append(error)}
        | {"delivery.report.only.error": True, "queue.buffering.max.messages": 0}
        | settings
    )
    for record in records:
        producer.produce(topic, **record)
    assert producer.flush(TIMEOUT_S) == 0 and not failures, failures[:3]


def numbered(count, keys=100, first=0):
    """Records whose values count up. The same number always has the same id."""
    for n in range(first, first + count):
        headers = {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))), "type": "Counted"}
        yield {"key": str(n % keys), "value": str(n), "headers": headers}


def start_processor(walpost):
    process = walpost.start("inbox", "--only", "process")
    process.wait_for_log("handling the events")
    return process


def process_all(walpost, **options):
    return walpost.run("inbox", "--only", "process", "--until", "idle", **options)


def consume_all(walpost, **options):
    return walpost.run("inbox", "--only", "consume", "--until", "idle", **options)


def dead_letters(walpost):
    return json.loads(walpost.run("dead", "list", "--json").stdout)


def wait_for_lock_waiters(db, count=1):
    """Handlers that a test wants to hold wait for an advisory lock that it has taken."""
    waiting = """SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event = 'advisory'
                   AND query LIKE '%inbox_run%'"""
    wait_until(lambda: db.value(waiting) >= count, f"{count} waiting handlers")


def wait_until_alone(db):
    alone = "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database()"
    wait_until(lambda: db.value(alone), "the other sessions to end")


def claim(connection, handler="billing", count=1, lease="30s"):
    """What walpost.claim() returns, as named tuples."""
    cursor = connection.cursor(row_factory=namedtuple_row)
    query = "SELECT * FROM walpost.claim(%s, %s::int, %s::interval)"
    return cursor.execute(query, [handler, count, lease]).fetchall()


def ack(connection, *events):
    connection.execute("SELECT walpost.ack_all(%s)", [[event.receipt for event in events]])


def fail(connection, event, error="no", retry_in=None, permanent=False):
    connection.execute(
        "SELECT walpost.fail(%s, %s, %s::interval, %s)", [event.receipt, error, retry_in, permanent]
    )


def let_leases_run_out(db):
    for table in ("inbox_lease", "inbox_batch"):
        db.sql(f"UPDATE walpost.{table} SET expires_at = now() - interval '1 s'")
