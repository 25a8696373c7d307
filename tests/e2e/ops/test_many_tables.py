"""The commands know the table where one relay serves many."""

import json
import re
import shlex

import pytest

from support.doctor import Doctor
from support.letters import listed
from support.released import released_binary

TABLES = ["tenant_a.outbox", "tenant_b.outbox"]


def add_tenant(db, schema):
    db.sql(
        f"""CREATE SCHEMA {schema};
            CREATE TABLE {schema}.outbox (id int PRIMARY KEY, type text DEFAULT 'Good',
                payload text, is_published bool DEFAULT false,
                created_at timestamptz DEFAULT now());
            CREATE INDEX ON {schema}.outbox (id) WHERE NOT is_published"""
    )


@pytest.fixture
def walpost(walpost, db, topic):
    for table in TABLES:
        add_tenant(db, table.split(".")[0])
    outbox = {"table": "tenant_*.outbox", "topic": topic, "allow_types": "Good"}
    walpost.configure(outbox=outbox, relay={"source": "shop/{schema}"}).run("init")
    return walpost


def insert_everywhere(db, type="Good"):
    for table in TABLES:
        db.sql(f"INSERT INTO {table} VALUES (1, %s, %s)", [type, table])


def values(kafka, topic):
    return [record.value.decode() for record in kafka.read(topic)]


def test_dead_letters_with_one_id_are_retried_and_discarded_by_table(db, walpost, kafka, topic):
    insert_everywhere(db, "Bad")
    walpost.run("relay", "--until", "now")
    assert [(each["table"], each["id"]) for each in listed(walpost)] == [(t, "1") for t in TABLES]
    assert "tenant_b.outbox" in walpost.run("dead", "list").stdout
    assert "--table" in walpost.run("dead", "discard", "1", expect=1).log

    db.sql("UPDATE tenant_b.outbox SET type = 'Good'")
    walpost.run("dead", "retry", "1", "--table", "tenant_b.outbox")
    assert values(kafka, topic) == ["tenant_b.outbox"]
    assert db.value("SELECT is_published FROM tenant_a.outbox") is False

    walpost.run("dead", "discard", "1")
    assert db.sql("SELECT outbox, event_id FROM walpost.discarded") == [("tenant_a.outbox", "1")]
    assert db.value("SELECT is_published FROM tenant_a.outbox") is True


def test_dead_letter_of_a_dropped_tenant_holds_up_no_other(db, walpost, kafka, topic):
    insert_everywhere(db, "Bad")
    walpost.run("relay", "--until", "now")
    db.sql("DROP SCHEMA tenant_a CASCADE; UPDATE tenant_b.outbox SET type = 'Good'")

    assert "tenant_a.outbox" in walpost.run("dead", "retry", "--all", expect=1).log
    assert values(kafka, topic) == ["tenant_b.outbox"]
    assert "1 discarded" in walpost.run("dead", "discard", "--all").stdout


def test_verify_tells_the_tables_apart_and_its_replay_mends_one(db, walpost, kafka, topic):
    db.sql("INSERT INTO tenant_a.outbox VALUES (1, 'Good', 'a')")
    walpost.run("relay", "--until", "now")
    db.sql("INSERT INTO tenant_b.outbox VALUES (1, 'Good', 'b', true)")

    walpost.run("verify", "--table", "tenant_a.*")
    out = walpost.run("verify", expect=1).stdout

    assert re.findall(r"^missing (\S+) of (\S+)", out, re.MULTILINE) == [("1", "tenant_b.outbox")]
    walpost.run(*shlex.split(re.search(r"^  walpost (.*)", out, re.MULTILINE)[1]), config=None)
    assert values(kafka, topic) == ["a", "b"]
    walpost.run("verify")


def test_replay_reads_every_table_or_those_named(db, walpost):
    lsn = db.current_lsn()
    insert_everywhere(db)

    def tables(*flags):
        lines = walpost.run("replay", "--dry-run", *flags).stdout.splitlines()
        return [line.split("\t")[3] for line in lines]

    for source in (["--since", "1h"], ["--id", "1"], ["--from", lsn]):
        assert tables(*source) == TABLES
        assert tables(*source, "--table", "*b.outbox") == TABLES[1:]
    assert "matches no" in walpost.run("replay", "--id", "1", "--table", "other.*", expect=2).log


def test_status_and_doctor_name_the_tables_that_need_attention(db, walpost):
    db.sql("INSERT INTO tenant_a.outbox VALUES (1, 'Bad', '')")
    walpost.run("relay", "--until", "now")
    db.sql("INSERT INTO tenant_b.outbox VALUES (1, 'Good', ''), (2, 'Good', '')")

    relay = json.loads(walpost.run("status", "--json").stdout)["relay"]

    assert (relay["pending"], relay["dead"]) == (3, 1)
    assert relay["tables"] == [
        {"table": "tenant_a.outbox", "pending": 1, "dead": 1},
        {"table": "tenant_b.outbox", "pending": 2, "dead": 0},
    ]
    assert re.search(r"tenant_b.outbox: 2 pending", walpost.run("status").stdout)
    Doctor(walpost, db).is_content()


def test_clean_up_goes_on_past_a_table_that_fails(db, walpost):
    for table in TABLES:
        db.sql(f"INSERT INTO {table} VALUES (1, 'Good', '', true, '2020-01-01')")
    db.sql("CREATE TABLE child (id int REFERENCES tenant_a.outbox); INSERT INTO child VALUES (1)")

    done = walpost.run("cleanup", expect=1)

    assert "tenant_a.outbox" in done.log
    assert [db.value(f"SELECT count(*) FROM {table}") for table in TABLES] == [1, 0]
    assert "tenant_b.outbox" in walpost.run("replay", "--since", "30d", expect=1).log


def test_letter_that_the_released_version_parked_stays_with_its_table(
    db, make_walpost, kafka, topic
):
    for table in TABLES:
        add_tenant(db, table.split(".")[0])
    config = {"outbox": {"table": TABLES[1], "topic": topic}, "relay": {"source": "shop"}}
    old = make_walpost(db, kafka, binary=released_binary(), **config)
    new = make_walpost(db, kafka, **config)
    old.run("init")
    new.run("init")
    insert_everywhere(db)
    old.run("relay", "--until", "now", "--set", "outbox.allow_types=None")

    new.configure(outbox={"table": "tenant_*.outbox"}).run("init")
    new.run("relay", "--until", "now")

    assert [(each["table"], each["id"]) for each in listed(new)] == [(TABLES[1], "1")]
    new.run("dead", "retry", "1")
    assert values(kafka, topic) == TABLES
