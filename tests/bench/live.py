"""A relay beside a running application, at its start, and at rest."""

import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

from confluent_kafka import Consumer, TopicPartition

from bench.events import PARTITIONS, STAMP, now_micros, percentiles
from bench.meter import Meter, follow
from bench.scenario import Scenario
from support.wait import TIMEOUT_S, wait_until
from support.walpost import Process

CLIENTS = 8
WRITERS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"


@dataclass
class Latency(Scenario):
    """From the INSERT to a consumer, at a steady rate of commits."""

    commits_per_s: int
    warm_s: float
    seconds: float

    def turn(self, stage, contender):
        run = start_streaming(stage, contender)
        warm = stage.rig.scaled(self.warm_s * self.commits_per_s)
        events = stage.rig.scaled(self.seconds * self.commits_per_s)
        with listening(stage) as consumer:
            receive(consumer, run)
            with application(stage, f"--rate={self.commits_per_s}"):
                for _ in range(warm):
                    receive(consumer, run)
                with closing(Meter(stage, run.pid)) as meter:
                    delays_ms = [receive(consumer, run) for _ in range(events)]
                    figures = meter.stop(events)
        if contender.uses_transactions:
            follow(stage.committed, orders(stage), run.check)
        finish(stage, run)
        return figures | percentiles(delays_ms)


@dataclass
class CommitRate(Scenario):
    """What the application commits when it goes flat out."""

    warm_s: float
    seconds: float

    def turn(self, stage, contender):
        run = start_streaming(stage, contender) if contender.relays else None
        with application(stage):
            stage.rig.pause(self.warm_s)
            with closing(Meter(stage, run and run.pid)) as meter:
                before = orders(stage)
                stage.rig.pause(self.seconds)
                after = wait_until(lambda: (count := orders(stage)) > before and count)
                figures = meter.stop(after - before)
            if run:
                # A relay that falls behind has only put its cost off.
                figures["behind"] = max(0, after - stage.published())
        if run:
            finish(stage, run)
        return figures


@dataclass
class Sustained(Scenario):
    """What reaches the broker while `writers` commit transactions of `each` events flat out."""

    writers: int
    each: int
    warm_s: float
    seconds: float

    def turn(self, stage, contender):
        run = start_streaming(stage, contender)
        with application(stage, clients=self.writers, call=f"write_next({self.each})"):
            stage.rig.pause(self.warm_s)
            with closing(Meter(stage, run.pid)) as meter:
                written, published = orders(stage), stage.published()
                stage.rig.pause(self.seconds)
                now_published = follow(stage.published, published + 1, run.check)
                figures = meter.stop(now_published - published)
            now_written = orders(stage)
        finish(stage, run)
        return figures | {
            "written_rate": (now_written - written) / figures["seconds"],
            "behind": max(0, now_written - now_published),
        }


class Start(Scenario):
    """From starting the process to a consumer's getting the one event that was waiting."""

    def turn(self, stage, contender):
        run = enter_with_one_event(stage, contender)
        with listening(stage) as consumer:
            # Connected and fetching, so that its own start is not counted.
            for partition in range(PARTITIONS):
                consumer.get_watermark_offsets(TopicPartition(stage.topic, partition))
            began = time.monotonic()
            run.start()
            receive(consumer, run)
            seconds = time.monotonic() - began
        finish(stage, run)
        return {"start_ms": seconds * 1000}


@dataclass
class Rest(Scenario):
    """A new process that has moved one event and has nothing more to do."""

    seconds: float

    def turn(self, stage, contender):
        run = start_streaming(stage, contender)
        figures = measure_rest(stage, run, self.seconds)
        finish(stage, run)
        return figures


def measure_rest(stage, run, seconds):
    stage.rig.pause(1)  # until the work of starting is over
    with closing(Meter(stage, run.pid)) as meter:
        stage.rig.pause(seconds)
        run.check()
        return meter.stop()


def enter_with_one_event(stage, contender):
    run = contender.enter(stage)
    stage.rig.empty_topic(stage.topic)
    stage.value("SELECT place_order()")
    return run


def start_streaming(stage, contender):
    run = enter_with_one_event(stage, contender)
    run.start()
    follow(stage.published, 1, run.check)
    return run


def finish(stage, run):
    events = orders(stage)
    follow(stage.published, events, run.check)
    run.stop()
    stage.audit(events)


def orders(stage):
    return stage.value("SELECT coalesce(pg_sequence_last_value('event_number') + 1, 0)")


@contextmanager
def application(stage, *flags, clients=CLIENTS, call="place_order()"):
    """pgbench makes that call, once in each transaction."""
    script = stage.rig.dir / "order.sql"
    script.write_text(f"SELECT {call}\n")
    pgbench = [stage.postgres.bin_dir / "pgbench", "-n", "-Mprepared", f"-c{clients}", "-T3600"]
    command = [*pgbench, "-f", script, *flags, stage.db.url]
    process = Process(command, stage.rig.dir / stage.rig.name("pgbench"))
    try:
        yield
        assert process.running, process.log
    finally:
        process.kill()
    wait_until(lambda: not stage.value(WRITERS), "the last commits", interval=0.01)


@contextmanager
def listening(stage):
    settings = {"group.id": "unused", "enable.auto.commit": False, "socket.nagle.disable": True}
    with closing(Consumer(stage.rig.kafka.config | settings)) as consumer:
        consumer.assign([TopicPartition(stage.topic, each, 0) for each in range(PARTITIONS)])
        yield consumer


def receive(consumer, run):
    """Waits for the next event, and returns the milliseconds since its INSERT."""
    for _ in range(TIMEOUT_S):
        if (message := consumer.poll(1)) is not None:
            arrived = now_micros()
            assert not message.error(), message.error()
            return (arrived - int(STAMP.search(message.value())[2])) / 1000
        run.check()
    raise AssertionError(f"no event came for {TIMEOUT_S} s")
