"""Many bad events at once."""

from support.events import insert_event, insert_numbered, numbers, pending_count
from support.wait import wait_until


def parked(db):
    return db.value("SELECT count(*) FROM walpost.parked")


def test_each_cause_is_logged_as_one_summary(walpost, db, topic):
    walpost.configure(outbox={"allow_topics": topic}).run("init")
    insert_numbered(db, "first", 1000)
    insert_numbered(db, "second", 500)

    log = walpost.run("relay", "--until", "now").log

    assert parked(db) == 1500
    assert 'parked 995 more events for topic "first"' in log
    assert 'parked 495 more events for topic "second"' in log
    assert len(log.splitlines()) < 20


def test_relay_waits_at_the_limit_until_there_is_room(walpost, db, kafka, topic):
    walpost.configure(outbox={"allow_topics": topic}, relay={"park_limit": 2}).run("init")
    insert_numbered(db, "forbidden", 3)
    insert_event(db, topic, "3")

    relay = walpost.start("relay")
    relay.wait_for_log("parking is down.*relay.park_limit = 2 is reached")
    wait_until(lambda: parked(db) == 2, "the dead letters")
    assert kafka.count(topic) == 0

    walpost.run("dead", "discard", "--all")
    relay.wait_for_log("parking is working again")
    assert numbers(kafka.read(topic, at_least=1)) == [3]
    wait_until(lambda: parked(db) == 1, "the third dead letter")


def test_relay_goes_on_by_itself_when_the_topic_is_back(walpost, db, kafka):
    topic = f"{db.name}.late"
    walpost.configure(relay={"park_limit": 1, "topic_wait": "1s"}).run("init")
    insert_numbered(db, topic, 4)
    relay = walpost.start("relay")
    relay.wait_for_log("relay.park_limit = 1 is reached")

    kafka.create_topic(topic)

    wait_until(lambda: pending_count(db) == 1, "the events that were held")
    assert numbers(kafka.read(topic)) == [1, 2, 3]
    assert parked(db) == 1
