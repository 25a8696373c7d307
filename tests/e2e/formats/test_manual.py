"""The examples of the pages for producers and for people who leave a poller."""

import json
import re

from support.paths import ROOT

JPA_TABLE = """
    CREATE TABLE outbox_events (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregate_type text,
        aggregate_id text, event_type text, payload text, status varchar(16) DEFAULT 'PENDING',
        created_at timestamptz DEFAULT now(), sent_at timestamptz)
"""


def example(page, language):
    """The page's first block in that language."""
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_producer_examples_write_events(db, kafka, topic, walpost):
    db.sql("CREATE TABLE orders (id bigint, state text)")
    walpost.configure(outbox={"topic": topic}).run("init")
    db.psql(example("producers.md", "sql"))
    names = {"json": json}
    exec(example("producers.md", "python"), names)
    with db.connect() as connection:
        names["pay"](connection, 8)

    walpost.run("relay", "--until", "now")

    sent = [(record.key, record.value, record.headers["type"]) for record in kafka.read(topic)]
    assert sent == [(b"7", b'{"id": 7}', "OrderPaid"), (b"8", b'{"id": 8}', "OrderPaid")]


def test_from_a_poller_and_back(db, kafka, walpost, tmp_path):
    def insert(payload, status="PENDING", aggregate=db.name):
        db.sql(
            "INSERT INTO outbox_events VALUES (DEFAULT, %s, 'k', 'Created', %s, %s)",
            [aggregate, payload, status],
        )

    topic = kafka.create_topic(f"events.{db.name}")
    config = tmp_path / "walpost.ini"
    config.write_text(walpost.config_text() + example("from-a-poller.md", "ini"))
    db.sql(JPA_TABLE)
    insert("polled", "SENT")
    insert("left over")
    walpost.run("init", config=config)
    insert("streamed")
    insert("parked", aggregate="no topic")
    walpost.run("relay", "--until", "now", config=config)
    insert("for the poller")
    walpost.run("drop", "--force", config=config)

    assert [record.value for record in kafka.read(topic)] == [b"left over", b"streamed"]
    unsent = db.sql("SELECT status, payload FROM outbox_events WHERE status <> 'SENT' ORDER BY 1")
    assert unsent == [("FAILED", "parked"), ("PENDING", "for the poller")]
    assert db.slots() == []
