"""The Python package's worker for the conformance tests, with the example workers' settings."""

import logging
import os
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import psycopg
import walpost


@dataclass
class OrderPlaced:
    id: int
    total: Decimal


worker = walpost.Worker(
    os.environ["DATABASE_URL"],
    lease=timedelta(seconds=int(os.environ["LEASE_SECONDS"])),
    poll_interval=timedelta(seconds=int(os.environ["POLL_SECONDS"])),
    listen=os.environ["LISTEN"] == "1",
)


@worker.handler("billing", parse=walpost.from_json(OrderPlaced), concurrency=4)
def bill(db: psycopg.Connection, event: walpost.Event[OrderPlaced]) -> None:
    db.execute(
        "INSERT INTO invoice (order_id, customer, total) VALUES (%s, %s, %s)",
        [event.payload.id, event.key, event.payload.total],
    )


logging.basicConfig(level=logging.INFO)
worker.run()
