"""Turning messages on and off, who may write them, and the commands without a table."""

import json
import uuid

import psycopg
import pytest

from support.conda import conda_prefix
from support.doctor import Doctor
from support.events import OUTBOX_TABLE, insert_event, numbers
from support.messages import emit, write_message
from support.postgres import lsn_value
from support.released import released_binary
from support.wait import wait_until

NO_PIPELINE = psycopg.errors.ObjectNotInPrerequisiteState


@pytest.fixture
def make_role(db):
    def make(name, options=""):
        role = f"{db.name}_{name}"
        db.sql(f"CREATE ROLE {role} LOGIN {options}")
        return role

    return make


def run_as(db, role, sql):
    with psycopg.connect(db.url_for(role), autocommit=True) as connection:
        return connection.execute(sql).fetchone()[0]


def test_every_command_works_without_a_table(walpost, db, kafka, topic):
    walpost.configure(outbox={"layout": "messages"})
    for part in ["schema", "grants", "slot"] * 2:
        db.psql(walpost.run("init", "--print", part).stdout)
    assert db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
    emit(db, topic, "0")
    assert "not published" in walpost.run("drop", expect=3).log
    running = walpost.start("run")
    kafka.wait_for_count(topic, 1)
    walpost.run("init")

    assert "Relay of walpost.emit" in walpost.run("status").stdout
    assert json.loads(walpost.run("status", "--json").stdout)
    findings = Doctor(walpost, db).findings()
    assert ("ok", "messages") in [finding[:2] for finding in findings]
    assert not [finding for finding in findings if finding.mark == "FAIL"]
    for command in ["cleanup"], ["events"], ["dead", "list"]:
        walpost.run(*command)
    for command in ["verify"], ["replay", "--since", "1h"], ["replay", "--id", "1"]:
        assert "no table to read" in walpost.run(*command, expect=2).log
    db.sql(OUTBOX_TABLE)
    assert "[outbox]" in walpost.run("suggest", "outbox").stdout
    for option in "where=type = 'A'", "topic={tenant}", "key_column=tenant":
        walpost.run("init", "--set", f"outbox.{option}", expect=2)
    running.stop()

    walpost.run("drop")
    assert db.slots() == []
    with pytest.raises(NO_PIPELINE, match="nothing would deliver"):
        emit(db, topic)


def test_recover_says_which_messages_a_gap_has_cost(walpost, db, kafka, topic):
    walpost.configure(outbox={"layout": "messages"}).run("init")
    emit(db, topic, "0")
    db.sql("SELECT pg_drop_replication_slot(%s)", [db.slot])
    assert "cannot publish the messages" in walpost.run("relay", expect=3).log

    remedy = walpost.run("recover").wait_for_log(r"were not published.*`(walpost replay .*)`")
    emit(db, topic, "1")
    Doctor(walpost, db).type(remedy[1])
    walpost.run("relay", "--until", "now")
    assert numbers(kafka.read(topic)) == [0, 1]

    for slot in db.slots():
        db.sql("SELECT pg_drop_replication_slot(%s)", [slot])
    assert "they are lost" in walpost.run("recover").log


def test_recover_keeps_a_slot_that_has_the_only_copy_of_messages(walpost, db, kafka, topic):
    walpost.configure(outbox={"messages": True}, relay={"plugin": "pgoutput"})
    walpost.configure(replay={"window": "0s"}).run("init")
    emit(db, topic, "0")
    alter = f"ALTER PUBLICATION {db.value('SELECT pubname FROM pg_publication')}"
    db.sql(f"{alter} DROP TABLE outbox; {alter} ADD TABLE outbox")

    refused = walpost.run("recover", expect=3)

    for remedy in refused.wait_for_log(r"run `(walpost replay .*?)` and `(.*?)`").groups():
        Doctor(walpost, db).type(remedy)
    walpost.run("recover")
    assert numbers(kafka.read(topic)) == [0]


def test_a_message_written_before_init_is_ignored_though_it_commits_later(
    walpost, db, kafka, topic, plugin
):
    walpost.run("init")
    content = f"'{topic}','T',NULL,NULL,NULL,-1,{uuid.uuid4()}"
    with db.connect(autocommit=False) as early:
        sql = "SELECT pg_logical_emit_message(true, %s::text, %s::text)"
        early.execute(sql, [f"walpost.{db.slot}", content])
        walpost.configure(outbox={"messages": True}).run("init")
    emit(db, topic, "0")

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0]


def test_a_message_goes_to_one_pipeline(walpost, make_walpost, db, kafka, topic):
    walpost.run("init")
    second = make_walpost(db, kafka, outbox={"layout": "messages"}, relay={"slot": f"{db.slot}_2"})
    with db.connect() as application:

        def call(payload, slot=None):
            sql = "SELECT walpost.emit(%s, 'T', %s, slot => %s)"
            application.execute(sql, [topic, payload, slot], prepare=True)

        with pytest.raises(NO_PIPELINE, match="by default"):
            call("-1")
        walpost.configure(outbox={"messages": True}).run("init")
        call("0")
        assert f"slot => '{db.slot}_2'" in second.run("init").stdout
        call("2", f"{db.slot}_2")
        call("1")
        with pytest.raises(NO_PIPELINE, match="through slot 'other'"):
            call("-1", "other")
        with pytest.raises(psycopg.errors.NotNullViolation, match="payload"):
            call(None)
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            application.execute("SELECT walpost.emit('t', 'T', '', headers => '[]')")

        walpost.run("relay", "--until", "now")
        assert numbers(kafka.read(topic)) == [0, 1]
        second.run("relay", "--until", "now")
        assert numbers(kafka.read(topic)) == [0, 1, 2]

        walpost.run("drop")
        second.run("init")
        with pytest.raises(NO_PIPELINE, match="by default"):
            call("-1")


@pytest.mark.parametrize("version", ["released", "present"])
def test_a_relay_that_ignores_messages_cannot_pass_them(
    version, walpost, make_walpost, db, kafka, topic
):
    ignoring = make_walpost(
        db, kafka, **{"binary": released_binary()} if version == "released" else {}
    )
    ignoring.run("init")
    relay = ignoring.start("relay")
    relay.wait_for_log("streaming")
    write_message(db, f"walpost.{db.slot}", "from before only walpost.emit could write")

    walpost.configure(outbox={"messages": True}).run("init")
    emit(db, topic, "0")
    past_it = db.current_lsn()
    insert_event(db, kafka.create_topic())
    relay.wait(expect=3)
    ignoring.run("relay", expect=3)
    assert lsn_value(db.confirmed_lsn()) < lsn_value(past_it)
    if version == "present":
        for command in "init", "drop", "recover":
            assert "carries messages" in ignoring.run(command, expect=3).log

    walpost.run("relay", "--until", "now")
    assert numbers(kafka.read(topic)) == [0]
    if version == "present":
        assert db.value("SELECT count(*) FROM walpost.parked") == 0


def test_drop_waits_for_a_transaction_that_has_emitted(walpost, db, kafka, topic):
    walpost.configure(outbox={"messages": True}).run("init")
    with db.connect(autocommit=False) as application:
        application.execute("SELECT walpost.emit(%s, 'T', '0')", [topic])
        drop = walpost.start("drop")
        wait_until(lambda: db.value("SELECT emit IS NULL FROM walpost.relay"), "emit to be closed")

    assert "not published" in drop.wait(expect=3).log
    emit(db, topic, "1")
    walpost.run("relay", "--until", "now")
    assert numbers(kafka.read(topic)) == [0, 1]

    walpost.run("drop")
    walpost.configure(outbox={"messages": None}).run("init")
    walpost.run("relay", "--until", "now")
    walpost.configure(outbox={"messages": True})
    assert "not set up for messages" in walpost.run("relay", expect=3).log


@pytest.mark.slow
def test_pgoutput_of_postgresql_13_is_refused(make_postgres, make_walpost):
    db = make_postgres(bin_dir=conda_prefix("postgresql=13") / "bin").create_database()
    walpost = make_walpost(db, outbox={"layout": "messages"})

    assert "only from PostgreSQL 14" in walpost.run("init", expect=3).log
    assert db.slots() == []


@pytest.mark.core
def test_only_a_role_that_may_emit_can_write_an_event(walpost, make_role, db, kafka, topic):
    owner, shop = make_role("owner", "REPLICATION"), make_role("shop")
    db.sql(f"ALTER DATABASE {db.name} OWNER TO {owner}")
    walpost.configure(postgres={"url": db.url_for(owner)}, outbox={"layout": "messages"})
    call = f"SELECT walpost.emit('{topic}', 'T', '0', NULL, 7)"
    doctor = Doctor(walpost, db)

    statement = walpost.run("init", expect=3).wait_for_log("forge events.*`(REVOKE .*?)`")[1]
    assert db.slots() == []
    walpost.run("init", "--set", "outbox.trust_all_roles=true")
    walpost.run("relay", expect=3)
    assert doctor.sees("FAIL", "messages", "forge").commands == [statement]
    db.psql(walpost.run("init", "--print", "grants").stdout)
    walpost.run("init")

    for denied in (
        call,
        "SELECT walpost.emit('t', 'T', '')",
        "SELECT pg_logical_emit_message(true, 'p', 'x'::text)",
        "SELECT pg_logical_emit_message(true, 'p', 'x'::bytea)",
        "SELECT walpost.write_message(NULL, 'x')",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            run_as(db, shop, denied)
    db.sql(statement.partition("; ")[2].replace(owner, shop))
    doctor.sees("warn", "messages", shop)
    db.sql(f"DROP OWNED BY {shop}")
    db.psql(walpost.run("init", "--print", "grants", "--role", shop, "--application").stdout)
    id = run_as(db, shop, call)
    walpost.run("relay", "--until", "now")
    assert [record.id for record in kafka.read(topic)] == [str(id)]
