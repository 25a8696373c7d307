"""Pausing and replaying through the API, and the record of both."""

import socket

import pytest

from support.console import Console
from support.events import insert_event, insert_numbered, numbers
from support.inbox import add_row, claim
from support.net import HOST, Proxy
from support.wait import wait_until


def finished(console, started):
    def ended():
        replay = console.get(f"replays/{started['replay']['id']}")["replay"]
        return replay["ended_at"] and replay

    return wait_until(ended, "the replay to end")


def test_pause_and_resume_take_effect_and_their_record_outlives_the_console(walpost, db):
    walpost.configure({"handler billing": {"kind": "worker"}}, log={"level": "error"}).run("init")
    add_row(db)
    console = Console(walpost)

    assert console.post("handlers/billing/pause")["changed"]
    assert not console.post("handlers/billing/pause")["changed"]

    (billing,) = console.get("handlers")["handlers"]
    assert (billing["paused"], billing["pending"], billing["oldest_seconds"] >= 0) == (
        True,
        1,
        True,
    )
    paused = console.overview(lambda p: p["handlers"] and p["handlers"][0]["paused"])
    assert "run `walpost resume billing`" in [problem["fix"] for problem in paused["problems"]]
    with db.connect() as worker:
        assert claim(worker) == []
        assert console.post("handlers/billing/resume")["changed"]
        assert len(claim(worker)) == 1
    assert "billing" in console.post("handlers/biling/pause", 404)["hint"]
    log = console.process.stop().log
    assert f'action "resume" from {HOST} with {{"handler":"billing"}}' in log

    console = Console(walpost, config=console.process.command[-1])
    newest = console.get("actions", limit=3)
    rest = console.get("actions", cursor=newest["next"])

    actions = newest["actions"] + rest["actions"]
    assert [action["action"] for action in actions] == ["pause", "resume", "pause", "pause"]
    assert (actions[0]["filter"], actions[0]["result"]) == ({"handler": "biling"}, None)
    assert "biling" in actions[0]["error"]
    assert actions[3]["result"]["changed"] and actions[3]["time"] < actions[0]["time"]
    assert rest["next"] is None


def test_hidden_payloads_hide_an_error_text_that_an_earlier_filter_quoted(walpost):
    walpost.run("init")
    showing = Console(walpost)
    showing.post("dead/retry", 409, error="card 4111 declined", count=1)
    assert showing.get("actions")["actions"][0]["filter"]["error"] == "card 4111 declined"

    hide = {"WALPOST_CONSOLE_PAYLOADS": "hide"}
    hiding = Console(walpost, config=showing.process.command[-1], env=hide)

    assert hiding.get("/api/session")["payloads"] == "hide"
    (action,) = hiding.get("actions")["actions"]
    assert action["filter"] == {"count": "1", "error": "hidden"} and "4111" not in action["error"]


def test_an_action_that_cannot_be_recorded_is_not_done(walpost, db):
    walpost.configure({"handler billing": {"kind": "worker"}}).run("init")
    console = Console(walpost)

    with db.connect(autocommit=False) as holder:
        holder.execute("LOCK walpost.console_action")
        with socket.create_connection((HOST, console.port)) as impatient:
            impatient.sendall(
                f"GET {console.base}/actions HTTP/1.1\r\nHost: {HOST}\r\n"
                f"Authorization: Bearer {console.token}\r\n\r\n".encode()
            )
        blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted AND database = (SELECT oid"
        blocked += " FROM pg_database WHERE datname = current_database())"
        wait_until(lambda: db.value(blocked), "a request whose client has gone")
        holder.execute("ALTER TABLE walpost.console_action ADD CHECK (false)")

    assert "nothing was done" in console.post("handlers/billing/pause", 409)["error"]
    assert not console.get("handlers")["handlers"][0]["paused"]
    console.process.stop()


def test_a_replay_is_counted_first_and_then_sends_just_those_events(walpost, db, kafka, topic):
    walpost.run("init")
    insert_event(db, topic, "0", type="Other")
    start = db.current_lsn()
    insert_numbered(db, topic, 3, first=1)
    console = Console(walpost)

    for sent, choice in enumerate(({"since": "1h", "type": ["Count*"]}, {"from": start})):
        counted = finished(console, console.post("replays", dry_run=True, **choice))
        assert (counted["state"], counted["count"], counted["filter"]) == ("done", 3, choice)
        assert kafka.count(topic) == 3 * sent

        replayed = finished(console, console.post("replays", **choice))
        assert (replayed["state"], replayed["count"], replayed["total"]) == ("done", 3, 3)

    assert numbers(kafka.read(topic)) == [1, 2, 3] * 2
    assert "takes an LSN" in console.post("replays", 400, **{"from": "soon"})["error"]
    assert "--since" in console.post("replays", 400)["error"]
    too_early = finished(console, console.post("replays", **{"from": "0/1"}))
    assert too_early["state"] == "failed" and "replay.window" in too_early["hint"]
    assert [replay["id"] for replay in console.get("replays")["replays"]] == [5, 4, 3, 2, 1]
    wait_until(lambda: console.get("actions")["actions"][0]["error"], "the failure's record")
    assert console.get("actions")["actions"][-1]["filter"]["dry_run"] == "true"
    wait_until(lambda: console.get("actions")["actions"][-2]["result"] == {"count": 3}, "the count")
    console.get("replays/6", 404)
    assert console.process.stop().stdout == console.link + "\n"


def test_a_replay_can_be_stopped_also_while_the_database_is_away(make_walpost, db, cleanup):
    proxy = cleanup.enter_context(Proxy(db.server.port))
    walpost = make_walpost(postgres={"url": db.url_for(port=proxy.port)})
    walpost.configure(relay={"stop_timeout": "100ms"}).run("init")
    insert_numbered(db, "orders", 3)
    console = Console(walpost)

    # There is no broker, so each of these waits.
    first = console.post("replays", since="1h")
    assert "still running" in console.post("replays", 409, since="1h")["error"]
    proxy.cut()
    console.post("replays/1/stop")

    assert finished(console, first)["count"] == 0
    assert 'action "stop replay"' in console.process.log
    proxy.restore()
    second = console.post("replays", since="1h")
    assert console.post("replays/2/stop")["replay"]["state"] in ("stopping", "stopped")
    assert finished(console, second)["state"] == "stopped"
    console.post("replays", since="1h")
    console.process.stop()


@pytest.mark.slow
def test_a_long_replay_shows_its_progress(walpost, db, topic):
    walpost.configure(relay={"buffer": "1MB"}).run("init")
    insert_numbered(db, topic, 1_000_000)
    console = Console(walpost)

    console.post("replays", since="1h")

    count = wait_until(lambda: console.get("replays/1")["replay"]["count"], "progress")
    assert count < 1_000_000
    assert finished(console, console.post("replays/1/stop"))["state"] == "stopped"
