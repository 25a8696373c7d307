"""walpost.schedule and walpost.cancel."""

import psycopg
import pytest

from support.events import OUTBOX_TABLE, insert_event, numbers
from support.released import released_binary
from support.wait import wait_until

SCHEDULE = "SELECT walpost.schedule(now() + %s::interval, %s, 'Reminded', %s, name => %s)"


@pytest.fixture
def schedule(db, topic):
    return lambda delay, payload, name=None: db.value(SCHEDULE, [delay, topic, payload, name])


def scheduled_count(db):
    return db.value("SELECT count(*) FROM walpost.scheduled")


def start_relay(walpost):
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    return relay


@pytest.mark.core
def test_first_event_wakes_a_running_relay_and_is_not_early(walpost, db, kafka, topic):
    walpost.run("init")
    relay = start_relay(walpost)

    [(event_id, time)] = db.sql(
        "SELECT walpost.schedule(t, %s, 'Reminded', '{}', 'booking', 7), t"
        " FROM (SELECT now() + '1s') s (t)",
        [topic],
    )

    [record] = kafka.read(topic, at_least=1)
    assert (record.id, record.key, record.headers["type"]) == (str(event_id), b"7", "Reminded")
    assert db.value("SELECT created_at FROM outbox") >= time
    assert db.value("SELECT walpost.cancel(%s)", [event_id]) is False
    relay.stop()


def test_both_calls_are_part_of_the_callers_transaction(walpost, db, kafka, topic, schedule):
    walpost.run("init")
    kept, cancelled = schedule("0s", "1"), schedule("0s", "-1")
    with db.connect(autocommit=False) as undone:
        undone.execute(SCHEDULE, ["0s", topic, "-2", None])
        assert undone.execute("SELECT walpost.cancel(%s)", [kept]).fetchone() == (True,)
        undone.rollback()

    with db.connect(autocommit=False) as cancelling:
        cancelling.execute("SELECT walpost.cancel(%s)", [cancelled])
        start_relay(walpost)
        kafka.wait_for_count(topic, 1)
    schedule("0s", "2")

    assert numbers(kafka.read(topic, at_least=2)) == [1, 2]


def test_first_two_callers_do_not_wait_for_each_other(walpost, db, kafka, topic, schedule):
    walpost.run("init")
    start_relay(walpost)
    with db.connect(autocommit=False) as undone:
        undone.execute(SCHEDULE, ["0s", topic, "-1", None])
        schedule("0s", "1")
        undone.rollback()

    assert numbers(kafka.read(topic, at_least=1)) == [1]


def test_a_name_replaces_and_cancels(walpost, db, kafka, topic, schedule):
    walpost.run("init")
    replaced = schedule("1 day", "-1", "a")
    schedule("0s", "1", "a")
    schedule("0s", "-2", "b")
    schedule("0s", "-3", "c")

    answers = "SELECT walpost.cancel(name => 'b'), walpost.cancel('c'), walpost.cancel('b')"
    assert db.sql(f"{answers}, walpost.cancel('{replaced}')") == [(True, True, False, False)]
    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [1]
    assert scheduled_count(db) == 0


def test_events_enter_once_and_in_order_after_downtime_and_a_takeover(walpost, db, kafka, topic):
    walpost.run("init")
    db.sql(
        "SELECT walpost.schedule(now() - '1h'::interval + n * '1ms'::interval, %s, 'T', n::text)"
        " FROM generate_series(2499, 0, -1) n",
        [topic],
    )
    first = start_relay(walpost)
    walpost.start("relay").wait_for_log("standby")
    first.kill()

    db.sql("SELECT walpost.schedule(now(), %s, 'T', '2500'::jsonb)", [topic])

    wait_until(lambda: 2500 in numbers(kafka.scan(topic)), "the last event")
    assert list(dict.fromkeys(numbers(kafka.scan(topic)))) == list(range(2501))
    assert db.value("SELECT count(*) FROM outbox") == 2501


def test_an_event_that_the_outbox_refuses_holds_up_no_other(walpost, db, kafka, topic, schedule):
    walpost.run("init")
    db.sql("ALTER TABLE outbox ADD CONSTRAINT positive CHECK (payload::int > 0)")
    refused = schedule("0s", "a secret")
    schedule("0s", "1")

    relay = start_relay(walpost)

    relay.wait_for_log(f"could not put scheduled event {refused} into public.outbox")
    assert numbers(kafka.read(topic, at_least=1)) == [1]
    assert "a secret" in db.value("SELECT last_error FROM walpost.scheduled")
    assert "a secret" not in relay.log


def test_triggers_of_the_outbox_keep_the_applications_path(walpost, db, kafka, topic, schedule):
    walpost.run("init")
    db.sql(
        """CREATE TABLE audit (payload text);
           CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN INSERT INTO audit VALUES (NEW.payload); RETURN NEW; END';
           CREATE TRIGGER audit AFTER INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION audit()"""
    )
    schedule("0s", "1")

    walpost.run("relay", "--until", "now")

    assert db.column("SELECT payload FROM audit") == ["1"]


def test_mistakes_fail_in_the_callers_transaction(walpost, db):
    db.sql(OUTBOX_TABLE.replace("payload text", "payload jsonb"))
    db.sql("CREATE TABLE unserved (LIKE outbox)")
    walpost.run("init")
    mistakes = {
        "NULL, 't', 'T', '1'": "deliver_at cannot be NULL",
        "now(), NULL, 'T', '1'": "needs the event's destination",
        "now(), 't', 'T', 'no json'": "invalid input syntax for type json",
        "now(), 't', 'T', '1', headers => '{\"h\": 1}'": "no column for the event's headers",
        "now(), 't', 'T', '1', outbox => 'unserved'": "no relay serves public.unserved",
    }
    for arguments, message in mistakes.items():
        with pytest.raises(psycopg.Error, match=message):
            db.sql(f"SELECT walpost.schedule({arguments})")


def test_it_takes_a_grant_and_the_right_to_insert(walpost, db, schedule):
    walpost.run("init")
    schedule("1 day", "1", "theirs")
    role = f"app_{db.name}"
    db.sql(f"CREATE ROLE {role}")
    calls = ["schedule('2999-01-01', 't', 'T', '2')", "cancel('theirs')"]
    steps = {
        "for function": f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA walpost TO {role}",
        "to insert into outbox": f"GRANT INSERT ON outbox TO {role}",
    }
    for refusal, grant in steps.items():
        for call in calls:
            with pytest.raises(psycopg.errors.InsufficientPrivilege, match=refusal):
                db.sql(f"SET ROLE {role}; SELECT walpost.{call}")
        db.sql(grant)

    db.sql(f"SET ROLE {role}; SELECT walpost.{calls[0]}, walpost.{calls[1]}")

    assert db.column("SELECT payload FROM walpost.scheduled") == ["2"]


def test_the_released_relay_works_until_something_is_scheduled(
    walpost, make_walpost, db, kafka, topic, schedule
):
    released = make_walpost(db, kafka, binary=released_binary())
    released.run("init")
    relay = start_relay(released)
    walpost.run("init")
    insert_event(db, topic, "1")
    kafka.wait_for_count(topic, 1)

    schedule("1 day", "2")

    assert "walpost.schedule" in relay.wait(expect=3).log


def test_events_that_wait_are_not_read(walpost, db, kafka, topic, schedule):
    walpost.run("init")
    db.sql(
        """INSERT INTO walpost.scheduled (id, outbox, deliver_at, due_at)
           SELECT gen_random_uuid(), 'public.outbox', '2999-01-01', '2999-01-01'
           FROM generate_series(1, 20000)"""
    )
    relay = start_relay(walpost)
    schedule("0s", "1")
    kafka.wait_for_count(topic, 1)
    relay.stop()

    statistics = """SELECT n_tup_del, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
                    WHERE relname = 'scheduled'"""
    wait_until(lambda: db.value(statistics) == 1, "the statistics")
    assert db.sql(statistics)[0][1] < 100


def test_key_and_name_become_text_without_a_cast_of_the_callers(walpost, db):
    walpost.run("init")
    db.sql("""
        CREATE TYPE colour AS ENUM ('red');
        CREATE FUNCTION spell(colour) RETURNS text LANGUAGE sql AS 'SELECT current_user::text';
        CREATE CAST (colour AS text) WITH FUNCTION spell""")

    db.sql("SELECT walpost.schedule('2999-01-01', 't', 'T', '', NULL, 'red'::colour, 'red')")

    assert db.value("SELECT aggregateid FROM walpost.scheduled") == "red"
    assert db.value("SELECT walpost.cancel('red'::colour)")
