"""Order, leases and outages for handlers that run outside a transaction."""

import threading
import time

import pytest

from support.inbox import add_numbered, process_all, seen, start_processor
from support.net import Proxy
from support.receivers import reply
from support.wait import TIMEOUT_S, wait_until


def hold_answers(web):
    release = threading.Event()
    web.answer = lambda _: release.wait(TIMEOUT_S) and reply(200)
    return release


def wait_until_processed(db):
    wait_until(lambda: db.value("SELECT bool_and(is_processed) FROM inbox"), "every mark")


def test_a_key_keeps_its_order_across_webhooks_sql_and_retries(processor, db, web):
    refused = set()

    def answer(request):
        number = int(request.body)
        if number % 10 == 0 and number not in refused:
            refused.add(number)
            return reply(503)
        db.sql("INSERT INTO seen (key, payload) VALUES (%s, %s)", [number % 7, number])
        return reply(200)

    web.answer = answer
    for _ in range(2):
        start_processor(processor)
    add_numbered(db, 140, key="n % 7", type="CASE n % 2 WHEN 0 THEN 'Counted' ELSE 'Sql' END")
    wait_until_processed(db)
    for key in range(7):
        assert seen(db, str(key)) == [str(n) for n in range(key, 140, 7)]


def test_a_full_webhook_handler_holds_up_no_sql_handler(processor, db, web):
    web.answer = web.never_answer
    processor.configure({"handler web": {"concurrency": 2}})

    add_numbered(db, 3000, key="n")
    add_numbered(db, 50, key="n", type="'Sql'", first=3000)
    add_numbered(db, 3000, key="n", first=4000)
    start_processor(processor)
    wait_until(lambda: len(seen(db)) == 50)
    assert len(web.wait_for(2)) == 2


def test_a_call_that_outlasts_its_lease_holds_no_transaction_and_is_not_repeated(
    processor, db, web
):
    release = hold_answers(web)
    add_numbered(db, 1)
    for _ in range(2):
        start_processor(processor.configure(inbox={"lease": "4s"}))
    web.wait_for(1)
    first_end = db.value("SELECT expires_at FROM walpost.inbox_claim")
    wait_until(lambda: db.value("SELECT now() > %s + interval '1.2 s'", [first_end]))
    assert not db.sql("""
        SELECT 1 FROM pg_stat_activity
        WHERE datname = current_database() AND xact_start < now() - interval '4 s'""")
    release.set()
    wait_until_processed(db)
    assert len(web.requests) == 1


def test_a_killed_process_has_its_call_repeated_under_the_same_id(processor, db, web):
    release = hold_answers(web)
    add_numbered(db, 2, key="'a'")
    first = start_processor(processor)
    web.wait_for(1)
    first.kill()
    release.set()
    process_all(processor)
    assert [request.body for request in web.requests] == [b"0", b"0", b"1"]
    assert web.requests[0].headers["webhook-id"] == web.requests[1].headers["webhook-id"]


def test_an_answer_during_a_database_outage_is_recorded_afterwards(processor, db, web, cleanup):
    proxy = cleanup.enter_context(Proxy(db.server.port))
    release = hold_answers(web)
    add_numbered(db, 5)
    process = start_processor(processor.configure(postgres={"url": db.url_for(port=proxy.port)}))
    web.wait_for(5)
    proxy.cut()
    release.set()
    wait_until(lambda: db.value("SELECT max(expires_at) < now() FROM walpost.inbox_claim"))
    proxy.restore()
    wait_until_processed(db)
    process.stop()
    assert len(web.requests) == 5


def test_a_rate_limit_holds_across_processes(processor, db, web):
    processor.configure({"handler web": {"rate_limit": "20/s"}})
    start_processor(processor)
    started = time.monotonic()
    add_numbered(db, 31)
    process_all(processor)
    assert len(web.requests) == 31
    assert time.monotonic() - started > 1.5  # a slow machine can only make it longer


def test_a_limited_gateway_gets_a_rest_and_no_event_pays_for_it(processor, db, web):
    lock, accepted = threading.Lock(), []

    def answer(_request):
        with lock:
            if sum(moment > time.monotonic() - 1 for moment in accepted) >= 15:
                return reply(429, {"Retry-After": "1"})
            accepted.append(time.monotonic())
            return reply(200)

    web.answer = answer
    add_numbered(db, 45)
    start_processor(processor.configure(inbox={"max_attempts": 1}))
    wait_until_processed(db)
    assert (len(accepted), db.value("SELECT max(attempts) FROM inbox")) == (45, 1)
    assert len(web.requests) - 45 <= 60  # of which the first burst draws 30


def test_a_rest_holds_for_other_processes_until_it_is_resumed(processor, db, web):
    web.answer = lambda _: reply(503, {"Retry-After": "3600"})
    add_numbered(db, 2)
    assert "rests" not in process_all(processor).log  # two keys may be in trouble of their own
    add_numbered(db, 3, first=2)
    assert 'handler "web" rests for' in process_all(processor).log
    web.answer = lambda _: reply(200)
    add_numbered(db, 1, first=5)
    process_all(processor)
    assert len(web.requests) == 5
    processor.run("resume", "web")
    process_all(processor)
    assert [request.body for request in web.requests[5:]] == [b"5"]


def test_retry_after_is_free_only_for_a_stated_time(processor, db, web):
    web.answer = lambda _: reply(429, {"Retry-After": "1"})
    processor.configure({"handler web": {"retry_after_limit": "500ms", "max_attempts": 1}})
    add_numbered(db, 1)
    process_all(processor)
    assert (len(web.requests), db.value("SELECT dead_at IS NOT NULL FROM inbox")) == (2, True)


def test_a_receiver_that_is_down_is_probed_and_then_gets_the_backlog(processor, db, web):
    web.answer = lambda _: reply(503, chunks=[b"closed for card 4242"])
    processor.configure({"handler web": {"concurrency": 8, "retry_delay": "200ms"}})
    add_numbered(db, 200, key="n")
    process = start_processor(processor)
    process.wait_for_log("is down")
    started = time.monotonic()
    web.wait_for(12)
    assert len(web.requests) <= 16 + (time.monotonic() - started + 1) / 0.2
    web.answer = lambda _: reply(200)
    wait_until_processed(db)
    assert "is back" in process.log
    assert "4242" not in process.log
    replies = db.column("SELECT DISTINCT reply FROM walpost.inbox_attempt")
    assert replies == ["closed for card 4242"]


@pytest.mark.slow
def test_an_idle_processor_keeps_one_connection_and_goes_on_from_there(processor, db, web):
    connections = """SELECT count(*) FROM pg_stat_activity
                     WHERE datname = current_database() AND application_name ~ '^walpost'"""
    start_processor(processor)
    for count in [1, 2]:
        wait_until(lambda: db.value(connections) == 1, timeout=2 * TIMEOUT_S)
        add_numbered(db, 1)
        add_numbered(db, 1, key="'a'", type="'Sql'")
        wait_until_processed(db)
        assert (len(web.requests), len(seen(db))) == (count, count)
        assert db.value(connections) >= 3
