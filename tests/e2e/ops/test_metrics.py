"""/metrics, read directly, by promtool and by a real Prometheus."""

import json
import math
import re
import subprocess
import urllib.parse

import pytest
import yaml

from support.events import insert_event, insert_numbered
from support.monitor import Monitored, http_get
from support.net import HOST, Proxy, free_port
from support.paths import ROOT
from support.wait import wait_until

HANDLER = {"handler orders": {"types": "Counted", "kind": "sql", "function": "on_order"}}


@pytest.fixture
def pair(db, walpost, topic):
    """A relay and an inbox that have passed on 50 events, and parked one."""
    walpost.configure(
        HANDLER, outbox={"allow_types": "Counted"}, inbox={"topics": topic, "group": topic}
    ).run("init")
    db.sql("CREATE FUNCTION on_order(inbox) RETURNS void LANGUAGE sql AS ''")
    relay, inbox = Monitored(walpost, "relay"), Monitored(walpost, "inbox")
    insert_event(db, topic, type="Forbidden")
    insert_numbered(db, topic, 50)
    relay.wait_for_metric("walpost_published_total", lambda count: count == 50)
    relay.wait_for_metric('walpost_dead_letters{table="outbox"}', lambda count: count == 1)
    relay.wait_for_metric("walpost_passed_pending_rows", lambda count: count == 0)
    done = 'walpost_inbox_handled_total{handler="orders",outcome="done"}'
    inbox.wait_for_metric(done, lambda count: count == 50)
    inbox.wait_for_metric("walpost_inbox_backlog", lambda count: count == 0)
    return relay, inbox


def names_in(text):
    return set(re.findall(r"walpost_\w+", text))


def test_promtool_accepts_them_and_the_manual_lists_them(pair, walpost):
    exposed = set()
    for process in [*pair, Monitored(walpost, "run")]:
        page = process.get("/metrics")[1]
        check = subprocess.run(
            ["promtool", "check", "metrics"], input=page, capture_output=True, text=True
        )
        assert check.returncode == 0, check.stdout + check.stderr
        exposed |= set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    assert exposed == names_in((ROOT / "docs/monitoring.md").read_text())
    assert names_in((ROOT / "deploy/alerts.yml").read_text()) <= exposed

    relay = pair[0].metrics()
    assert relay["walpost_commit_to_ack_seconds_count"] >= 50
    assert (relay["walpost_parked_total"], relay["walpost_slot_active"]) == (1, 1)
    assert relay["walpost_wal_room_bytes"] == math.inf


def test_prometheus_scrapes_them_and_answers_every_dashboard_query(pair, tmp_path, cleanup):
    jobs = [
        {"job_name": f"walpost-{name}", "static_configs": [{"targets": [process.address]}]}
        for name, process in zip(["relay", "inbox"], pair, strict=True)
    ]
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
    path = tmp_path / "prometheus.yml"
    path.write_text(yaml.safe_dump(config | {"rule_files": [str(ROOT / "deploy/alerts.yml")]}))
    address = f"{HOST}:{free_port()}"
    flags = [f"--config.file={path}", f"--storage.tsdb.path={tmp_path}/data"]
    server = subprocess.Popen(["prometheus", *flags, f"--web.listen-address={address}"])
    cleanup.enter_context(server)
    cleanup.callback(server.kill)

    def query(expression):
        code, body = http_get(address, "/api/v1/query?query=" + urllib.parse.quote(expression))
        assert code != 400, body
        return json.loads(body)["data"]["result"] if code == 200 else []

    wait_until(lambda: query("walpost_published_total == 50 and on () sum(up) == 2"))
    dashboard = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert targets
    for target in targets:
        expression = target["expr"].replace("$job", ".*").replace("$pipeline", ".*")
        expression = expression.replace("$__rate_interval", "1m")
        expression = expression.removesuffix(" < +Inf")  # this server's WAL has no limit
        wait_until(lambda expression=expression: query(expression), expression)


@pytest.mark.core
def test_event_text_never_becomes_a_label(pair, db, kafka, topic):
    before = [set(process.metrics()) for process in pair]
    insert_numbered(db, kafka.create_topic(), 1)
    insert_event(db, topic, type="Unseen")
    pair[0].wait_for_metric("walpost_parked_total", lambda count: count == 2)
    assert [set(process.metrics()) for process in pair] == before


def test_lag_grows_in_a_broker_outage_and_gauges_stand_still_in_a_database_one(db, make_walpost):
    with Proxy(db.server.port) as proxy:
        walpost = make_walpost(db, postgres={"url": db.url_for(port=proxy.port)})
        walpost.run("init")
        relay = Monitored(walpost, "relay")
        # The position may pass an open transaction's WAL, but not this first commit.
        insert_numbered(db, "orders", 1)
        insert_numbered(db, "orders", 999, width=1100)
        relay.wait_for_metric("walpost_lag_bytes", lambda lag: lag > 1_000_000)
        relay.wait_for_metric("walpost_lag_seconds", lambda lag: lag > 1)
        relay.wait_for_metric("walpost_outbox_pending", lambda count: count == 1000)

        proxy.cut()
        relay.wait_for("/readyz", 503, "relay: down")
        stale = relay.metrics()
        assert stale["walpost_outbox_pending"] == 1000
        proxy.restore()
        sampled = "walpost_sample_timestamp_seconds"
        relay.wait_for_metric(sampled, lambda at: at > stale[sampled])
