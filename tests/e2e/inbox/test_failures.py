"""What becomes of events whose handler, worker or process fails."""

import pytest

from support.inbox import (
    add_numbered,
    add_row,
    dead_letters,
    define_handler,
    out_of_order,
    process_all,
    seen,
    start_processor,
    wait_for_lock_waiters,
    wait_for_seen,
    wait_until_alone,
)
from support.wait import wait_until

CHARGED = "SELECT payload, attempts FROM inbox WHERE attempts <> 1 OR NOT is_processed"


def test_a_failed_attempt_leaves_no_writes_and_charges_no_neighbour(processor, db):
    define_handler(
        db,
        """IF event.payload = '700' THEN
               INSERT INTO seen (payload) VALUES ('half done'); RAISE 'out of stock';
           END IF;""",
    )
    processor.configure(inbox={"max_attempts": 3})
    add_numbered(db, 1000)
    log = process_all(processor).log
    assert sorted(seen(db)) == sorted(str(n) for n in range(1000) if n != 700)
    assert db.sql(CHARGED) == [("700", 3)]
    assert [letter["reason"] for letter in dead_letters(processor)] == [
        "out of stock (SQLSTATE P0001)"
    ]
    assert 'is dead after attempt 3 of handler "all": SQLSTATE P0001' in log


def test_delays_double_up_to_their_limit(processor, db):
    define_handler(db, "RAISE 'no';")
    processor.configure(inbox={"retry_delay": "1h", "retry_max_delay": "10h"})
    add_numbered(db, 4)
    db.sql("UPDATE inbox SET attempts = (ARRAY[0, 1, 3, 20])[payload::int + 1]")
    process_all(processor)
    hours = db.column(
        "SELECT extract(epoch FROM retry_at - now())::float / 3600 FROM inbox ORDER BY payload"
    )
    assert all(0.7 * most < real <= most for real, most in zip(hours, [1, 2, 8, 10], strict=True))


def test_a_deferred_constraint_is_charged_to_its_own_event(processor, db):
    db.sql("""CREATE TABLE parent (id int PRIMARY KEY);
              CREATE TABLE child (parent int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)""")
    define_handler(db, "IF event.payload = '150' THEN INSERT INTO child VALUES (1); END IF;")
    processor.configure(inbox={"max_attempts": 2})
    add_numbered(db, 200)
    process_all(processor)
    assert (len(seen(db)), out_of_order(db)) == (199, 0)
    assert db.sql(CHARGED) == [("150", 2)]
    assert "foreign key" in dead_letters(processor)[0]["reason"]


def test_an_event_that_kills_its_worker_ends_up_dead(processor, db):
    define_handler(
        db,
        """IF event.payload = '150' THEN
               PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);
           END IF;""",
    )
    processor.configure(inbox={"max_attempts": 3})
    add_numbered(db, 300)
    process_all(processor)
    assert (len(seen(db)), out_of_order(db)) == (299, 0)
    assert db.sql(CHARGED) == [("150", 3)]
    assert "worker died" in dead_letters(processor)[0]["reason"]


def test_an_event_that_kills_the_process_ends_up_dead(processor, db):
    define_handler(db, "IF event.payload = '0' THEN PERFORM pg_advisory_xact_lock(1); END IF;")
    processor.configure(inbox={"max_attempts": 2, "lease": "1s"})
    add_numbered(db, 3, key="'a'")
    for _ in range(2):
        with db.connect() as holder:
            holder.execute("SELECT pg_advisory_lock(1)")
            process = start_processor(processor)
            wait_for_lock_waiters(db)
            process.kill()
        wait_until_alone(db)
    process_all(processor)
    assert (seen(db), db.sql(CHARGED)) == (["1", "2"], [("0", 2)])


def test_a_locked_row_of_a_lost_claim_holds_up_no_other_key(processor, db):
    token = add_row(db, "locked", "a")
    db.sql(
        "INSERT INTO walpost.inbox_claim VALUES (%(token)s, 'public.inbox', ARRAY[%(token)s::uuid],"
        " '{}', now())",
        {"token": token},
    )
    with db.connect(autocommit=False) as application:
        application.execute("SELECT FROM inbox FOR UPDATE")
        start_processor(processor)
        add_row(db, "free", "b")
        wait_until(lambda: seen(db) == ["free"])
    wait_for_seen(db, 2)


def test_each_handler_has_its_own_time_limit(processor, db):
    define_handler(db, "PERFORM pg_sleep(600);")
    define_handler(db, "PERFORM pg_sleep(3);", name="patient")
    processor.configure(
        {"handler all": {"types": "Hangs", "timeout": "300ms"}},
        inbox={"max_attempts": 1, "lease": "1s"},
    )
    processor.configure({"handler slow": {"function": "patient"}})
    add_row(db, "hangs", type="Hangs")
    add_row(db, "outlasts its lease")
    process_all(processor)
    assert seen(db) == ["outlasts its lease"]
    assert "statement timeout" in dead_letters(processor)[0]["reason"]


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_another_process_takes_over_from_one_that_is_gone(processor, db, fault):
    define_handler(db, "PERFORM pg_advisory_xact_lock_shared(1);")
    add_numbered(db, 50, key="n % 2")
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        first = start_processor(processor)
        wait_for_lock_waiters(db, 2)
        getattr(first, fault)()
    start_processor(processor)
    wait_for_seen(db, 50)
    if fault == "freeze":
        first.thaw()
        first.wait_for_log("working again")
        first.stop()
    assert (len(seen(db)), out_of_order(db)) == (50, 0)
    assert sorted(db.sql(CHARGED)) == [("0", 2), ("1", 2)]


@pytest.mark.parametrize("finishes", [True, False])
def test_a_stop_waits_for_running_handlers_but_not_for_ever(processor, db, finishes):
    define_handler(db, "PERFORM pg_advisory_xact_lock(1);")
    processor.configure({"handler all": {"timeout": "10m"}})
    processor.configure(relay={"stop_timeout": "10m" if finishes else "100ms"})
    add_numbered(db, 2, key="'a'")
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        process = start_processor(processor)
        wait_for_lock_waiters(db)
        process.popen.terminate()
        process.wait_for_log("stopping")
        if not finishes:
            process.wait()
    process.wait()
    assert seen(db) == (["0"] if finishes else [])


@pytest.mark.parametrize(
    "statement",
    [
        "PERFORM event.payload::int;",
        "RAISE WARNING '%', event.payload; RAISE check_violation USING MESSAGE = event.payload;",
        "ASSERT false, event.payload;",
        "EXECUTE format('TABLE %I', event.payload);",
    ],
)
def test_an_error_that_quotes_the_payload_is_kept_but_not_logged(processor, db, statement):
    define_handler(db, statement)
    processor.configure(inbox={"max_attempts": 2}, log={"level": "debug"})
    add_row(db, "my secret")
    assert "my secret" not in process_all(processor).log
    assert "my secret" in db.value("SELECT last_error FROM inbox")


@pytest.mark.parametrize("order", ["key", "none"])
def test_a_handler_may_have_retries_of_its_own_and_its_last_failures_are_kept(processor, db, order):
    define_handler(db, "RAISE 'failure %', event.attempts + 1;")
    own = {"types": "Own", "max_attempts": 53, "retry_max_delay": "1ms", "order": order}
    processor.configure({"handler all": own, "handler rest": {"function": "on_event"}})
    add_row(db, type="Own")
    add_row(db, type="Usual")
    process_all(processor.configure(inbox={"retry_delay": "1h"}))
    rows = "SELECT attempts, dead_at IS NOT NULL FROM inbox ORDER BY type"
    assert db.sql(rows) == [(53, True), (1, False)]
    kept = "SELECT attempt, error FROM walpost.inbox_attempt WHERE handler = 'all' ORDER BY number"
    assert db.sql(kept) == [(n, f"failure {n} (SQLSTATE P0001)") for n in range(4, 54)]


def test_a_mark_that_a_trigger_undoes_stops_the_processor(processor, db):
    db.sql("""CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
              CREATE TRIGGER veto BEFORE UPDATE ON inbox FOR EACH ROW EXECUTE FUNCTION veto()""")
    add_row(db)
    assert "keeps rows from being marked" in process_all(processor, expect=3).log
    assert seen(db) == []


def test_a_handler_that_is_mended_while_it_fails_catches_up(processor, db):
    processor.configure(inbox={"retry_max_delay": "100ms", "max_attempts": 100000})
    start_processor(processor)
    db.sql("DROP FUNCTION on_event")
    add_numbered(db, 20, key="n % 2")
    wait_until(lambda: db.value("SELECT max(attempts) FROM inbox") > 1)
    define_handler(db)
    wait_for_seen(db, 20)
    assert out_of_order(db) == 0


@pytest.mark.parametrize(
    ("policy", "row"), [("skip", (True, False)), ("park", (False, True)), ("leave", (False, False))]
)
def test_a_type_without_a_handler_does_not_hold_its_key(processor, db, policy, row):
    processor.configure({"handler all": {"types": "Known"}}, inbox={"on_unhandled": policy})
    add_numbered(db, 400, key="n % 2", type="'Other' || n % 3")
    add_numbered(db, 4, key="n % 2", type="'Known'", first=400)
    log = process_all(processor).log
    assert sorted(seen(db)) == ["400", "401", "402", "403"]
    assert db.sql(
        "SELECT DISTINCT is_processed, dead_at IS NOT NULL FROM inbox WHERE type <> 'Known'"
    ) == [row]
    assert ('no handler matches type "Other1"' in log) == (policy != "leave")
