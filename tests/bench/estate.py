"""Many pipelines in one process, and many outboxes through one slot."""

import time
from contextlib import closing
from dataclasses import dataclass

from bench.backlog import drain
from bench.contenders import Contender, Debezium, ProcessRun, WorkerRun
from bench.live import measure_rest
from bench.meter import follow
from bench.scenario import Scenario
from bench.stage import Stage
from support.debezium import Connect
from support.events import OUTBOX_TABLE, insert_event
from support.postgres import Database

TENANT = """CREATE SCHEMA {tenant};
            CREATE TABLE {tenant}.outbox (LIKE outbox INCLUDING ALL)
            WITH (autovacuum_enabled = false)"""


@dataclass(frozen=True)
class Pipelines(Contender):
    """`walpost run` on a folder, with a pipeline on the defaults for each database."""

    count: int

    def enter(self, stage: Stage, databases: list[Database]) -> ProcessRun:
        folder = stage.rig.dir / stage.rig.name("pipelines")
        folder.mkdir()
        for db in databases:
            walpost = stage.enter_context(closing(stage.rig.walpost(db)))
            (folder / f"{db.name}.ini").write_text(walpost.config_text())
        walpost.run("init", config=folder)
        return ProcessRun(stage, lambda: walpost.start("run", config=folder))


@dataclass(frozen=True)
class Connectors(Contender):
    """One new Kafka Connect worker, with a connector for each database."""

    count: int
    debezium: Debezium

    def enter(self, stage: Stage, databases: list[Database]) -> WorkerRun:
        configs = {db.name: self.debezium.config(db, stage.rig.name("slot")) for db in databases}
        folder = stage.rig.dir / stage.rig.name("worker")
        worker = Connect(folder, stage.rig.kafka, configs, jvm_flags=self.debezium.jvm)
        return WorkerRun(stage.enter_context(closing(worker)))


@dataclass
class EstateRest(Scenario):
    """A new process that has moved one event from each database and has nothing more to do."""

    seconds: float

    def turn(self, stage: Stage, contender: Pipelines | Connectors) -> dict:
        databases = []
        for _ in range(stage.rig.scaled(contender.count)):
            databases.append(db := stage.postgres.create_database())
            stage.callback(db.drop)
            db.sql(OUTBOX_TABLE)
        run = contender.enter(stage, databases)
        stage.rig.empty_topic(stage.topic)
        for db in databases:
            insert_event(db, stage.topic)
        began = time.monotonic()
        run.start()
        follow(stage.published, len(databases), run.check)
        start_ms = (time.monotonic() - began) * 1000
        stage.rig.pause(10)  # until a JVM's compiler has calmed down
        figures = measure_rest(stage, run, self.seconds)
        run.stop()
        assert stage.published() == len(databases)
        return figures | {"start_ms": start_ms}


@dataclass(frozen=True)
class Tenants(Contender):
    """One relay on `tenant_*.outbox`. `options` are what else differs from its defaults."""

    count: int
    options: dict

    @property
    def changes_rows(self) -> bool:
        return self.options.get("after_publish") != "keep"


@dataclass
class TenantBacklog(Scenario):
    """A backlog whose transactions go to the tenants in turn."""

    events: int
    each: int

    def turn(self, stage: Stage, contender: Tenants) -> dict:
        tenants = [f"tenant_{number}" for number in range(stage.rig.scaled(contender.count))]
        for tenant in tenants:
            stage.sql.execute(TENANT.format(tenant=tenant))
        sections = {"outbox": {"table": "tenant_*.outbox"}, "relay": contender.options}
        walpost = stage.enter_context(closing(stage.rig.walpost(stage.db, **sections)))
        walpost.run("init")
        events = stage.rig.scaled(self.events)
        stage.write_backlog(events, self.each, schemas=tenants)
        run = ProcessRun(stage, lambda: walpost.start("relay"))
        return drain(stage, run, events, contender)
