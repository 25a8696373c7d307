"""With outbox.due_column, a row waits until its time."""

from pathlib import Path

import pytest

from support.events import OUTBOX_TABLE, numbers, pending_count, wait_until_confirmed
from support.inbox import define_handler
from support.released import released_binary
from support.slots import wait_until_free
from support.wait import wait_until

INSERT = """INSERT INTO outbox (destination, aggregateid, type, payload, due_at)
            VALUES (%s, 'key', 'T', %s, now() + %s::interval)"""


@pytest.fixture
def walpost(walpost, db):
    db.sql(OUTBOX_TABLE.replace("payload text", "due_at timestamptz, payload text"))
    return walpost.configure(outbox={"due_column": "due_at"})


@pytest.fixture
def insert(db, topic):
    return lambda number, delay: db.sql(INSERT, [topic, str(number), delay])


def waiting_count(db):
    return db.value("SELECT count(*) FROM walpost.waiting")


def let_time_pass(db):
    """Makes every waiting row due, as if its time had come."""
    db.sql("UPDATE outbox SET due_at = now(); UPDATE walpost.waiting SET due_at = now()")


@pytest.mark.core
def test_a_waiting_row_holds_back_no_row_and_no_wal(walpost, db, kafka, topic, insert):
    walpost.run("init")
    relay = walpost.start("relay")
    insert(-1, "1 day")
    insert(2, "1s")
    past = db.current_lsn()
    insert(0, "-1s")
    insert(1, None)

    records = kafka.read(topic, at_least=3)

    wait_until_confirmed(db, past)
    wait_until(lambda: pending_count(db) == 1, "the rows to be marked")
    relay.stop()
    assert sorted(numbers(records)) == [0, 1, 2]
    assert waiting_count(db) == 1


def test_it_waits_across_a_kill_and_is_sent_once(plugin, walpost, db, kafka, topic, insert):
    insert(0, "1 day")
    walpost.run("init")
    insert(1, "2 days")
    relay = walpost.start("relay")
    wait_until(lambda: waiting_count(db) == 2, "the rows to be recorded")
    relay.kill()
    wait_until_free(db)
    walpost.run("relay", "--until", "now")
    assert kafka.count(topic) == 0

    let_time_pass(db)
    for _ in range(2):
        walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0, 1]
    assert (pending_count(db), waiting_count(db)) == (0, 0)


def test_deleting_it_cancels_it_even_while_the_relay_is_down(walpost, db, kafka, topic, insert):
    walpost.run("init")
    insert(-1, "1 day")
    walpost.run("relay", "--until", "now")
    with db.connect(autocommit=False) as application:
        application.execute(INSERT, [topic, "-2", "1s"])
        application.execute("DELETE FROM outbox")
    db.sql("SELECT pg_sleep(1)")
    let_time_pass(db)

    walpost.run("relay", "--until", "now")

    assert (kafka.count(topic), waiting_count(db)) == (0, 0)


def test_a_row_is_sent_as_it_is_at_its_time(walpost, db, kafka, topic, insert):
    walpost.run("init")
    for number in -1, -2, -3:
        insert(number, "1 day")
    walpost.run("relay", "--until", "now")
    let_time_pass(db)
    db.sql("UPDATE outbox SET payload = '1' WHERE payload = '-1'")
    db.sql("UPDATE outbox SET due_at = 'infinity' WHERE payload = '-2'")
    db.sql("UPDATE outbox SET is_published = true WHERE payload = '-3'")

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [1]
    assert db.column("SELECT due_at > now() FROM walpost.waiting") == [True]


def test_a_due_row_that_is_refused_is_parked(walpost, db):
    walpost.run("init")
    db.sql(INSERT, ["no topic name", "1", "1 day"])
    walpost.run("relay", "--until", "now")
    let_time_pass(db)

    walpost.run("relay", "--until", "now")

    assert (db.value("SELECT count(*) FROM walpost.parked"), waiting_count(db)) == (1, 0)


@pytest.mark.parametrize(("status", "left"), [("is_published", ["1"]), ("", ["0", "1"])])
def test_retention_spares_it_and_verify_does_not_miss_it(status, left, walpost, db, insert):
    walpost.configure(outbox={"status_column": status}).run("init")
    insert(0, "0s")
    insert(1, "1 day")
    walpost.run("relay", "--until", "now")
    walpost.run("verify")
    db.sql("UPDATE outbox SET created_at = now() - '1 year'::interval")
    let_time_pass(db)

    walpost.configure(cleanup={"outbox_retention": "1d"}).run("cleanup")

    assert db.column("SELECT payload FROM outbox ORDER BY 1") == left


def test_with_handlers_as_the_sink(walpost, db, insert):
    walpost.configure(relay={"sink": "handlers"}).run("init")
    define_handler(db)
    walpost.configure({"handler all": {"function": "on_event"}}).start("relay")
    insert(1, "1 day")
    wait_until(lambda: waiting_count(db) == 1, "the row to be recorded")
    assert db.value("SELECT count(*) FROM inbox") == 0

    let_time_pass(db)

    wait_until(lambda: pending_count(db) == 0, "the row to be handled")


def test_the_released_relay_is_fenced(walpost, make_walpost, db, kafka, topic, insert):
    walpost.run("init")
    insert(1, "1 day")

    released = make_walpost(db, kafka, binary=released_binary())

    assert "outbox.due_column" in released.run("relay", "--until", "now", expect=3).log
    assert kafka.count(topic) == 0


def test_a_due_row_that_cannot_be_marked_is_not_sent_again(walpost, db, kafka, topic, insert):
    walpost.run("init")
    insert(1, "1 day")
    walpost.run("relay", "--until", "now")
    let_time_pass(db)
    db.sql("ALTER TABLE outbox ADD CONSTRAINT unsent CHECK (NOT is_published)")

    for _ in range(2):
        assert "unsent" in walpost.run("relay", expect=3).log
    db.sql("ALTER TABLE outbox DROP CONSTRAINT unsent")
    walpost.run("relay", "--until", "now")

    assert (kafka.count(topic), pending_count(db)) == (1, 0)


def test_the_timer_serves_each_of_many_outboxes(make_walpost, db, kafka, topic):
    for tenant in "ab":
        db.sql(
            f"""CREATE SCHEMA tenant_{tenant}; SET search_path = tenant_{tenant}; {OUTBOX_TABLE};
                ALTER TABLE outbox ADD due_at timestamptz"""
        )
    outbox = {"table": "tenant_*.outbox", "due_column": "due_at", "headers": "{schema}:tenant"}
    walpost = make_walpost(db, kafka, outbox=outbox)
    walpost.run("init")
    walpost.start("relay")

    for table in "tenant_a.outbox", "tenant_b.outbox":
        db.sql(INSERT.replace("outbox", table), [topic, "1", "500ms"])
        db.sql("SELECT walpost.schedule(now(), %s, 'T', '2', outbox => %s)", [topic, table])

    seen = sorted((r.headers["tenant"], r.value) for r in kafka.read(topic, at_least=4))
    assert seen == [(f"tenant_{tenant}", value) for tenant in "ab" for value in (b"1", b"2")]


def test_a_due_row_that_is_no_text_is_parked(postgres, make_walpost, kafka, topic, cleanup):
    db = postgres.create_database(options="ENCODING WIN1252 TEMPLATE template0")
    cleanup.callback(db.drop)
    db.sql(f"{OUTBOX_TABLE}; ALTER TABLE outbox ADD due_at timestamptz")
    walpost = make_walpost(db, kafka, outbox={"due_column": "due_at"})
    walpost.run("init")
    for byte in b"\x81", b"\xe9":
        insert = INSERT.replace("'T', %s", "'T', convert_from(%s, 'WIN1252')")
        db.sql(insert, [topic, byte, "1 day"])
    walpost.run("relay", "--until", "now")
    let_time_pass(db)

    walpost.run("relay", "--until", "now")

    assert [record.value.decode() for record in kafka.read(topic)] == ["é"]
    assert db.value("SELECT count(*) FROM walpost.parked") == 1


@pytest.mark.parametrize("due_column", ["", "due_at"])
def test_the_timer_runs_only_where_it_is_needed(due_column, walpost, db):
    walpost.configure(outbox={"due_column": due_column}).run("init")
    relay = walpost.start("relay")
    # The watchdog notes its first waypoint after it has decided about the timer.
    wait_until(lambda: db.value("SELECT count(*) FROM walpost.waypoint"), "the first waypoint")

    def has_timer():
        names = Path(f"/proc/{relay.pid}/task").glob("*/comm")
        return "timer\n" in [name.read_text() for name in names]

    wait_until(lambda: has_timer() == bool(due_column), "the timer's thread, or none")
