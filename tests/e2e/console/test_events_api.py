"""The API's routes for events, scheduled events and dead letters."""

import json

import pytest

from support.console import Console
from support.events import insert_event
from support.inbox import define_handler, seen
from support.net import HOST, free_port

FAILS = """
    IF event.type = 'Flaky' THEN RAISE 'secret gateway is down'; END IF;
    IF event.type = 'Doomed' AND to_regclass('mended') IS NULL THEN
        RAISE 'secret customer % is %', event.key, event.payload;
    END IF;
"""


@pytest.fixture
def app(walpost, db):
    """A relay with handlers as its sink. Flaky events retry in an hour, and Doomed ones die."""
    walpost.configure(
        relay={"sink": "handlers"},
        outbox={"allow_types": "Created, Flaky, Doomed"},
        inbox={"retry_delay": "1h", "retry_max_delay": "1h"},
    ).run("init")
    define_handler(db, FAILS)
    handlers = {
        "handler doomed": {"types": "Doomed", "function": "on_event", "max_attempts": 1},
        "handler mail": {"types": "Created, Flaky", "function": "on_event"},
    }
    walpost.configure(handlers).run("init")
    return walpost


def settle(walpost):
    walpost.run("relay", "--until", "now")


def schedule(db, key, days=1):
    return db.value(
        "SELECT walpost.schedule(now() + %s * interval '1 day', 'x', 'Created', 'secret', 'a', %s)"
        "::text",
        [days, key],
    )


def keys(console, path="events", member="events", limit=3, **query):
    """The keys on all pages."""
    found, cursor = [], ""
    while cursor is not None:
        page = console.get(path, limit=limit, cursor=cursor, **query)
        assert len(page[member]) <= limit
        found += [event["key"] for event in page[member]]
        cursor = page["next"]
    return found


def test_events_are_searched_newest_first_and_scheduled_ones_cancelled(app, db):
    db.sql("""INSERT INTO outbox (destination, aggregateid, type, payload)
              SELECT 'bulk', n, 'Created', '{}' FROM generate_series(1, 7) n""")
    flaky = insert_event(db, "x", key="flaky", type="Flaky")
    settle(app)
    insert_event(db, "x", key="parked", type="Forbidden")
    settle(app)
    insert_event(db, "late", key="it's, fresh")
    ids = [schedule(db, f"in {days}", days) for days in (4, 1, 3, 2)]
    console = Console(app)

    assert keys(console) == ["it's, fresh", "parked", "flaky", *"7654321"]
    assert keys(console, state=["dead", "retrying"]) == ["parked", "flaky"]
    assert keys(console, topic="la*") == keys(console, key="it's, fresh") == ["it's, fresh"]
    assert keys(console, type="Fl*") == keys(console, id=flaky.upper()) == ["flaky"]
    assert keys(console, handler="mail", error="GATEWAY") == ["flaky"]
    assert keys(console, before="1h") == keys(console, id="nothing") == []
    assert len(keys(console, since="1h")) == 10
    assert keys(console, id=ids[1]) == ["in 1"]
    for mistake in ({"state": "gone"}, {"since": "soon"}, {"cursor": "x"}, {"limit": 201}):
        console.get("events", expect=400, **mistake)

    [event] = console.get("/api/trace", id=flaky, pipeline=console.pipeline)["events"]
    assert (event["state"], event["payload"]) == ("retrying", "{}")
    assert [step["stage"] for step in event["steps"]] == ["written", "stored", "handler", "handler"]
    console.get("/api/trace", expect=400)
    console.get("/api/trace", expect=400, id=flaky, pipeline="other")

    assert keys(console, "scheduled") == ["in 1", "in 2", "in 3", "in 4"]
    assert console.post("scheduled/cancel", id=[ids[0]], count=1) == {"count": 1}
    console.post("scheduled/cancel", expect=409, id=[ids[0]], count=1)
    assert console.get("scheduled/count", topic="x") == {"count": 3}
    console.post("scheduled/cancel", expect=400, topic=["x"])
    console.post("scheduled/cancel", expect=409, topic=["x"], count=2)
    assert console.post("scheduled/cancel", topic=["x"], count=3) == {"count": 3}
    assert keys(console, "scheduled") == []
    assert keys(console, state="retrying") == ["flaky"]


def test_dead_letters_are_grouped_and_no_more_change_than_were_confirmed(app, db):
    for key, why in enumerate(["unknown"] * 4 + ["banned"] * 2):
        insert_event(db, "x", why, key=str(key), type="Doomed")
    settle(app)
    insert_event(db, "x", key="parked", type="Forbidden")
    settle(app)
    console = Console(app)

    groups = console.get("dead/groups")
    unknown, banned, parked = groups["groups"]
    assert (groups["total"], groups["complete"]) == (7, True)
    assert (unknown["count"], unknown["handler"]) == (4, "doomed")
    assert "customer * is unknown" in unknown["cause"]
    listed = keys(console, "dead", "letters")
    assert (listed[0], sorted(listed[1:])) == ("parked", list("012345"))
    assert sorted(keys(console, "dead", "letters", group=banned["group"])) == ["4", "5"]

    counted = console.get("dead/count", group=unknown["group"])
    assert counted["count"] == 4
    insert_event(db, "x", "unknown", key="6", type="Doomed")
    settle(app)
    console.post("dead/discard", expect=400, group=unknown["group"])
    console.post("dead/discard", expect=409, group=unknown["group"], count=4)
    assert console.post("dead/discard", group=unknown["group"], **counted) == {"count": 4}
    assert keys(console, "dead", "letters", group=unknown["group"]) == ["6"]

    db.sql("CREATE TABLE mended ()")
    refs = [letter["ref"] for letter in console.get("dead", key=["4", "parked"])["letters"]]
    assert console.post("dead/retry", ref=refs, count=2) == {
        "count": 2,
        "published": 0,
        "pending": 1,
        "refused": 1,
    }
    settle(app)
    assert seen(db) == ["banned"]
    assert console.post("dead/discard", group=parked["group"], count=1) == {"count": 1}
    assert sorted(keys(console, "dead", "letters")) == ["5", "6"]


def test_hidden_texts_leave_by_no_route(app, db):
    ids = [
        insert_event(db, "x", f"secret {n}x", key=type, type=type)
        for n, type in zip("abcd", ["Flaky", "Doomed", "Doomed", "Forbidden"], strict=True)
    ]
    settle(app)
    ids += [insert_event(db, "x", "secret"), schedule(db, "later")]

    def everything(console):
        replies = [console.get(path) for path in ("events", "scheduled", "dead", "dead/groups")]
        replies += [console.get("/api/trace", id=id) for id in ids]
        return [json.dumps(reply) for reply in [*replies, console.get("/api/trace", key="Flaky")]]

    shown = Console(app)
    assert ["secret" in reply for reply in everything(shown)].count(False) == 1
    hidden = Console(app.configure(console={"payloads": "hide"}))

    assert not [reply for reply in everything(hidden) if "secret" in reply or "outside" in reply]
    assert [group["count"] for group in hidden.get("dead/groups")["groups"]] == [2, 1]
    by_cause = shown.get("dead/groups")["groups"][0]["group"]
    assert hidden.get("dead/count", group=by_cause)["count"] == 0
    for path in ("events", "dead", "dead/groups", "dead/count"):
        hidden.get(path, expect=400, error="secret")
    hidden.post("dead/retry", expect=400, error="secret", count=1)


def test_search_of_a_large_table_names_the_index_that_it_lacks(walpost, db):
    walpost.configure(outbox={"table": "outbox"}, inbox={"table": "inbox"}).run("init")
    db.sql("""
        INSERT INTO outbox (destination, aggregateid, type, payload, is_published, created_at)
        SELECT 'x', n, 'Created', repeat('x', 800), true, now() - (12000 - n) * interval '1 s'
        FROM generate_series(1, 12000) n;
        INSERT INTO inbox (idempotent_token, key, type, payload, is_processed, received_at)
        SELECT gen_random_uuid(), aggregateid, type, payload, true, created_at FROM outbox""")
    console = Console(walpost)

    def search(**query):
        page = console.get("events", **query)
        found = [(event["side"], event["key"]) for event in page["events"]]
        return sorted(found), [note["statement"] for note in page["notes"]]

    by_time = [
        "CREATE INDEX CONCURRENTLY ON public.inbox (received_at)",
        "CREATE INDEX CONCURRENTLY ON public.outbox (created_at)",
    ]
    by_key = [
        "CREATE INDEX CONCURRENTLY ON public.inbox (key, received_at)",
        "CREATE INDEX CONCURRENTLY ON public.outbox (aggregateid, created_at)",
    ]
    oldest = [("inbox", "1"), ("relay", "1")]
    # Only the outbox's ids are in the order of time.
    assert search(limit=1) == ([("relay", "12000")], by_time)
    assert search(key="1") == ([], by_key)
    assert search(key="1", thorough="true") == (oldest, [])
    assert search(id=db.value("SELECT id FROM outbox WHERE aggregateid = '1'")) == (oldest[1:], [])
    traced = walpost.run("trace", "--key", "1", "--no-kafka").stdout
    assert "stored in public.inbox" in traced and by_key[1] in traced

    for statement in by_time:
        db.sql(statement)
    assert search(limit=2) == ([("inbox", "12000"), ("relay", "12000")], [])
    assert search(key="1") == ([], by_key)
    assert search(key="1", before="3h") == (oldest, [])
    for statement in by_key:
        db.sql(statement)
    assert search(key="1") == (oldest, [])


@pytest.mark.slow
def test_retry_gives_up_in_time_while_kafka_is_away(walpost, db, topic):
    walpost.configure(outbox={"allow_types": "Other"}).run("init")
    insert_event(db, topic)
    settle(walpost)
    away = {"bootstrap.servers": f"{HOST}:{free_port()}"}
    console = Console(walpost.configure(outbox={"allow_types": None}, kafka=away))

    assert "was stopped" in console.post("dead/retry", expect=503, count=1)["error"]

    assert console.get("dead/count")["count"] == 1


def test_rows_of_an_append_only_outbox_are_listed_by_state(walpost, db, topic):
    walpost.configure(outbox={"layout": "append"}).run("init")
    insert_event(db, topic, key="sent")
    settle(walpost)
    insert_event(db, topic, key="fresh")

    page = Console(walpost).get("events")

    states = [(event["key"], event["state"]) for event in page["events"]]
    assert (states, page["notes"]) == ([("fresh", "pending"), ("sent", "done")], [])
