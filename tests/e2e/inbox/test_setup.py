"""What `init` makes for an inbox, and where the inbox can run."""

import re
from contextlib import closing

import pytest

from support.inbox import (
    INBOX_TABLE,
    add_numbered,
    define_handler,
    numbered,
    out_of_order,
    process_all,
    produce,
    seen,
    start_processor,
    wait_for_seen,
)
from support.pgbouncer import PgBouncer

HANDLER = {"handler all": {"function": "on_event"}}


def test_an_existing_inbox_is_extended_and_its_writers_go_on(make_walpost, db):
    insert = "INSERT INTO inbox VALUES (gen_random_uuid(), 'Own', %s, %s, now() - %s::interval)"
    db.sql(f"{INBOX_TABLE}; CREATE ROLE {db.name}; GRANT INSERT ON inbox TO {db.name}")
    walpost = make_walpost(db, inbox={"workers": 1}).configure(HANDLER)
    assert "run `walpost init`" in process_all(walpost, expect=3).log
    with db.connect() as writer:
        writer.execute(f"SET ROLE {db.name}")
        for row in [("second", False, "1h"), ("first", False, "2h"), ("done", True, "3h")]:
            writer.execute(insert, row, prepare=True)
        file = db.value("SELECT pg_relation_filenode('inbox')")
        walpost.run("init")
        writer.execute(insert, ["third", False, "0"], prepare=True)
    indexes = db.column("SELECT indexdef FROM pg_indexes ORDER BY 1")
    assert walpost.run("init").stdout.count("set up") == 0
    db.psql(walpost.run("init", "--print", "schema").stdout)
    assert db.column("SELECT indexdef FROM pg_indexes ORDER BY 1") == indexes
    assert db.value("SELECT pg_relation_filenode('inbox')") == file

    define_handler(db)
    process_all(walpost)
    assert seen(db) == ["first", "second", "third"]
    walpost.run("reprocess", "--since", "4h")
    process_all(walpost)
    assert seen(db)[3:] == ["done", "first", "second", "third"]


def test_a_name_without_a_schema_is_the_applications_table(make_walpost, db):
    db.sql(f"CREATE SCHEMA app; ALTER DATABASE {db.name} SET search_path = app, public")
    db.psql(f"SET search_path = app; {INBOX_TABLE}")
    walpost = make_walpost(db, inbox={"table": "inbox"})
    walpost.run("init")
    assert db.value("SELECT to_regclass('public.inbox')") is None
    define_handler(db)
    assert "the events in app.inbox" in process_all(walpost.configure(HANDLER)).log

    walpost.run("init", "--set", "inbox.table=public.inbox")  # as version 0.1.0 would have
    assert "on_event(public.inbox) does not exist" in process_all(walpost, expect=2).log


def test_an_inbox_that_was_made_anew_is_extended_again(processor, db):
    db.sql(f"DROP TABLE inbox CASCADE; {INBOX_TABLE}")
    assert "run `walpost init`" in process_all(processor, expect=3).log
    processor.run("init")
    define_handler(db)
    add_numbered(db, 1)
    process_all(processor)
    assert seen(db) == ["0"]


def test_a_consuming_service_needs_no_logical_replication_and_few_rights(
    make_walpost, make_postgres, kafka, topic
):
    db = make_postgres({"wal_level": "minimal", "max_wal_senders": 0}).create_database()
    db.sql(
        f"CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN; ALTER DATABASE {db.name} OWNER TO owner"
    )
    walpost = make_walpost(db, kafka, inbox={"topics": topic, "group": topic}).configure(HANDLER)
    walpost.configure(postgres={"url": db.url_for("owner")}).run("init")
    assert (db.value("SELECT to_regclass('outbox')"), db.slots()) == (None, [])

    define_handler(db)
    produce(kafka, topic, numbered(10))
    walpost.configure(postgres={"url": db.url_for("app")})
    assert "--print grants" in walpost.run("inbox", expect=3).log
    db.psql(walpost.run("init", "--print", "grants").stdout + "GRANT INSERT ON seen TO app;")
    walpost.run("inbox", "--until", "idle")
    assert len(seen(db)) == 10
    for command in ["doctor", "status", "cleanup", "dead list", "reprocess --since 1h"]:
        walpost.run(*command.split())


def test_two_inboxes_with_odd_names_share_a_database(make_inbox, make_walpost, db, kafka, topic):
    plain = make_inbox(db, kafka, topic)
    table = '"Bill\'s 100%"."In box"'
    db.sql('CREATE SCHEMA "Bill\'s 100%"')
    odd = make_walpost(db, kafka, inbox={"table": table, "topics": topic, "group": f"{topic}-odd"})
    odd.run("init")
    db.sql(f"""CREATE FUNCTION "On %s"(event {table}) RETURNS bigint LANGUAGE sql AS
               $$ INSERT INTO seen (handler) VALUES ('odd') RETURNING n $$""")
    odd.configure({"handler all": {"function": '"On %s"'}})
    produce(kafka, topic, numbered(50))
    for process in [each.start("inbox", "--until", "idle") for each in (plain, odd)]:
        process.wait()
    assert db.sql("SELECT handler, count(*) FROM seen GROUP BY 1 ORDER BY 1") == [
        ("odd", 50),
        ("on_event", 50),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER idempotent_token TYPE text", 'column "idempotent_token"'),
        ("ADD retry_at integer", 'column "retry_at"'),
        ("DROP is_processed", "is_processed"),
        ("DROP CONSTRAINT inbox_pkey", "unique"),
    ],
)
def test_init_leaves_a_table_that_cannot_be_an_inbox_as_it_was(make_walpost, db, change, cause):
    db.sql(f"{INBOX_TABLE}; ALTER TABLE inbox {change}")
    assert cause in make_walpost(db).run("init", "--only", "inbox", expect=3).log
    assert not db.sql("SELECT FROM information_schema.columns WHERE column_name = 'run_alone'")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE inbox SET UNLOGGED", "is unlogged"),
        ("ALTER TABLE inbox ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "row-level"),
        (
            "ALTER TABLE inbox REPLICA IDENTITY NOTHING; CREATE PUBLICATION p FOR TABLE inbox",
            "no replica identity",
        ),
        ("CREATE TABLE heir () INHERITS (inbox)", "inherit from it"),
        ("ALTER TABLE inbox ALTER sequence DROP DEFAULT", "does not number its rows"),
        (
            "ALTER TABLE inbox ALTER is_processed DROP DEFAULT, ALTER is_processed DROP NOT NULL",
            "no default for is_processed",
        ),
        ("ALTER TABLE inbox ADD tenant text NOT NULL", 'a value in column "tenant"'),
        ("DROP INDEX inbox_retry_at_idx", "lacks the index on (retry_at)"),
    ],
)
def test_a_table_that_could_lose_events_is_named_by_init_the_start_and_doctor(
    make_walpost, db, kafka, change, cause
):
    db.sql(f"CREATE ROLE {db.name} LOGIN; ALTER DATABASE {db.name} OWNER TO {db.name}")
    walpost = make_walpost(db, kafka, inbox={"topics": "any", "group": "any"})
    walpost.configure(HANDLER, postgres={"url": db.url_for(db.name)}).run("init")
    define_handler(db)
    db.sql(change)
    assert cause in walpost.run("init").log
    process = walpost.start("inbox", "--only", "process")
    process.wait_for_log(re.escape(cause))
    assert re.search(f"FAIL.*{re.escape(cause)}", walpost.run("doctor", expect=1).stdout)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("missing", "CREATE FUNCTION missing(event public.inbox)"),
        ("on_event(); --", "is not a function's name"),
        ("reads", "VOLATILE"),
    ],
)
def test_a_function_that_cannot_handle_events_is_named_at_the_start(processor, db, function, cause):
    db.sql("CREATE FUNCTION reads(inbox) RETURNS int STABLE LANGUAGE sql AS 'SELECT 1'")
    processor.configure({"handler all": {"function": function}})
    assert cause in process_all(processor, expect=2).log


def test_it_works_through_a_transaction_pooler(inbox, db, kafka, topic, cleanup):
    pooler = cleanup.enter_context(closing(PgBouncer(db.server)))
    inbox.configure(postgres={"url": db.url_for(port=pooler.port), "replication_url": db.url})
    inbox.configure(inbox={"poll_interval": "1d"}).start("inbox")
    for first in [0, 1500]:
        produce(kafka, topic, numbered(1500, first=first))
        wait_for_seen(db, first + 1500)
    assert (len(seen(db)), out_of_order(db)) == (3000, 0)


def test_handlers_see_the_databases_own_time_zone(processor, db):
    db.sql(f"ALTER DATABASE {db.name} SET timezone = 'Asia/Tokyo'")
    define_handler(db, "event.payload := current_setting('TimeZone');")
    add_numbered(db, 3)
    process_all(processor)
    assert seen(db) == ["Asia/Tokyo"] * 3


def test_an_application_may_wake_the_processor_itself(processor, db):
    start_processor(processor.configure(inbox={"poll_interval": "1d"}))
    for count in [1, 2, 3]:
        db.sql("INSERT INTO inbox VALUES (gen_random_uuid(), 'Own', ''); NOTIFY walpost_inbox")
        wait_for_seen(db, count)
