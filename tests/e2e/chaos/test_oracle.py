"""The chaos test's zeros mean something only if its oracle can count."""

import pytest

from support.kafka import Record
from support.oracle import KEYS, Verdict, event_id, judge, key_and_value

# Two transactions on the same keys. The second one's last event is too large.
COMMITS = [(1 + KEYS, 2, -1), (1, 3, 2)]
PARKED = [event_id(1, 2)]
TIME_ORDERED_ID = "01a2cb1e-c5d6-7e2d-866b-63b6cbfd2d37"


def record(token, place, partition=0, value=None, id=None):
    key, written = key_and_value(token, place)
    headers = [("id", (id or event_id(token, place)).encode())]
    return Record("topic", partition, 0, 0, key, value or written, headers)


A, B, C, D = record(1 + KEYS, 0), record(1 + KEYS, 1), record(1, 0), record(1, 1)


@pytest.mark.parametrize(
    ("records", "parked", "counts"),
    [
        ([B, A, C, D], PARKED, {}),
        ([A, B, C], PARKED, {"lost": 1}),
        ([A, B, C], [*PARKED, D.id], {"lost": 1}),
        ([A, B, C, D], [], {"lost": 1, "parked": 0}),
        ([A, B, C, D, record(2, 0), record(1, 3)], PARKED, {"invented": 2}),
        ([A, B, C, record(1, 1, value=b"changed")], PARKED, {"lost": 1, "invented": 1}),
        ([A, B, C, record(1, 1, id=A.id)], PARKED, {"lost": 1, "invented": 1}),
        ([A, B, C, record(1, 1, id=TIME_ORDERED_ID)], PARKED, {}),
        ([A, B, C, D, record(1, 1, id=TIME_ORDERED_ID)], PARKED, {"invented": 1}),
        ([C, A, B, D], PARKED, {"reordered": 1}),
        ([A, B, C, record(1, 1, partition=1)], PARKED, {"reordered": 1}),
        ([A, B, C, A, C, D], PARKED, {"repeated": 2}),
    ],
)
def test_oracle_counts_each_kind_of_harm(records, parked, counts):
    clean = {"parked": 1, "lost": 0, "invented": 0, "reordered": 0, "repeated": 0}

    assert judge(COMMITS, records, parked) == Verdict(committed=5, **clean | counts)
