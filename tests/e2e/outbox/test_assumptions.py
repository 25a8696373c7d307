"""Tables that are not as walpost assumes."""

import pytest

from support.doctor import Doctor
from support.events import OUTBOX_TABLE, insert_event, outbox_table_in, pending_count

TENANTS = """CREATE TABLE outbox (tenant text, id int, payload text,
                                  is_published bool DEFAULT false, PRIMARY KEY (tenant, id))"""
TWO_TENANTS = "INSERT INTO outbox VALUES ('a/b%2F', 1, 'first'), ('other', 1, 'second')"


@pytest.mark.parametrize("after_publish", ["mark", "delete", "keep"])
def test_an_id_that_repeats_stops_the_relay_and_changes_no_row(
    walpost, db, kafka, topic, after_publish
):
    walpost.configure(
        outbox={"topic": topic}, relay={"source": "shop", "after_publish": after_publish}
    )
    db.sql(TENANTS)
    assert "no unique index" in walpost.run("init").log
    fix = Doctor(walpost, db).sees("FAIL", "outbox", "no unique index").fix
    assert "outbox.id_column = tenant, id" in fix
    db.sql("INSERT INTO outbox VALUES ('other', 7, 'harmless')")
    walpost.run("relay", "--until", "now")
    db.sql(TWO_TENANTS)

    log = walpost.run("relay", "--until", "now", expect=3).log
    assert "several rows of public.outbox have the id 1" in log
    assert db.value("SELECT count(*) FROM outbox WHERE id = 1 AND NOT is_published") == 2

    walpost.configure(outbox={"id_column": "tenant, id"})
    walpost.run("relay", "--until", "now")
    sent = {record.id: record.value for record in kafka.read(topic)}
    assert (sent["a%2Fb%252F/1"], sent["other/1"]) == (b"first", b"second")


def test_ids_that_repeat_are_not_backfilled_replayed_or_verified(walpost, db, kafka, topic):
    walpost.configure(outbox={"topic": topic}, relay={"source": "shop"})
    db.sql(f"{TENANTS}; {TWO_TENANTS}")
    assert "have the id 1" in walpost.run("init", expect=3).log
    assert db.slots() == []

    walpost.configure(relay={"backfill": "none"})
    walpost.run("init")
    assert "cannot be told apart" in walpost.run("verify", expect=1).log
    assert "have the id 1" in walpost.run("replay", "--id", "1", expect=3).log
    assert kafka.count(topic) == 0


def test_an_id_of_several_columns_serves_every_command(
    relay_rows, route, walpost, db, kafka, topic
):
    records = relay_rows(TENANTS, TWO_TENANTS, id_column="tenant, id")

    assert [record.id for record in records] == ["a%2Fb%252F/1", "other/1"]
    assert pending_count(db) == 0
    walpost.run("verify")
    walpost.run("replay", "--id", "a%2Fb%252F/1")
    assert [record.value for record in kafka.read(topic)] == [b"first", b"second", b"first"]


@pytest.mark.core
def test_a_table_that_cannot_be_marked_is_refused_before_anything_is_sent(
    walpost, db, kafka, topic
):
    db.sql(OUTBOX_TABLE.replace("PRIMARY KEY", "UNIQUE"))
    walpost.run("init")
    db.sql("CREATE PUBLICATION warehouse FOR ALL TABLES")
    insert_event(db, topic)

    assert "no replica identity" in walpost.run("relay", "--until", "now", expect=3).log
    assert kafka.count(topic) == 0
    doctor = Doctor(walpost, db)
    doctor.type(doctor.sees("FAIL", "outbox", "publication warehouse").commands[-1])
    walpost.run("relay", "--until", "now")
    assert (kafka.count(topic), pending_count(db)) == (1, 0)


@pytest.mark.parametrize(
    "column, key, pending, options",
    [
        ("is_published bool DEFAULT false", "is_published", "false", {}),
        ("sent timestamptz", "(sent IS NULL)", "true", {"sent_at_column": "sent"}),
        (
            "s char(6) DEFAULT 'NEW'",
            "s",
            "'NEW'",
            {"status_column": "s", "status_pending": "NEW", "status_sent": "OK"},
        ),
    ],
    ids=["status", "sent time", "padded status"],
)
def test_a_table_partitioned_by_its_mark_publishes_each_event_once(
    relay_rows, walpost, db, kafka, topic, column, key, pending, options
):
    relay_rows(
        f"""CREATE TABLE outbox (id int, payload text, {column}) PARTITION BY LIST ({key});
            CREATE TABLE pending PARTITION OF outbox FOR VALUES IN ({pending});
            CREATE TABLE sent PARTITION OF outbox DEFAULT""",
        "INSERT INTO outbox VALUES (1), (2)",
        **options,
    )
    walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == ["1", "2"]
    assert db.value("SELECT count(*) FROM sent") == 2


def test_row_level_security_is_an_error_unless_it_hides_nothing(walpost, db, topic):
    role = f"{db.name}_relay"
    walpost.run("init")
    insert_event(db, topic)
    db.sql(f"""CREATE ROLE {role} LOGIN REPLICATION;
               GRANT USAGE ON SCHEMA walpost TO {role};
               GRANT ALL ON ALL TABLES IN SCHEMA public, walpost TO {role};
               GRANT ALL ON ALL FUNCTIONS IN SCHEMA walpost TO {role};
               ALTER TABLE outbox ENABLE ROW LEVEL SECURITY""")
    walpost.configure(postgres={"url": db.url_for(role)})

    for command in ["verify --since 1h", "replay --since 1h", "relay --until now", "recover"]:
        assert "row-level security" in walpost.run(*command.split(), expect=3).log, command
    assert "row-level security" in walpost.run("cleanup", expect=None).log

    db.sql(f"CREATE POLICY everything ON outbox TO {role} USING (true)")
    walpost.run("relay", "--until", "now")
    walpost.run("verify")
    assert pending_count(db) == 0


def test_a_bare_name_is_found_on_the_applications_path_and_then_kept(walpost, db, kafka, topic):
    db.sql(f"{outbox_table_in('app')}; ALTER DATABASE {db.name} SET search_path = app, public")
    walpost.configure(outbox={"table": "outbox"})
    walpost.run("init")
    assert db.value("SELECT to_regclass('public.outbox')") is None

    insert_event(db, topic)
    db.sql(f"{outbox_table_in('later')}; ALTER DATABASE {db.name} SET search_path = later, app")
    walpost.run("relay", "--until", "now")
    assert kafka.count(topic) == 1


def test_marks_use_the_columns_own_types_and_give_triggers_their_path(relay_rows, walpost, db):
    db.sql(f"CREATE SCHEMA app; ALTER DATABASE {db.name} SET search_path = app")
    relay_rows(
        """CREATE EXTENSION citext;
           CREATE TYPE state AS ENUM ('new', 'sent');
           CREATE TABLE outbox (id citext PRIMARY KEY, payload text, status state DEFAULT 'new');
           CREATE TABLE audit (id text);
           CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END';
           CREATE TRIGGER note AFTER UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION note()""",
        "INSERT INTO outbox VALUES ('Ab')",
        table="outbox",
        status_column="status",
        status_pending="new",
        status_sent="sent",
        where="status = 'new'",
    )

    assert db.column("SELECT id FROM audit") == ["Ab"]
    walpost.run("verify")


def test_a_foreign_key_that_may_block_deletion_fails_doctor(walpost, db):
    walpost.configure(relay={"after_publish": "delete"})
    db.sql(f"{OUTBOX_TABLE}; CREATE TABLE receipt (event uuid REFERENCES outbox)")
    walpost.run("init")

    Doctor(walpost, db).sees("FAIL", "outbox", "a foreign key of public.receipt")


def test_a_status_that_its_column_cannot_hold_is_refused(walpost, db):
    db.sql(f"{OUTBOX_TABLE}; ALTER TABLE outbox ADD status varchar(7)")
    statuses = {"status_pending": "PENDING", "status_sent": "PUBLISHED"}
    walpost.configure(outbox={"status_column": "status", **statuses})

    assert "PUBLISHED is longer than" in walpost.run("init", expect=2).log
