"""All that an event costs the database, from its writing to its removal."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from bench.contenders import Contender, Relay
from bench.meter import Meter, follow
from bench.rig import POSTGRES, Rig
from bench.scenario import Scenario
from bench.stage import EMIT, MARKED_LAYOUTS, SAVE, Stage
from support.postgres import Postgres, lsn_value
from support.wait import wait_until

# Autovacuum has its usual thresholds, but looks more often than once a minute.
SETTINGS = POSTGRES | {"autovacuum_naptime": "2s"}
NO_EVENT = "PERFORM length(payload), aggregateid"
TABLES = "SELECT 'outbox'::regclass UNION SELECT relid FROM pg_partition_tree('outbox')"
TABLE_BYTES = f"SELECT sum(pg_total_relation_size(relid))::bigint FROM ({TABLES}) tables (relid)"
AUTOVACUUM_IS_DUE = f"""
    SELECT EXISTS (
        SELECT FROM pg_stat_user_tables JOIN pg_class ON oid = relid, greatest(reltuples, 0) rows
        WHERE relid IN ({TABLES}) AND relkind = 'r'
          AND (n_dead_tup > 50 + rows / 5 OR n_ins_since_vacuum > 1000 + rows / 5
               OR n_mod_since_analyze > 50 + rows / 10))"""


@dataclass
class Lifetime(Scenario):
    """`events` are written over `seconds`, in transactions of `each`, while the relay runs."""

    events: int
    each: int
    seconds: float

    def round(self, rig: Rig, chosen: list[Contender]) -> Iterator[tuple[Contender, dict]]:
        with closing(Postgres(SETTINGS)) as postgres:
            postgres.start()
            with (
                Stage(rig, None, postgres=postgres, write=NO_EVENT) as stage,
                closing(Meter(stage, None)) as meter,
            ):
                application_us = meter.stop(self.write(stage))["database_us"]
            for contender in chosen:
                write = EMIT if contender.layout == "messages" else SAVE
                with Stage(rig, contender.layout, postgres=postgres, write=write) as stage:
                    figures = self.turn(stage, contender)
                for name in "database_us", "live_us":
                    figures[name] -= application_us
                yield contender, figures | {"application_us": application_us}

    def write(self, stage: Stage) -> int:
        events = stage.rig.scaled(self.events)
        stage.write(events, self.each, self.seconds * stage.rig.options.scale)
        return events

    def turn(self, stage: Stage, contender: Contender) -> dict:
        if stage.layout in MARKED_LAYOUTS:
            stage.sql.execute("ALTER TABLE outbox RESET (autovacuum_enabled)")
        run = contender.enter(stage)
        stage.rig.empty_topic(stage.topic)
        run.start()
        wait_until(lambda: stage.value("SELECT count(*) FROM pg_stat_replication"), "the stream")
        stage.sql.execute("CHECKPOINT")
        first_lsn = wal_position(stage)
        with closing(Meter(stage, run.pid)) as meter:
            events = self.write(stage)
            follow(stage.published, events, run.check)
            live = meter.stop(events)
            meter.pid = None
            run.stop()
            table_bytes = remove(stage, contender, run) if stage.layout != "messages" else 0
            whole = meter.stop(events)
        wal_bytes = wal_position(stage) - first_lsn
        stage.audit(events)
        return {
            "events": events,
            "database_us": whole["database_us"],
            "live_us": live["database_us"],
            "removal_us": whole["database_us"] - live["database_us"],
            "relay_us": live["relay_us"],
            "wal_bytes": wal_bytes / events,
            "table_bytes": table_bytes / events,
        }


def wal_position(stage: Stage) -> int:
    return lsn_value(stage.value("SELECT pg_current_wal_insert_lsn()::text"))


def remove(stage: Stage, contender: Contender, run) -> int:
    """Lets the rows age as over days, and removes them. Returns the size that the table had."""
    vacuum_and_checkpoint(stage)
    table_bytes = stage.value(TABLE_BYTES)
    if isinstance(contender, Relay):
        run.walpost.run("cleanup", "--set", "cleanup.outbox_retention=0s")
    else:
        stage.sql.execute("DELETE FROM outbox")
    vacuum_and_checkpoint(stage)
    assert not stage.value("SELECT EXISTS (SELECT FROM outbox)"), "rows were not removed"
    return table_bytes


def vacuum_and_checkpoint(stage: Stage) -> None:
    # Autovacuum goes by statistics, which an idle session would keep to itself for 10 s.
    stage.sql.execute("SELECT pg_stat_force_next_flush()")
    stage.rig.pause(0.2)
    wait_until(lambda: not stage.value(AUTOVACUUM_IS_DUE), "autovacuum", interval=0.5)
    stage.sql.execute("CHECKPOINT")
