"""The inbox beside job queues: on a backlog, and while a transaction stays open."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy

from bench.events import audit
from bench.inbox import handled, handled_numbers
from bench.meter import Meter, follow
from bench.queues import Queue
from bench.rig import POSTGRES, Rig
from bench.scenario import Scenario
from bench.stage import Stage
from support.postgres import Postgres

MEDIAN_DELAY = """
    SELECT percentile_cont(0.5) WITHIN GROUP (
        ORDER BY extract(epoch FROM at)::float8 * 1000 - right(stamp, 16)::float8 / 1000)
    FROM handled WHERE turn > %s"""
FEEDS_PER_S = 5


@dataclass
class JobBacklog(Scenario):
    """From the first handled job to the last, or for `most_s` where a queue is slower."""

    events: int
    most_s: float

    def turn(self, stage: Stage, queue: Queue) -> dict:
        events = max(2, stage.rig.scaled(self.events))
        run = queue.install(stage)
        queue.feed(stage, 0, events)
        stage.sql.execute("VACUUM ANALYZE")
        run.start()
        early = min(follow(lambda: handled(stage), 1, run.check), events - 1)
        with closing(Meter(stage, run.pid)) as meter:
            end = time.monotonic() + self.most_s
            follow(lambda: handled(stage) if time.monotonic() < end else events, events, run.check)
            figures = meter.stop(handled(stage) - early)
        run.stop()
        audit_handled(stage, queue)
        return figures


@dataclass
class OpenTransaction(Scenario):
    """Each queue gets `rate` jobs a second on a server of its own, and all run at once.

    The first and the last `window_s` are measured. The transaction opens after the first.
    """

    rate: int
    seconds: float
    window_s: float

    def round(self, rig: Rig, chosen: list[Queue]) -> Iterator[tuple[Queue, dict]]:
        with ExitStack() as stack:
            stages, runs = {}, {}
            for queue in chosen:
                postgres = stack.enter_context(closing(Postgres(POSTGRES))).start()
                stages[queue] = stack.enter_context(Stage(rig, None, postgres=postgres))
                runs[queue] = queue.install(stages[queue])
                runs[queue].start()
            feeder = Feeder(stages, runs, self.rate)
            feeder.feed(5 * rig.options.scale)
            before = feeder.measure(self.window_s * rig.options.scale)
            for stage in stages.values():
                connection = stack.enter_context(stage.db.connect(autocommit=False))
                connection.execute("INSERT INTO orders VALUES (-1, 0)")
            feeder.feed((self.seconds - self.window_s) * rig.options.scale)
            after = feeder.measure(self.window_s * rig.options.scale)
            for queue, stage in stages.items():
                runs[queue].stop()
                audit_handled(stage, queue)
                yield queue, after[queue] | {f"before_{k}": v for k, v in before[queue].items()}


class Feeder:
    def __init__(self, stages: dict[Queue, Stage], runs: dict, rate: int) -> None:
        self.stages = stages
        self.runs = runs
        self.count = rate // FEEDS_PER_S
        self.fed = 0

    def feed(self, seconds: float) -> None:
        began = time.monotonic()
        for tick in range(1, max(3, round(seconds * FEEDS_PER_S)) + 1):
            for queue, stage in self.stages.items():
                self.runs[queue].check()
                queue.feed(stage, self.fed, self.count)
            self.fed += self.count
            time.sleep(max(0, began + tick / FEEDS_PER_S - time.monotonic()))

    def measure(self, seconds: float) -> dict[Queue, dict]:
        starts = {q: (Meter(stage, None), handled(stage)) for q, stage in self.stages.items()}
        self.feed(seconds)
        figures = {}
        for queue, (meter, first) in starts.items():
            run, stage = self.runs[queue], self.stages[queue]
            last = follow(lambda stage=stage: handled(stage), first + 1, run.check)
            measured = meter.stop(last - first)
            meter.close()
            figures[queue] = {name: measured[name] for name in ("rate", "database_us")}
            figures[queue]["behind"] = self.fed - last
        for queue, (_, first) in starts.items():
            figures[queue]["p50_ms"] = self.stages[queue].value(MEDIAN_DELAY, [first]) or 0
        return figures


def audit_handled(stage: Stage, queue: Queue) -> None:
    """A queue may have been stopped early, so this looks for repeats, and for order by key."""
    numbers = handled_numbers(stage)
    missing = numpy.setdiff1d(numpy.arange(numbers.max(initial=0) + 1), numbers)
    whole = numpy.concatenate([numbers, missing])
    audit(whole if queue.is_ordered else numpy.sort(whole), len(set(whole)))
