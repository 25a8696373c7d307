"""The inbox: records that wait in a topic, or come one by one, are stored and handled."""

import itertools
import random
import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache

from bench.contenders import Contender, WalpostRun
from bench.events import BODIES, KEYS, audit, bodies, now_micros, numbers_in, percentiles, stamp
from bench.live import measure_rest
from bench.meter import Meter, follow
from bench.receiver import Receiver
from bench.scenario import Scenario
from bench.stage import Stage
from support.inbox import produce
from support.wait import wait_until

HANDLED = """CREATE TABLE handled (
    turn bigserial, token uuid, stamp text, at timestamptz DEFAULT clock_timestamp())"""
FUNCTIONS = """
    CREATE FUNCTION on_orders(events inbox[]) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO handled (token, stamp)
        SELECT idempotent_token, left(payload, 37) FROM unnest(events);
    END $$;
    CREATE FUNCTION on_order(event inbox) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO handled (token, stamp) VALUES (event.idempotent_token, left(event.payload, 37));
    END $$"""
DELAYS = """SELECT extract(epoch FROM at)::float8 * 1000 - right(stamp, 16)::float8 / 1000
            FROM handled ORDER BY turn OFFSET %s"""
SQL_HANDLER = {"function": "on_order"}
# The least that any inbox must do: store the rows, run the handler on each, and mark them.
BARE_STATEMENTS = """
    CREATE TABLE arrived AS
    SELECT gen_random_uuid() AS token, e.* FROM events(0, {events}) WITH ORDINALITY
        AS e (destination, type, payload, aggregatetype, aggregateid, n);
    CREATE INDEX ON arrived (n);
    CREATE PROCEDURE bare() LANGUAGE plpgsql AS $$
    DECLARE
        stored inbox[];
    BEGIN
        FOR lowest IN 1 .. {events} BY 500 LOOP
            WITH new AS (
                INSERT INTO inbox (idempotent_token, event_id, source, headers, topic, type,
                                   payload, key, kafka_partition, kafka_offset)
                SELECT token, token, 'shop', '{{}}', destination, type, payload, aggregateid, 0, n
                FROM arrived WHERE n BETWEEN lowest AND lowest + 499 ORDER BY n
                ON CONFLICT DO NOTHING RETURNING inbox)
            SELECT array_agg(inbox) INTO stored FROM new;
            COMMIT;
            PERFORM on_order(event) FROM unnest(stored) event;
            SET LOCAL enable_seqscan = off;
            UPDATE inbox SET is_processed = true, processed_at = now()
            WHERE idempotent_token = ANY (ARRAY(SELECT idempotent_token FROM unnest(stored)));
            COMMIT;
        END LOOP;
    END $$"""


@dataclass(frozen=True)
class Inbox(Contender):
    """`walpost inbox` with that SQL function. Without one, the bare statements."""

    layout: None = field(default=None, kw_only=True)
    function: str | None = "on_order"
    is_released: bool = False


@dataclass
class InboxBacklog(Scenario):
    """From the first stored row to the last handler call. One topic serves every turn."""

    events: int

    def prepare(self, rig, chosen):
        events = rig.scaled(self.events)

        @cache
        def filled_topic():
            topic = rig.empty_topic(rig.name("records"))
            produce(rig.kafka, topic, records(events), partitioner="murmur2_random")
            return topic

        def round():
            for contender in chosen:
                with Stage(rig, None) as stage:
                    stage.topic = filled_topic()
                    work = self.drain if contender.function else self.run_bare
                    yield contender, work(stage, contender, events)

        return round

    def run_bare(self, stage, contender, events):
        enter_inbox(stage, SQL_HANDLER)
        stage.sql.execute(BARE_STATEMENTS.format(events=events))
        stage.sql.execute("VACUUM ANALYZE arrived")
        with closing(Meter(stage, None)) as meter:
            stage.sql.execute("CALL bare()")
            figures = meter.stop(events)
        wait_until_processed(stage, events)
        audit(handled_numbers(stage), events)
        return figures

    def drain(self, stage, contender, events):
        run = enter_inbox(stage, {"function": contender.function}, contender.is_released)
        run.start()
        follow(lambda: stage.value("SELECT EXISTS (SELECT FROM inbox)"), 1, run.check)
        with closing(Meter(stage, run.pid)) as meter:
            early = min(handled(stage), events - 1)
            follow(lambda: handled(stage), events, run.check)
            figures = meter.stop(events - early)
        finish(stage, run, events)
        return figures | {"events": events}


@dataclass
class Wake(Scenario):
    """From handing a record to a producer to its handler's running, in an inbox that was idle."""

    events: int
    apart_s: float

    def turn(self, stage, contender):
        warm = stage.rig.scaled(20)
        events = warm + stage.rig.scaled(self.events)
        stage.rig.empty_topic(stage.topic)
        run = start_inbox(stage, SQL_HANDLER)

        def one_by_one():
            for number in range(events):
                yield from records(1, number)
                time.sleep(self.apart_s)
                follow(lambda: handled(stage), number + 1, run.check)

        at_once = {"linger.ms": 0, "socket.nagle.disable": True}
        produce(stage.rig.kafka, stage.topic, one_by_one(), **at_once)
        finish(stage, run, events)
        return percentiles(stage.db.column(DELAYS, [warm]))


@dataclass
class InboxRest(Scenario):
    seconds: float

    def turn(self, stage, contender):
        produce(stage.rig.kafka, stage.rig.empty_topic(stage.topic), records(1))
        run = start_inbox(stage, SQL_HANDLER)
        follow(lambda: handled(stage), 1, run.check)
        figures = measure_rest(stage, run, self.seconds)
        finish(stage, run, 1)
        return figures


@dataclass
class Webhooks(Scenario):
    """Calls that a slow receiver holds at once, from the first one's arrival to the last one's."""

    events: int
    delay_s: float

    def turn(self, stage, contender):
        events = max(2, stage.rig.scaled(self.events))
        produce(stage.rig.kafka, stage.rig.empty_topic(stage.topic), records(events))
        receiver = stage.enter_context(closing(Receiver(self.delay_s)))
        run = start_inbox(stage, {"kind": "http", "url": receiver.url})
        follow(lambda: len(receiver.bodies), 1, run.check)
        with closing(Meter(stage, run.pid)) as meter:
            follow(lambda: receiver.answered, events, run.check)
            figures = meter.stop(events)
        wait_until_processed(stage, events)
        run.stop()
        audit(numbers_in(receiver.bodies), events)
        changes = list(itertools.pairwise(receiver.held))
        last_arrival = max(end for (_, before), (end, after) in changes if after > before)
        spans = [(end - at, calls) for (at, calls), (end, _) in changes if end <= last_arrival]
        return figures | {
            "most_calls": max(calls for _, calls in receiver.held),
            "mean_calls": sum(s * calls for s, calls in spans) / sum(s for s, _ in spans),
        }


def records(count, first=0):
    """Records as the relay sends them, with random ids."""
    texts = bodies(300)
    for number in range(first, first + count):
        x = random.randbytes(16).hex()
        event_id = f"{x[:8]}-{x[8:12]}-{x[12:16]}-{x[16:20]}-{x[20:]}"
        yield {
            "key": f"order-{number % KEYS}",
            "value": stamp(number, now_micros()) + texts[number % BODIES],
            "headers": [("id", event_id), ("type", "OrderPlaced"), ("source", "shop")],
        }


def enter_inbox(stage, handler, is_released=False):
    inbox = {"topics": stage.topic, "group": stage.rig.name("group")}
    walpost = stage.enter_context(closing(stage.rig.walpost(stage.db, is_released, inbox=inbox)))
    walpost.configure({"handler orders": handler}).run("init", "--only", "inbox")
    stage.sql.execute(f"{HANDLED}; {FUNCTIONS}")
    return WalpostRun(stage, walpost, "inbox")


def start_inbox(stage, handler):
    run = enter_inbox(stage, handler)
    run.start()
    return run


def handled(stage):
    return stage.value("SELECT coalesce(pg_sequence_last_value('handled_turn_seq'), 0)")


def wait_until_processed(stage, events):
    processed = "SELECT count(*) FROM inbox WHERE is_processed"
    wait_until(lambda: stage.value(processed) == events, f"{events} processed rows")


def finish(stage, run, events):
    wait_until_processed(stage, events)
    run.stop()
    audit(handled_numbers(stage), events)


def handled_numbers(stage):
    stamps = stage.value("SELECT string_agg(left(stamp, 20), '' ORDER BY turn) FROM handled")
    return numbers_in([(stamps or "").encode()])
