"""GET /api/pipelines."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.console import Console
from support.events import insert_event, insert_numbered
from support.inbox import define_handler
from support.net import Proxy
from support.wait import wait_until


def checks(pipeline):
    return {problem["check"]: problem for problem in pipeline["problems"]}


def test_overview_follows_a_pipeline_from_stopped_to_flowing(walpost, db):
    handler = {"kind": "sql", "function": "on_event", "max_attempts": 1}
    walpost.configure({"handler ship": handler, "relay": {"sink": "handlers"}}).run("init")
    define_handler(db, "IF event.type = 'Bad' THEN RAISE 'no'; END IF;")
    insert_numbered(db, "orders", 50)
    insert_event(db, "orders", type="Bad")
    console = Console(walpost)

    stopped = console.overview(lambda pipeline: pipeline["checked_at"])

    assert (stopped["health"], stopped["sink"]) == ("failure", "handlers")
    assert stopped["relay"]["pending"] == 51
    assert stopped["problems"][0]["fix"] == "start `walpost run` or `walpost relay`"
    assert checks(stopped)["wal-limit"]["fix"] in walpost.run("doctor").stdout

    walpost.start("relay")

    def has_rates(pipeline):
        insert_event(db, "orders", key="other")
        insert_event(db, "orders", type="Bad")
        insert_event(db, "orders", key="other")
        return all(pipeline["rates"].values())

    (ship,) = console.overview(has_rates)["handlers"]
    assert ship["rate"] > 0 and ship["failure_rate"] > 0
    dead = db.value("SELECT count(*) FROM outbox WHERE type = 'Bad'")
    flowing = console.overview(lambda p: (p["inbox"]["dead"], p["inbox"]["backlog"]) == (dead, 0))

    assert (flowing["health"], flowing["relay"]["state"]) == ("warning", "keeping up")
    assert checks(flowing)["dead-letters"]["text"] == f"{dead} from public.inbox"
    assert flowing["inbox"] == json.loads(walpost.run("status", "--json").stdout)["inbox"]
    assert [(each["name"], each["dead"]) for each in flowing["handlers"]] == [("ship", dead)]
    history = flowing["history"]
    assert {len(series) for series in history.values()} == {len(history["time"])}
    assert history["dead"][-1] == dead
    console.process.stop()


def test_a_database_that_is_away_is_a_message_and_delays_no_other(walpost, db, tmp_path, cleanup):
    walpost.run("init")
    proxy = cleanup.enter_context(Proxy(db.server.port))
    proxy.blackhole()
    away = f"[postgres]\nurl = {db.url_for(port=proxy.port)}?connect_timeout=0\n"
    (tmp_path / "away.ini").write_text(away)
    (tmp_path / "shop.ini").write_text(walpost.config_text())
    (tmp_path / "typo.ini").write_text("[outbox]\ntabel = events\n")
    console = Console(walpost, config=tmp_path)

    with ThreadPoolExecutor(40) as pool:
        waiting = [pool.submit(console.send, "GET", f"{console.base}/actions") for _ in range(40)]
        try:
            refused = wait_until(lambda: [reply for reply in waiting if reply.done()], "a refusal")
            assert "too many requests" in refused[0].result().text

            assert console.overview(name="shop")["relay"]["slot"] == db.slot
            assert console.get("/api/pipelines/shop/actions")["actions"] == []
            away, _, typo = console.get("/api/pipelines")["pipelines"]
            assert away["health"] == "unknown"
            assert typo["problems"][0]["check"] == "configuration"
            assert "tabel" in console.get("/api/pipelines/typo/actions", 409)["error"]
        finally:
            proxy.cut()
    assert {reply.result().status for reply in waiting} == {503}
    away = console.overview()
    assert (away["health"], away["relay"]) == ("failure", None)
    assert "could not connect" in away["error"] and "postgres.url" in away["problems"][0]["fix"]

    proxy.restore()

    assert console.overview(lambda pipeline: pipeline["relay"])["error"] is None
    console.process.stop()


@pytest.mark.slow
def test_a_hundred_pipelines_of_one_database_share_a_connection(walpost, db, tmp_path):
    walpost.configure({"handler ship": {"kind": "worker"}}).run("init", "--only", "inbox")
    for n in range(100):
        (tmp_path / f"p{n:02}.ini").write_text(walpost.config_text())
    console = Console(walpost, config=tmp_path)

    console.overview(name="p99")

    pipelines = console.get("/api/pipelines")["pipelines"]
    assert [pipeline["inbox"]["backlog"] for pipeline in pipelines] == [0] * 100
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    wait_until(lambda: db.value(sessions) == 2, "the doctor to leave")
