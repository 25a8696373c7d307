"""Helpers for an application's unit tests. They need no walpost process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from unittest import mock
from uuid import UUID, uuid4

from walpost import outbox
from walpost.event import Event, Payload, parse_json
from walpost.worker import Worker


def event(
    payload: Payload,
    *,
    type: str = "Test",
    key: str | None = None,
    headers: Mapping[str, str | None] | None = None,
    attempt: int = 1,
) -> Event[Payload]:
    """An event with a new id, to pass to a handler's function."""
    return Event(uuid4(), type, key, "test", "test", payload, headers or {}, attempt)


def deliver(worker: Worker, handler: str, connection: Any, payload: object, **fields: Any) -> None:
    """Runs a handler on a payload as it would arrive, so through its parser. Nothing commits."""
    worker.handlers[handler].call(connection, event(outbox.to_text(payload), **fields))


@dataclass(frozen=True)
class SavedEvent:
    destination: str
    type: str
    text: str
    key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    deliver_at: datetime | None = None
    name: str | None = None
    id: UUID = field(default_factory=uuid4, compare=False)

    @property
    def payload(self) -> Any:
        return parse_json(self.text)


@contextmanager
def recorded_events() -> Iterator[list[SavedEvent]]:
    """While it is open, save(), schedule() and cancel() change this list and not the database."""
    events: list[SavedEvent] = []

    def withdraw(event_id: UUID | None, name: str | None) -> bool:
        for index, saved in enumerate(events):
            if saved.deliver_at and (saved.id == event_id or (name and saved.name == name)):
                del events[index]
                return True
        return False

    def call(_connection: object, function: str, **given: Any) -> object:
        was_waiting = withdraw(given.get("id"), given.get("name"))
        if function == "cancel":
            return was_waiting
        events.append(
            SavedEvent(
                given["destination"],
                given["type"],
                given["payload"],
                given["aggregateid"],
                parse_json(given["headers"] or "{}"),
                given.get("deliver_at"),
                given.get("name"),
            )
        )
        return events[-1].id

    with mock.patch.object(outbox, "_call", call):
        yield events
