"""outbox.layout = append: what counts as published, and what retention removes."""

import time
import uuid

import psycopg
import pytest

from support.append import APPEND, counted_pending, insert_aged, partition_as_of, payloads, sent
from support.doctor import Doctor
from support.events import OUTBOX_TABLE, insert_event, insert_numbered
from support.released import released_binary
from support.slots import wait_until_free
from support.wait import wait_until

PARTITION_OF = "SELECT tableoid FROM outbox WHERE payload = %s"
EXISTS = "SELECT EXISTS (SELECT FROM pg_class WHERE oid = %s)"
SNAPSHOT_IS_PAST = "SELECT next_xid > %s FROM walpost.append_outbox"


def drain(walpost):
    walpost.run("relay", "--until", "now")


def lose_slot(db):
    wait_until_free(db)
    db.sql("SELECT pg_drop_replication_slot(%s)", [db.slot])


@pytest.mark.parametrize("layout", ["table", "append"])
def test_new_ids_are_in_the_order_of_time(walpost, db, layout):
    walpost.configure(outbox={"layout": layout}).run("init")
    started_ms = int(time.time() * 1000)

    insert_numbered(db, "t", 500)
    ids = db.column("SELECT id FROM outbox ORDER BY payload::int")
    ids.append(db.value("SELECT walpost.save('t', 'T', 'text')"))
    ids.append(db.value("SELECT walpost.save('t', 'T', '{}'::jsonb)"))
    ids.append(db.value("SELECT walpost.schedule('1900-01-01', 't', 'T', 'overdue')"))
    assert started_ms <= ids[0].int >> 80 <= ids[-1].int >> 80 <= time.time() * 1000
    ids.append(db.value("SELECT walpost.schedule('infinity', 't', 'T', 'never')"))

    assert ids == sorted(set(ids))
    assert {(each.version, each.variant) for each in ids} == {(7, uuid.RFC_4122)}


@pytest.mark.core
def test_record_is_exact_however_transactions_overlap(walpost, db, kafka, topic, plugin):
    walpost.configure(outbox=APPEND).run("init")
    with db.connect(autocommit=False) as slow:
        slow.execute("SELECT txid_current()")
        with slow.transaction():
            insert_aged(slow, topic, "slow")
        insert_aged(db, topic, "quick")
        assert payloads(db, "outbox_pending") == ["quick"]
        drain(walpost)
        assert payloads(db, "outbox_pending") == []

        relay = walpost.start("relay")
        newest = db.value("SELECT max(xid) FROM outbox")
        wait_until(lambda: db.value(SNAPSHOT_IS_PAST, [newest]), "a snapshot")
        relay.stop()
    insert_aged(db, topic, "last")

    assert db.value("SELECT count(*) FROM walpost.append_settled") == 0
    assert payloads(db, "outbox_pending") == ["last", "slow"]
    assert counted_pending(walpost) == 2
    assert walpost.run("events", "--state", "pending").stdout.count("Created") == 2
    assert walpost.run("events", "--state", "done").stdout.count("Created") == 1

    lose_slot(db)
    walpost.run("relay", "--until", "now", expect=3)
    walpost.run("recover")
    assert counted_pending(walpost) == 0
    assert sent(kafka, topic) == ["quick", "slow", "last"]

    walpost.run("drop")
    insert_aged(db, topic, "between")
    walpost.run("init")
    drain(walpost)
    walpost.run("verify")
    walpost.run("replay", "--id", db.value("SELECT id::text FROM outbox WHERE payload = 'slow'"))
    assert sent(kafka, topic)[3:] == ["between", "slow"]
    assert payloads(db, "outbox_pending") == []
    assert db.value("SELECT count(*) FROM outbox WHERE xmax::text <> '0'") == 0


@pytest.fixture
def unprivileged(walpost, db):
    """The schema's owner is no superuser, and walpost runs as a role that owns nothing."""
    owner, relay = f"{db.name}_owner", f"{db.name}_relay"
    db.sql(f"CREATE ROLE {owner}; CREATE ROLE {relay} LOGIN")
    db.sql(f"ALTER DATABASE {db.name} OWNER TO {owner}; GRANT ALL ON SCHEMA public TO {owner}")
    outbox = APPEND | {"allow_types": "Created", "due_column": "due_at"}
    walpost.configure(postgres={"url": db.url_for(relay)}, outbox=outbox)
    db.psql(f"SET ROLE {owner};\n" + walpost.run("init", "--print", "schema").stdout)
    db.psql(walpost.run("init", "--print", "grants").stdout)
    walpost.run("init")
    return walpost


@pytest.mark.core
def test_retention_removes_only_what_is_published_and_old(unprivileged, db, kafka, topic, plugin):
    walpost = unprivileged
    partition_as_of(db, days=20)
    start = db.current_lsn()
    old_id = insert_aged(db, topic, "old", days=19)
    parked = insert_aged(db, topic, "parked", days=18, type="Forbidden")
    insert_aged(db, topic, "beside parked", days=18)
    db.sql(
        "INSERT INTO outbox (id, created_at, due_at, destination, type, payload)"
        " SELECT walpost.uuid_v7(at), at, 'infinity', %s, 'Created', 'waiting'"
        " FROM (SELECT now() - interval '17 days') made (at)",
        [topic],
    )
    insert_aged(db, topic, "lowest", days=9, id=uuid.UUID(int=0))
    insert_aged(db, topic, "highest", days=9, id=uuid.UUID(int=2**128 - 1))
    insert_aged(db, topic, "young and high", id=uuid.UUID(int=2**128 - 2))
    insert_aged(db, topic, "young")
    Doctor(walpost, db).sees("warn", "partitions")
    drain(walpost)
    insert_aged(db, topic, "pending", days=16)
    old = db.value(PARTITION_OF, ["old"])
    held = [db.value(PARTITION_OF, [each]) for each in ("parked", "waiting", "pending")]

    with db.connect(autocommit=False) as uncommitted:
        insert_aged(uncommitted, topic, "uncommitted", days=15)
        assert "an open transaction" in walpost.run("cleanup", expect=1).log
    assert db.value(EXISTS, [old])
    assert "deleted 4 rows" in walpost.run("cleanup").stdout

    assert not db.value(EXISTS, [old])
    assert all(db.value(EXISTS, [each]) for each in held)
    unpublished = ["parked", "pending", "uncommitted", "waiting"]
    assert payloads(db, "outbox_pending") == unpublished
    assert payloads(db, "outbox") == [*unpublished, "young", "young and high"]
    assert counted_pending(walpost) == 2
    assert "reaches back" in walpost.run("replay", "--since", "2000-01-01", expect=1).log

    relay = walpost.start("relay")
    wait_until(lambda: payloads(db, "outbox_pending") == ["parked", "waiting"], "the relay")
    walpost.run("dead", "discard", parked)
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=0s")
    assert payloads(db, "outbox") == ["waiting"]
    insert_aged(db, topic, "in a new partition")
    insert_aged(db, topic, "where one was dropped", days=19)
    kafka.wait_for_count(topic, 10)
    relay.stop()

    assert len(set(sent(kafka, topic))) == kafka.count(topic) == 10
    walpost.run("replay", "--from", start, "--id", old_id)
    assert sent(kafka, topic)[10:] == ["old"]
    doctor = Doctor(walpost, db)
    doctor.sees("ok", "partitions")
    doctor.is_content()


def test_handlers_take_its_events_without_a_broker(make_walpost, db):
    sections = {"outbox": APPEND, "relay": {"sink": "handlers"}, "handler w": {"kind": "worker"}}
    walpost = make_walpost(db, **sections)
    walpost.run("init")
    insert_aged(db, "t", "stored")
    assert counted_pending(walpost) == 1

    drain(walpost)
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=0s")

    assert (payloads(db, "inbox"), payloads(db, "outbox")) == (["stored"], [])


def test_mistakes_are_refused(walpost, db, make_walpost, kafka, topic):
    walpost.configure(outbox=APPEND, relay={"plugin": "wal2json"})
    for setting, complaint in {
        "relay.after_publish=delete": "neither marked nor deleted",
        "outbox.where=type = 'A'": "outbox.where does not go with",
        "outbox.table=tenant_*.outbox": "serves one table",
    }.items():
        assert complaint in walpost.run("init", "--set", setting, expect=2).log
    db.sql(OUTBOX_TABLE)
    assert "is an ordinary table" in walpost.run("init", expect=2).log
    db.sql("DROP TABLE outbox")
    walpost.run("init")

    assert "set outbox.layout = append" in make_walpost(db, kafka).run("relay", expect=2).log
    second = walpost.run("init", "--set", "relay.slot=second", expect=3)
    assert "has one pipeline" in second.log
    db.sql(f"CREATE ROLE {db.name} LOGIN; GRANT SELECT, INSERT ON outbox TO {db.name}")
    with psycopg.connect(db.url_for(db.name), autocommit=True) as application:
        for call in "append_rotate('outbox', now())", f"append_settle('{db.slot}', '{{1,9}}')":
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                application.execute(f"SELECT walpost.{call}")

    insert_event(db, topic, "unseen")
    partition = db.value("SELECT tableoid::regclass::text FROM outbox")
    db.sql(f"ALTER TABLE {partition} SET SCHEMA public")
    insert_event(db, topic, "unseen too")
    assert "which wal2json follows" in walpost.run("relay", "--until", "now", expect=3).log
    assert counted_pending(walpost) == 2


def test_older_walpost_is_fenced(walpost, db, make_walpost, kafka, topic):
    walpost.configure(outbox=APPEND, relay={"plugin": "pgoutput"}).run("init")
    insert_event(db, topic)

    older = make_walpost(db, kafka, binary=released_binary())

    assert "too old" in older.run("relay", "--until", "now", expect=3).log
    assert kafka.count(topic) == 0


def test_rows_that_an_adopted_slot_still_holds_are_pending(walpost, db, topic):
    walpost.configure(outbox=APPEND | {"allow_types": "Created"})
    db.psql(walpost.run("init", "--print", "schema").stdout)
    db.sql("CREATE PUBLICATION p FOR TABLE outbox WITH (publish_via_partition_root)")
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [db.slot])
    for payload, type in ("1", "Created"), ("2", "Refused"), ("3", "Created"):
        insert_aged(db, topic, payload, type=type)
    walpost.configure(relay={"publication": "p", "on_bad_event": "stop"}).run("init", "--adopt")

    walpost.run("relay", "--until", "now", expect=3)

    assert sorted(payloads(db, "outbox_pending")) == ["2", "3"]


def test_no_function_that_runs_as_its_owner_can_be_made_another_tables_trigger(walpost, db):
    walpost.configure(outbox=APPEND).run("init")

    assert not db.column(
        """SELECT proname FROM pg_proc WHERE prosecdef AND prorettype = 'trigger'::regtype
           AND has_function_privilege('public', oid, 'EXECUTE')"""
    )
