"""Events that can never be published: each is parked alone and whole, or stops the relay."""

import pytest

from support.events import OUTBOX_TABLE, insert_event, insert_numbered, numbers
from support.letters import listed, parked_ids, shown
from support.postgres import lsn_value
from support.wait import wait_until

TABLE = f"""{OUTBOX_TABLE};
    ALTER TABLE outbox ALTER destination DROP NOT NULL, ADD status text DEFAULT 'PENDING'"""
STATUS = {
    "status_column": "status",
    "status_pending": "PENDING",
    "status_sent": "SENT",
    "status_failed": "FAILED",
}
# How the bad event differs from its neighbours, and the reason that it gets.
CASES = {
    "too large": ({"payload": "x" * 6000}, "record too large"),
    "keyless on a compacted topic": ({"aggregateid": None}, "has no key"),
    "invalid topic": ({"destination": "t 'ğ'; --"}, "invalid topic name"),
    "missing topic": ({"destination": "tmissing"}, "does not exist"),
    "outside allow_types": ({"type": "Secret"}, "outside outbox.allow_types"),
    "outside allow_topics": ({"destination": "payroll"}, "outside outbox.allow_topics"),
    "NULL in the template": ({"destination": None}, '"destination" of the topic is NULL'),
}


@pytest.fixture
def strict_topic(walpost, db, kafka):
    """A topic and a relay that refuse all of CASES."""
    db.sql(TABLE)
    outbox = STATUS | {"allow_types": "Count*", "allow_topics": "t*"}
    walpost.configure(outbox=outbox, relay={"topic_wait": "300ms"}).run("init")
    return kafka.create_topic(config={"max.message.bytes": 5000, "cleanup.policy": "compact"})


def commit_among_neighbours(db, topic, *differences):
    """One transaction: 20 good events, then each bad one with 20 more. Returns the bad rows."""
    good = {"destination": topic, "aggregateid": "key", "type": "Counted"}
    insert = """INSERT INTO outbox (destination, aggregateid, type, payload)
                VALUES (%(destination)s, %(aggregateid)s, %(type)s, %(payload)s)
                RETURNING id::text"""
    bad = []
    with db.connect(autocommit=False) as connection:
        for number in range(20 * (len(differences) + 1)):
            if number and number % 20 == 0:
                row = good | {"payload": '{"a": "\\ 🙂 NULL"}\n'} | differences[len(bad)]
                bad.append(row | {"id": connection.execute(insert, row).fetchone()[0]})
            connection.execute(insert, good | {"payload": str(number)})
    return bad


@pytest.mark.parametrize("case", CASES)
def test_bad_event_is_parked_whole_and_its_neighbours_go_on(walpost, db, kafka, strict_topic, case):
    difference, reason = CASES[case]
    [bad] = commit_among_neighbours(db, strict_topic, difference)

    log = walpost.run("relay", "--until", "now").log

    assert numbers(kafka.read(strict_topic)) == [*range(40)]
    assert db.sql("SELECT id::text, status FROM outbox WHERE status <> 'SENT'") == [
        (bad["id"], "FAILED")
    ]
    letter = shown(walpost, bad["id"])
    assert reason in letter["reason"]
    assert letter["event"]["row"].items() >= bad.items()
    assert parked_ids(db) == [bad["id"]]
    assert f"parked event {bad['id']}" in log
    assert bad["payload"][:8] not in log


def test_stream_goes_on_past_every_kind_of_bad_event(plugin, walpost, db, kafka, strict_topic):
    relay = walpost.start("relay")
    bad = commit_among_neighbours(db, strict_topic, *(case[0] for case in CASES.values()))
    wait_until(lambda: len(parked_ids(db)) == len(CASES), "the dead letters")
    insert_numbered(db, strict_topic, 10, first=160)

    assert numbers(kafka.read(strict_topic, at_least=170)) == [*range(170)]
    relay.stop()
    assert parked_ids(db) == [row["id"] for row in bad]


def test_rows_older_than_the_slot_are_parked_too(walpost, db, kafka, topic):
    db.sql(TABLE)
    [bad] = commit_among_neighbours(db, topic, {"payload": "x" * 1_100_000})
    walpost.run("init")

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [*range(40)]
    assert shown(walpost, bad["id"])["event"]["row"].items() >= bad.items()


def test_deleting_published_rows_keeps_the_parked_one(walpost, db, strict_topic):
    [bad] = commit_among_neighbours(db, strict_topic, {"type": "Secret"})

    walpost.configure(relay={"after_publish": "delete"}).run("relay", "--until", "now")

    assert db.sql("SELECT id::text, status FROM outbox") == [(bad["id"], "FAILED")]


def test_event_is_not_confirmed_until_its_dead_letter_is_stored(walpost, db, strict_topic):
    bad = insert_event(db, strict_topic, type="Secret")
    after_bad = db.current_lsn()
    db.sql("ALTER TABLE walpost.parked ADD CONSTRAINT disk_full CHECK (false)")

    relay = walpost.start("relay")
    relay.wait_for_log("could not park")
    relay.kill()

    assert lsn_value(db.confirmed_lsn()) < lsn_value(after_bad)
    db.sql("ALTER TABLE walpost.parked DROP CONSTRAINT disk_full")
    walpost.run("relay", "--until", "now")
    assert parked_ids(db) == [bad]


def test_many_bad_events_in_one_batch_are_each_told_from_the_good(walpost, db, kafka, strict_topic):
    db.sql(
        """INSERT INTO outbox (destination, aggregateid, type, payload)
           SELECT %s, nullif(n %% 3, 1), 'Counted', n FROM generate_series(0, 149) n""",
        [strict_topic],
    )

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(strict_topic)) == [n for n in range(150) if n % 3 != 1]
    assert len(parked_ids(db)) == 50


@pytest.mark.parametrize("case", ["too large", "missing topic", "outside allow_types"])
def test_stop_halts_at_the_bad_event_until_a_person_decides(walpost, db, kafka, strict_topic, case):
    difference, reason = CASES[case]
    [bad] = commit_among_neighbours(db, strict_topic, difference)
    after_bad = db.current_lsn()
    walpost.configure(relay={"on_bad_event": "stop"})

    for _ in range(2):
        log = walpost.run("relay", expect=3).log
        assert bad["id"] in log
        assert reason in log

    assert lsn_value(db.confirmed_lsn()) < lsn_value(after_bad)
    sent = db.column("SELECT payload::int FROM outbox WHERE status = 'SENT' ORDER BY 1")
    assert sent == [*range(20)]
    assert listed(walpost) == []
    if case != "missing topic":  # other topics do not wait for one that may yet be created
        assert numbers(kafka.read(strict_topic)) == sent

    walpost.configure(relay={"on_bad_event": "park"}).run("relay", "--until", "now")
    assert [*dict.fromkeys(numbers(kafka.read(strict_topic)))] == [*range(40)]
    assert parked_ids(db) == [bad["id"]]
