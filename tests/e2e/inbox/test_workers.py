"""walpost.claim() and its companions, as an application calls them."""

import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.inbox import (
    ack,
    add_numbered,
    add_row,
    claim,
    dead_letters,
    define_handler,
    fail,
    let_leases_run_out,
    out_of_order,
    process_all,
    seen,
    start_processor,
    wait_for_seen,
)
from support.wait import TIMEOUT_S, wait_until

ROW = "SELECT is_processed, dead_at IS NOT NULL, attempts, last_error FROM inbox"
# A lone worker claims rows as they are. With fan_out, each has a task from the start.
with_and_without_tasks = pytest.mark.parametrize("billing", ["rows", "tasks"], indirect=True)


@pytest.fixture
def billing(request, make_walpost, db):
    """A walpost with the worker handler `billing`. Only `init` has run."""
    walpost = make_walpost(db, inbox={"retry_delay": "1h", "max_attempts": 3})
    fan_out = getattr(request, "param", None) == "tasks"
    handler = {"kind": "worker", "types": "C*", "fan_out": fan_out}
    walpost.configure({"handler billing": handler}).run("init")
    define_handler(db)
    return walpost


@pytest.fixture
def worker(billing, db):
    with db.connect() as connection:
        yield connection


def payloads(events):
    return [event.payload for event in events]


def refused(call, *arguments):
    with pytest.raises(psycopg.Error) as raised:
        call(*arguments)
    return raised.value.sqlstate


@with_and_without_tasks
def test_an_ack_commits_or_rolls_back_with_the_applications_writes(worker, db):
    token = add_row(db, '{"total": 5}', "a")
    db.sql("""UPDATE inbox SET topic = 'orders', source = 'shop', headers = '{"h": "1"}'""")
    [event] = claim(worker)
    assert event[1:] == (
        *(uuid.UUID(token), "Created", "a", "orders", "shop", '{"total": 5}', {"h": "1"}, 1),
    )
    with worker.transaction(force_rollback=True):
        ack(worker, event)
    assert (db.sql(ROW), claim(worker)) == ([(False, False, 0, None)], [])
    worker.execute(f"SELECT walpost.ack('{event.receipt}')")
    assert db.sql(ROW) == [(True, False, 1, None)]
    assert refused(ack, worker, event) == "WP002"
    assert (claim(worker), db.sql("SELECT FROM walpost.inbox_task")) == ([], [])


@with_and_without_tasks
def test_a_key_gives_one_event_at_a_time_and_a_retry_holds_back_only_its_own(worker, db):
    add_numbered(db, 6, key="n % 2")
    first, second = claim(worker, count=10)
    assert (payloads([first, second]), claim(worker)) == (["0", "1"], [])
    fail(worker, first)
    ack(worker, second)
    assert payloads(claim(worker, count=10)) == ["3"]
    hours = "SELECT extract(epoch FROM max(retry_at) - now())::float / 3600 FROM walpost.inbox_task"
    assert 0.7 < db.value(hours) <= 1


def test_with_order_none_a_key_holds_nothing_back(billing, worker, db):
    billing.configure({"handler billing": {"order": "none"}}).run("init")
    add_numbered(db, 3, key="'a'")
    assert payloads(claim(worker, count=10)) == ["0", "1", "2"]


@with_and_without_tasks
def test_a_worker_whose_event_was_taken_over_can_no_longer_end_it(worker, db):
    add_numbered(db, 2)
    frozen, slow = claim(worker, count=2)
    let_leases_run_out(db)
    worker.execute("SELECT walpost.extend(%s, '1 microsecond')", [slow.receipt])
    [again] = claim(worker)
    assert (again.id, again.attempt) == (frozen.id, 2)
    assert refused(ack, worker, slow, frozen) == "WP002"
    assert refused(fail, worker, frozen) == "WP002"
    assert refused(worker.execute, f"SELECT walpost.extend('{frozen.receipt}', '1h')") == "WP002"
    ack(worker, again, slow)  # nobody took the slow one over
    assert db.value("SELECT bool_and(is_processed) FROM inbox")


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "SERIALIZABLE"])
@with_and_without_tasks
def test_a_lease_can_be_extended_while_the_applications_transaction_is_open(worker, db, isolation):
    add_row(db)
    [event] = claim(worker)
    with db.connect() as application:
        application.execute(f"BEGIN ISOLATION LEVEL {isolation}; SELECT FROM seen")
        let_leases_run_out(db)
        worker.execute(f"SELECT walpost.extend('{event.receipt}', '1h')")
        assert claim(worker) == []
        ack(application, event)
        worker.execute(f"SELECT walpost.extend('{event.receipt}', '1h')")
        application.execute("COMMIT")
    assert db.sql(ROW) == [(True, False, 1, None)]


@with_and_without_tasks
def test_a_worker_that_freezes_between_ack_and_commit_loses_the_event(worker, db):
    add_row(db)
    frozen = db.connect()
    [event] = claim(frozen, lease="1s")
    frozen.execute("BEGIN; INSERT INTO seen (payload) VALUES ('frozen')")
    ack(frozen, event)
    ack(worker, *wait_until(lambda: claim(worker)))
    with pytest.raises(psycopg.Error):
        frozen.execute("COMMIT")
    assert (seen(db), db.value("SELECT is_processed FROM inbox")) == ([], True)


def test_failures_end_in_a_dead_letter_that_releases_its_key_and_can_be_retried(
    billing, worker, db
):
    add_numbered(db, 2, key="'a'")
    for attempt in [1, 2, 3]:
        [event] = claim(worker)
        assert (event.payload, event.attempt) == ("0", attempt)
        fail(worker, event, f"card 4242 declined {attempt}", retry_in="0")
    fail(worker, *claim(worker), "no such customer", permanent=True)
    assert [(letter["attempts"], letter["reason"]) for letter in dead_letters(billing)] == [
        (3, "card 4242 declined 3"),
        (1, "no such customer"),
    ]
    assert json.loads(billing.run("status", "--json", expect=None).stdout)["inbox"]["dead"] == 2
    log = process_all(billing).log
    assert log.count("is dead after attempt") == 2
    assert "card 4242" not in log

    billing.run("dead", "retry", "--all")
    for payload in "01":
        [event] = claim(worker, count=2)
        assert (event.payload, event.attempt) == (payload, 1)
        ack(worker, event)
    billing.run("reprocess", "--since", "1h")
    assert payloads(claim(worker, count=2)) == ["0"]


def test_an_event_that_kills_its_worker_dies_and_those_claimed_with_it_do_not(worker, db):
    add_numbered(db, 3)
    for _ in range(8):
        events = claim(worker, count=3)
        if "1" not in payloads(events):
            ack(worker, *events)
        let_leases_run_out(db)
    assert db.sql("SELECT payload, is_processed, dead_at IS NOT NULL FROM inbox ORDER BY 1") == [
        ("0", True, False),
        ("1", False, True),
        ("2", True, False),
    ]


@pytest.mark.core
def test_a_key_keeps_its_order_between_a_worker_and_a_sql_handler(billing, worker, db):
    billing.configure({"handler rest": {"function": "on_event"}}, inbox={"poll_interval": "1d"})
    add_numbered(db, 4, key="'a'", type="CASE n % 2 WHEN 0 THEN 'Other' ELSE 'Created' END")
    worker.execute("LISTEN walpost_worker")
    start_processor(billing)
    for count in [1, 2]:
        notes = worker.notifies(timeout=TIMEOUT_S, stop_after=1)
        assert {note.payload for note in notes} == {"billing"}
        events = claim(worker, count=5)
        assert (payloads(events), len(seen(db))) == ([str(2 * count - 1)], count)
        ack(worker, *events)


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
@with_and_without_tasks
def test_many_workers_handle_each_event_once_and_in_order(billing, db, isolation):
    billing.configure(inbox={"max_attempts": 1000}).run("init")
    add_numbered(db, 200, key="n % 15")

    def handle(connection, event, fate):
        if fate < 0.1:
            fail(connection, event, retry_in="0")
        elif fate > 0.15:  # and otherwise the worker forgets it
            with connection.transaction():
                insert = "INSERT INTO seen (key, payload) VALUES (%s, %s)"
                connection.execute(insert, [event.key, event.payload])
                ack(connection, event)

    def work(seed):
        chance = random.Random(seed)
        with db.connect() as connection:
            connection.execute(f"SET default_transaction_isolation = '{isolation}'")

            def step():
                try:
                    while events := claim(connection, count=3, lease="100ms"):
                        for event in events:
                            handle(connection, event, chance.random())
                except psycopg.Error as error:
                    if error.sqlstate not in ("WP002", "40001"):
                        raise
                return db.value("SELECT bool_and(is_processed) FROM inbox")

            wait_until(step)

    with ThreadPoolExecutor() as threads:
        list(threads.map(work, range(3)))
    assert (len(seen(db)), out_of_order(db)) == (200, 0)


@pytest.mark.parametrize("billing", ["tasks"], indirect=True)
def test_a_locked_or_deleted_row_holds_up_no_other_key(worker, db):
    add_numbered(db, 4, key="n % 2")
    with db.connect(autocommit=False) as application:
        application.execute("SELECT FROM inbox WHERE payload = '0' FOR UPDATE")
        [event] = claim(worker, count=5)
        assert event.payload == "1"
    db.sql("DELETE FROM inbox WHERE payload = '3'")
    ack(worker, event)
    assert payloads(claim(worker, count=5)) == ["0"]


def test_rows_that_go_well_need_no_task_and_are_counted(billing, worker, db):
    billing.configure({"handler other": {"kind": "worker", "types": "Other"}}).run("init")
    add_row(db, "other's", "x", "Other")
    add_numbered(db, 6, key="n % 3")
    first, *others = claim(worker, count=10)
    ack(worker, *others, *others)
    assert refused(ack, worker, others[0]) == refused(fail, worker, others[0]) == "WP002"
    later = claim(worker, count=10)
    assert payloads([first, *others, *later]) == ["0", "1", "2", "4", "5"]
    ack(worker, first, *later)
    assert (payloads(claim(worker)), payloads(claim(worker, "other"))) == (["3"], ["other's"])
    process_all(billing)
    assert db.sql("SELECT FROM walpost.inbox_task") == []
    assert db.value("SELECT done FROM walpost.inbox_handler_state WHERE handler = 'billing'") == 5


def test_a_hot_key_hides_no_other_and_receipts_outlast_the_tasks_that_this_takes(worker, db):
    add_numbered(db, 600, key="'hot'")
    add_row(db, "cold", "cold")
    [hot] = claim(worker)
    assert payloads(claim(worker, count=5)) == ["cold"]
    ack(worker, hot)
    assert payloads(claim(worker, count=5)) == ["1"]


def test_a_dead_row_that_is_revived_by_hand_does_not_get_its_old_receipt_back(worker, db):
    add_row(db, "revived", "a")
    [event] = claim(worker)
    fail(worker, event, permanent=True)
    db.sql("UPDATE inbox SET dead_at = NULL, retry_at = NULL, attempts = 0")
    assert refused(ack, worker, event) == refused(fail, worker, event) == "WP002"
    let_leases_run_out(db)
    add_row(db, "new", "b")
    events = []
    wait_until(lambda: events.extend(claim(worker, count=5)) or len(events) == 2, "both rows")
    assert sorted(payloads(events)) == ["new", "revived"]


def test_two_workers_share_a_keys_order(billing, worker, db):
    billing.configure({"handler other": {"kind": "worker", "types": "Other"}}).run("init")
    add_numbered(db, 3, key="'a'", type="CASE n WHEN 1 THEN 'Other' ELSE 'Created' END")
    for number, (turn, waiting) in enumerate([("billing", "other"), ("other", "billing")]):
        [event] = claim(worker, turn, 5)
        assert (event.payload, claim(worker, waiting)) == (str(number), [])
        ack(worker, event)


def test_claims_pass_over_what_is_done_but_not_over_a_row_that_commits_late(billing, worker, db):
    floor = "SELECT row_floor FROM walpost.inbox_position"

    def work_off(first):
        add_numbered(db, 40, key="n", first=first)
        while events := claim(worker):
            ack(worker, *events)

    with db.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO inbox VALUES (gen_random_uuid(), 'Created', 'late')")
        work_off(0)
        assert db.value(floor) <= slow.execute("SELECT min(sequence) FROM inbox").fetchone()[0]
    work_off(40)
    assert db.value("SELECT bool_and(is_processed) FROM inbox")
    last = db.value("SELECT sequence FROM inbox WHERE payload = '39'")
    wait_until(lambda: work_off(80) or db.value(floor) > last)

    db.sql("UPDATE inbox SET is_processed = false, attempts = 0 WHERE payload = '3'")
    assert payloads(wait_until(lambda: claim(worker))) == ["3"]


def test_workers_of_two_inboxes_take_their_own_events(billing, worker, db):
    del billing.config["handler billing"]
    billing.configure({"handler other": {"kind": "worker"}}, inbox={"table": "second"}).run("init")
    for table, handler in [("inbox", "billing"), ("second", "other")]:
        db.sql(f"INSERT INTO {table} VALUES (gen_random_uuid(), 'Created', '{table}')")
        [event] = claim(worker, handler)
        ack(worker, event)
        assert db.sql(f"SELECT payload, is_processed FROM {table}") == [(event.payload, True)]


def test_a_role_can_work_for_its_named_handlers_and_do_no_more(billing, worker, db):
    billing.configure({"handler other": {"kind": "worker"}}).run("init")
    add_row(db)
    add_row(db, type="Other")
    [foreign] = claim(worker, "other")
    db.sql(f"CREATE ROLE {db.name}")
    worker.execute(f"SET ROLE {db.name}")
    assert refused(claim, worker) == "42501"
    grants = billing.run("init", "--print", "grants", "--role", db.name, "--handler", "billing")
    db.psql(grants.stdout)
    ack(worker, *claim(worker))
    assert db.column("SELECT type FROM inbox WHERE is_processed") == ["Created"]
    assert refused(claim, worker, "other") == refused(ack, worker, foreign) == "42501"
    for statement in [
        "TABLE inbox",
        "TABLE walpost.inbox_task",
        "SELECT walpost.inbox_advance(NULL::inbox)",
    ]:
        assert refused(worker.execute, statement) == "42501"


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("claim('biling')", "42704"),
        ("claim('billing', 0)", "22023"),
        ("claim('billing', NULL)", "22023"),
        ("claim('billing', 1, '0')", "22023"),
        ("ack(NULL)", "WP002"),
        ("ack_all('{nonsense}')", "WP002"),
        ("ack(gen_random_uuid() || '/1')", "WP002"),
        ("fail('nonsense', 'why')", "WP002"),
    ],
)
def test_a_mistaken_call_raises_an_error(worker, call, code):
    assert refused(worker.execute, f"SELECT walpost.{call}") == code


def test_doctor_tells_of_events_that_nobody_claims(billing, worker, db):
    billing.run("doctor")
    add_numbered(db, 2, key="'a'")
    assert "2 events that nobody claims" in billing.run("doctor", expect=1).stdout
    ack(worker, *claim(worker))
    billing.run("doctor")


def test_a_pause_and_a_rate_limit_hold_for_workers(billing, worker, db):
    billing.configure({"handler billing": {"rate_limit": "1/h"}}).run("init")
    add_numbered(db, 5)
    billing.run("pause", "billing")
    assert claim(worker, count=5) == []
    billing.run("resume", "billing")
    assert (len(claim(worker, count=5)), claim(worker, count=5)) == (1, [])


def test_two_inboxes_cannot_share_a_workers_name(billing):
    billing.configure(inbox={"table": "second"})
    assert "has a worker of that name already" in billing.run("init", expect=2).log


def test_the_outbox_row_follows_the_workers_result(make_walpost, db):
    db.sql("""CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), type text,
              payload text, status text DEFAULT 'PENDING', created_at timestamptz DEFAULT now())""")
    statuses = {"status_column": "status", "status_pending": "PENDING"}
    statuses |= {"status_sent": "SENT", "status_failed": "FAILED", "status_skipped": "SKIPPED"}
    walpost = make_walpost(db, outbox=statuses, relay={"sink": "handlers"})
    walpost.configure({"handler billing": {"kind": "worker", "types": "Created"}}).run("init")
    walpost.start("relay")
    db.sql(
        "INSERT INTO outbox (type, payload) VALUES ('Created', '1'), ('Created', '2'), ('?', '3')"
    )
    with db.connect() as worker:
        ack(worker, *wait_until(lambda: claim(worker)))
        fail(worker, *wait_until(lambda: claim(worker)), permanent=True)
    rows = "SELECT status FROM outbox ORDER BY payload"
    wait_until(lambda: db.column(rows) == ["SENT", "FAILED", "SKIPPED"])


def test_events_go_on_in_order_when_a_worker_comes_and_goes(processor, db):
    define_handler(db, "IF event.payload = '0' THEN RAISE 'no'; END IF;")
    add_numbered(db, 3, key="'a'")
    process_all(processor.configure(inbox={"retry_delay": "1h", "remember_handlers": "1s"}))
    processor.configure({"handler all": {"function": None, "kind": "worker"}}).run("init")
    with db.connect() as worker:
        assert claim(worker, "all") == []
        db.sql("UPDATE walpost.inbox_task SET retry_at = now() WHERE retry_at IS NOT NULL")
        [event] = claim(worker, "all", 5)
        assert (event.payload, event.attempt) == ("0", 2)
        ack(worker, event)
    del processor.config["handler all"]
    start_processor(processor.configure({"handler new": {"function": "on_event"}}))
    wait_for_seen(db, 2)
    wait_until(lambda: not db.value("SELECT uses_tasks FROM walpost.inbox_state"))
    add_row(db, "3", "a")
    wait_for_seen(db, 3)
    assert seen(db) == ["1", "2", "3"]
