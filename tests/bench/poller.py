"""A plain outbox poller that never pauses: poller.py URL BROKERS."""

import sys

import psycopg
from confluent_kafka import Producer

CLAIM = """SELECT id::text, destination, aggregateid, type, payload FROM outbox
           WHERE NOT is_published ORDER BY created_at LIMIT 1000 FOR UPDATE SKIP LOCKED"""
MARK = "UPDATE outbox SET is_published = true WHERE id = ANY (%s::uuid[])"


def delivered(error, _):
    if error:
        sys.exit(str(error))


def poll(url, brokers):
    producer = Producer(
        {
            "bootstrap.servers": brokers,
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "socket.nagle.disable": True,
            "delivery.report.only.error": True,
            "on_delivery": delivered,
        }
    )
    producer.list_topics()
    with psycopg.connect(url) as connection:
        while True:
            rows = connection.execute(CLAIM).fetchall()
            for event_id, topic, key, kind, payload in rows:
                producer.produce(topic, payload, key, headers={"id": event_id, "type": kind})
            if rows:
                while producer.flush(0.001):
                    pass
                connection.execute(MARK, ["{" + ",".join(row[0] for row in rows) + "}"])
            connection.commit()


if __name__ == "__main__":
    poll(*sys.argv[1:])
