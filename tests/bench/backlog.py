"""Draining events that were written while no relay ran."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from bench.contenders import Decoding, Relay
from bench.meter import Meter, follow
from bench.rig import POSTGRES
from bench.scenario import Scenario
from bench.stage import MARKED_LAYOUTS, Stage
from support.postgres import Postgres

SHORTER_BY = 3


@dataclass
class Backlog(Scenario):
    """`events` in transactions of `each`. Contenders that are also in `shorter` get fewer.

    A backlog serves one contender after another, until one of them changes its rows.
    """

    events: int
    each: int
    shorter: list = field(default_factory=list)
    payload_bytes: int = 300

    def round(self, rig, chosen):
        for is_shorter in False, True:
            events = rig.scaled(self.events // SHORTER_BY if is_shorter else self.events)
            for heat in heats([each for each in chosen if (each in self.shorter) == is_shorter]):
                with Stage(rig, heat[0].layout, self.payload_bytes) as stage:
                    yield from self.heat(stage, heat, events)

    def heat(self, stage, contenders, events):
        runs = [contender.enter(stage) for contender in contenders]
        stage.write_backlog(events, self.each)
        yield from take_turns(stage, contenders, runs, events)


class BacklogBehindOpenTransaction(Backlog):
    """A transaction that wrote before the backlog stays open, so no slot can let go of any WAL."""

    def heat(self, stage, contenders, events):
        runs = [contender.enter(stage) for contender in contenders]
        with stage.db.connect(autocommit=False) as connection:
            connection.execute("INSERT INTO orders VALUES (-1, 0)")
            stage.write_backlog(events, self.each)
            yield from take_turns(stage, contenders, runs, events)


class Backfill(Backlog):
    """The rows are older than the slots."""

    def heat(self, stage, contenders, events):
        stage.write_backlog(events, self.each)
        for contender in contenders:
            began = time.monotonic()
            run = contender.enter(stage)
            init_s = time.monotonic() - began
            figures = drain(stage, run, events, contender)
            # `walpost init` notes which rows to publish, which is part of the work.
            if isinstance(contender, Relay):
                figures["rate"] = 1 / (1 / figures["rate"] + init_s / events)
            yield contender, figures


@dataclass
class SharedBacklog(Backlog):
    """One backlog for all turns, so no contender may change its rows.

    It is written beforehand, on a server of its own to keep other WAL out of it. One that takes
    `writing_s` is written while the JVMs warm up.
    """

    writing_s: int = 0

    def prepare(self, rig, chosen):
        held = rig.enter_context(ExitStack())
        postgres = held.enter_context(closing(Postgres(POSTGRES))).start()
        stage = held.enter_context(Stage(rig, postgres=postgres))
        rounds = [[each.enter(stage) for each in chosen] for _ in range(self.turns(rig))]
        events = rig.scaled(self.events)
        seconds = self.writing_s * rig.options.scale
        pool = held.enter_context(ThreadPoolExecutor())
        writing = pool.submit(stage.write_backlog, events, self.each, seconds)
        held.callback(stage.sql.cancel_safe)
        if not seconds:
            writing.result()

        def round():
            writing.result()
            yield from take_turns(stage, chosen, rounds.pop(), events)
            if not rounds:
                held.close()

        return round


def heats(contenders):
    """Groups the contenders that can read the same backlog."""
    heat = []
    for contender in contenders:
        if heat and contender.layout != heat[0].layout:
            yield heat
            heat = []
        heat.append(contender)
        # The other layouts belong to one pipeline.
        if contender.changes_rows or contender.layout not in MARKED_LAYOUTS:
            yield heat
            heat = []
    if heat:
        yield heat


def take_turns(stage, contenders, runs, events):
    for contender, run in zip(contenders, runs, strict=True):
        if isinstance(contender, Decoding):
            yield contender, decode(stage, run, events)
        else:
            yield contender, drain(stage, run, events, contender)


def decode(stage, count_messages, events):
    with closing(Meter(stage, None)) as meter:
        messages = count_messages()
        figures = meter.stop(events)
    assert messages > events, f"{events} events were decoded into {messages} messages"
    return figures


def drain(stage, run, events, contender):
    """Measures from the first event at the broker to the last, or to the last row's mark."""
    stage.rig.empty_topic(stage.topic)
    began = time.monotonic()
    run.start()
    # In a tiny trial, the first look may find them all.
    early = min(follow(stage.published, 1, run.check), events - 1)
    start_ms = (time.monotonic() - began) * 1000
    with closing(Meter(stage, run.pid)) as meter:
        follow(stage.published, events, run.check)
        if contender.uses_transactions:
            follow(lambda: stage.is_committed(events - 1), 1, run.check)
        if contender.changes_rows:
            # Looking at every row again and again would compete with the marking.
            follow(lambda: not stage.last_is_pending(), 1, run.check)
        figures = meter.stop(events - early)
        if contender.changes_rows and stage.any_is_pending():
            follow(lambda: not stage.any_is_pending(), 1, run.check)
            figures = meter.stop(events - early)
    run.stop()
    stage.audit(events)
    return figures | {"events": events, "start_ms": start_ms}
