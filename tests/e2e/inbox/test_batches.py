"""SQL handlers that take an array of rows."""

import pytest

from support.inbox import add_numbered, numbered, out_of_order, process_all, produce, seen

CHARGED = "SELECT payload, attempts FROM inbox WHERE attempts <> 1 OR NOT is_processed ORDER BY 1"


def define_batch_handler(db, before=""):
    db.sql(f"""
        CREATE TABLE calls (size int);
        CREATE FUNCTION on_events(events inbox[]) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO calls VALUES (cardinality(events));
            INSERT INTO seen (key, payload) SELECT key, payload FROM unnest(events);
            {before}
        END $$""")


@pytest.mark.parametrize("way", ["rows", "tasks", "as stored"])
def test_events_that_fail_a_batch_are_found_and_only_they_are_charged(inbox, db, kafka, topic, way):
    define_batch_handler(
        db, "ASSERT NOT EXISTS (SELECT FROM unnest(events) WHERE payload IN ('300', '77'));"
    )
    handler = {"function": "on_events", "fan_out": way == "tasks"}
    inbox.configure({"handler all": handler}, inbox={"max_attempts": 2})
    if way == "as stored":
        produce(kafka, topic, numbered(500))
        inbox.run("inbox", "--until", "idle")
        assert db.value("SELECT bool_or(processed_at = received_at) FROM inbox")
    else:
        add_numbered(db, 500)
        process_all(inbox)
    assert (len(seen(db)), out_of_order(db)) == (498, 0)
    assert db.sql(CHARGED) == [("300", 2), ("77", 2)]
    assert db.value("SELECT max(size) FROM calls") > 10


def test_a_key_keeps_its_order_between_handlers_and_past_an_event_that_hangs(processor, db):
    define_batch_handler(db, "PERFORM pg_sleep(60) FROM unnest(events) WHERE payload = '200';")
    many = {"function": "on_events", "types": "Many", "timeout": "500ms"}
    processor.configure({"handler all": {"types": "One"}, "handler many": many})
    add_numbered(db, 240, key="n % 20", type="CASE n % 3 WHEN 0 THEN 'One' ELSE 'Many' END")
    process_all(processor.configure(inbox={"max_attempts": 1}))
    assert (len(seen(db)), out_of_order(db), db.sql(CHARGED)) == (239, 0, [("200", 1)])
