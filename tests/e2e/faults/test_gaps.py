"""No silent gap: the relay delivers every event or exits 3 and says why, and `recover` heals."""

import re
import subprocess
from typing import NamedTuple

import pytest

from support.events import OUTBOX_TABLE, insert_event, insert_numbered, numbers, pending_count
from support.slots import burn_wal, holder, insert_and_delete, slot_value, wait_until_free
from support.wait import wait_until
from support.workload import TIMED_TABLE, Workload

DROP_SLOT = "SELECT pg_drop_replication_slot('{slot}');"


class Fault(NamedTuple):
    """Scripts to run before and after an event is inserted, and the cause that the relay gives."""

    plugin: str
    before: str
    after: str
    cause: str


FAULTS = {
    "slot dropped": Fault("wal2json", DROP_SLOT, "", "is gone"),
    "slot recreated": Fault(
        "pgoutput",
        DROP_SLOT,
        "SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')",
        "someone else has recreated slot",
    ),
    "slot advanced": Fault(
        "wal2json",
        "",
        "SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())",
        "or advanced it",
    ),
    "table taken out of the publication and put back": Fault(
        "pgoutput",
        "ALTER PUBLICATION {slot} DROP TABLE outbox",
        "ALTER PUBLICATION {slot} ADD TABLE outbox",
        "was taken out of publication",
    ),
    "inserts left out of the publication and put back": Fault(
        "pgoutput",
        "ALTER PUBLICATION {slot} SET (publish = 'truncate')",
        "ALTER PUBLICATION {slot} SET (publish = 'insert')",
        "was altered",
    ),
    "publication recreated": Fault(
        "pgoutput",
        "DROP PUBLICATION {slot}",
        "CREATE PUBLICATION {slot} FOR TABLE outbox WITH (publish = 'insert')",
        "was dropped or recreated",
    ),
    "table recreated": Fault("wal2json", f"DROP TABLE outbox; {OUTBOX_TABLE}", "", "was recreated"),
    "table renamed and renamed back": Fault(
        "wal2json",
        "ALTER TABLE outbox RENAME TO moved; CREATE VIEW outbox AS TABLE moved",
        "DROP VIEW outbox; ALTER TABLE moved RENAME TO outbox",
        "wal2json follows it by name",
    ),
    "payload column missing for a while": Fault(
        "pgoutput",
        "ALTER TABLE outbox RENAME payload TO body; ALTER TABLE outbox ADD extra int;"
        "ALTER TABLE outbox RENAME TO moved; CREATE VIEW outbox AS"
        " SELECT id, destination, aggregateid, type, body AS payload FROM moved",
        "DROP VIEW outbox; ALTER TABLE moved RENAME TO outbox;"
        "ALTER TABLE outbox RENAME body TO payload; ALTER TABLE outbox DROP extra",
        'was logged without column "payload"',
    ),
}


def expect_gap(walpost, cause):
    log = walpost.run("relay", "--until", "now", expect=3).log
    assert cause in log
    assert "may have been missed" in log
    assert "walpost recover" in log


@pytest.fixture
def recovers(kafka, topic):
    """recovers(walpost, db): `recover` publishes event 1, and the relay goes on with event 2."""

    def check(walpost, db):
        log = walpost.run("recover").log
        assert re.search(r"gap from \w+/\w+ to \w+/\w+", log)
        assert "rows deleted since are gone" in log
        insert_event(db, topic, "2")
        walpost.run("relay", "--until", "now")
        assert numbers(kafka.read(topic)) == [0, 1, 2]

    return check


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_gap_stops_the_relay_until_recover(fault, walpost, db, topic, begin, recovers):
    begin(walpost.configure(relay={"plugin": fault.plugin}), db)
    db.psql(fault.before.format(slot=db.slot))
    insert_event(db, topic, "1")
    db.psql(fault.after.format(slot=db.slot))

    expect_gap(walpost, fault.cause)
    expect_gap(walpost, fault.cause)

    recovers(walpost, db)


@pytest.mark.parametrize(
    ("change", "target", "undo", "cause"),
    [
        ("ALTER TABLE outbox SET UNLOGGED", "outbox", "ALTER TABLE outbox SET LOGGED", "UNLOGGED"),
        (
            "ALTER SCHEMA public RENAME TO moved",
            "moved.outbox",
            "ALTER SCHEMA moved RENAME TO public",
            "dropped or renamed",
        ),
        (
            "CREATE TABLE child (LIKE outbox INCLUDING DEFAULTS); ALTER TABLE child INHERIT outbox",
            "child",
            "ALTER TABLE child NO INHERIT outbox; INSERT INTO outbox TABLE child",
            "inherit",
        ),
    ],
    ids=["unlogged", "schema renamed", "inherited"],
)
def test_gap_is_remembered_when_its_cause_is_undone(
    change, target, undo, cause, walpost, db, topic, begin
):
    begin(walpost.configure(relay={"plugin": "wal2json"}), db)
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    db.sql(f"{change}; INSERT INTO {target} (destination, type, payload) VALUES ('{topic}', '', 1)")
    assert cause in relay.wait(expect=3).log

    db.sql(undo)

    expect_gap(walpost, cause)
    walpost.run("recover")
    walpost.run("relay", "--until", "now")
    assert pending_count(db) == 0


@pytest.mark.parametrize(
    "change",
    [
        "ALTER PUBLICATION {slot} DROP TABLE outbox",
        "ALTER PUBLICATION {slot} SET TABLE outbox WHERE (type = 'Other')",
        "DROP PUBLICATION {slot}",
    ],
    ids=["table taken out", "row filter", "dropped"],
)
def test_publication_changed_while_streaming(change, walpost, db, topic, begin, recovers):
    begin(walpost.configure(relay={"plugin": "pgoutput"}), db)
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    db.sql(change.format(slot=db.slot))
    insert_event(db, topic, "1")

    assert "publication" in relay.wait(expect=3).log

    # A new slot would be just as blind, so `recover` first names the repair.
    repair = re.search("run `(.*?)`", walpost.run("recover", expect=3).log)[1]
    if repair == "walpost init":
        assert "walpost recover" in walpost.run("init", expect=3).log
    else:
        db.psql(repair)
    recovers(walpost, db)


def test_slot_that_the_server_invalidated(
    make_postgres, make_walpost, kafka, topic, begin, recovers
):
    db = make_postgres({"max_slot_wal_keep_size": "1MB"}).create_database()
    walpost = make_walpost(db, kafka)
    begin(walpost, db)
    insert_event(db, topic, "1")
    burn_wal(db, 20)
    db.sql("CHECKPOINT")
    assert slot_value(db, "wal_status") == "lost"
    db.server.apply("max_slot_wal_keep_size", "-1")

    expect_gap(walpost, "has invalidated slot")
    recovers(walpost, db)
    assert slot_value(db, "wal_status", f"{db.slot}_replay") == "reserved"


def test_database_restored_from_a_dump(
    make_postgres, make_walpost, walpost, db, kafka, topic, begin, recovers
):
    begin(walpost.configure(relay={"plugin": "pgoutput"}), db)
    insert_event(db, topic, "1")
    burn_wal(db, 1)  # so that the record's position lies beyond the new cluster's WAL
    dump = subprocess.check_output([db.server.bin_dir / "pg_dump", db.url], text=True)
    restored = make_postgres().create_database(db.name)
    restored.psql(dump)
    walpost = make_walpost(restored, kafka)

    expect_gap(walpost, "restored or copied into another cluster")
    recovers(walpost, restored)


def test_copy_of_the_database_is_refused_the_originals_slot(
    make_walpost, walpost, db, kafka, begin, cleanup
):
    begin(walpost, db)
    copy = db.server.create_database(options=f"TEMPLATE {db.name}")
    cleanup.callback(copy.drop)
    other = make_walpost(copy, kafka, relay={"slot": db.slot})

    for command in ("relay", "recover"):
        assert "belongs to another database" in other.run(command, expect=2).log


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("ALTER TABLE outbox RENAME TO moved; ALTER TABLE moved OWNER TO pg_monitor", "moved"),
        ("ALTER SCHEMA public RENAME TO moved", "moved.outbox"),
    ],
    ids=["table", "schema"],
)
def test_new_name_is_followed_by_pgoutput_and_a_gap_for_wal2json(
    change, name, plugin, walpost, db, kafka, topic, begin
):
    begin(walpost, db)
    insert_event(db, topic, "1")
    db.sql(change)
    assert "set outbox.table to its new name" in walpost.run("relay", expect=3).log

    walpost.configure(outbox={"table": name})
    if plugin == "wal2json":
        expect_gap(walpost, "renamed")
        walpost.run("recover")
    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0, 1]


def test_schema_renamed_along_with_the_configuration(walpost, db, topic, begin):
    begin(walpost.configure(relay={"plugin": "wal2json"}), db)
    insert_event(db, topic, "1")
    db.sql("ALTER SCHEMA public RENAME TO moved")

    expect_gap(walpost.configure(outbox={"table": "moved.outbox"}), "wal2json follows it by name")


def test_routine_maintenance_is_no_gap(plugin, walpost, db, kafka, topic, begin):
    begin(walpost, db)
    insert_event(db, topic, "1")
    db.psql(
        """VACUUM (FULL, FREEZE) outbox, pg_type, pg_publication; REINDEX TABLE outbox;
           GRANT SELECT ON outbox TO PUBLIC; GRANT USAGE ON SCHEMA public TO PUBLIC;
           ALTER TABLE outbox OWNER TO pg_monitor; ALTER TABLE outbox ALTER type TYPE text;
           TRUNCATE outbox; CREATE TABLE other (id int)"""
    )
    if plugin == "pgoutput":
        db.sql(f"ALTER PUBLICATION {db.slot} ADD TABLE other")
    insert_event(db, topic, "2")

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0, 1, 2]


def test_new_partition_is_followed_unless_it_is_unlogged(walpost, db, kafka, topic):
    db.sql(
        """CREATE TABLE outbox (id uuid DEFAULT gen_random_uuid(), aggregateid text, type text,
                                payload text, destination text) PARTITION BY LIST (payload);
           CREATE TABLE first PARTITION OF outbox FOR VALUES IN ('0')"""
    )
    assert "using pgoutput" in walpost.run("init").stdout
    relay = walpost.start("relay")
    insert_event(db, topic, "0")
    kafka.wait_for_count(topic, 1)

    db.sql("CREATE TABLE second PARTITION OF outbox FOR VALUES IN ('1')")
    db.sql("CREATE TABLE third (LIKE outbox)")
    db.sql("ALTER TABLE outbox ATTACH PARTITION third FOR VALUES IN ('2')")
    insert_event(db, topic, "1")
    db.sql("INSERT INTO third VALUES (gen_random_uuid(), 'key', 'Direct', '2', %s)", [topic])
    assert numbers(kafka.read(topic, at_least=3)) == [0, 1, 2]

    db.sql("CREATE UNLOGGED TABLE fourth PARTITION OF outbox FOR VALUES IN ('3')")
    assert "UNLOGGED" in relay.wait(expect=3).log


def test_adopted_slot_that_is_older_than_its_publication(walpost, db, kafka, topic):
    db.sql(OUTBOX_TABLE)
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [db.slot])
    insert_event(db, topic, "0")
    db.sql(f"CREATE PUBLICATION {db.slot} FOR TABLE outbox")
    walpost.run("init", "--adopt")

    expect_gap(walpost, "does not exist")
    walpost.run("recover")

    assert numbers(kafka.read(topic)) == [0]


def test_repeated_adoption_hides_no_gap(walpost, db, kafka, topic):
    db.sql(OUTBOX_TABLE)
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'wal2json')", [db.slot])
    walpost.run("init", "--adopt")
    insert_event(db, topic, "0")
    db.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", [db.slot])

    assert "walpost drop --force" in walpost.run("init", "--adopt", expect=3).log
    expect_gap(walpost, "or advanced it")

    walpost.run("drop", "--force")
    walpost.run("init", "--adopt")
    insert_event(db, topic, "1")
    walpost.run("relay", "--until", "now")
    assert numbers(kafka.read(topic)) == [1]


def test_standby_notices_that_the_slots_holder_is_no_relay(walpost, db, topic, begin, cleanup):
    begin(walpost.configure(relay={"plugin": "wal2json"}), db)
    command = [db.server.bin_dir / "pg_recvlogical", "-d", db.url, "-S", db.slot, "--start"]
    reader = subprocess.Popen([*command, "-n", "-s1", "-F1", "-f-"], stdout=subprocess.DEVNULL)
    cleanup.callback(reader.wait)
    cleanup.callback(reader.kill)
    wait_until(lambda: holder(db), "the other reader to start")
    insert_event(db, topic, "1")

    assert "is no relay" in walpost.run("relay", expect=3).log


def test_rows_that_the_stream_never_showed_raise_an_alarm(walpost, db, kafka, topic, begin):
    # Done and undone while no relay runs, this leaves nothing in the catalogue to go by.
    begin(walpost.configure(relay={"plugin": "wal2json"}), db)
    db.sql("ALTER TABLE outbox SET UNLOGGED")
    missed = insert_event(db, topic, "1")
    db.sql("ALTER TABLE outbox SET LOGGED")

    relay = walpost.start("relay")
    relay.wait_for_log(f"still pending after the stream has passed them, such as {missed}")
    relay.stop()

    assert "there is no gap" in walpost.run("recover").log
    assert numbers(kafka.read(topic)) == [0, 1]


def test_recover_loses_nothing_while_writers_go_on(plugin, walpost, db, kafka):
    topic = kafka.create_topic(partitions=3)
    db.sql(TIMED_TABLE)
    walpost.configure(outbox={"headers": "raw"}).run("init")
    with Workload(db, topic) as workload:
        db.sql(DROP_SLOT.format(slot=db.slot))
        # It is older than every other pending row, and commits last.
        bulk = workload.bulk
        with bulk.connection.transaction():
            bulk.commit([bulk.event()])
            wait_until(lambda: pending_count(db) > 100, "a backlog")
            recover = walpost.start("recover")
            wait_until(lambda: db.slot in db.slots(), "the new slot to wait for it")
        recover.wait()
        wait_until(lambda: pending_count(db) > 20, "more events")

    walpost.run("relay", "--until", "now")
    workload.audit(kafka.scan(topic))


def test_killed_recover_is_finished_by_the_next_relay(walpost, db, kafka, topic, begin):
    begin(walpost, db)
    db.sql(DROP_SLOT.format(slot=db.slot))
    insert_numbered(db, topic, 3, first=1)
    with db.connect(autocommit=False) as application:
        # Listing the rows waits for this lock, after the slot is made.
        application.execute("LOCK walpost.backlog IN SHARE MODE")
        recover = walpost.start("recover")
        wait_until(lambda: db.confirmed_lsn() and not holder(db), "the new slot")
        recover.kill()
    insert_event(db, topic, "4")

    walpost.run("relay", "--until", "now")

    assert list(dict.fromkeys(numbers(kafka.read(topic)))) == [0, 1, 2, 3, 4]


def test_on_gap_recover_heals_a_running_relay(walpost, db, kafka, topic, begin):
    begin(walpost.configure(relay={"on_gap": "recover", "plugin": "pgoutput"}), db)
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    relay.freeze()
    db.sql("SELECT pg_terminate_backend(%s)", [holder(db)])
    wait_until_free(db)
    db.sql(DROP_SLOT.format(slot=db.slot))
    insert_event(db, topic, "1")
    relay.thaw()
    wait_until(lambda: pending_count(db) == 0, "the first recovery")

    with db.connect(autocommit=False) as application:
        application.execute(f"ALTER PUBLICATION {db.slot} DROP TABLE outbox")
        application.execute(
            f"INSERT INTO outbox (destination, type, payload) VALUES ('{topic}', '', 2)"
        )
        application.execute(f"ALTER PUBLICATION {db.slot} ADD TABLE outbox")

    assert numbers(kafka.read(topic, at_least=3)) == [0, 1, 2]
    assert relay.stop().log.count("anew after a gap") == 2


def test_recover_names_the_replay_that_brings_deleted_rows_back(walpost, db, kafka, topic, begin):
    begin(walpost, db)
    db.sql(DROP_SLOT.format(slot=db.slot))
    insert_and_delete(db, topic, "1")

    command = re.search("`walpost (replay .*?)` is run", walpost.run("recover").log)[1]
    walpost.run(*command.split())

    assert numbers(kafka.read(topic)) == [0, 1]


def test_recover_all_publishes_rows_that_someone_else_marked(walpost, db, kafka, topic, begin):
    begin(walpost, db)
    db.sql(DROP_SLOT.format(slot=db.slot))
    insert_event(db, topic, "1")
    db.sql("UPDATE outbox SET is_published = true")

    walpost.run("recover", "--all")

    assert numbers(kafka.read(topic)) == [0, 0, 1]


def test_recover_refuses_to_run_beside_a_relay(walpost, db, topic, begin):
    begin(walpost, db)
    walpost.start("relay").wait_for_log("streaming")

    recover = walpost.start("recover")
    # A busy relay soon passes any position that `recover` may wait for.
    wait_until(lambda: not (insert_event(db, topic) and recover.running), "its exit", interval=0.2)

    assert "stop the relays first" in recover.wait(expect=3).log
