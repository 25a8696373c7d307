"""A broker that refuses single requests, on cue. The mock takes whatever comes after a refusal."""

from contextlib import closing

import pytest
from confluent_kafka import KafkaError

from support.events import insert_numbered, numbers, pending_count
from support.kafka import KafkaClient
from support.letters import parked_ids
from support.mock_kafka import MockKafka

EVENTS = [*range(12)]


@pytest.fixture
def relay_against(db, make_walpost, cleanup):
    """relay_against(*answers): relays EVENTS. Returns what the broker stored, and the log."""

    def run(*answers, batch=2, linger_ms=0):
        broker = cleanup.enter_context(closing(MockKafka(round_trip_ms=20)))
        broker.answer_writes_with(*answers)
        batching = {"batch.num.messages": batch, "linger.ms": linger_ms}
        walpost = make_walpost(db, broker).configure(kafka=batching)
        walpost.run("init")
        insert_numbered(db, broker.topic, len(EVENTS))
        log = walpost.run("relay", "--until", "now").log
        assert (parked_ids(db), pending_count(db)) == ([], 0)
        return numbers(KafkaClient(broker.address).read(broker.topic)), log

    return run


def test_nothing_overtakes_a_refused_first_batch(relay_against):
    stored, _ = relay_against(KafkaError.NOT_LEADER_FOR_PARTITION)

    assert stored == EVENTS


def test_success_without_an_offset_is_not_believed(relay_against):
    stored, log = relay_against(0, KafkaError.NOT_LEADER_FOR_PARTITION)

    assert set(stored) == set(EVENTS)
    assert "acknowledged without an offset" in log


@pytest.mark.parametrize(
    "error",
    [
        "OUT_OF_ORDER_SEQUENCE_NUMBER",
        "UNKNOWN_PRODUCER_ID",
        "INVALID_PRODUCER_EPOCH",
        "CLUSTER_AUTHORIZATION_FAILED",
        "TOPIC_AUTHORIZATION_FAILED",
        "NOT_ENOUGH_REPLICAS",
        "KAFKA_STORAGE_ERROR",
        "POLICY_VIOLATION",
        "INVALID_MSG",
        "UNKNOWN",
    ],
)
def test_passing_refusal_is_no_fault_of_the_events(relay_against, error):
    code = getattr(KafkaError, error)

    # Lingering keeps the events in one request. Unlike a broker, the mock would take a later one.
    stored, _ = relay_against(0, code, code, batch=len(EVENTS), linger_ms=250)

    assert [*dict.fromkeys(stored)] == EVENTS
