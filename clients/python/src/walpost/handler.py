"""One attempt at one event: the claim, the application's transaction, and the outcome."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Generic, cast

import psycopg
from psycopg.rows import dict_row

from walpost.event import Event, Payload, PermanentFailure, RetryLater

log = logging.getLogger("walpost")

# The SQLSTATE for a receipt whose event has ended, or has been taken by another worker.
LOST_RECEIPT = "WP002"

Connection = psycopg.Connection[Any]
HandlerFunction = Callable[[Connection, Event[Payload]], None]


@dataclass(frozen=True)
class Claim:
    receipt: str
    event: Event[str]


def is_lost(error: BaseException) -> bool:
    return isinstance(error, psycopg.Error) and error.sqlstate == LOST_RECEIPT


@dataclass(frozen=True)
class Handler(Generic[Payload]):
    name: str
    function: HandlerFunction[Payload]
    parse: Callable[[str], Payload]
    concurrency: int

    def claim(self, connection: Connection, lease: timedelta) -> Claim | None:
        """A single statement, so that a worker that freezes here holds no lock."""
        query = """
            SELECT receipt, id, type, key, topic, source, payload, headers, attempt
            FROM walpost.claim(%s, 1, %s)"""
        with connection.cursor(row_factory=dict_row) as cursor:
            row = cursor.execute(query, [self.name, lease]).fetchone()
        return Claim(row.pop("receipt"), Event(**row)) if row else None

    def call(self, connection: Connection, event: Event[str]) -> None:
        try:
            payload = self.parse(event.payload)
        except Exception as error:
            raise PermanentFailure(f"could not parse the payload: {error}") from error
        try:
            self.function(connection, replace(cast(Event[Payload], event), payload=payload))
        except psycopg.Rollback as error:
            # A transaction block swallows this exception, and the failure would go unrecorded.
            raise RuntimeError("the handler rolled its transaction back") from error

    def attempt(self, connection: Connection, claim: Claim) -> Exception | None:
        """Commits the handler's writes together with the ack. Returns what prevented that."""
        try:
            with connection.transaction():
                self.call(connection, claim.event)
                connection.execute("SELECT walpost.ack(%s)", [claim.receipt])
        except Exception as error:
            return error
        return None

    def fail(self, connection: Connection, claim: Claim, error: Exception) -> None:
        # An exception's text may quote the event, so it is logged only at the level DEBUG.
        what = f"attempt {claim.event.attempt} at event {claim.event.id} of handler {self.name}"
        log.warning("%s failed with %s", what, type(error).__name__)
        log.debug("the cause of that failure", exc_info=error)
        text = f"{type(error).__name__}: {error}".replace("\0", "")
        try:
            connection.execute(
                "SELECT walpost.fail(%s, %s, %s, %s)",
                [
                    claim.receipt,
                    text.encode(errors="replace").decode(),
                    error.delay if isinstance(error, RetryLater) else None,
                    isinstance(error, PermanentFailure),
                ],
            )
        except psycopg.Error as refusal:
            if not is_lost(refusal):
                raise
