"""Several inbox processes in one group, while members, the database and the network come and go."""

import itertools
import random
import re
import threading
from contextlib import contextmanager

import pytest

from support.inbox import (
    consume_all,
    dead_letters,
    define_handler,
    numbered,
    out_of_order,
    produce,
    seen,
    wait_for_seen,
)
from support.monitor import Monitored
from support.net import Proxy
from support.wait import wait_until

QUICK_GROUP = {
    "session.timeout.ms": 2000,
    "heartbeat.interval.ms": 200,
    "max.poll.interval.ms": 2000,
}
STORED = 'walpost_inbox_received_total{outcome="stored"}'
DONE = 'walpost_inbox_handled_total{handler="all",outcome="done"}'


@contextmanager
def steady_stream(kafka, topic, copies=1):
    """Sends numbered records throughout the block. Yields a function that counts the numbers."""
    ending = threading.Event()
    sent = 0

    def records():
        nonlocal sent
        while not ending.wait(0.02):
            for _ in range(copies):
                yield from numbered(10, first=sent)
            sent += 10

    sender = threading.Thread(target=produce, args=(kafka, topic, records()))
    sender.start()
    try:
        yield lambda: sent
    finally:
        ending.set()
        sender.join()


def wait_for_more(db, count=100):
    wait_for_seen(db, db.value("SELECT count(*) FROM seen") + count)


def held_partitions(member):
    held = set()
    for verb, names in re.findall(r'group "\w+" (assigned|revoked) (.*)', member.process.log):
        numbers = set(re.findall(r"\[(\d+)]", names))
        held = held | numbers if verb == "assigned" else held - numbers
    return sorted(map(int, held))


def wait_for_even_shares(members):
    def shared():
        shares = [held_partitions(member) for member in members]
        everything = sorted(itertools.chain(*shares))
        return everything == list(range(6)) and len(set(map(len, shares))) == 1

    wait_until(shared, f"{len(members)} members to share the partitions")
    for member in members:
        for series in (STORED, DONE):
            before = member.metrics().get(series, 0)
            member.wait_for_metric(series, lambda now, before=before: now > before)


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
@pytest.mark.core
def test_members_share_partitions_and_keep_order_as_they_join_and_leave(
    make_inbox, db, kafka, strategy
):
    topic = kafka.create_topic(partitions=6)
    inbox = make_inbox(db, kafka, topic, workers=2)
    inbox.configure(kafka=QUICK_GROUP | {"partition.assignment.strategy": strategy})
    members = []
    with steady_stream(kafka, topic) as sent:
        for _ in range(3):
            members.append(Monitored(inbox, "inbox"))
            wait_for_even_shares(members)
        members.pop(0).process.stop()
        wait_for_even_shares(members)
        members.pop(0).process.kill()
        wait_for_even_shares(members)
    wait_for_seen(db, sent())
    assert (len(seen(db)), out_of_order(db)) == (sent(), 0)


def test_a_member_that_wakes_after_its_eviction_spoils_nothing(make_inbox, db, kafka):
    topic = kafka.create_topic(partitions=6)
    inbox = make_inbox(db, kafka, topic, workers=2).configure(kafka=QUICK_GROUP)
    members = [Monitored(inbox, "inbox") for _ in range(2)]
    with steady_stream(kafka, topic) as sent:
        wait_for_even_shares(members)
        members[0].process.freeze()
        wait_for_even_shares(members[1:])
        members[0].process.thaw()
        wait_for_even_shares(members)
    wait_for_seen(db, sent())
    assert (len(seen(db)), out_of_order(db)) == (sent(), 0)


@pytest.mark.parametrize("fault", ["cut", "blackhole"])
def test_a_database_outage_may_outlast_the_poll_interval(inbox, db, kafka, topic, cleanup, fault):
    def members():
        return kafka.admin.describe_consumer_groups([topic])[topic].result().members

    proxy = cleanup.enter_context(Proxy(db.server.port))
    inbox.configure(postgres={"url": db.url_for(port=proxy.port)}, kafka=QUICK_GROUP)
    running = Monitored(inbox, "inbox")
    with steady_stream(kafka, topic) as sent:
        wait_for_more(db)
        getattr(proxy, fault)()
        wait_until(lambda: not members(), "the group to lose its member")
        # At the stream's pace, these take longer than max.poll.interval.ms.
        kafka.wait_for_count(topic, kafka.count(topic) + 1200)
        if fault == "cut":
            running.wait_for("/readyz", 503)
        running.wait_for("/healthz", 200)
        proxy.restore()
        wait_for_seen(db, sent() + 100)
    wait_for_seen(db, sent())
    running.wait_for("/readyz", 200)
    running.process.stop()
    assert (len(seen(db)), out_of_order(db)) == (sent(), 0)


def test_an_unreachable_broker_stops_neither_the_process_nor_its_handlers(make_inbox, db):
    running = Monitored(make_inbox(db, topic="orders"), "inbox")
    running.wait_for("/readyz", 503, "consumer")
    running.process.wait_for_log("kafka.bootstrap.servers")
    db.sql("INSERT INTO inbox VALUES (gen_random_uuid(), 'Own', 'own')")
    wait_for_seen(db, 1)
    running.process.stop()


def test_a_crash_loses_no_row_though_commits_are_asynchronous(
    make_inbox, make_postgres, kafka, topic
):
    server = make_postgres({"synchronous_commit": "off", "wal_writer_delay": "10s"})
    db = server.create_database()
    inbox = make_inbox(db, kafka, topic)
    produce(kafka, topic, numbered(20))
    consume_all(inbox)
    server.crash()
    server.start()
    assert db.value("SELECT count(*) FROM inbox") == 20


def test_balances_are_exact_after_random_kills_a_crash_and_every_record_twice(
    make_inbox, make_postgres, kafka
):
    server = make_postgres()
    db = server.create_database()
    topic = kafka.create_topic(partitions=6)
    inbox = make_inbox(db, kafka, topic, lease="1s").configure(kafka=QUICK_GROUP)
    db.sql(
        "CREATE TABLE account AS SELECT n AS id, 0::bigint balance FROM generate_series(0, 99) n"
    )
    # The pause makes it likely that a kill finds handlers running.
    define_handler(
        db,
        """UPDATE account SET balance = balance + event.payload::int WHERE id = event.key::int;
           PERFORM pg_sleep(0.001);""",
    )
    chance = random.Random(4)
    processes = [inbox.start("inbox") for _ in range(2)]
    with steady_stream(kafka, topic, copies=2) as sent:
        for turn in range(8):
            wait_for_more(db, chance.randrange(20, 400))
            victim = chance.randrange(2)
            assert processes[victim].running
            processes[victim].kill()
            processes[victim] = inbox.start("inbox")
            if turn == 4:
                wait_for_more(db)
                server.crash()
                server.start()
    wait_for_seen(db, sent())
    for process in processes:
        process.stop()
    inbox.run("inbox", "--until", "idle")

    assert kafka.count(topic) == 2 * sent()
    assert db.column("SELECT balance FROM account ORDER BY id") == [
        sum(range(key, sent(), 100)) for key in range(100)
    ]
    assert (len(seen(db)), out_of_order(db), dead_letters(inbox)) == (sent(), 0, [])
