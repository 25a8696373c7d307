"""Taking over a slot and a publication like those that Debezium leaves behind."""

import json

import pytest

from support.debezium import STRING, connector_config

DEBEZIUMS_DATABASE = """
    CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text NOT NULL,
                         aggregateid text NOT NULL, type text NOT NULL, payload jsonb);
    CREATE SCHEMA other;
    CREATE TABLE other.outbox (LIKE outbox INCLUDING ALL);
    CREATE TABLE orders (id int PRIMARY KEY, note text);
    CREATE PUBLICATION dbz_publication FOR ALL TABLES;
"""
PUBLICATIONS = "SELECT p::text FROM pg_publication p"


def insert(db, topic, payload, table="outbox"):
    return db.value(
        f"INSERT INTO {table} VALUES (DEFAULT, %s, 'k', 'Created', %s) RETURNING id::text",
        [topic, str(payload)],
    )


def values(kafka, topic):
    return [int(record.value) for record in kafka.read(topic)]


@pytest.fixture
def imported(db, kafka, topic, walpost, tmp_path):
    """The import's result. Event 1 is behind the slot's position, and event 2 waits in the slot."""
    db.sql(DEBEZIUMS_DATABASE)
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [db.name])
    insert(db, topic, 1)
    db.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", [db.name])
    insert(db, topic, 2)
    connector = connector_config(db, db.name) | {
        "publication.name": None,
        "value.converter": STRING,
        "producer.override.bootstrap.servers": kafka.address,
        "transforms.outbox.route.topic.replacement": "${routedByValue}",
    }
    files = tmp_path / "connector.json", tmp_path / "walpost.ini"
    files[0].write_text(json.dumps(connector))
    files[1].write_text(walpost.run("import-debezium", files[0], config=None).stdout)
    return files[1]


def test_only_new_inserts_into_the_outbox_are_published(db, kafka, topic, walpost, imported):
    publications = db.sql(PUBLICATIONS)
    walpost.run("init", "--adopt", config=imported)
    start = db.current_lsn()
    insert(db, topic, -1, "other.outbox")
    insert(db, topic, 3)
    db.sql("""INSERT INTO orders VALUES (1, repeat('x', 100000));
              UPDATE outbox SET payload = '-2';
              DELETE FROM outbox;
              SELECT pg_logical_emit_message(true, 'outbox', '-3');
              TRUNCATE outbox, orders""")
    insert(db, topic, 4)

    walpost.run("relay", "--until", "now", config=imported)
    assert values(kafka, topic) == [2, 3, 4]
    walpost.run("replay", "--from", start, config=imported)
    assert values(kafka, topic) == [2, 3, 4, 3, 4]

    walpost.run("drop", config=imported)
    assert (db.slots(), db.sql(PUBLICATIONS)) == ([db.name], publications)


def test_walposts_tables_can_change_under_that_publication(db, walpost, imported):
    """PostgreSQL refuses to update a published table that has no replica identity."""
    walpost.run("init", "--adopt", config=imported)
    tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'walpost'")
    assert "relay" in tables
    for table in tables:
        db.sql(f"DELETE FROM walpost.{table}")


def test_debeziums_own_role_is_enough_after_a_dba_ran_the_sql(db, kafka, topic, walpost, imported):
    role = f"{db.name}_role"
    db.sql(f"CREATE ROLE {role} LOGIN REPLICATION; GRANT SELECT ON outbox TO {role}")
    imported.write_text(imported.read_text().replace("user=postgres", f"user={role}"))
    publications = db.sql(PUBLICATIONS)
    for part in ("schema", "grants"):
        db.psql(walpost.run("init", "--print", part, config=imported).stdout)

    walpost.run("init", "--adopt", config=imported)
    walpost.run("doctor", config=imported)
    walpost.run("relay", "--until", "now", config=imported)

    assert values(kafka, topic) == [2]
    assert db.sql(PUBLICATIONS) == publications
    assert not db.value("SELECT has_table_privilege(%s, 'outbox', 'UPDATE, DELETE')", [role])
