"""The two commands that run DDL."""

import pytest

from support.events import OUTBOX_TABLE, insert_event, numbers

OBJECTS = """
    SELECT oid, relname FROM pg_class
    WHERE relnamespace::regnamespace::text IN ('public', 'walpost')
    UNION ALL SELECT oid, pubname FROM pg_publication ORDER BY 1
"""


def slot_plugin(db, slot=None):
    return db.value(
        "SELECT plugin FROM pg_replication_slots WHERE slot_name = %s", [slot or db.slot]
    )


def test_repeated_init_changes_nothing(plugin, walpost, db, topic, relay_all):
    walpost.run("init")
    insert_event(db, topic, "0")
    before = db.sql(OBJECTS), db.slots(), db.confirmed_lsn()

    walpost.run("init")

    assert (db.sql(OBJECTS), db.slots(), db.confirmed_lsn()) == before
    assert slot_plugin(db) == plugin
    assert numbers(relay_all(topic)) == [0]


def test_auto_plugin_prefers_wal2json_and_says_so(walpost, db):
    init = walpost.run("init")

    assert slot_plugin(db) == "wal2json"
    assert "wal2json" in init.stdout + init.log


def test_publication_is_of_inserts_so_a_table_without_a_key_can_be_updated(walpost, db, topic):
    db.sql(OUTBOX_TABLE.replace("PRIMARY KEY", ""))
    walpost.configure(relay={"plugin": "pgoutput"}).run("init")
    insert_event(db, topic)

    assert db.column("UPDATE outbox SET type = 'Updated' RETURNING type") == ["Updated"]


def test_slot_name_is_folded_from_an_awkward_database_name(postgres, make_walpost, cleanup, db):
    awkward = postgres.create_database(f"My-Shop.{db.name}")
    cleanup.callback(awkward.drop)

    make_walpost(awkward).run("init")

    assert f"walpost_my_shop_{db.name}" in awkward.slots()


def test_relay_before_init_names_init_and_makes_nothing(walpost, db):
    db.sql(OUTBOX_TABLE)
    before = db.sql(OBJECTS)

    assert "walpost init" in walpost.run("relay", expect=3).log
    assert (db.sql(OBJECTS), db.slots()) == (before, [])


def test_printed_sql_sets_up_a_relay_for_an_unprivileged_role(
    plugin, walpost, db, topic, relay_all
):
    role = f"{db.name}_relay"
    db.sql(f"CREATE ROLE {role} LOGIN REPLICATION")
    walpost.configure(postgres={"url": db.url_for(role)})

    parts = [walpost.run("init", "--print", part).stdout for part in ("schema", "grants", "slot")]

    assert (db.sql(OBJECTS), db.slots()) == ([], [])
    for part in parts:
        db.psql(part)
    insert_event(db, topic, "0")
    assert numbers(relay_all(topic)) == [0]


@pytest.mark.parametrize("slot_plugin", ["wal2json", "pgoutput"])
def test_adopt_goes_on_from_another_tools_slot(walpost, db, topic, relay_all, slot_plugin):
    slot = f"{db.name}_theirs"
    db.sql(OUTBOX_TABLE + "; CREATE PUBLICATION theirs FOR ALL TABLES")
    insert_event(db, topic, "0")
    db.sql("SELECT pg_create_logical_replication_slot(%s, %s)", [slot, slot_plugin])
    insert_event(db, topic, "1")
    walpost.configure(relay={"slot": slot, "publication": "theirs"})

    assert "--adopt" in walpost.run("init", expect=3).log
    walpost.run("init", "--adopt")
    insert_event(db, topic, "2")

    assert numbers(relay_all(topic)) == [1, 2]


def test_relay_for_another_table_is_refused_the_slot(walpost, db):
    walpost.run("init")
    db.sql("CREATE TABLE second (LIKE outbox INCLUDING ALL)")

    refused = walpost.run("relay", "--set", "outbox.table=second", expect=2)

    assert db.slot in refused.log


def test_drop_removes_slots_and_publication_but_no_table(plugin, walpost, db, topic, relay_all):
    walpost.run("init")
    insert_event(db, topic)
    relay_all(topic)

    walpost.run("drop")

    assert db.slots() == []
    assert db.sql("SELECT pubname FROM pg_publication") == []
    assert db.value("SELECT count(*) FROM outbox") == 1
    walpost.run("drop")


@pytest.mark.parametrize("after_publish", ["mark", "keep"])
def test_drop_with_unpublished_events_takes_force(plugin, walpost, db, topic, after_publish):
    walpost.configure(relay={"after_publish": after_publish}).run("init")
    insert_event(db, topic)

    assert "--force" in walpost.run("drop", expect=3).log
    assert db.slot in db.slots()

    walpost.run("drop", "--force")
    assert db.slots() == []


def test_init_after_drop_picks_up_pending_rows(walpost, db, topic, relay_all):
    walpost.run("init")
    insert_event(db, topic, "0")
    walpost.run("drop", "--force")

    walpost.run("init")

    assert numbers(relay_all(topic)) == [0]
