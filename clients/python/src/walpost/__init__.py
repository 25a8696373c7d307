"""Save events to walpost's outbox, and handle its inbox's events exactly once."""

from walpost.event import Event, PermanentFailure, RetryLater, from_json
from walpost.outbox import cancel, save, schedule
from walpost.worker import Worker

__all__ = [
    "Event",
    "PermanentFailure",
    "RetryLater",
    "Worker",
    "cancel",
    "from_json",
    "save",
    "schedule",
]
