"""`walpost trace`"""

import json
import re
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Producer

from support.events import insert_event
from support.inbox import add_row, claim, consume_all, define_handler, process_all, produce
from support.net import HOST, free_port
from support.receivers import WebServer, reply


def trace(walpost, *args, **options):
    return json.loads(walpost.run("trace", *args, "--json", **options).stdout)


def story(walpost, *args):
    [event] = trace(walpost, *args)["events"]
    return event


def outline(event):
    return [(step["stage"], step["outcome"]) for step in event["steps"]]


def step_at(event, stage):
    return next(step for step in event["steps"] if step["stage"] == stage)


def waits(event):
    return {step["waits_for"]: step for step in event["steps"] if "waits_for" in step}


def place(event):
    step = step_at(event, "kafka")
    return step["topic"], step["partition"], step["offset"]


def places(kafka, topic):
    return [(record.topic, record.partition, record.offset) for record in kafka.read(topic)]


def relay(walpost):
    walpost.run("relay", "--until", "now")


def test_event_is_followed_from_one_database_to_a_handler_in_another(folder, kafka, cleanup):
    topic = kafka.create_topic(partitions=3)
    web = cleanup.enter_context(closing(WebServer()))
    web.answer = lambda _: reply(500, chunks=[b"ledger \x1b[31mis\nfull"])
    orders = folder.add("orders")
    billing = folder.add(
        "billing",
        f"[inbox]\ntopics = {topic}\ngroup = {topic}\nretry_delay = 1h\nretry_max_delay = 1h\n"
        f"[handler invoice]\nkind = http\nurl = {web.url}\nmax_attempts = 2\n",
    )
    first, second = (insert_event(orders, topic, '{"card": 1}', "4711") for _ in range(2))

    event = story(folder, first.upper())
    assert outline(event) == [("written", "ok"), ("relay", "waiting")]
    assert event["summary"] == "waits for the relay, which is not running"
    assert (event["id"], event["key"], event["topic"]) == (first, "4711", topic)

    folder.run("relay", "--until", "now", "--pipeline", "orders")
    event = story(folder, first)
    assert place(event) == places(kafka, topic)[0]
    assert waits(event)["consumer"]["pipeline"] == "billing"

    folder.run("inbox", "--until", "idle", "--pipeline", "billing")
    folder.run("pause", "invoice", "--pipeline", "billing")
    failing, behind = trace(folder, "--key", "4711")["events"]
    assert [failing["id"], behind["id"]] == [first, second]
    assert [failing["state"], behind["state"]] == ["retrying", "pending"]
    assert set(waits(failing)) == {"paused_handler", "retry"}
    assert waits(behind)["earlier_event"]["earlier_event"] == first
    attempt = step_at(failing, "handler")
    assert (attempt["attempt"], attempt["reply"][:6]) == (1, "ledger")
    assert "HTTP 500" in attempt["error"]
    times = [step["time"] for step in failing["steps"]]
    assert all(times[:4]) and times[0] <= times[2] <= times[3]

    text = folder.run("trace", first).stdout
    assert "RETRYING: handler invoice has been paused" in text
    assert "`walpost resume invoice --pipeline billing`" in text
    assert "waits for attempt 2 of 2" in text
    assert "reply: ledger \\x1b[31mis full" in text
    assert "card" not in text + json.dumps(story(folder, first))
    assert 'payload: {"card": 1}' in folder.run("trace", first, "--payload").stdout

    answers = iter([500, 200])
    web.answer = lambda _: reply(next(answers))
    for command in ("resume invoice", "events retry", "inbox --until idle"):
        folder.run(*command.split(), "--pipeline", "billing")
    folder.add_unreachable("away")
    found = trace(folder, "--key", "4711")
    dead, done = found["events"]
    assert (dead["state"], dead["steps"][-1]["dead_letter"]) == ("dead", first)
    assert [step.get("attempt") for step in dead["steps"][-3:]] == [1, 2, None]
    assert (done["state"], done["summary"]) == ("done", "handled by invoice")
    assert [note["text"][:26] for note in found["notes"]] == ["Pipeline away was not read"]

    orders.sql("DELETE FROM outbox")
    assert outline(story(folder, second))[:2] == [("written", "unknown"), ("kafka", "ok")]
    billing.sql("DELETE FROM inbox")
    event = story(folder, second, "--topic", topic)
    assert place(event) == places(kafka, topic)[1]
    assert "consumer is past it" in event["steps"][-1]["text"]


@pytest.mark.parametrize(
    ("format", "layout", "after_publish"),
    [
        ("envelope", None, "keep"),
        pytest.param("cloudevents", None, "delete", marks=pytest.mark.slow),
        ("cloudevents", "messages", None),
        ("debezium", "append", None),
    ],
)
def test_record_is_found_in_each_format(walpost, db, kafka, format, layout, after_publish):
    topic = kafka.create_topic(f"outbox.event.{uuid.uuid4().hex}", partitions=4)
    walpost.configure(relay={"format": format, "after_publish": after_publish})
    walpost.configure(outbox={"allow_topics": topic, "layout": layout}).run("init")

    def write(key):
        function = "emit" if layout == "messages" else "save"
        call = f"SELECT walpost.{function}(%s, 'Created', '{{}}', %s, %s)::text"
        return db.value(call, [topic, topic.rpartition(".")[2], key])

    ids = [write("wanted") for _ in range(12)]
    relay(walpost)
    expected = places(kafka, topic)
    for key in range(20):
        write(str(key))
    relay(walpost)

    event = story(walpost, ids[3])
    assert (event["state"], place(event)) == ("published", expected[3])
    assert "no pipeline here consumes" in event["steps"][-1]["text"]
    found = trace(walpost, "--key", "wanted")
    assert [event["id"] for event in found["events"]] == ids[2:]
    assert [place(event) for event in found["events"]] == expected[2:]
    assert found["more"]


def test_aborted_record_is_passed_over_and_one_behind_an_open_transaction_is_told(
    walpost, db, kafka, topic
):
    walpost.run("init")
    first = insert_event(db, topic)
    producer = Producer(kafka.config | {"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, headers={"id": first})
    producer.flush()
    producer.abort_transaction()
    relay(walpost)
    producer.begin_transaction()
    producer.produce(topic, headers={"id": "other"})
    producer.flush()
    second = insert_event(db, topic)
    relay(walpost)

    assert place(story(walpost, first)) == places(kafka, topic)[0]
    assert "a transaction is open" in walpost.run("trace", second).stdout
    producer.abort_transaction()


def test_scheduled_parked_and_missing_events_say_what_is_known(walpost, db, kafka, topic):
    walpost.configure(outbox={"allow_topics": topic}).run("init")
    later = db.value(
        "SELECT walpost.schedule(now() + '1 day', %s, 'Remind', '{}', name => 'visit')::text",
        [topic],
    )
    event = story(walpost, "visit")
    assert (event["id"], event["state"]) == (later, "scheduled")
    assert waits(event)["time"]["scheduled"] == later

    bad = insert_event(db, "forbidden")
    lost = insert_event(db, topic)
    relay(walpost)
    parked = story(walpost, bad)["steps"][-1]
    assert "allow_topics" in parked["error"]
    walpost.run("dead", "discard", parked["dead_letter"])
    assert story(walpost, bad)["state"] == "discarded"

    assert "Kafka was not searched" in story(walpost, lost, "--no-kafka")["steps"][-2]["text"]
    # The record is before its row's time, and then in a partition that is not its key's.
    db.sql("UPDATE outbox SET created_at = now() + '1h'")
    assert place(story(walpost, lost)) == (topic, 0, 0)
    wide = kafka.create_topic(partitions=2)
    db.sql("UPDATE outbox SET destination = %s, created_at = now()", [wide])
    for partition in (0, 1):
        moved = "UPDATE outbox SET id = gen_random_uuid() WHERE id = %s RETURNING id::text"
        lost = db.value(moved, [lost])
        produce(kafka, wide, [{"partition": partition, "headers": {"id": lost}}])
        assert place(story(walpost, lost, "--since", "1h")) == (wide, partition, 0)

    empty = kafka.create_topic()
    db.sql("UPDATE outbox SET destination = %s", [empty])
    miss = step_at(story(walpost, lost), "kafka")
    assert miss["outcome"] == "unknown"
    assert "read whole" in miss["text"] and f"replay --id {lost}" in miss["hint"]

    unknown = walpost.run("trace", "no'such", expect=1)
    assert "1 record of 1 topic was read" in unknown.stdout
    assert "found no event" in unknown.log
    for words in ([], ["a", "b"], ["a", "--key", "b"], ["--key", ""], ["a", "--since", "soon"]):
        walpost.run("trace", *words, expect=2)


@pytest.mark.slow
def test_broker_that_is_away_is_a_note(walpost, db, topic):
    walpost.run("init")
    event = insert_event(db, topic)
    relay(walpost)

    found = trace(walpost.configure(kafka={"bootstrap.servers": f"{HOST}:{free_port()}"}), event)

    assert found["events"][0]["state"] == "published"
    assert "could not reach Kafka" in found["notes"][0]["text"]


def test_id_that_is_no_uuid_stands_for_an_event_of_each_table(walpost, db, kafka, topic):
    for table in ("outbox_a", "outbox_b"):
        db.sql(f"""CREATE TABLE {table} (id serial PRIMARY KEY, aggregateid text, type text,
                   payload text, destination text, is_published boolean NOT NULL DEFAULT false,
                   created_at timestamptz NOT NULL DEFAULT now())""")
    walpost.configure(outbox={"table": "outbox_*"}, inbox={"topics": topic, "group": topic})
    walpost.configure(relay={"source": "shop"}).run("init")
    for table in ("outbox_a", "outbox_b"):
        db.sql(f"INSERT INTO {table} VALUES (17, 'k', '{table}', '{{}}', '{topic}')")
    relay(walpost)
    odd = str(uuid.uuid4())
    produce(kafka, topic, [{"value": b"\xff\0", "headers": {"id": odd}}])
    consume_all(walpost)

    events = trace(walpost, "17")["events"]

    assert [event["type"] for event in events] == ["outbox_a", "outbox_b"]
    assert [place(event) for event in events] == places(kafka, topic)[:2]
    assert [outline(event).count(("stored", "ok")) for event in events] == [1, 1]
    token = db.value("SELECT idempotent_token::text FROM inbox WHERE type = 'outbox_b'")
    assert step_at(story(walpost, token), "written")["table"] == "public.outbox_b"
    rejected = story(walpost, odd, "--payload")
    assert (rejected["state"], place(rejected)[2]) == ("dead", 2)


def test_each_handler_says_what_it_waits_for(make_walpost, db):
    walpost = make_walpost(db, inbox={"table": "inbox"})
    walpost.run("init")
    define_handler(db)
    walpost.configure(
        {
            "handler audit": {"function": "on_event", "types": "Paid", "fan_out": True},
            "handler billing": {"kind": "worker", "types": "Paid"},
            "handler sms": {"kind": "worker", "types": "Text", "rate_limit": "1/h"},
        }
    ).run("init")
    first, second = (add_row(db, key="k", type="Paid") for _ in range(2))
    texts = [add_row(db, type="Text") for _ in range(2)]
    skipped = add_row(db, type="Other")
    process_all(walpost)

    event = story(walpost, first)
    assert [step["handler"] for step in event["steps"][-2:]] == ["audit", "billing"]
    assert list(waits(event)) == ["worker"]
    assert story(walpost, skipped)["state"] == "skipped"

    with db.connect() as connection:
        claim(connection, "billing", lease="1h")
        claim(connection, "sms", lease="1h")
    assert list(waits(story(walpost, first))) == ["running"]
    assert waits(story(walpost, second))["earlier_event"]["earlier_event"] == first
    assert list(waits(story(walpost, texts[1]))) == ["rate_limit"]
    db.sql("UPDATE walpost.inbox_handler_state SET held_until = now() + '1h'")
    assert list(waits(story(walpost, texts[1]))) == ["receiver"]


def test_workers_plain_row_is_running_and_like_attempts_are_folded(make_walpost, db):
    walpost = make_walpost(db).configure({"handler billing": {"kind": "worker"}})
    walpost.run("init")
    taken, left = add_row(db), add_row(db)
    with db.connect() as connection:
        claim(connection, lease="1h")

    assert list(waits(story(walpost, taken))) == ["running"]
    assert list(waits(story(walpost, left))) == ["turn"]

    db.sql(f"""SELECT walpost.inbox_note_attempt('public.inbox', '{left}', 'billing', n, 5,
               CASE n WHEN 10 THEN 'other' ELSE 'same' END, NULL) FROM generate_series(1, 10) n""")
    text = walpost.run("trace", left).stdout
    assert re.findall(r"at attempt (\d+)", text) == ["1", "2", "8", "9", "10"]
    assert "5 more attempts with that error" in text
