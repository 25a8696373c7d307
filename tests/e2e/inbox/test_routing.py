"""Which handlers get an event: none, another process's, several, or one that is paused."""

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
    wait_for_seen,
)
from support.released import released_binary
from support.wait import wait_until

SKIPPED = "SELECT count(*) FROM inbox WHERE is_processed AND skipped_at IS NOT NULL"
ALTERNATING = "CASE n % 2 WHEN 0 THEN 'Even' ELSE 'Odd' END"
# With order = none for some other handler, the same events go by way of tasks.
with_and_without_tasks = pytest.mark.parametrize(
    "extra",
    [{}, {"handler loose": {"function": "on_event", "types": "Loose", "order": "none"}}],
    ids=["rows", "tasks"],
)


def seen_by(db, handler):
    return db.column("SELECT payload::int FROM seen WHERE handler = %s ORDER BY n", [handler])


@with_and_without_tasks
def test_events_that_a_misspelt_type_skipped_are_reported_and_run_later(processor, db, extra):
    processor.configure({"handler all": {"types": "BOKED"}} | extra)
    add_numbered(db, 3, key="'a'", type="'BOOKED'")
    add_row(db, type="Unknown")
    process_all(processor)
    assert (seen(db), db.value(SKIPPED)) == ([], 4)
    said = processor.run("doctor", expect=1).stdout
    assert '3 events of type "BOOKED"' in said
    assert "types = BOKED in [handler all]" in said
    processor.run("doctor", "--set", "inbox.on_unhandled=skip")

    processor.configure({"handler all": {"types": "BOOKED"}})
    assert processor.run("reprocess", "--skipped").stdout == (
        "3 made pending again\n1 left alone: no handler matches their type yet\n"
    )
    process_all(processor)
    assert (seen(db), db.value(SKIPPED)) == (["0", "1", "2"], 1)


@pytest.mark.parametrize(
    ("first", "second", "is_shadowed"),
    [
        ("*", "Paid", True),
        ("Order*, Paid", "OrderP?id*, Paid", True),
        ("Order*", "Order*, Paid", False),
        ("Order?", "Order*", False),
    ],
)
def test_a_handler_that_can_never_run_is_named(processor, first, second, is_shadowed):
    late = {"function": "on_event", "types": second}
    processor.configure({"handler all": {"types": first}, "handler late": late})
    warning = "[handler late] never runs, because [handler all] comes first"
    assert (warning in process_all(processor).log) == is_shadowed
    assert (warning in processor.run("doctor", expect=int(is_shadowed)).stdout) == is_shadowed


@with_and_without_tasks
@pytest.mark.parametrize("policy", ["skip", "park"])
def test_processes_with_different_handlers_leave_each_other_their_events(
    processor, make_walpost, db, policy, extra
):
    define_handler(db, name="on_odd")
    processor.configure({"handler all": {"types": "Even"}} | extra, inbox={"on_unhandled": policy})
    other = make_walpost(db, inbox={"on_unhandled": policy, "poll_interval": "20ms"})
    other.configure({"handler all": {"function": "on_odd", "types": "Odd"}})
    process_all(other)  # it was seen lately, and is not running now
    start_processor(processor.configure(inbox={"poll_interval": "20ms"}))
    add_numbered(db, 30, key="n % 5", type=ALTERNATING)
    wait_for_seen(db, 3)
    start_processor(other)
    wait_for_seen(db, 30)
    assert sorted(seen_by(db, "on_odd")) == list(range(1, 30, 2))
    assert out_of_order(db) == 0


@with_and_without_tasks
def test_a_handler_that_stays_away_is_forgotten(processor, db, extra):
    process_all(processor.configure(extra))
    processor.configure({"handler all": {"types": "Even"}}, inbox={"remember_handlers": "1s"})
    add_numbered(db, 4, key="'a'", type=ALTERNATING)
    start_processor(processor)
    wait_until(lambda: db.value(SKIPPED) == 2)
    assert seen(db) == ["0", "2"]


def test_after_a_long_outage_the_first_process_back_remembers_the_other(processor, db):
    for types in ["Even", "Odd"]:
        process_all(processor.configure({"handler all": {"types": types}}))
    db.sql("""UPDATE walpost.inbox_handler
              SET seen_at = now() - interval '1 day', first_seen_at = now() - interval '2 days'""")
    add_numbered(db, 2, key="n", type=ALTERNATING)
    process_all(processor)
    assert (seen(db), db.value(SKIPPED)) == (["1"], 0)


@with_and_without_tasks
def test_two_relays_on_one_inbox_run_only_their_own_handlers(make_walpost, db, extra):
    relays = []
    for name in ["left", "right"]:
        walpost = make_walpost(db, outbox={"table": f"{name}_events"})
        own = {"sink": "handlers", "slot": f"{db.name}_{name}", "publication": name}
        walpost.configure(relay=own).run("init")
        define_handler(db, name=f"on_{name}")
        relays.append(walpost.configure(extra | {"handler all": {"function": f"on_{name}"}}))
    define_handler(db)
    for walpost in relays:
        walpost.start("relay").wait_for_log("handling the events")
    for name, first in [("left", 0), ("right", 100)]:
        db.sql(f"""INSERT INTO {name}_events (type, destination, payload)
                   SELECT 'Made', 'x', n FROM generate_series({first}, {first + 99}) n""")
    wait_for_seen(db, 200)
    assert sorted(seen_by(db, "on_left")) == list(range(100))
    wait_until(lambda: db.value("SELECT bool_and(is_published) FROM right_events"))


@pytest.fixture
def fan_out(processor, db):
    """`on_event` is the first match, and `on_sms` gets every event too."""
    define_handler(db, name="on_sms")
    return processor.configure({"handler sms": {"function": "on_sms", "fan_out": True}})


@pytest.mark.core
def test_each_handler_gets_each_event_once_and_in_order(fan_out, db):
    db.sql("CREATE SEQUENCE calls")
    define_handler(db, "IF nextval('calls') % 50 = 0 THEN RAISE 'flaky'; END IF;", name="on_sms")
    for _ in range(2):
        start_processor(fan_out.configure(inbox={"retry_delay": "1ms"}))
    add_numbered(db, 600, key="n % 7")
    wait_until(lambda: db.value("SELECT bool_and(is_processed) FROM inbox"))
    for handler in ["on_event", "on_sms"]:
        numbers = seen_by(db, handler)
        assert [[n for n in numbers if n % 7 == key] for key in range(7)] == [
            list(range(key, 600, 7)) for key in range(7)
        ]
    wait_until(lambda: not db.sql("SELECT FROM walpost.inbox_task"))


@pytest.mark.parametrize(("failing", "healthy"), [("on_sms", "on_event"), ("on_event", "on_sms")])
def test_a_failing_handler_neither_delays_nor_repeats_the_other(fan_out, db, failing, healthy):
    define_handler(db, "IF event.payload = '0' THEN RAISE 'no'; END IF;", name=failing)
    add_numbered(db, 3, key="'a'")
    process_all(fan_out.configure(inbox={"retry_delay": "1h", "max_attempts": 2}))
    assert (seen_by(db, healthy), seen_by(db, failing)) == ([0, 1, 2], [])
    assert not db.value("SELECT bool_or(is_processed) FROM inbox")

    fan_out.run("events", "retry", "--state", "retrying")
    process_all(fan_out)
    assert db.column("SELECT is_processed FROM inbox ORDER BY payload") == [False, True, True]
    assert [letter["attempts"] for letter in dead_letters(fan_out)] == [2]

    define_handler(db, name=failing)
    fan_out.run("dead", "retry", "--all")
    process_all(fan_out)
    assert (seen_by(db, healthy), seen_by(db, failing)) == ([0, 1, 2], [1, 2, 0])
    assert db.value("SELECT bool_and(is_processed AND dead_at IS NULL) FROM inbox")


def test_an_event_that_only_a_fan_out_handler_matches_is_not_skipped(fan_out, db):
    add_numbered(db, 1)
    process_all(fan_out.configure({"handler all": {"types": "Other"}}))
    assert (seen_by(db, "on_sms"), db.value(SKIPPED)) == ([0], 0)


def test_reprocess_without_resend_runs_only_the_handlers_that_send_nothing(processor, db, web):
    processor.configure({"handler all": {"types": "*"}, "handler web": {"fan_out": True}})
    add_numbered(db, 2)
    for flags, counts in [(None, (2, 2)), ([], (4, 2)), (["--resend"], (6, 4))]:
        if flags is not None:
            processor.run("reprocess", "--since", "1h", *flags)
        process_all(processor)
        assert (len(seen(db)), len(web.requests)) == counts
        assert db.value("SELECT bool_and(is_processed) FROM inbox")


@with_and_without_tasks
def test_a_pause_holds_in_running_and_new_processes(processor, db, extra):
    define_handler(db, name="on_odd")
    processor.configure({"handler all": {"types": "Even"}} | extra)
    start_processor(processor.configure({"handler odd": {"function": "on_odd"}}))
    processor.run("pause", "all")
    add_numbered(db, 10, key="n", type=ALTERNATING)
    process_all(processor)
    assert (len(seen_by(db, "on_odd")), seen_by(db, "on_event")) == (5, [])
    processor.run("resume", "all")
    wait_for_seen(db, 10)


@pytest.mark.parametrize("feature", [{"fan_out": True}, {"rate_limit": "1/s"}, None])
def test_the_released_version_runs_until_a_feature_that_it_lacks_is_used(
    processor, make_walpost, db, feature
):
    old = make_walpost(db, binary=released_binary(), inbox={"poll_interval": "20ms"})
    running = start_processor(old.configure({"handler all": {"function": "on_event"}}))
    add_row(db)
    wait_for_seen(db, 1)
    if feature:
        process_all(processor.configure({"handler all": feature}))
    else:
        processor.run("pause", "all")
    assert "this walpost is too old for public.inbox" in running.wait(expect=3).log


def test_rows_of_the_released_version_go_on_under_fan_out(make_walpost, db):
    inbox = {"retry_delay": "1h", "max_attempts": 2}
    old = make_walpost(db, binary=released_binary(), inbox=inbox)
    old.run("init")
    define_handler(db, "RAISE 'no';")
    add_numbered(db, 4, key="n % 2")
    db.sql("UPDATE inbox SET attempts = 1 WHERE payload IN ('1', '3')")
    process_all(old.configure({"handler all": {"function": "on_event"}}))

    new = make_walpost(db, inbox=inbox).configure({"handler all": {"function": "on_event"}})
    new.configure({"handler sms": {"function": "on_sms", "fan_out": True}}).run("init")
    define_handler(db)
    define_handler(db, name="on_sms")
    process_all(new)
    assert (seen_by(db, "on_event"), seen_by(db, "on_sms")) == ([], [0, 2])
    new.run("events", "retry", "--state", "retrying")
    new.run("dead", "retry", "--all")
    process_all(new)
    assert [n for n in seen_by(db, "on_event") if n % 2 == 0] == [0, 2]
    assert sorted(seen_by(db, "on_event")) == [0, 1, 2, 3]
    assert db.column("SELECT attempts FROM inbox ORDER BY payload") == [2, 1, 1, 1]
