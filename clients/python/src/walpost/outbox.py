"""Writes events in the caller's transaction. Nothing here commits."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from psycopg import Connection, Cursor, sql
from psycopg.rows import tuple_row


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | Decimal):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def to_text(payload: object) -> str:
    """A string is sent as it is, and anything else as JSON."""
    if isinstance(payload, str):
        return payload
    return json.dumps(payload, default=_plain, ensure_ascii=False, allow_nan=False)


def _call(connection: Connection[Any], function: str, **arguments: object) -> Any:
    """Leaves out the arguments that are None, so that the function's defaults apply."""
    given = {name: value for name, value in arguments.items() if value is not None}
    named = (sql.SQL("{} => %s").format(sql.Identifier(name)) for name in given)
    query = sql.SQL("SELECT {}({})").format(
        sql.Identifier("walpost", function), sql.SQL(", ").join(named)
    )
    # The application's connection may make other kinds of cursors and rows.
    with Cursor(connection, row_factory=tuple_row) as cursor:
        [(result,)] = cursor.execute(query, list(given.values()))
    return result


def _write(
    connection: Connection[Any],
    function: str,
    payload: object,
    key: object,
    headers: Mapping[str, str] | None,
    **arguments: object,
) -> UUID:
    event_id: UUID = _call(
        connection,
        function,
        payload=to_text(payload),
        aggregateid=None if key is None else str(key),
        headers=to_text(dict(headers)) if headers else None,
        **arguments,
    )
    return event_id


def save(
    connection: Connection[Any],
    destination: str,
    type: str,
    payload: object,
    *,
    key: object = None,
    aggregate_type: str | None = None,
    headers: Mapping[str, str] | None = None,
    outbox: str | None = None,
) -> UUID:
    """Saves an event, and returns its id. A payload that is no string is written as JSON."""
    return _write(
        connection,
        "save",
        payload,
        key,
        headers,
        destination=destination,
        type=type,
        aggregatetype=aggregate_type,
        outbox=outbox,
    )


def schedule(
    connection: Connection[Any],
    deliver_at: datetime,
    destination: str,
    type: str,
    payload: object,
    *,
    name: str | None = None,
    key: object = None,
    aggregate_type: str | None = None,
    headers: Mapping[str, str] | None = None,
    outbox: str | None = None,
) -> UUID:
    """Like save(), for a later time. It replaces a waiting event of the same `name`."""
    if deliver_at.utcoffset() is None:
        raise ValueError("deliver_at has no time zone")
    return _write(
        connection,
        "schedule",
        payload,
        key,
        headers,
        deliver_at=deliver_at,
        destination=destination,
        type=type,
        aggregatetype=aggregate_type,
        name=name,
        outbox=outbox,
    )


def cancel(connection: Connection[Any], id: UUID | None = None, *, name: str | None = None) -> bool:
    """Withdraws a scheduled event by its id or its name. Returns whether that was in time."""
    if (id is None) == (name is None):
        raise ValueError("give either an id or a name")
    return bool(_call(connection, "cancel", id=id, name=name))
