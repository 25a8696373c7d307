"""The log: its two formats, its levels, and how it tells of an outage."""

import json
import re

import pytest

from support.events import insert_event
from support.net import Proxy

FORGED = 'Bad"\n2026-01-01T00:00:00.000000Z error: forged \x1b[31m'


@pytest.fixture
def park_an_event(db, walpost, topic):
    """Returns the log of a relay that parks an event with an odd type and a private payload."""

    def run(**log):
        url = db.url_for("postgres:private-password")
        walpost.configure(postgres={"url": url}, outbox={"allow_types": "Good"}, log=log)
        walpost.run("init")
        insert_event(db, topic, "private-payload", type=FORGED)
        insert_event(db, topic, "private-payload", type="Good")
        return walpost.run("relay", "--until", "now").log

    return run


def test_text_has_a_line_a_message_and_no_secret(park_an_event):
    log = park_an_event(level="debug")
    for line in log.splitlines():
        assert re.match(r"\d{4}-\d\d-\d\dT[\d:.]{15}Z (debug|info|warning|error): ", line)
        assert not line.startswith("2026-01-01T00:00:00.000000Z")
    assert r"forged \x1b[31m" in log
    assert "private-" not in log


def test_json_has_an_object_a_line(park_an_event):
    lines = [json.loads(line) for line in park_an_event(format="json").splitlines()]
    assert all({"time", "level", "message"} <= set(line) for line in lines)
    assert [line["level"] for line in lines if FORGED in line["message"]] == ["warning"]
    assert {line["level"] for line in lines} == {"info", "warning"}


def test_level_hides_what_is_below_it(park_an_event):
    assert set(re.findall(r"^\S+ (\w+): ", park_an_event(level="warning"), re.M)) == {"warning"}


def test_final_error_is_json_too_with_its_hint(walpost):
    last = json.loads(walpost.run("status", "--set", "log.format=json", expect=3).log)
    assert (last["level"], last["hint"]) == ("error", "run `walpost init`")


@pytest.mark.parametrize("reminded", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_outage_logs_its_start_a_reminder_and_its_end(db, walpost, kafka, topic, reminded):
    walpost.run("init")
    with Proxy(db.server.port) as proxy:
        walpost.configure(postgres={"url": db.url_for(port=proxy.port)})
        relay = walpost.start("relay")
        insert_event(db, topic)
        kafka.wait_for_count(topic, 1)
        proxy.cut()
        relay.wait_for_log("warning: relay is down, retrying: .*PostgreSQL")
        # The first reminder comes early, as the cause changes from "lost" to "could not connect".
        relay.wait_for_log(r"relay is still down after 1m" if reminded else "is still down after")
        proxy.restore()
        relay.wait_for_log("info: relay is working again after")
    assert relay.log.count("relay is down") == 1
    assert relay.log.count("is still down") <= 3
