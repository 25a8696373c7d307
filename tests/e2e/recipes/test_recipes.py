"""The recipes of docs/from-a-poller.md: each is what `suggest` prints with three lines edited at
most, and gives the right record for a row from before `init` and for one from the stream."""

import configparser
import re
from dataclasses import dataclass, field

import pytest

from support.paths import ROOT


@dataclass
class Recipe:
    """TOPIC stands for the topic without its prefix. `others` are rows that must not be sent."""

    table: str
    insert: str
    value: bytes
    key: bytes | None
    settled: str
    headers: dict = field(default_factory=dict)
    prefix: str = ""
    others: str = ""
    backfills: bool = True


RECIPES = {
    "A status and a sent time": Recipe(
        """CREATE TABLE outbox_events (
               id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregate_type text,
               aggregate_id text, event_type text, payload jsonb, attempts int,
               status text NOT NULL DEFAULT 'PENDING'
                   CHECK (status IN ('PENDING', 'RETRY', 'SENT', 'FAILED')),
               created_at timestamptz DEFAULT now(), sent_at timestamptz,
               CHECK ((status = 'SENT') = (sent_at IS NOT NULL)))""",
        """INSERT INTO outbox_events (aggregate_type, aggregate_id, event_type, payload, status)
           VALUES ('TOPIC', '7', 'Paid', '{"id": 7}', 'RETRY')""",
        others="INSERT INTO outbox_events (aggregate_type, status, sent_at)"
        " VALUES ('TOPIC', 'SENT', '2020-01-01')",
        prefix="events.",
        value=b'{"id": 7}',
        key=b"7",
        headers={"type": "Paid"},
        settled="SELECT count(*) = 3 FROM outbox_events WHERE status = 'SENT'",
    ),
    "A sent time alone": Recipe(
        """CREATE TABLE outbox (
               id uuid PRIMARY KEY DEFAULT gen_random_uuid(), topic text, partition_key text,
               event_name text, body text, occurred_on timestamp DEFAULT now(),
               published_at timestamp)""",
        """INSERT INTO outbox (topic, partition_key, event_name, body)
           VALUES ('TOPIC', '7', 'Paid', 'text')""",
        others="INSERT INTO outbox (topic, published_at) VALUES ('TOPIC', '2020-01-01')",
        value=b"text",
        key=b"7",
        headers={"type": "Paid"},
        settled="SELECT count(published_at) = 3 FROM outbox",
    ),
    "Rows that are deleted once sent": Recipe(
        """CREATE TABLE outgoing (tenant text, id bigserial, topic text, key text, data bytea,
                                  created bigint, PRIMARY KEY (tenant, id))""",
        "INSERT INTO outgoing VALUES ('acme', DEFAULT, 'TOPIC', '7', '\\x00ff', 1790000000000)",
        value=b"\x00\xff",
        key=b"7",
        settled="SELECT count(*) = 0 FROM outgoing",
    ),
    "A table that is shared with other listeners": Recipe(
        """CREATE TABLE messages (
               id uuid PRIMARY KEY DEFAULT gen_random_uuid(), listener text, destination text,
               payload json, headers jsonb, processed boolean NOT NULL DEFAULT false,
               created_at timestamptz DEFAULT now(), deliver_after timestamptz)""",
        """INSERT INTO messages (listener, destination, payload, headers)
           VALUES ('kafka', 'kafka://topic/TOPIC', '[7]', '{"h": "v"}')""",
        others="""INSERT INTO messages (listener, destination, deliver_after)
                  VALUES ('mail', 'smtp://TOPIC', NULL),
                         ('kafka', 'kafka://TOPIC', '2999-01-01')""",
        value=b"[7]",
        key=None,
        headers={"h": "v"},
        settled="SELECT count(*) = 2 FROM messages WHERE processed",
    ),
    "CAP": Recipe(
        """CREATE SCHEMA cap; CREATE SEQUENCE ids;
           CREATE TABLE cap.published (
               "Id" bigint PRIMARY KEY, "Version" varchar(20) NOT NULL,
               "Name" varchar(200) NOT NULL, "Content" text, "Retries" int NOT NULL,
               "Added" timestamp NOT NULL, "ExpiresAt" timestamp,
               "StatusName" varchar(50) NOT NULL)""",
        """INSERT INTO cap.published VALUES (nextval('ids'), 'v1', 'TOPIC',
               '{"Headers":{"cap-callback-name":null,"cap-msg-id":"1","cap-msg-name":"TOPIC",'
               '"cap-msg-type":"Paid","cap-kafka-key":"7"},"Value":{"Id":7}}',
               0, now(), NULL, 'Scheduled')""",
        others="""INSERT INTO cap.published VALUES (-1, 'v1', 'TOPIC', '{"Headers":{},"Value":1}',
                      0, '2020-01-01', NULL, 'Succeeded')""",
        value=b'{"Id":7}',
        key=b"7",
        headers={"cap-msg-id": "1", "cap-callback-name": None, "type": "Paid"},
        settled="""SELECT count(*) = 3 FROM cap.published WHERE "StatusName" = 'Succeeded'""",
    ),
    "Eventuate Tram": Recipe(
        """CREATE SCHEMA eventuate;
           CREATE TABLE eventuate.message (
               id varchar(1000) PRIMARY KEY, destination text NOT NULL, headers text NOT NULL,
               payload text NOT NULL, published smallint DEFAULT 0, message_partition smallint,
               creation_time bigint)""",
        """INSERT INTO eventuate.message VALUES (md5(random()::text), 'TOPIC',
               '{"PARTITION_ID":"7","event-aggregate-type":"Order","event-type":"Paid","ID":"1"}',
               '{"id":7}', 0, NULL, 1790000000000)""",
        value=b'{"payload":"{\\"id\\":7}","headers":{"PARTITION_ID":"7",'
        b'"event-aggregate-type":"Order","event-type":"Paid","ID":"1"}}',
        key=b"7",
        headers={"type": "Paid"},
        settled="SELECT count(*) = 2 FROM eventuate.message WHERE published = 1",
    ),
    "Watermill's forwarder": Recipe(
        """CREATE TABLE watermill_forwarder_topic (
               "offset" bigserial, uuid varchar(36) NOT NULL,
               created_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, payload json, metadata json,
               transaction_id xid8 NOT NULL, PRIMARY KEY (transaction_id, "offset"))""",
        """INSERT INTO watermill_forwarder_topic (uuid, payload, metadata, transaction_id)
           VALUES ('outer', '{"destination_topic":"TOPIC","uuid":"inner",'
                   '"payload":"eyJpZCI6N30=","metadata":{"h":"v"}}', '{}', pg_current_xact_id())""",
        value=b'{"id":7}',
        key=None,
        headers={"_watermill_message_uuid": "inner", "h": "v"},
        settled="SELECT count(*) = 2 FROM watermill_forwarder_topic",
        backfills=False,
    ),
    "Symfony Messenger": Recipe(
        """CREATE TABLE messenger_messages (
               id bigserial PRIMARY KEY, body text NOT NULL, headers text NOT NULL,
               queue_name varchar(190) NOT NULL, created_at timestamp(0) NOT NULL,
               available_at timestamp(0) NOT NULL, delivered_at timestamp(0))""",
        r"""INSERT INTO messenger_messages VALUES (DEFAULT, '{"id":7}',
                '{"type":"App\\Paid","Content-Type":"application/json"}', 'TOPIC',
                date_trunc('second', now()), date_trunc('second', now()))""",
        others="""INSERT INTO messenger_messages
                  VALUES (DEFAULT, 'O:1', '[]', 'failed', '2020-01-01', '2020-01-01'),
                         (DEFAULT, '{}', '[]', 'TOPIC', '2020-01-01', '2999-01-01')""",
        value=b'{"id":7}',
        key=None,
        headers={"type": "App\\Paid", "Content-Type": "application/json"},
        settled="SELECT count(*) = 2 FROM messenger_messages",
    ),
    "Spring Modulith": Recipe(
        """CREATE TABLE event_publication (
               id uuid PRIMARY KEY, listener_id text NOT NULL, event_type text NOT NULL,
               serialized_event text NOT NULL, publication_date timestamptz NOT NULL,
               completion_date timestamptz, status text, completion_attempts int,
               last_resubmission_date timestamptz)""",
        """INSERT INTO event_publication
           SELECT gen_random_uuid(), listener, 'com.example.TOPIC', '{"id":7}', now(), NULL,
                  'PUBLISHED'
           FROM unnest(ARRAY['com.example.Stock.on(com.example.Paid)',
                'org.springframework.modulith.events.support.EventExternalizerModuleListener'
                '.externalize(java.lang.Object)']) listener""",
        others="""INSERT INTO event_publication
                  VALUES (gen_random_uuid(), 'Externalizer', 'TOPIC', '{}', '2020-01-01',
                          '2020-01-01', 'COMPLETED')""",
        prefix="events.",
        value=b'{"id":7}',
        key=None,
        settled="SELECT count(completion_date) = 3 AND count(*) = 5 FROM event_publication",
    ),
    "pg-transactional-outbox": Recipe(
        """CREATE TABLE outbox (
               id uuid PRIMARY KEY, aggregate_type text NOT NULL, aggregate_id text NOT NULL,
               message_type text NOT NULL, segment text,
               concurrency text NOT NULL DEFAULT 'sequential', payload jsonb NOT NULL,
               metadata jsonb, locked_until timestamptz NOT NULL DEFAULT to_timestamp(0),
               created_at timestamptz NOT NULL DEFAULT clock_timestamp(), processed_at timestamptz,
               abandoned_at timestamptz, started_attempts smallint NOT NULL DEFAULT 0,
               finished_attempts smallint NOT NULL DEFAULT 0)""",
        """INSERT INTO outbox (id, aggregate_type, aggregate_id, message_type, payload, metadata)
           VALUES (gen_random_uuid(), 'TOPIC', '7', 'Paid', '{"id": 7}', '{"h": "v"}')""",
        others="""INSERT INTO outbox (id, aggregate_type, aggregate_id, message_type, payload,
                                      abandoned_at)
                  VALUES (gen_random_uuid(), 'TOPIC', '1', 'Lost', '{}', now())""",
        value=b'{"id": 7}',
        key=b"7",
        headers={"type": "Paid", "h": "v"},
        settled="SELECT count(processed_at) = 2 FROM outbox",
    ),
}


def read_ini(text):
    parser = configparser.ConfigParser(interpolation=None, delimiters="=")
    parser.optionxform = str
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def recipes_of_the_page():
    page = (ROOT / "docs/from-a-poller.md").read_text().split("## The Spring starters")[0]
    return dict(re.findall(r"^### ([^\n]+)\n(?:(?!^##).)*?```ini\n(.*?)```", page, re.S | re.M))


def edited_lines(suggested, wanted):
    """The options that differ. The source is a name of the user's own."""
    old, new = (
        {(section, key): value for section in ini for key, value in ini[section].items()}
        for ini in (suggested, wanted)
    )
    if ("relay", "source") in old:
        old["relay", "source"] = "my-service"
    return [option for option in old | new if old.get(option) != new.get(option)]


def test_every_recipe_of_the_page_is_tested():
    assert list(recipes_of_the_page()) == list(RECIPES)


@pytest.mark.parametrize("name", RECIPES)
def test_recipe(name, walpost, db, kafka):
    recipe = RECIPES[name]
    topic = kafka.create_topic(recipe.prefix + db.name)
    wanted = read_ini(recipes_of_the_page()[name].replace("'orders'", f"'{db.name}'"))
    insert = recipe.insert.replace("TOPIC", db.name)
    db.sql(f"{recipe.table}; {recipe.others.replace('TOPIC', db.name)}; {insert}")

    suggested = walpost.run("suggest", wanted["outbox"]["table"])
    edits = edited_lines(read_ini(suggested.stdout), wanted)
    assert len(edits) <= 3, f"{edits}\n{suggested.stdout}"
    walpost.configure(wanted).run("init")
    db.sql(insert)
    walpost.run("relay", "--until", "now")

    records = kafka.read(topic)
    assert len(records) == 1 + recipe.backfills
    for record in records:
        assert (record.key, record.value) == (recipe.key, recipe.value)
        assert recipe.headers.items() <= record.headers.items()
    assert db.value(recipe.settled)
    assert db.value("SELECT count(*) FROM walpost.parked") == 0
