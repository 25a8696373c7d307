"""Each mistake gets its cause, its fix and the documented exit code, and leaves no slot."""

import pytest

from support.events import OUTBOX_TABLE, insert_event, numbers
from support.postgres import lsn_value


def assert_refused(walpost, db, code, *words):
    slots = db.slots()
    log = walpost.run("init", expect=code).log
    for word in words:
        assert word in log
    assert db.slots() == slots
    return log


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"relay": {"after_pubish": "mark"}}, ["after_pubish", "after_publish"]),
        ({"outbx": {"table": "outbox"}}, ["outbx", "outbox"]),
        ({"relay": {"plugin": "decoderbufs"}}, ["decoderbufs", "pgoutput"]),
        ({"relay": {"stop_timeout": "10"}}, ["stop_timeout", "such as 500ms"]),
        ({"relay": {"slot": "Not Legal"}}, ["Not Legal"]),
        ({"postgres": {"url": None, "url_file": "/nonexistent/url"}}, ["/nonexistent/url"]),
        ({"outbox": {"table": "shop.outbox"}}, ["shop"]),
        ({"outbox": {"table": "outbx"}}, ["outbx"]),
        ({"outbox": {"key_column": "aggregate_id"}}, ["aggregate_id", "key_column"]),
        ({"outbox": {"headers": "tenant:x-tenant"}}, ["tenant", "headers"]),
        ({"outbox": {"topic": "shop.{destinaton}"}}, ["destinaton", "topic"]),
        ({"outbox": {"topic": "shop.{destination"}}, ["topic"]),
        ({"kafka": {"acks": "1"}}, ["acks"]),
        ({"kafka": {"request.required.acks": "0"}}, ["acks"]),
        ({"kafka": {"enable.idempotence": "false"}}, ["enable.idempotence"]),
        ({"kafka": {"message.timeout.ms": "1000"}}, ["message.timeout.ms"]),
        ({"kafka": {"lingre.ms": "5"}}, ["lingre.ms"]),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_mistake_in_the_configuration(walpost, db, config, words):
    db.sql(OUTBOX_TABLE)

    assert_refused(walpost.configure(config), db, 2, *words)


def test_misspelt_environment_variable(make_walpost):
    refused = make_walpost().run("init", env={"WALPOST_RELAY_PLUGN": "pgoutput"}, expect=2)

    assert "WALPOST_RELAY_PLUGN" in refused.log


def test_missing_configuration_file(make_walpost, tmp_path):
    assert "absent.ini" in make_walpost().run("init", config=tmp_path / "absent.ini", expect=2).log


def test_line_that_is_no_option_is_named_by_number(make_walpost, tmp_path):
    walpost = make_walpost()
    config = tmp_path / "broken.ini"
    config.write_text(walpost.config_text() + "hunter2\n")

    log = walpost.run("init", config=config, expect=2).log

    assert "broken.ini, line 5" in log
    assert "hunter2" not in log


def test_configuration_file_over_1_mib(walpost, db, tmp_path):
    config = tmp_path / "large.ini"
    config.write_text(walpost.config_text() + "# padding\n" * 105_000)

    assert "1 MiB" in walpost.run("init", config=config, expect=2).log
    assert db.slots() == []


def test_table_without_a_payload_column(walpost, db):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox RENAME payload TO body")

    assert_refused(walpost, db, 2, "payload_column")


def test_ids_that_are_no_uuids_need_a_source(walpost, db):
    db.sql("CREATE TABLE outbox (id bigserial, destination text, type text, payload text)")

    assert_refused(walpost, db, 2, "source")


def test_unlogged_table(walpost, db):
    db.sql(OUTBOX_TABLE + "; ALTER TABLE outbox SET UNLOGGED")

    assert_refused(walpost, db, 3, "UNLOGGED", "SET LOGGED")


def test_role_without_replication(walpost, db):
    db.sql(f"CREATE ROLE {db.name} LOGIN; ALTER DATABASE {db.name} OWNER TO {db.name}")
    walpost.configure(postgres={"url": db.url_for(db.name)})

    assert_refused(walpost, db, 3, "ALTER ROLE", "REPLICATION")


def test_wal_level_that_is_not_logical(make_postgres, make_walpost):
    db = make_postgres({"wal_level": "replica"}).create_database()

    assert_refused(make_walpost(db), db, 3, "wal_level", "logical", "restart")


def test_no_free_slot(make_postgres, make_walpost):
    db = make_postgres({"max_replication_slots": 1}).create_database()
    db.sql("SELECT pg_create_logical_replication_slot('taken', 'pgoutput')")

    assert_refused(make_walpost(db), db, 3, "max_replication_slots")


def test_wal2json_that_the_server_does_not_offer(make_postgres, make_walpost):
    server = make_postgres()
    (server.dir / "pgoutput.so").symlink_to(server.bin_dir.parent / "lib/pgoutput.so")
    absent = {"dynamic_library_path": server.dir}
    not_allowed = {"dynamic_library_path": "$libdir", "output_plugin_libraries": "pgoutput"}
    has_allow_list = server.admin.value("SELECT current_setting('output_plugin_libraries', true)")

    for settings in [absent, not_allowed] if has_allow_list else [absent]:
        server.configure(settings)
        server.restart()
        db = server.create_database()
        insisting = make_walpost(db, relay={"plugin": "wal2json"})

        assert_refused(insisting, db, 3, "wal2json", "pgoutput")

        assert "using pgoutput" in make_walpost(db).run("init").stdout
        assert set(db.column("SELECT plugin FROM pg_replication_slots")) == {"pgoutput"}


def test_wrong_password_is_named_but_not_printed(make_postgres, make_walpost):
    server = make_postgres()
    server.admin.sql("CREATE ROLE relay LOGIN REPLICATION PASSWORD 'right'")
    server.prepend_hba("host all relay 127.0.0.1/32 scram-sha-256")
    server.restart()
    db = server.create_database()
    walpost = make_walpost(db, postgres={"url": db.url_for("relay:hunter2")})

    assert "hunter2" not in assert_refused(walpost, db, None, "password authentication failed")
    assert walpost.processes[-1].returncode != 0


def test_malformed_url_does_not_print_its_password(walpost, db):
    walpost.configure(postgres={"url": db.url_for("relay:hunter2%zz")})

    assert "hunter2" not in assert_refused(walpost, db, 2, "url")


def test_bad_event_stops_the_relay_and_nothing_past_it_is_confirmed(
    plugin, walpost, db, kafka, topic
):
    walpost.configure(relay={"on_bad_event": "stop"}).run("init")
    insert_event(db, topic, "0")
    bad = insert_event(db, "not a topic!", "1")
    after_bad = db.current_lsn()
    insert_event(db, topic, "2")

    assert bad in walpost.run("relay", expect=3).log

    assert lsn_value(db.confirmed_lsn()) < lsn_value(after_bad)
    assert db.column("SELECT payload FROM outbox WHERE NOT is_published ORDER BY 1")[-2:] == [
        "1",
        "2",
    ]
    walpost.configure(outbox={"topic": topic}).run("relay", "--until", "now")
    assert list(dict.fromkeys(numbers(kafka.read(topic)))) == [0, 1, 2]
