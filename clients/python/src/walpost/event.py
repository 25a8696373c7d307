"""What a handler gets, and what it raises."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from uuid import UUID

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Payload = TypeVar("Payload")
Dataclass = TypeVar("Dataclass", bound="DataclassInstance")


@dataclasses.dataclass(frozen=True)
class Event(Generic[Payload]):
    """One attempt at an event. `id` is the same on every attempt, and `attempt` counts from 1."""

    id: UUID
    type: str | None
    key: str | None
    topic: str | None
    source: str | None
    payload: Payload
    headers: Mapping[str, str | None]
    attempt: int


class PermanentFailure(Exception):
    """Raise it in a handler to make the event dead without further attempts."""


class RetryLater(Exception):
    """Raise it in a handler to fail this attempt and choose the delay before the next."""

    def __init__(self, message: str, delay: timedelta) -> None:
        super().__init__(message)
        self.delay = delay


def parse_json(text: str) -> Any:
    """Fractions become Decimal, so that an amount keeps its digits. A tombstone becomes None."""
    return json.loads(text or "null", parse_float=Decimal)


def from_json(dataclass: type[Dataclass]) -> Callable[[str], Dataclass]:
    """A parser that fills a flat dataclass from a JSON object, and ignores unknown members.

    It neither checks nor converts the values. For that, use a parser such as Pydantic's.
    """
    names = {field.name for field in dataclasses.fields(dataclass) if field.init}

    def parse(text: str) -> Dataclass:
        members = parse_json(text).items()
        return dataclass(**{name: value for name, value in members if name in names})

    return parse
