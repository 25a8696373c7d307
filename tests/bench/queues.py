"""Whatever runs a handler for each job in a table: walpost's inbox, and job queues.

install(stage) makes the queue's tables, and returns a run as in contenders.py.
"""

import signal
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path

from confluent_kafka import Producer

from bench.contenders import Contender, ProcessRun, WalpostRun
from bench.inbox import HANDLED, SQL_HANDLER, enter_inbox, records
from bench.stage import Stage
from support.client_builds import built
from support.shell import output_of
from support.walpost import Process

JOB = "jsonb_build_object('payload', payload)"


def go_program() -> Path:
    build = ["go", "build", "-buildvcs=false"]
    return built("peers-go", ["tests/bench/peers/go"], build) / "workers"


def node_program() -> Path:
    install = ["npm", "ci", "--omit=dev", "--no-audit", "--no-fund"]
    return built("peers-node", ["tests/bench/peers/node"], install) / "worker.js"


@dataclass(frozen=True)
class Queue(Contender):
    """`enqueue` is the start of a statement that makes jobs of events; see workload.sql."""

    layout: None = field(default=None, kw_only=True)
    is_ordered: bool = False
    jobs_per_transaction: int = 1

    def program(self, stage: Stage, *command: str | Path | int) -> ProcessRun:
        stem = stage.rig.dir / stage.rig.name("worker")
        return ProcessRun(stage, lambda: Process(command, stem), -signal.SIGTERM)

    def feed(self, stage: Stage, first: int, count: int) -> None:
        stage.sql.execute(f"{self.enqueue} FROM events({first}, {count})")


class WalpostWorker(Queue):
    enqueue = """INSERT INTO inbox (idempotent_token, topic, type, payload, key)
                 SELECT gen_random_uuid(), destination, type, payload, aggregateid"""

    def install(self, stage: Stage) -> ProcessRun:
        walpost = stage.enter_context(closing(stage.rig.walpost(stage.db)))
        walpost.configure({"handler orders": {"kind": "worker"}}).run("init", "--only", "inbox")
        stage.sql.execute(HANDLED)
        processor = WalpostRun(stage, walpost, "inbox", "--only", "process")
        worker = self.program(
            stage, go_program(), stage.db.url, "walpost", self.jobs_per_transaction
        )
        return Together(processor, worker)


class Together:
    """The last run's process is the one that is measured."""

    def __init__(self, *runs: ProcessRun) -> None:
        self.runs = runs

    def start(self) -> None:
        for run in self.runs:
            run.start()
            self.pid = run.pid

    def check(self) -> None:
        for run in self.runs:
            run.check()

    def stop(self) -> None:
        for run in self.runs:
            run.stop()


class SqlHandler(Queue):
    """It gets its events from Kafka."""

    def install(self, stage: Stage) -> ProcessRun:
        stage.rig.kafka.create_topic(stage.topic)
        stage.producer = Producer(stage.rig.kafka.config | {"enable.idempotence": True})
        return enter_inbox(stage, SQL_HANDLER)

    def feed(self, stage: Stage, first: int, count: int) -> None:
        for record in records(count, first):
            stage.producer.produce(stage.topic, **record)
        stage.producer.poll(0)


class Pgmq(Queue):
    @property
    def enqueue(self) -> str:
        group = ", array_agg(jsonb_build_object('x-pgmq-group', aggregateid))"
        return f"SELECT pgmq.send_batch('orders', array_agg({JOB}){group * self.is_ordered})"

    def install(self, stage: Stage) -> ProcessRun:
        stage.db.psql(distribution("pgmq").locate_file("pgmq/sql/pgmq.sql").read_text())
        stage.sql.execute(f"{HANDLED}; SELECT pgmq.create('orders')")
        if self.is_ordered:
            stage.sql.execute("SELECT pgmq.create_fifo_index('orders')")
        name = "pgmq-ordered" if self.is_ordered else "pgmq"
        return self.program(stage, go_program(), stage.db.url, name, self.jobs_per_transaction)


class River(Queue):
    enqueue = f"INSERT INTO river_job (kind, max_attempts, args) SELECT 'order', 25, {JOB}"

    def install(self, stage: Stage) -> ProcessRun:
        output_of(go_program(), stage.db.url, "river-migrate")
        stage.sql.execute(HANDLED)
        return self.program(stage, go_program(), stage.db.url, "river")


class Graphile(Queue):
    @property
    def enqueue(self) -> str:
        # The jobs of a named queue run one at a time.
        queue = "aggregateid" if self.is_ordered else "NULL"
        job = f"('order', {JOB}::json, {queue}, NULL, NULL, NULL, NULL, NULL)"
        return f"SELECT graphile_worker.add_jobs(array_agg({job}::graphile_worker.job_spec))"

    def install(self, stage: Stage) -> ProcessRun:
        output_of("node", node_program(), stage.db.url, "migrate")
        stage.sql.execute(HANDLED)
        return self.program(stage, "node", node_program(), stage.db.url, "run")
