"""Each check of the database: break the thing, see the finding, type the fix, see it pass."""

import time
import uuid
from contextlib import closing

import pytest

from support.conda import conda_prefix
from support.doctor import Doctor, findings_of
from support.events import OUTBOX_TABLE, insert_event
from support.inbox import add_row, define_handler
from support.net import Proxy
from support.pgbouncer import PgBouncer
from support.wait import wait_until

KEY_TO_CHECK = {"database": "postgres.url", "kafka": "kafka.bootstrap.servers"}
SQL_HANDLER = {"handler orders": {"types": "*", "kind": "sql", "function": "on_order"}}


@pytest.fixture
def doctor(walpost, db):
    return Doctor(walpost, db)


@pytest.fixture
def private(make_postgres, make_walpost, kafka):
    """private(settings): the doctor of a database on a server of its own."""

    def make(settings=None, **options):
        db = make_postgres(settings, **options).create_database()
        return Doctor(make_walpost(db, kafka), db)

    return make


def use_new_role(doctor):
    role = f"Role {uuid.uuid4().hex[:8]}"
    doctor.db.sql(f'CREATE ROLE "{role}" LOGIN; GRANT SELECT ON walpost.migration TO "{role}"')
    doctor.walpost.configure(postgres={"url": doctor.db.url_for(role.replace(" ", "%20"))})
    return f'"{role}"'


def test_sound_setup_passes_and_is_left_as_it_was(doctor, db, topic, plugin):
    doctor.walpost.run("init")
    insert_event(db, topic)

    def everything():
        slots = "SELECT s::text FROM pg_replication_slots s WHERE database = current_database()"
        return db.sql(slots), db.sql("TABLE walpost.relay"), db.sql("TABLE outbox")

    before = everything()
    findings = doctor.findings()
    assert everything() == before
    assert [finding.check for finding in findings if finding.mark != "ok"] == ["wal-limit"]
    assert topic in doctor.sees("ok", "topic").text
    doctor.walpost.run("doctor", "--strict", expect=1)


def test_missing_schema_table_and_inbox_name_init(doctor):
    doctor.walpost.configure(relay={"format": "plain"}, inbox={"table": "inbox"})
    for check in ("outbox", "inbox"):
        assert doctor.sees("FAIL", check).commands == ["walpost init"]
    doctor.cures("FAIL", "schema", "not set up")
    doctor.is_content()


def test_misspelt_column_gets_a_suggestion(doctor):
    doctor.walpost.run("init")
    doctor.walpost.configure(outbox={"key_column": "aggregate_id"})
    assert "aggregateid" in doctor.sees("FAIL", "outbox", "aggregate_id").fix
    doctor.walpost.configure(outbox={"key_column": "aggregateid"})
    doctor.is_content()


def test_unlogged_table(doctor, db):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox SET UNLOGGED")
    doctor.cures("FAIL", "outbox", "UNLOGGED")


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ("ALTER PUBLICATION {} DROP TABLE outbox", "not in publication"),
        ("ALTER PUBLICATION {} SET (publish = 'update')", "leaves inserts"),
        ("ALTER PUBLICATION {} SET TABLE outbox WHERE (type = 'A')", "filters"),
    ],
)
def test_publication(doctor, db, change, text):
    doctor.walpost.configure(relay={"plugin": "pgoutput"}).run("init")
    db.sql(change.format(db.slot))
    doctor.cures("FAIL", "publication", text)
    doctor.cures("FAIL", "slot", "may have been missed")
    doctor.is_content()


def test_dropped_publication(doctor, db):
    doctor.walpost.configure(relay={"plugin": "pgoutput"}).run("init")
    db.sql(f"DROP PUBLICATION {db.slot}")
    assert doctor.sees("FAIL", "publication", "does not exist").commands == ["walpost init"]
    assert "walpost recover" in doctor.walpost.run("init", expect=3).log
    doctor.sees("ok", "publication")
    doctor.cures("FAIL", "slot", "may have been missed")
    doctor.is_content()


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ("pg_drop_replication_slot(%s)", "is gone"),
        ("pg_replication_slot_advance(%s, pg_current_wal_lsn())", "advanced it"),
    ],
)
def test_slot_that_someone_has_touched(doctor, db, topic, change, text):
    doctor.walpost.run("init")
    insert_event(db, topic)
    db.sql(f"SELECT {change}", [db.slot])
    doctor.cures("FAIL", "slot", text)


def test_privileges_one_by_one(doctor, db):
    doctor.walpost.run("init")
    role = use_new_role(doctor)
    doctor.cures("FAIL", "replication", "lacks the REPLICATION privilege")
    doctor.cures("FAIL", "grants", "walpost.relay")
    doctor.type(doctor.sees("FAIL", "privileges", "lacks SELECT, UPDATE").commands[0])
    doctor.cures("warn", "privileges", "clean-up will fail")
    db.sql("ALTER TABLE outbox ENABLE ROW LEVEL SECURITY")
    doctor.cures("FAIL", "privileges", f"from role {role}")
    doctor.is_content()


def test_inbox_grants_and_sql_handler(doctor, db):
    doctor.walpost.configure(SQL_HANDLER).run("init")
    assert "CREATE FUNCTION on_order" in doctor.sees("FAIL", "handler", "does not exist").fix
    db.sql(
        "CREATE FUNCTION on_order(inbox) RETURNS void LANGUAGE sql AS '';"
        "REVOKE ALL ON FUNCTION on_order FROM PUBLIC"
    )
    use_new_role(doctor)
    doctor.cures("FAIL", "grants", "public.inbox")
    doctor.cures("FAIL", "grants", "lacks EXECUTE")
    doctor.cures("FAIL", "handler", "permission denied")
    assert {finding.mark for finding in doctor.findings()} == {"ok"}


def test_dead_letters(doctor, db, topic):
    doctor.walpost.run("init")
    insert_event(db, topic)
    doctor.walpost.run("relay", "--until", "now", "--set", "outbox.allow_types=Other")
    doctor.cures("warn", "dead-letters", "1 from public.outbox")


def test_dead_letters_of_the_inbox(doctor, db):
    doctor.walpost.configure(SQL_HANDLER).run("init")
    define_handler(db, name="on_order")
    add_row(db)
    db.sql("UPDATE inbox SET dead_at = now()")
    doctor.cures("warn", "dead-letters", "1 from public.inbox")


@pytest.mark.parametrize("table", ["outbox", "inbox"])
def test_table_that_a_migration_has_locked(doctor, db, table):
    doctor.walpost.configure(relay={"format": "plain"}, inbox={"table": "inbox"}).run("init")
    with closing(db.connect(autocommit=False)) as migration:
        migration.execute(f"ALTER TABLE {table} ADD COLUMN note text")
        doctor.type(doctor.sees("FAIL", "lock", table).commands[-1])
        doctor.sees("ok", table)


def test_pending_row_that_the_stream_has_passed(private, kafka, topic):
    doctor = private()
    db = doctor.db
    doctor.walpost.run("init")
    event = insert_event(db, topic)
    relay = doctor.walpost.start("relay")
    wait_until(lambda: db.value("SELECT is_published FROM outbox"))
    db.sql("UPDATE outbox SET is_published = false")
    passed = "SELECT age(o.xmin) > age(catalog_xmin) FROM outbox o, pg_replication_slots"
    wait_until(
        lambda: db.sql("CHECKPOINT") or db.value(passed + " WHERE slot_name = %s", [db.slot]),
        interval=0.3,
    )
    relay.stop()
    doctor.cures("warn", "left-behind", event)
    assert kafka.count(topic) == 2


def test_database_that_is_read_only_by_default(doctor, db):
    doctor.walpost.run("init")
    db.sql(f"ALTER DATABASE {db.name} SET default_transaction_read_only = on")
    doctor.cures("warn", "read-only", "default_transaction_read_only")


def test_schema_that_is_newer_than_the_program(doctor, db):
    doctor.walpost.run("init")
    db.sql("INSERT INTO walpost.migration (version) VALUES (9999)")
    assert "9999" in doctor.sees("warn", "version").text


def test_server_settings(private):
    doctor = private({"wal_level": "replica", "max_replication_slots": 1, "max_wal_senders": 0})
    doctor.cures("FAIL", "wal-level", "not logical")
    doctor.cures("FAIL", "replication", "max_wal_senders")
    doctor.cures("FAIL", "free-slots", "max_replication_slots = 1")
    doctor.cures("warn", "wal-limit", "can fill the disk")
    doctor.db.psql("ALTER SYSTEM SET max_slot_wal_keep_size = '512MB'; SELECT pg_reload_conf()")
    doctor.cures("warn", "wal-limit", "leaves no room")
    doctor.walpost.run("init")
    doctor.walpost.run("doctor", "--strict")
    doctor.db.sql(
        """SELECT pg_create_physical_replication_slot('other' || n) FROM generate_series(
               3, current_setting('max_replication_slots')::int) AS n"""
    )
    doctor.cures("warn", "free-slots", "`replay --from` will fail")


def test_wal2json_that_the_server_does_not_offer(private):
    doctor = private()
    doctor.walpost.configure(relay={"plugin": "wal2json"})
    server = doctor.db.server
    # Hides every library, which works also where there is no output_plugin_libraries.
    server.configure({"dynamic_library_path": server.dir})
    server.reload()
    assert "install it" in doctor.sees("FAIL", "plugin", "does not offer wal2json").fix
    server.configure({"dynamic_library_path": "$libdir"})
    server.reload()
    doctor.sees("ok", "plugin")


def test_wal2json_that_the_server_does_not_allow(private):
    """This server has the setting but not the plugin, so the fix leads on to the next one."""
    bin_dir = conda_prefix("postgresql=18") / "bin"
    doctor = private({"output_plugin_libraries": "pgoutput"}, bin_dir=bin_dir)
    doctor.walpost.configure(relay={"plugin": "wal2json"})
    fix = doctor.sees("FAIL", "plugin", "does not offer wal2json").commands[0]
    assert "output_plugin_libraries = pgoutput, wal2json" in fix
    doctor.type(fix)
    wait_until(lambda: "install it" in doctor.sees("FAIL", "plugin").fix, "wal2json to be allowed")


def test_failover_slots(private, make_postgres):
    bin_dir = conda_prefix("postgresql=18") / "bin"
    doctor = private(bin_dir=bin_dir)
    doctor.walpost.run("init")
    standby = make_postgres(bin_dir=bin_dir, standby_of=doctor.db.server)
    doctor.type(f"ALTER_REPLICATION_SLOT {doctor.db.slot} (FAILOVER false)")
    doctor.type(doctor.sees("warn", "failover", "is not copied").commands[-1])
    assert "primary_slot_name" in doctor.sees("warn", "failover", "is empty").fix
    doctor.db.sql("SELECT pg_create_physical_replication_slot('east')")
    standby.configure({"primary_slot_name": "east"})
    standby.reload()
    wait_until(lambda: doctor.sees("warn", "failover").commands)
    doctor.cures("warn", "failover", "synchronized_standby_slots is empty")


def test_standby_brings_failover_and_synchronous_checks(private, make_postgres):
    doctor = private()
    primary = doctor.db.server
    doctor.walpost.run("init")
    doctor.sees("ok", "failover", "no standby")
    make_postgres({"cluster_name": "east"}, standby_of=primary)
    doctor.cures("warn", "failover", "a failover loses the slot")

    doctor.db.psql("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'")
    primary.reload()
    doctor.cures("FAIL", "synchronous", "matches the relay")
    assert doctor.db.value("SHOW synchronous_standby_names") == "ANY 1 (east)"


def test_pooler_in_the_replication_path(doctor, db, postgres):
    doctor.walpost.run("init")
    with closing(PgBouncer(postgres)) as pooler:
        doctor.walpost.configure(postgres={"url": db.url_for(port=pooler.port)})
        finding = next(each for each in doctor.findings() if each.check == "pooler")
        assert finding.mark != "ok"  # only a warning where PgBouncer can carry the stream
        assert "postgres.replication_url" in finding.fix
        doctor.walpost.configure(postgres={"replication_url": postgres.admin.url})
        doctor.sees("FAIL", "pooler", "different databases")
        doctor.walpost.configure(postgres={"replication_url": db.url})
        doctor.sees("ok", "pooler")
        doctor.is_content()


def test_dead_servers_are_given_up_within_15_s(make_walpost, db, kafka):
    make_walpost(db, kafka).run("init")
    with Proxy(db.server.port) as silent:
        silent.blackhole()
        no_database = {"url": db.url_for(port=silent.port)}
        cases = [
            (["database", "kafka"], make_walpost()),
            (["database", "kafka"], make_walpost(db, silent, postgres=no_database)),
            (["database"], make_walpost(db, kafka, postgres=no_database)),
            (["kafka"], make_walpost(db, silent)),
        ]
        deadline = time.monotonic() + 15
        for failing, doctor in [(failing, each.start("doctor")) for failing, each in cases]:
            findings = findings_of(doctor.wait(1, timeout=deadline - time.monotonic()))
            fixes = {each.check: each.fix for each in findings if each.mark == "FAIL"}
            assert list(fixes) == failing
            assert all(KEY_TO_CHECK[check] in fix for check, fix in fixes.items())
