"""`walpost dead` on the relay's side."""

import json
import uuid

import pytest

from support.events import OUTBOX_TABLE, insert_event, insert_numbered, numbers, pending_count
from support.letters import listed, parked_ids, shown
from support.wait import wait_until


@pytest.fixture
def late_topic(walpost):
    """The name of a topic that does not exist yet."""
    walpost.configure(relay={"topic_wait": "0s"})
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def parked(walpost, db, late_topic):
    """The ids of three events that were parked for want of `late_topic`."""
    walpost.run("init")
    ids = [insert_event(db, late_topic, str(number)) for number in range(3)]
    walpost.run("relay", "--until", "now")
    return ids


def test_list_names_each_letter_and_show_gives_its_row(walpost, late_topic, parked):
    letters = listed(walpost)
    table = walpost.run("dead", "list").stdout.splitlines()
    whole = walpost.run("dead", "show", parked[1].upper()).stdout

    assert {(each["side"], each["id"], each["topic"], each["type"]) for each in letters} == {
        ("relay", event_id, late_topic, "Created") for event_id in parked
    }
    assert sorted(line.split()[1] for line in table[1:]) == sorted(parked)
    assert all("does not exist" in line for line in table[1:])
    assert "payload: 1\n" in whole
    assert parked[0] not in whole


def test_retry_publishes_beside_a_running_relay(walpost, db, kafka, late_topic, parked):
    lsn = shown(walpost, parked[1])["event"]["lsn"]
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    kafka.create_topic(late_topic)

    assert "1 sent" in walpost.run("dead", "retry", parked[1]).stdout
    assert parked_ids(db) == [parked[0], parked[2]]
    assert "2 sent" in walpost.run("dead", "retry", "--all").stdout

    records = kafka.read(late_topic)
    assert [record.id for record in records] == [parked[1], parked[0], parked[2]]
    assert (records[0].key, records[0].value, records[0].headers["lsn"]) == (b"key", b"1", lsn)
    assert (listed(walpost), pending_count(db)) == ([], 0)
    relay.stop()


def test_retry_that_fails_again_keeps_the_letter_with_the_new_reason(
    walpost, db, kafka, late_topic, parked
):
    kafka.create_topic(late_topic)
    db.sql("UPDATE outbox SET payload = repeat('x', 1100000) WHERE id = %s", [parked[1]])

    assert "1 failed again" in walpost.run("dead", "retry", "--all", expect=1).log

    assert numbers(kafka.read(late_topic)) == [0, 2]
    [letter] = listed(walpost)
    assert letter["id"] == parked[1]
    assert "too large" in letter["reason"]


def test_retry_takes_a_row_as_it_was_corrected(walpost, db, kafka, topic, parked):
    db.sql("UPDATE outbox SET destination = %s, aggregateid = NULL", [topic])

    walpost.run("dead", "retry", "--all")

    assert [(record.id, record.key) for record in kafka.read(topic)] == [(i, None) for i in parked]


def test_retry_of_a_deleted_row_sends_the_parked_copy(plugin, walpost, db, kafka, late_topic):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox ADD raw bytea, ADD urgent boolean, ADD note text")
    walpost.configure(outbox={"headers": "raw, urgent, note"}).run("init")
    payload, raw = '{"NULL", \\ \t🙂}\n', bytes(range(256))
    db.sql(
        """INSERT INTO outbox (destination, aggregateid, type, payload, raw, urgent)
           VALUES (%s, 'NULL', '', %s, %s, true)""",
        [late_topic, payload, raw],
    )
    db.sql("DELETE FROM outbox")
    walpost.run("relay", "--until", "now")
    kafka.create_topic(late_topic)

    walpost.run("dead", "retry", "--all")

    [record] = kafka.read(late_topic)
    headers = dict(record.header_list)
    assert (record.key, record.value.decode(), headers["type"]) == (b"NULL", payload, b"")
    assert (headers["raw"], headers["urgent"], headers.get("note")) == (raw, b"true", None)


def test_retry_during_an_outage_keeps_the_letters(make_walpost, db, parked):
    retry = make_walpost(db).start("dead", "retry", "--all")
    retry.wait_for_log("kafka is down")

    retry.kill()

    assert parked_ids(db) == parked


def test_discarded_event_is_never_published(walpost, db, kafka, late_topic, parked):
    assert "1 discarded" in walpost.run("dead", "discard", parked[1]).stdout
    assert parked_ids(db) == [parked[0], parked[2]]
    kafka.create_topic(late_topic)

    walpost.run("dead", "retry", "--all")
    walpost.run("recover")

    assert numbers(kafka.read(late_topic)) == [0, 2]
    assert pending_count(db) == 0


def test_discard_leaves_a_failed_status_as_it_is(walpost, db, late_topic):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox ADD status int DEFAULT 0")
    status = {"status_column": "status", "status_pending": 0, "status_sent": 1, "status_failed": 2}
    walpost.configure(outbox=status).run("init")
    insert_event(db, late_topic)
    walpost.run("relay", "--until", "now")

    walpost.run("dead", "discard", "--all")

    assert (parked_ids(db), db.column("SELECT status FROM outbox")) == ([], [2])


@pytest.mark.parametrize("action", ["retry", "discard"])
def test_unknown_id_is_named_and_nothing_is_done(walpost, db, kafka, late_topic, parked, action):
    kafka.create_topic(late_topic)

    assert "no'such" in walpost.run("dead", action, parked[0], "no'such", expect=1).log

    assert parked_ids(db) == parked


def test_each_relay_has_its_own_letters(make_walpost, db, kafka, parked):
    other = make_walpost(db, kafka, outbox={"table": "other"}, relay={"slot": f"{db.slot}_other"})
    other.run("init")

    assert listed(other) == []
    assert "0 discarded" in other.run("dead", "discard", "--all").stdout
    assert parked_ids(db) == parked


def test_topic_that_was_given_up_works_as_soon_as_it_exists(walpost, db, kafka, late_topic):
    walpost.run("init")
    relay = walpost.start("relay")
    first = insert_event(db, late_topic, "0")
    wait_until(lambda: parked_ids(db), "the dead letter")

    kafka.create_topic(late_topic)
    insert_event(db, late_topic, "1")

    assert numbers(kafka.read(late_topic, at_least=1)) == [1]
    relay.stop()
    assert parked_ids(db) == [first]


@pytest.fixture
def serial(walpost, db, late_topic):
    """A table whose ids start again after TRUNCATE, with event 1 parked and its row gone."""
    db.sql(
        """CREATE TABLE outbox (id serial PRIMARY KEY, payload text,
               is_published bool DEFAULT false, created_at timestamptz DEFAULT now())"""
    )
    walpost.configure(outbox={"topic": late_topic}, relay={"source": "shop"}).run("init")
    db.sql("INSERT INTO outbox (payload) VALUES ('0')")
    walpost.run("relay", "--until", "now")
    db.sql("TRUNCATE outbox RESTART IDENTITY")


def test_second_event_with_a_known_id_is_a_letter_of_its_own(
    walpost, db, kafka, late_topic, serial
):
    db.sql("INSERT INTO outbox (payload) VALUES ('1')")
    walpost.run("relay", "--until", "now")
    walpost.run("recover")
    walpost.run("dead", "retry", "--all", expect=1)
    assert [letter["id"] for letter in listed(walpost)] == ["1", "1"]
    kafka.create_topic(late_topic)

    walpost.run("dead", "retry", "1")

    assert numbers(kafka.read(late_topic)) == [0, 1]


def test_retry_does_not_mistake_a_newer_row_for_the_letters(walpost, db, kafka, late_topic, serial):
    kafka.create_topic(late_topic)
    db.sql("INSERT INTO outbox (payload) VALUES ('1')")

    walpost.run("dead", "retry", "--all")

    assert numbers(kafka.read(late_topic)) == [0]


def test_discard_does_not_settle_a_newer_row_with_the_letters_id(walpost, db, serial):
    db.sql("INSERT INTO outbox (payload) VALUES ('1')")

    walpost.run("dead", "discard", "--all")

    assert pending_count(db) == 1


def test_thousands_of_ids_in_one_command(walpost, db, kafka, late_topic):
    walpost.run("init")
    insert_numbered(db, late_topic, 6000)
    walpost.run("relay", "--until", "now")
    ids = parked_ids(db)
    kafka.create_topic(late_topic)

    assert "3000 sent" in walpost.run("dead", "retry", *ids[:3000]).stdout
    assert "2999 discarded" in walpost.run("dead", "discard", *ids[3000:-1]).stdout

    assert numbers(kafka.read(late_topic)) == list(range(3000))
    assert parked_ids(db) == ids[-1:]


def test_filters_choose_letters_and_a_dry_run_changes_nothing(walpost, db, late_topic):
    walpost.configure(outbox={"allow_types": "Order*"}).run("init")
    first = insert_event(db, late_topic, key="a", type="Order_1")
    second = insert_event(db, late_topic, key="b", type="OrderX1")
    third = insert_event(db, late_topic, key="b", type="Other")
    walpost.run("relay", "--until", "now")

    def chosen(*flags):
        letters = json.loads(walpost.run("dead", "list", "--json", *flags).stdout)
        return {letter["id"] for letter in letters}

    assert chosen("--type", "Order_*") == {first}
    assert chosen("--key", "b", "--type", "Order??") == {second}
    assert chosen("--error", "ALLOW_TYPES") == {third}
    assert chosen("--since", "1h") == {first, second, third}
    assert chosen("--before", "1h") == chosen("--handler", "mail") == set()
    for action in ("retry", "discard"):
        out = walpost.run("dead", action, "--key", "b", "--dry-run").stdout
        assert (second in out, first in out, f"would {action} 2" in out) == (True, False, True)
    walpost.run("dead", "discard", "--error", "", expect=2)
    walpost.run("dead", "discard", "--key", "nobody", expect=1)
    assert len(parked_ids(db)) == 3

    walpost.run("dead", "discard", "--key", "b")

    assert parked_ids(db) == [first]
