"""`dead` and `reprocess` on inbox events."""

import json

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


@pytest.fixture
def dead(processor, db):
    """The tokens of three dead events of one key. Their handler has been mended since."""
    define_handler(db, "RAISE 'no stock on attempt %', event.attempts + 1;")
    tokens = [add_row(db, payload, "a") for payload in ["one", "two \x1b[2J", "three"]]
    process_all(processor.configure(inbox={"max_attempts": 2, "poll_interval": "1d"}))
    define_handler(db)
    return tokens


def test_dead_events_are_listed_and_shown_with_their_last_error(processor, dead):
    reason = "no stock on attempt 2 (SQLSTATE P0001)"
    assert [
        (letter["side"], letter["id"], letter["type"], letter["attempts"], letter["reason"])
        for letter in dead_letters(processor)
    ] == [("inbox", token, "Created", 2, reason) for token in dead]
    lines = processor.run("dead", "list").stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["ID", *dead]
    assert lines[1].endswith(reason)

    shown = processor.run("dead", "show", dead[1].upper()).stdout
    assert f"reason: {reason}\n" in shown
    assert "payload: two \\x1b[2J\n" in shown
    [letter] = json.loads(processor.run("dead", "show", dead[1], "--json").stdout)
    assert (letter["event"]["key"], letter["event"]["payload"]) == ("a", "two \x1b[2J")


def test_a_retry_wakes_the_processor_and_keeps_the_old_order(processor, db, dead):
    start_processor(processor)
    db.sql("UPDATE inbox SET event_id = 'order-3' WHERE payload = 'three'")
    assert processor.run("dead", "retry", "order-3", dead[0]).stdout == "inbox: 2 pending again\n"
    wait_for_seen(db, 2)
    assert seen(db) == ["one", "three"]
    processor.run("dead", "retry", "--all")
    wait_for_seen(db, 3)
    assert processor.run("dead", "list").stdout == "no dead letters\n"


def test_a_discarded_event_never_runs_and_its_token_is_still_known(processor, db, dead):
    assert processor.run("dead", "discard", dead[0]).stdout == "1 discarded\n"
    processor.run("dead", "retry", "--all")
    processor.run("reprocess", "--since", "1h")
    process_all(processor)
    assert len(seen(db)) == 2
    assert db.value("SELECT is_processed FROM inbox WHERE idempotent_token = %s", [dead[0]])


def test_one_unknown_id_changes_nothing(processor, dead):
    for action in ["show", "retry", "discard"]:
        log = processor.run("dead", action, dead[0], "it's {not}", expect=1).log
        assert 'no dead letter "it\'s {not}"' in log
    assert len(dead_letters(processor)) == 3


def test_reprocess_runs_each_key_again_in_order(processor, db):
    add_numbered(db, 2000, key="n % 7")
    process_all(processor)
    db.sql("TRUNCATE seen")
    start_processor(processor.configure(inbox={"poll_interval": "1d"}))
    assert processor.run("reprocess", "--since", "1h").stdout == "2000 made pending again\n"
    wait_for_seen(db, 2000)
    assert (len(seen(db)), out_of_order(db)) == (2000, 0)


def test_reprocess_takes_only_what_its_filters_name(processor, db):
    add_numbered(db, 6, type="CASE n % 2 WHEN 0 THEN 'OrderPaid' ELSE 'Other' END")
    db.sql("""UPDATE inbox SET topic = 't' || payload::int % 3, event_id = 'e' || payload,
              received_at = '2020-01-01Z'::timestamptz + payload::int * interval '1 day'""")
    token = db.value("SELECT idempotent_token::text FROM inbox WHERE payload = '1'")
    everything = ["--since", "2020-01-01"]
    for filters, payloads in [
        (["--since", "2020-01-02", "--before", "2020-01-04"], "12"),
        ([*everything, "--type", "Order*"], "024"),
        ([*everything, "--type", "Order*", "--topic", "t0", "--topic", "t1"], "04"),
        (["--id", token.upper(), "--id", "e5"], "15"),
        ([*everything, "--dry-run"], ""),
    ]:
        db.sql("UPDATE inbox SET is_processed = true")
        said = processor.run("reprocess", *filters).stdout
        pending = db.column("SELECT payload FROM inbox WHERE NOT is_processed ORDER BY 1")
        assert pending == list(payloads)
    assert said == "6 would be pending again\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dead", "list, show, retry or discard"),
        ("dead retry", "ID..., filters or --all"),
        ("dead discard some --all", "ID..., filters or --all"),
        ("reprocess", "--since TIME"),
        ("inbox --only both", "consume or process"),
        ("inbox --until now", "--until takes idle"),
        ("inbox", "inbox.topics and inbox.group"),
        ("inbox --only process", "no [handler NAME] section"),
        ("relay --set relay.sink=handlers", "no [handler NAME] section"),
        ("inbox --set inbox.topics=a;b", "not a topic's name"),
    ],
)
def test_a_mistake_in_the_command_exits_2_before_any_connection(make_walpost, arguments, cause):
    assert cause in make_walpost().run(*arguments.split(), expect=2).log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("--since soon", "is not a time"), ("--since 1h --before 2h", "--before must be later")],
)
def test_reprocess_refuses_times_that_make_no_range(processor, arguments, cause):
    assert cause in processor.run("reprocess", *arguments.split(), expect=2).log
