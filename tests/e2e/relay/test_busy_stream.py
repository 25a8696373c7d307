"""Thousands of commits a second, which the relay reads in bursts and marks less often."""

from concurrent.futures import ThreadPoolExecutor

from support.events import numbers, pending_count
from support.wait import wait_until

KEYS = 7
# At most about 5,000 commits a second, so that the relay keeps up and the events are fresh.
WRITER = """
    CREATE TABLE enough ();
    CREATE PROCEDURE write(topic text, keys integer) LANGUAGE plpgsql AS $$
    DECLARE
        began timestamptz := clock_timestamp();
    BEGIN
        FOR n IN 0 .. 1000000 LOOP
            EXIT WHEN EXISTS (SELECT FROM enough);
            PERFORM pg_sleep_until(began + n * interval '0.2 ms');
            INSERT INTO outbox (destination, aggregateid, type, payload)
            VALUES (topic, n % keys, 'Counted', n);
            COMMIT;
        END LOOP;
    END
    $$
"""


def test_kills_lose_nothing_and_the_last_burst_is_marked(walpost, db, kafka, topic):
    walpost.run("init")
    db.sql(WRITER)
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(db.sql, f"CALL write('{topic}', {KEYS})")
        try:
            for _ in range(2):
                kafka.wait_for_count(topic, kafka.count(topic) + 3000)
                relay.kill()
                relay = walpost.start("relay")
            kafka.wait_for_count(topic, kafka.count(topic) + 3000)
        finally:
            db.sql("INSERT INTO enough DEFAULT VALUES")
        writing.result()

    wait_until(lambda: pending_count(db) == 0, "the last marks")
    relay.stop()
    written = db.value("SELECT count(*) FROM outbox")
    first_copies = list(dict.fromkeys(numbers(kafka.scan(topic))))
    for key in range(KEYS):
        assert [n for n in first_copies if n % KEYS == key] == list(range(key, written, KEYS))
    assert db.value("SELECT published FROM walpost.relay") == written
