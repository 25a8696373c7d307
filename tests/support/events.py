"""Writing events to the default outbox table, and checking where they went."""

from support.postgres import lsn_value
from support.wait import wait_until

INSERT = (
    "INSERT INTO outbox (destination, aggregateid, type, payload) VALUES (%s, %s, %s, %s)"
    " RETURNING id::text"
)
# The table as applications already have it, for tests that need rows older than the slot.
OUTBOX_TABLE = """
    CREATE TABLE outbox (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
        aggregatetype varchar(255),
        aggregateid varchar(255),
        type varchar(512) NOT NULL,
        payload text NOT NULL,
        destination varchar(255) NOT NULL,
        is_published boolean NOT NULL DEFAULT false,
        created_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON outbox (created_at) WHERE NOT is_published
"""


def outbox_table_in(schema):
    """SQL that makes that table in the schema, and the schema if it is missing."""
    table = OUTBOX_TABLE.replace(" outbox ", f" {schema}.outbox ")
    return f"CREATE SCHEMA IF NOT EXISTS {schema}; {table}"


def insert_event(db, topic, payload="{}", key="key", type="Created"):
    """Commits one event and returns its id."""
    return db.value(INSERT, [topic, key, type, payload])


def insert_numbered(db, topic, count, first=0, keys=100, width=0):
    """Commits `count` events at once. Payloads count up from `first`, padded to `width` bytes."""
    db.sql(
        """INSERT INTO outbox (destination, aggregateid, type, payload, created_at)
           SELECT %(topic)s, n %% %(keys)s, 'Counted',
                  n || repeat(' ', %(width)s - length(n::text)), clock_timestamp()
           FROM generate_series(%(first)s::int, %(first)s::int + %(count)s - 1) AS n""",
        {"topic": topic, "count": count, "first": first, "keys": keys, "width": width},
    )


def numbers(records):
    """The numbers in records that insert_numbered() wrote."""
    return [int(record.value) for record in records]


def pending_count(db):
    return db.value("SELECT count(*) FROM outbox WHERE NOT is_published")


def wait_until_confirmed(db, lsn, slot=None):
    """Waits until the slot's confirmed position is beyond `lsn`."""
    wait_until(lambda: lsn_value(db.confirmed_lsn(slot)) > lsn_value(lsn), f"{lsn} to be confirmed")
