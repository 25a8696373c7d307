"""Writing to an append-only outbox, and asking what it has published."""

import json

APPEND = {"layout": "append"}
INSERT_AGED = """
    INSERT INTO outbox (id, created_at, destination, type, payload)
    SELECT coalesce(%(id)s::uuid, walpost.uuid_v7(at)), at, %(topic)s, %(type)s, %(payload)s
    FROM (SELECT now() - %(days)s * interval '24h') made (at) RETURNING id::text"""


def insert_aged(db, topic, payload, days=0, type="Created", id=None):
    """Inserts an event as if that many days ago. `db` may be a connection. Returns its id."""
    values = {"topic": topic, "payload": payload, "days": days, "type": type, "id": id}
    if hasattr(db, "execute"):
        return db.execute(INSERT_AGED, values).fetchone()[0]
    return db.value(INSERT_AGED, values)


def partition_as_of(db, days):
    """Lays the partitions out as a clean-up did that many days ago."""
    db.sql(
        "SELECT walpost.append_rotate('outbox', '-infinity', now() - %s * interval '24h')", [days]
    )


def payloads(db, table):
    return sorted(db.column(f"SELECT payload FROM {table}"))


def sent(kafka, topic):
    return [record.value.decode() for record in kafka.read(topic)]


def counted_pending(walpost):
    return json.loads(walpost.run("status", "--json").stdout)["relay"]["pending"]
