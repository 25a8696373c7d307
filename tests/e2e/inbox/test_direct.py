"""SQL handlers that run in the transaction which stores their rows."""

import pytest

from support.inbox import (
    add_row,
    define_handler,
    numbered,
    out_of_order,
    produce,
    seen,
    wait_for_seen,
)
from support.wait import wait_until

# The first version of a row is the only one that its transaction's start has marked.
AT_ONCE = "SELECT payload::int FROM inbox WHERE processed_at = received_at ORDER BY 1"
CHARGED = "SELECT payload, attempts FROM inbox WHERE attempts <> 1 OR NOT is_processed"


def drain(inbox, *flags, **options):
    return inbox.run("inbox", "--until", "idle", *flags, **options)


@pytest.mark.core
def test_an_event_with_nothing_to_wait_for_is_handled_as_it_is_stored(inbox, db, kafka, topic):
    define_handler(
        db,
        """ASSERT NOT event.is_processed AND event.attempts = 0 AND event.processed_at IS NULL;
           ASSERT current_setting('app.tenant', true) IS DISTINCT FROM 'left over';
           PERFORM set_config('app.tenant', 'left over', true);
           IF event.payload = '5' THEN RAISE 'no'; END IF;""",
    )
    add_row(db, "-1", "0")
    db.sql("UPDATE inbox SET topic = %s, retry_at = now() + '1 h'", [topic])
    produce(kafka, topic, [*numbered(12, keys=4), *numbered(12, keys=4)])
    drain(inbox.configure(inbox={"retry_delay": "1h"}))
    assert db.column(AT_ONCE) == [1, 2, 3, 6, 7, 10, 11]
    assert (len(seen(db)), out_of_order(db)) == (7, 0)
    assert db.sql("SELECT payload, attempts, last_error FROM inbox WHERE last_error > ''") == [
        ("5", 1, "no (SQLSTATE P0001)")
    ]
    assert db.sql("SELECT done, failed FROM walpost.inbox_handler_state") == [(7, 1)]

    define_handler(db)
    inbox.run("events", "retry", "--state", "retrying")
    inbox.run("inbox", "--only", "process", "--until", "idle")
    assert (len(seen(db)), out_of_order(db)) == (13, 0)
    assert db.sql("SELECT FROM walpost.inbox_claim") == []


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);", "worker died"),
        ("PERFORM pg_sleep(60);", "statement timeout"),
        ("INSERT INTO child VALUES (1);", "foreign key"),
    ],
    ids=["kills", "hangs", "fails at the commit"],
)
def test_a_bad_event_costs_neither_its_neighbours_nor_the_group(
    inbox, db, kafka, topic, fault, reason
):
    db.sql("""CREATE TABLE parent (id int PRIMARY KEY);
              CREATE TABLE child (parent int REFERENCES parent INITIALLY DEFERRED)""")
    define_handler(db, f"IF event.payload = '7' THEN {fault} END IF;")
    produce(kafka, topic, numbered(20, keys=3))
    inbox.configure({"handler all": {"timeout": "500ms"}}, inbox={"max_attempts": 1})
    assert drain(inbox, "--fail-on-dead", expect=1).log.count(" assigned ") == 1
    assert (len(seen(db)), out_of_order(db), db.sql(CHARGED)) == (19, 0, [("7", 1)])
    assert reason in db.value("SELECT last_error FROM inbox WHERE payload = '7'")


def test_a_pause_another_handler_and_a_trigger_leave_events_to_the_processor(
    inbox, db, kafka, topic
):
    limited = {"function": "on_event", "types": "Limited", "rate_limit": "1000/s"}
    inbox.configure({"handler all": {"types": "Counted"}, "handler limited": limited})
    inbox.start("inbox").wait_for_log("handling the events")
    produce(kafka, topic, [{"key": "0", "value": "-1", "headers": {"type": "Limited"}}])
    wait_for_seen(db, 1)
    produce(kafka, topic, numbered(1))
    wait_for_seen(db, 2)

    inbox.run("pause", "all")
    produce(kafka, topic, numbered(1, first=1))
    wait_until(lambda: db.value("SELECT count(*) FROM inbox") == 3)
    assert len(seen(db)) == 2
    inbox.run("resume", "all")
    wait_for_seen(db, 3)

    db.sql("""CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
              CREATE TRIGGER pass AFTER UPDATE ON inbox FOR EACH ROW EXECUTE FUNCTION pass()""")
    produce(kafka, topic, numbered(1, first=2))
    wait_for_seen(db, 4)
    assert db.column(AT_ONCE) == [0]


@pytest.mark.parametrize(
    ("column", "statement"),
    [
        ("", "DELETE FROM inbox WHERE is_processed AND sequence > event.sequence;"),
        ("", "ASSERT NOT is_processed FROM inbox WHERE idempotent_token = event.idempotent_token;"),
        (
            "CHECK (NOT is_processed OR result IS NOT NULL)",
            "UPDATE inbox SET result = 1 WHERE idempotent_token = event.idempotent_token;",
        ),
    ],
    ids=["deletes", "reads and fails", "constraint"],
)
def test_whatever_looks_at_the_table_finds_pending_rows(inbox, db, kafka, topic, column, statement):
    db.sql(f"ALTER TABLE inbox ADD result int {column}")
    define_handler(db, statement)
    produce(kafka, topic, numbered(9, keys=1))
    drain(inbox)
    assert (seen(db), db.sql(CHARGED), db.column(AT_ONCE)) == (list("012345678"), [], [])
