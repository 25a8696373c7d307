"""Each key in order, and no key in another's way."""

import pytest

from support.inbox import (
    add_numbered,
    add_row,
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

# The same events fail on every run, each on its first two attempts.
FLAKY = "IF event.payload::int % 37 = 0 AND event.attempts < 2 THEN RAISE 'flaky'; END IF;"


@pytest.mark.parametrize("keys", [1, 7, 1000])
@pytest.mark.core
def test_processes_that_share_a_table_keep_each_key_in_order(processor, db, keys):
    define_handler(db, FLAKY)
    processor.configure(inbox={"retry_delay": "1ms"})
    for _ in range(2):
        start_processor(processor)
    add_numbered(db, 2000, key=f"n % {keys}")
    wait_for_seen(db, 2000)
    assert (len(seen(db)), out_of_order(db)) == (2000, 0)


def test_one_worker_runs_keyless_rows_as_they_arrived(processor, db):
    processor.configure(inbox={"workers": 1})
    add_numbered(db, 3000, key="NULL")
    process_all(processor)
    assert seen(db) == [str(n) for n in range(3000)]


def test_a_key_keeps_its_order_across_handlers(processor, db):
    define_handler(db, name="on_odd")
    processor.configure({"handler all": {"types": "Even"}, "handler odd": {"function": "on_odd"}})
    add_numbered(db, 1000, key="n % 3", type="CASE n % 2 WHEN 0 THEN 'Even' ELSE 'Odd' END")
    process_all(processor)
    assert (len(seen(db)), out_of_order(db)) == (1000, 0)
    assert db.value("SELECT bool_and((handler = 'on_odd') = (payload::int % 2 = 1)) FROM seen")


def test_a_retry_holds_back_only_its_own_topic_and_key(processor, db):
    define_handler(db, "IF event.payload = 'bad' THEN RAISE 'no'; END IF;")
    processor.configure(inbox={"retry_delay": "1h"})
    for payload, key in [("bad", "a"), ("behind", "a"), ("elsewhere", "a"), ("other", "b")]:
        add_row(db, payload, key)
    db.sql("UPDATE inbox SET topic = 'another' WHERE payload = 'elsewhere'")
    process_all(processor)
    assert sorted(seen(db)) == ["elsewhere", "other"]


def test_a_dead_event_releases_its_key(processor, db):
    define_handler(db, "IF event.payload = 'bad' THEN RAISE 'no'; END IF;")
    processor.configure(inbox={"max_attempts": 3})
    for payload in ["first", "bad", "last"]:
        add_row(db, payload, "a")
    process_all(processor)
    assert seen(db) == ["first", "last"]


def test_other_keys_are_found_behind_a_long_stuck_key_without_reading_it(processor, db):
    define_handler(db, "IF event.key = 'stuck' THEN RAISE 'no'; END IF;")
    processor.configure(inbox={"retry_delay": "1h", "poll_interval": "10m"})
    add_numbered(db, 50_000, key="'stuck'")
    add_numbered(db, 500, key="n", first=50_000)
    add_numbered(db, 50_000, key="'stuck'", first=60_000)
    process_all(processor)
    assert (len(seen(db)), db.value("SELECT sum(attempts) FROM inbox WHERE key = 'stuck'")) == (
        500,
        1,
    )
    wait_until_alone(db)  # so that the server has the final statistics
    reads = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'inbox'"
    assert db.value(reads) < 100_000 + 60_000  # the sum above read the table once


def test_other_keys_are_found_among_many_stuck_ones(processor, db):
    processor.configure(inbox={"poll_interval": "10m"})
    add_numbered(db, 6000, key="n % 3000")
    db.sql("UPDATE inbox SET retry_at = now() + '1 day', attempts = 1 WHERE payload::int < 3000")
    add_numbered(db, 40, key="n", first=10_000)
    add_numbered(db, 3000, key="n % 3000", first=20_000)
    process_all(processor)
    assert sorted(seen(db)) == [str(n) for n in range(10_000, 10_040)]


def test_a_hot_key_with_a_backlog_does_not_keep_a_new_key_waiting(processor, db):
    add_numbered(db, 20_000, key="'hot'")
    add_numbered(db, 3, key="'cold'")
    add_numbered(db, 1000, key="'hot'", first=20_000)
    start_processor(processor)
    wait_until(lambda: seen(db, "cold") == ["0", "1", "2"])
    # Taken in the order of arrival, they would have come after 20,000 others.
    assert db.value("SELECT min(n) FROM seen WHERE key = 'cold'") < 10_000


@pytest.mark.parametrize("order", ["key", "none"])
def test_a_mass_of_failing_keys_leaves_room_for_fresh_events(processor, db, order):
    db.sql("CREATE SEQUENCE failures")
    define_handler(
        db,
        """IF event.attempts > 0 THEN PERFORM nextval('failures'); RAISE 'no'; END IF;
           event.payload := (SELECT last_value FROM failures);""",
    )
    processor.configure({"handler all": {"order": order}}, inbox={"workers": 1})
    add_numbered(db, 3000, key="n")
    db.sql("UPDATE inbox SET attempts = 1, retry_at = now() - interval '1 h'")
    add_numbered(db, 20, key="n", first=3000)
    start_processor(processor)
    wait_for_seen(db, 20)
    assert max(map(int, seen(db))) < 1000  # failures before the last fresh event


def test_a_hanging_event_lets_the_rest_of_its_batch_go_on_at_no_charge(processor, db):
    define_handler(db, "IF event.key = 'hot' THEN PERFORM pg_advisory_xact_lock(1); END IF;")
    processor.configure({"handler all": {"timeout": "10m"}})
    add_numbered(db, 3000, key="CASE WHEN n >= 1000 AND n % 2 = 0 THEN 'hot' ELSE n::text END")
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        start_processor(processor)
        wait_for_seen(db, 2000)
        wait_for_lock_waiters(db)
        assert seen(db, "hot") == []
    wait_for_seen(db, 3000)
    assert (out_of_order(db), db.value("SELECT max(attempts) FROM inbox")) == (0, 1)


def test_slow_handlers_run_on_all_workers_at_once(processor, db):
    define_handler(db, "PERFORM pg_advisory_xact_lock_shared(1);")
    processor.configure({"handler all": {"timeout": "10m"}}, inbox={"workers": 3})
    add_numbered(db, 10)
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        start_processor(processor)
        wait_for_lock_waiters(db, 3)
    wait_for_seen(db, 10)


def test_a_row_that_commits_long_after_later_ones_is_handled(processor, db):
    start_processor(processor)
    with db.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO inbox VALUES (gen_random_uuid(), 'Late', 'late')")
        db.sql("SELECT setval('walpost.inbox_sequence', 1000000)")
        add_row(db, "early")
        wait_for_seen(db, 1)
    wait_for_seen(db, 2)
    assert seen(db) == ["early", "late"]


def test_handlers_that_write_the_same_rows_finish_with_exact_totals(processor, db):
    db.sql("CREATE TABLE account AS SELECT n AS id, 0 AS total FROM generate_series(0, 9) n")
    account = "abs(hashtext(event.payload) % 10)"
    define_handler(db, f"UPDATE account SET total = total + 1 WHERE id = {account};")
    add_numbered(db, 3000, key="n")
    process_all(processor)
    assert db.value("SELECT sum(total) FROM account") == 3000
