"""status, verify, replay and clean-up on tables that differ from the default one."""

import json
import re
import uuid

import pytest

from support.events import OUTBOX_TABLE, insert_event

EPOCH = "extract(epoch FROM now() - %s::interval)"


def counts(walpost, *flags, expect=0):
    out = walpost.run("verify", *flags, expect=expect).stdout
    return {label: int(n) for label, n in re.findall(r"^  (.+?)  +([1-9]\d*)$", out, re.MULTILINE)}


def replayed(walpost, *flags):
    lines = walpost.run("replay", "--dry-run", *flags).stdout.splitlines()
    return [line.split("\t")[0] for line in lines]


def pending(walpost):
    return json.loads(walpost.run("status", "--json").stdout)["relay"]["pending"]


@pytest.fixture
def make_table(db, walpost, topic):
    def make(columns, **outbox):
        db.sql(f"CREATE TABLE outbox (payload text DEFAULT '{{}}', {columns})")
        return walpost.configure(outbox={"topic": topic} | outbox, relay={"source": "shop"})

    return make


@pytest.mark.parametrize(
    ("zone", "column", "ago", "options"),
    [
        ("Etc/GMT+8", "timestamp DEFAULT now()", "now() - %s::interval", {}),
        ("Etc/GMT-9", "timestamp DEFAULT now()", "now() - %s::interval", {}),
        ("UTC", "bigint", EPOCH, {"time_unit": "seconds"}),
        (
            "UTC",
            "bigint",
            EPOCH + " * 1000",
            {"time_unit": "milliseconds"},
        ),
    ],
)
def test_times_without_a_zone_are_the_moments_that_were_meant(
    db, make_table, zone, column, ago, options
):
    db.sql(f"ALTER DATABASE {db.name} SET timezone = '{zone}'; SET timezone = '{zone}'")
    walpost = make_table(
        f"id int PRIMARY KEY, is_published bool DEFAULT false, created_at {column}", **options
    )
    walpost.run("init")
    db.sql(f"INSERT INTO outbox (id, created_at) VALUES (1, {ago}), (2, {ago})", ["3h", "1 min"])
    walpost.run("relay", "--until", "now")

    assert replayed(walpost, "--since", "1h") == ["2"]
    assert counts(walpost, "--since", "1h") == {"in Kafka": 1}
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=2h")
    assert db.column("SELECT id FROM outbox") == [2]


def test_rows_that_row_security_hides_are_no_success(db, walpost, topic):
    walpost.configure(relay={"format": "plain"}, inbox={"table": "inbox"}).run("init")
    event = insert_event(db, topic)
    role = f"r{uuid.uuid4().hex[:8]}"
    db.sql(
        f"""CREATE ROLE {role} LOGIN;
            GRANT ALL ON ALL TABLES IN SCHEMA public, walpost TO {role};
            GRANT ALL ON ALL FUNCTIONS IN SCHEMA walpost TO {role};
            ALTER TABLE outbox ENABLE ROW LEVEL SECURITY"""
    )
    walpost.configure(postgres={"url": db.url_for(role)})

    for command in ("replay --since 1h", f"replay --id {event}", "verify --since 1h", "cleanup"):
        assert "row-level security" in walpost.run(*command.split(), expect=3).log
    assert pending(walpost) is None
    assert "row-level security" in walpost.run("status").stdout

    db.sql("CREATE POLICY everything ON outbox USING (true)")
    assert replayed(walpost, "--since", "1h") == [event]

    db.sql("ALTER TABLE inbox ENABLE ROW LEVEL SECURITY")
    for command in ("cleanup --only inbox", "dead list"):
        assert "row-level security" in walpost.run(*command.split(), expect=3).log


def test_verify_names_ids_that_several_rows_share(db, make_table):
    walpost = make_table("tenant int, id int, PRIMARY KEY (tenant, id)")
    walpost.run("init")
    db.sql("INSERT INTO outbox (tenant, id) VALUES (1, 1), (1, 2)")
    walpost.run("relay", "--until", "now")
    db.sql("INSERT INTO outbox (tenant, id) VALUES (2, 1)")

    done = walpost.run("verify", expect=1)

    assert "repeated id 1 is in 2 rows of public.outbox" in done.stdout
    assert "outbox.id_column" in done.log


def test_ids_of_several_columns(db, make_table, kafka, topic):
    walpost = make_table("tenant text, id int, PRIMARY KEY (tenant, id)", id_column="tenant, id")
    walpost.run("init")
    db.sql("INSERT INTO outbox (tenant, id) VALUES ('a', 1), ('b,\"c', 1)")
    walpost.run("relay", "--until", "now")
    ids = [record.id for record in kafka.read(topic)]

    assert counts(walpost) == {"in Kafka": 2}
    assert [replayed(walpost, "--id", each) for each in ids] == [[ids[0]], [ids[1]]]


def test_sent_time_alone_tells_pending_rows_from_sent_ones(db, make_table):
    walpost = make_table(
        "id int PRIMARY KEY, sent_at timestamptz, created_at timestamptz DEFAULT '2020-01-01'",
        sent_at_column="sent_at",
    )
    db.sql("CREATE INDEX ON outbox (id) WHERE sent_at IS NULL")
    walpost.run("init")
    db.sql("INSERT INTO outbox (id) VALUES (1)")
    walpost.run("relay", "--until", "now")
    db.sql("INSERT INTO outbox (id, sent_at) VALUES (2, NULL), (3, '2020-01-02')")

    assert pending(walpost) == 1
    assert counts(walpost, expect=1) == {"in Kafka": 1, "still on their way": 1, "missing": 1}
    walpost.run("cleanup")
    assert db.column("SELECT id FROM outbox ORDER BY id") == [2]


def test_rows_outside_the_filter_are_not_counted_missed_replayed_or_cleaned(db, make_table):
    walpost = make_table(
        "id int PRIMARY KEY, listener text, status text, created_at timestamptz DEFAULT now()",
        status_column="status",
        status_pending="PENDING, RETRY",
        status_sent="SENT",
        where="listener = 'kafka' AND status IN ('PENDING', 'RETRY')",
    )
    db.sql("CREATE INDEX ON outbox (status)")
    walpost.run("init")
    db.sql(
        """INSERT INTO outbox (id, listener, status) VALUES (1, 'kafka', 'PENDING'),
           (2, 'kafka', 'RETRY'), (3, 'mail', 'PENDING'), (4, 'mail', 'SENT')"""
    )
    assert pending(walpost) == 2
    walpost.run("relay", "--until", "now")

    assert counts(walpost) == {"in Kafka": 2}
    assert replayed(walpost, "--since", "1h") == ["1", "2"]
    assert "no row with id 3" in walpost.run("replay", "--id", "3", expect=1).log
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=1ms")
    assert db.column("SELECT id FROM outbox ORDER BY id") == [3, 4]


def test_row_that_waits_for_its_time_is_not_missed_replayed_or_cleaned(db, walpost, topic):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox ADD due_at timestamptz")
    walpost.configure(outbox={"due_column": "due_at"}).run("init")
    sent = insert_event(db, topic)
    waiting = db.value(
        """INSERT INTO outbox (destination, type, payload, due_at)
           VALUES (%s, 'T', '{}', now() + interval '1 day') RETURNING id::text""",
        [topic],
    )
    walpost.run("relay", "--until", "now")

    assert counts(walpost) == {"in Kafka": 1, "waiting for their time": 1}
    assert replayed(walpost, "--since", "1h") == [sent]
    assert json.loads(walpost.run("status", "--json").stdout)["relay"]["scheduled"] == 1
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=1ms")
    assert db.column("SELECT id::text FROM outbox") == [waiting]
