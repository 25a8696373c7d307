"""What needs no database. tests/e2e/clients runs this against the installed package."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import psycopg
import pytest
import walpost
from walpost import testing

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@dataclass
class Order:
    id: int
    total: Decimal


@pytest.fixture
def worker():
    return walpost.Worker()


def test_payload_reaches_the_handler_typed_and_with_its_digits(worker):
    seen = []
    worker.handler("billing", parse=walpost.from_json(Order))(lambda _, event: seen.append(event))
    testing.deliver(worker, "billing", None, '{"id": 1, "total": 0.10, "new": true}', key="ann")
    assert [(event.key, event.payload) for event in seen] == [("ann", Order(1, Decimal("0.10")))]


@pytest.mark.parametrize("payload", ["not JSON", "[]", '{"id": 1}'])
def test_payload_that_cannot_be_parsed_fails_for_good(worker, payload):
    worker.handler("billing", parse=walpost.from_json(Order))(lambda *_: None)
    with pytest.raises(walpost.PermanentFailure, match="could not parse"):
        testing.deliver(worker, "billing", None, payload)


def test_rollback_is_a_failure(worker):
    @worker.handler("billing")
    def bill(_connection, _event):
        raise psycopg.Rollback

    with pytest.raises(RuntimeError, match="rolled its transaction back"):
        testing.deliver(worker, "billing", None, {})


def test_handler_that_would_never_run_is_refused(worker):
    async def bill(_connection, _event):
        pass

    with pytest.raises(TypeError, match="not async"):
        worker.handler("billing")(bill)
    with pytest.raises(ValueError, match="no handlers"):
        worker.run()
    worker.handler("billing")(print)
    with pytest.raises(ValueError, match="already"):
        worker.handler("billing")(print)


def test_events_are_recorded_replaced_and_cancelled():
    with testing.recorded_events() as events:
        saved = walpost.save(None, "orders", "Placed", Order(1, Decimal("9.90")), key=1)
        walpost.schedule(None, NOON, "orders", "First", {}, name="remind")
        walpost.schedule(None, NOON, "orders", "Second", {}, name="remind")
        assert [event.type for event in events] == ["Placed", "Second"]
        assert walpost.cancel(None, name="remind")
        assert not walpost.cancel(None, saved)
    assert [(event.key, event.payload) for event in events] == [("1", {"id": 1, "total": "9.90"})]


def test_time_without_a_zone_is_refused():
    with pytest.raises(ValueError, match="time zone"):
        walpost.schedule(None, datetime(2030, 1, 1), "orders", "Due", {})
