"""The console's answers, on an outbox and an inbox of many rows."""

import json
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from bench.contenders import Contender
from bench.inbox import FUNCTIONS, HANDLED, SQL_HANDLER
from bench.rig import POSTGRES, Rig
from bench.scenario import Scenario
from bench.stage import Stage
from support.monitor import DIRECT, http_get
from support.net import HOST, free_port
from support.postgres import Postgres
from support.wait import TIMEOUT_S, wait_until

TOKEN = "the-benchmark-token"
# Ids are of version 7, as walpost makes them. One event in a thousand is a dead letter, and the
# newest thousand wait for their handler.
ROWS = """
    CREATE VIEW old AS
    SELECT n, at, 'order-' || n % 10000 AS key, n % 1000 = 1 AS is_dead,
           (lpad(to_hex((date_part('epoch', at) * 1000)::bigint), 12, '0') || '70008'
            || lpad(to_hex(n), 15, '0'))::uuid AS id
    FROM (SELECT generate_series(1, {rows}) AS n) numbers,
        LATERAL (SELECT now() - ({rows} - n) * interval '10 ms' AS at) times;
    INSERT INTO outbox (id, aggregateid, type, payload, destination, is_published, created_at)
    SELECT id, key, 'OrderPlaced', '{{}}', '{topic}', true, at FROM old;
    INSERT INTO inbox (idempotent_token, event_id, key, type, payload, topic, received_at,
                       is_processed, processed_at, dead_at, last_error, attempts)
    SELECT id, id, key, 'OrderPlaced', '{{}}', '{topic}', at, is_done,
           CASE WHEN is_done THEN at END, CASE WHEN is_dead THEN at END,
           CASE WHEN is_dead THEN 'cause ' || n % 7 END, 1
    FROM old, LATERAL (SELECT NOT is_dead AND n <= {rows} - 1000 AS is_done) done"""
SCHEDULE = """SELECT walpost.schedule(now() + interval '1 day', 'reminders', 'Reminder', '{}')
              FROM generate_series(1, 1000)"""


@dataclass(frozen=True)
class Request(Contender):
    """A GET under /api/ whose reply must have entries in its member `listing`."""

    path: str
    listing: str


@dataclass
class ConsoleReplies(Scenario):
    rows: int

    def round(self, rig: Rig, chosen: list[Request]) -> Iterator[tuple[Request, dict]]:
        with ExitStack() as stack:
            postgres = stack.enter_context(closing(Postgres(POSTGRES))).start()
            stage = stack.enter_context(Stage(rig, postgres=postgres))
            get = self.start_console(stage)
            name = get("pipelines")["pipelines"][0]["name"]
            event_id = stage.value("SELECT id FROM outbox LIMIT 1 OFFSET 2")
            for request in chosen:
                path = request.path.format(pipeline=name, id=event_id)
                times_ms = []
                for _ in range(5):
                    began = time.monotonic()
                    reply = get(path)
                    times_ms.append((time.monotonic() - began) * 1000)
                    assert reply[request.listing], f"{path} found nothing: {reply}"
                yield request, {"p50_ms": sorted(times_ms)[2], "most_ms": max(times_ms)}

    def start_console(self, stage: Stage) -> Callable[[str], dict]:
        rig = stage.rig
        inbox = {"topics": rig.empty_topic(stage.topic), "group": rig.name("group")}
        walpost = rig.walpost(stage.db, inbox=inbox, console={"token": TOKEN})
        stage.enter_context(closing(walpost)).configure({"handler orders": SQL_HANDLER})
        walpost.run("init", "--only", "inbox")
        stage.sql.execute(f"{HANDLED}; {FUNCTIONS}")
        stage.sql.execute(ROWS.format(rows=rig.scaled(self.rows), topic=stage.topic))
        stage.sql.execute("VACUUM ANALYZE")
        walpost.run("init")
        stage.sql.execute(SCHEDULE)
        address = f"{HOST}:{free_port()}"
        walpost.start("console", "--listen", address)
        wait_until(lambda: http_get(address, "/")[0] == 200, "the console")

        def get(path: str) -> dict:
            login = {"Authorization": f"Bearer {TOKEN}"}
            request = urllib.request.Request(f"http://{address}/api/{path}", headers=login)
            with DIRECT.open(request, timeout=TIMEOUT_S) as reply:
                return json.load(reply)

        wait_until(lambda: get("pipelines")["pipelines"][0]["inbox"], "the first sample")
        return get
