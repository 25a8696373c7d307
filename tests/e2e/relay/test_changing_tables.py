"""Marks that fail, and columns that change beside the relay."""

import pytest

from support.events import OUTBOX_TABLE, insert_event, insert_numbered, numbers, pending_count
from support.wait import wait_until

REFUSE = """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN RAISE SQLSTATE '{}' USING MESSAGE = NEW.payload || ' secret'; END $$;"""
TRIGGER = "CREATE TRIGGER refuse BEFORE UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION refuse()"
DEFERRED_TRIGGER = """CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON outbox INITIALLY DEFERRED
                      FOR EACH ROW EXECUTE FUNCTION refuse()"""


def streaming(walpost):
    walpost.run("init")
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    return relay


@pytest.mark.parametrize("trigger", [TRIGGER, DEFERRED_TRIGGER], ids=["at once", "at commit"])
def test_mark_that_fails_repeats_no_event(trigger, walpost, db, kafka, topic, relay_all):
    walpost.run("init")
    db.sql(REFUSE.format("P0001") + trigger)
    insert_numbered(db, topic, 3)

    for _ in range(3):
        log = walpost.run("relay", "--until", "now", expect=3).log
        assert "nothing more is published until" in log
        assert "secret" not in log
    insert_event(db, topic, "3")
    assert numbers(kafka.read(topic)) == [0, 1, 2]

    db.sql("DROP TRIGGER refuse ON outbox")
    assert numbers(relay_all(topic)) == [0, 1, 2, 3]
    assert pending_count(db) == 0


@pytest.mark.core
def test_mark_that_is_retried_repeats_no_event(walpost, db, kafka, topic):
    relay = streaming(walpost)
    db.sql(REFUSE.format("55000") + TRIGGER)
    insert_event(db, topic, "0")
    relay.wait_for_log("relay is down.*nothing more is published until")
    epoch = db.value("SELECT epoch FROM walpost.relay")
    wait_until(lambda: db.value("SELECT epoch FROM walpost.relay") > epoch + 1, "more attempts")

    db.sql("DROP TRIGGER refuse ON outbox")

    wait_until(lambda: pending_count(db) == 0, "the mark")
    assert numbers(kafka.read(topic)) == [0]


def test_rows_that_shared_an_id_are_published_under_their_new_ones(walpost, db, topic, relay_all):
    db.sql(
        """CREATE TABLE outbox (tenant text, id int, destination text, payload text,
                                is_published boolean DEFAULT false, PRIMARY KEY (tenant, id))"""
    )
    walpost.configure(relay={"source": "shop"}).run("init")
    db.sql(f"INSERT INTO outbox VALUES ('a', 1, '{topic}', ''), ('b', 1, '{topic}', '')")
    for _ in range(2):
        assert "id_column = tenant, id" in walpost.run("relay", "--until", "now", expect=3).log
    db.sql(f"INSERT INTO outbox VALUES ('a', 2, '{topic}', '')")

    walpost.configure(outbox={"id_column": "tenant, id"})

    assert [record.id for record in relay_all(topic)] == ["1", "1", "a/1", "b/1", "a/2"]
    assert pending_count(db) == 0


def test_id_is_widened_under_a_running_relay(plugin, walpost, db, kafka, topic):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox DROP id, ADD id serial PRIMARY KEY")
    relay = streaming(walpost.configure(relay={"source": "shop"}))

    db.sql(
        f"""ALTER TABLE outbox ALTER id TYPE bigint;
            INSERT INTO outbox (id, destination, type, payload) VALUES (1e10, '{topic}', '', 0)"""
    )

    wait_until(lambda: pending_count(db) == 0, "the mark")
    relay.stop()
    assert [record.id for record in kafka.read(topic)] == ["10000000000"]


@pytest.mark.parametrize(
    ("column", "option"),
    [
        ("aggregateid", "key_column"),
        ("type", "type_column"),
        ("created_at", "time_column"),
        ("is_published", "status_column"),
    ],
)
def test_renamed_column_is_not_lost_in_silence(column, option, walpost, db, topic, relay_all):
    walpost.run("init")
    insert_event(db, topic, "0")
    db.sql(f"ALTER TABLE outbox RENAME {column} TO moved")

    assert f"set outbox.{option}" in walpost.run("relay", expect=2).log
    assert f"set outbox.{option}" in walpost.run("doctor", expect=1).stdout

    walpost.configure(outbox={option: "moved"})
    assert [record.key for record in relay_all(topic)] == [b"key"]


def test_key_can_be_given_up(walpost, db, topic, relay_all):
    walpost.run("init")
    db.sql("ALTER TABLE outbox DROP aggregateid")
    db.sql(f"INSERT INTO outbox (destination, type, payload) VALUES ('{topic}', '', 0)")

    walpost.configure(outbox={"key_column": ""})

    assert [record.key for record in relay_all(topic)] == [None]


def test_backlog_from_before_the_key_was_replaced_is_a_gap(plugin, walpost, db, kafka, topic):
    walpost.run("init")
    insert_event(db, topic, "0")
    db.sql(
        """ALTER TABLE outbox ADD order_id text; UPDATE outbox SET order_id = aggregateid;
           ALTER TABLE outbox DROP aggregateid"""
    )
    walpost.configure(outbox={"key_column": "order_id"})

    assert 'without column "order_id"' in walpost.run("relay", expect=3).log
    walpost.run("recover")

    assert [record.key for record in kafka.read(topic)] == [b"key"]


def test_first_key_column_may_be_added_behind_a_backlog(plugin, walpost, db, topic, relay_all):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox DROP aggregateid")
    walpost.run("init")
    db.sql(f"INSERT INTO outbox (destination, type, payload) VALUES ('{topic}', '', 0)")
    db.sql("ALTER TABLE outbox ADD aggregateid text")
    insert_event(db, topic, "1")

    assert [record.key for record in relay_all(topic)] == [None, b"key"]


def test_key_dropped_under_a_running_relay_stops_it(plugin, walpost, db, kafka, topic):
    relay = streaming(walpost)

    db.sql(
        f"""ALTER TABLE outbox DROP aggregateid, ADD order_id text;
            INSERT INTO outbox (destination, type, payload, order_id)
            VALUES ('{topic}', '', 0, 7)"""
    )

    assert "set outbox.key_column" in relay.wait(expect=2).log
    walpost.configure(outbox={"key_column": "order_id"}).run("relay", "--until", "now")
    assert [record.key for record in kafka.read(topic)] == [b"7"]


def test_installed_relay_keeps_its_table_when_the_path_changes(walpost, db, topic, relay_all):
    walpost.configure(outbox={"table": "outbox"}).run("init")
    db.sql("CREATE SCHEMA app; CREATE TABLE app.outbox (LIKE public.outbox INCLUDING ALL)")
    insert_event(db, topic, "0")
    db.sql(f"ALTER DATABASE {db.name} SET search_path = app, public")

    walpost.run("init")

    assert numbers(relay_all(topic)) == [0]


def test_table_partitioned_by_its_status_publishes_each_event_once(walpost, db, topic, relay_all):
    db.sql(
        """CREATE TABLE outbox (id uuid DEFAULT gen_random_uuid(), aggregateid text, type text,
                                payload text, destination text, is_published boolean DEFAULT false,
                                PRIMARY KEY (id, is_published)) PARTITION BY LIST (is_published);
           CREATE TABLE pending PARTITION OF outbox FOR VALUES IN (false);
           CREATE TABLE sent PARTITION OF outbox FOR VALUES IN (true)"""
    )
    walpost.run("init")
    insert_event(db, topic, "0")

    assert numbers(relay_all(topic)) == [0]
    assert numbers(relay_all(topic)) == [0]
