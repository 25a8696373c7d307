"""Retention of both tables, by command and on schedule."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.events import pending_count
from support.wait import wait_until

INBOX = {"table": "inbox"}


def add_outbox_rows(db, count, age, published, label="x"):
    db.sql(
        """INSERT INTO outbox (destination, type, payload, is_published, created_at)
           SELECT 'none', %s, repeat('x', 200), %s, now() - %s::interval
           FROM generate_series(1, %s)""",
        [label, published, age, count],
    )


def add_inbox_row(db, label, **columns):
    db.sql(
        f"INSERT INTO inbox (idempotent_token, type, payload, {', '.join(columns)})"
        f" VALUES (gen_random_uuid(), '{label}', '', {', '.join(columns.values())})"
    )


def days_ago(days):
    return f"now() - interval '{days} days'"


def labels(db, table):
    return sorted(db.column(f"SELECT DISTINCT type FROM {table}"))


def test_only_old_published_rows_leave_the_outbox(db, walpost):
    walpost.run("init")
    for _ in range(3):
        add_outbox_rows(db, 4000, "8 days", True, "old")
        add_outbox_rows(db, 100, "6 days", True, "recent")
        add_outbox_rows(db, 100, "300 days", False, "pending")
    assert "deleted 12000 rows older than 7d from public.outbox" in walpost.run("cleanup").stdout
    assert labels(db, "outbox") == ["pending", "recent"]
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=1d")
    assert labels(db, "outbox") == ["pending"]
    assert pending_count(db) == 300
    assert "after clean-up" in walpost.run("replay", "--since", "2d", expect=1).log


def test_one_configuration_for_both_sides_cleans_both(db, walpost):
    walpost.run("init")
    walpost.configure(inbox=INBOX).run("init")
    assert walpost.run("cleanup").stdout.count("deleted 0 rows") == 2
    assert "outbox" not in walpost.run("cleanup", "--only", "inbox").stdout
    walpost.run("cleanup", "--only", "both", expect=2)


def test_inbox_rows_age_from_their_processing(db, walpost):
    walpost.configure(inbox=INBOX).run("init")
    old = {"received_at": days_ago(30)}
    add_inbox_row(db, "old", **old, is_processed="true", processed_at=days_ago(8))
    add_inbox_row(db, "old, by another poller", **old, is_processed="true")
    add_inbox_row(db, "processed late", **old, is_processed="true", processed_at=days_ago(1))
    add_inbox_row(db, "pending", **old)
    add_inbox_row(db, "retrying", **old, retry_at=days_ago(20))
    add_inbox_row(db, "dead", **old, dead_at=days_ago(20))
    assert walpost.run("cleanup").stdout == "deleted 2 rows older than 7d from public.inbox\n"
    assert labels(db, "inbox") == ["dead", "pending", "processed late", "retrying"]


def test_partitions_with_a_status_column_keep_pending_and_failed_rows(db, walpost):
    db.sql(
        """CREATE TABLE "Out" (id uuid DEFAULT gen_random_uuid(), destination text, type text,
               payload text, "Status" text, created_at timestamp) PARTITION BY LIST ("Status");
           CREATE TABLE sent PARTITION OF "Out" FOR VALUES IN ('SENT');
           CREATE TABLE rest PARTITION OF "Out" DEFAULT;
           INSERT INTO "Out" (type, "Status", created_at) SELECT status, status, '2020-01-01'
           FROM generate_series(1, 9000), unnest('{SENT,PENDING,FAILED}'::text[]) status"""
    )
    statuses = {"status_pending": "PENDING", "status_sent": "SENT", "status_failed": "FAILED"}
    walpost.configure(outbox={"table": '"Out"', "status_column": "Status", **statuses})
    walpost.run("init")
    assert "deleted 9000 rows" in walpost.run("cleanup").stdout
    assert labels(db, '"Out"') == ["FAILED", "PENDING"]
    assert db.value("SELECT count(*) FROM rest") == 18000


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("relay.after_publish=keep", "not marked"), ("outbox.time_column=", "no age")],
)
def test_outbox_is_left_alone_where_rows_cannot_be_judged(db, walpost, setting, reason):
    walpost.run("init")
    add_outbox_rows(db, 1, "1 year", True)
    said = walpost.run("cleanup", "--set", setting).stdout
    assert "left public.outbox alone" in said
    assert reason in said
    assert labels(db, "outbox") == ["x"]


def test_locked_row_is_skipped_and_its_neighbours_go(db, walpost):
    walpost.run("init")
    add_outbox_rows(db, 1, "8 days", True, "locked")
    add_outbox_rows(db, 50, "8 days", True)
    with db.connect(autocommit=False) as application:
        application.execute("SELECT FROM outbox WHERE type = 'locked' FOR UPDATE")
        assert "deleted 50 rows" in walpost.run("cleanup").stdout
    assert labels(db, "outbox") == ["locked"]


@pytest.mark.parametrize("deferred", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_rows_that_a_foreign_key_refers_to_stay_and_the_rest_go(db, walpost, deferred):
    walpost.configure(inbox=INBOX, relay={"backfill": "none"}).run("init")
    for _ in range(3):
        add_outbox_rows(db, 1500, "8 days", True)
        add_outbox_rows(db, 1, "8 days", True, "held")
    add_inbox_row(db, "old", received_at=days_ago(30), is_processed="true")
    db.sql(
        f"""CREATE TABLE child (parent uuid REFERENCES outbox {deferred});
            INSERT INTO child SELECT id FROM outbox WHERE type = 'held'"""
    )
    done = walpost.run("cleanup", expect=1)
    assert "deleted 4500 rows" in done.stdout
    assert "3 rows of public.outbox could not be deleted" in done.log
    assert "child_parent_fkey" in done.log
    assert (labels(db, "outbox"), labels(db, "inbox")) == (["held"], [])


def test_row_that_a_trigger_keeps_is_not_quoted(db, walpost):
    walpost.configure(inbox=INBOX).run("init")
    for label in ("first", "secret", "last"):
        add_inbox_row(db, label, received_at=days_ago(30), is_processed="true")
    db.sql(
        """CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS
               $$ BEGIN RAISE 'keep %', OLD.type; END $$;
           CREATE TRIGGER keep BEFORE DELETE ON inbox FOR EACH ROW WHEN (OLD.type = 'secret')
               EXECUTE FUNCTION keep()"""
    )
    log = walpost.run("cleanup", expect=1).log
    assert "1 row of public.inbox could not be deleted" in log
    assert "secret" not in log
    assert labels(db, "inbox") == ["secret"]


@pytest.mark.parametrize("after_publish", ["mark", "keep", "delete"])
def test_discarded_ids_are_kept_as_long_as_their_rows(db, walpost, after_publish):
    walpost.configure(relay={"after_publish": after_publish}, outbox={"allow_types": "Good"})
    walpost.run("init")
    add_outbox_rows(db, 2, "1 day", False, "gone")
    add_outbox_rows(db, 1, "1 day", False, "there")
    walpost.run("relay", "--until", "now")
    walpost.run("dead", "discard", "--all")
    db.sql("DELETE FROM outbox WHERE type = 'gone'")
    db.sql("INSERT INTO walpost.discarded VALUES ('dropped.outbox', '1')")
    walpost.run("cleanup")
    kept = db.column("SELECT event_id FROM walpost.discarded")
    assert kept == db.column("SELECT id::text FROM outbox")
    assert len(kept) == (0 if after_publish == "delete" else 1)


def test_second_instance_yields_to_the_first(db, walpost):
    walpost.run("init")
    add_outbox_rows(db, 10, "8 days", True)
    db.sql(
        """CREATE TABLE gate ();
           CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP;
               RETURN NULL; END $$;
           CREATE TRIGGER wait AFTER DELETE ON outbox EXECUTE FUNCTION wait()"""
    )
    first = walpost.start("cleanup")
    sleeping = "SELECT true FROM pg_stat_activity WHERE datname = %s AND wait_event = 'PgSleep'"
    wait_until(lambda: db.value(sleeping, [db.name]))
    assert "another process is cleaning it" in walpost.run("cleanup").stdout
    db.sql("INSERT INTO gate DEFAULT VALUES")
    assert "deleted 10 rows" in first.wait().stdout


@pytest.mark.core
def test_relay_and_inbox_each_clean_their_own_table_on_schedule(db, walpost):
    walpost.configure(
        {"handler all": {"types": "*", "kind": "sql", "function": "handle"}},
        relay={"backfill": "none"},
        cleanup={"cron": "* * * * * *", "time_zone": "+05:30"},
    ).run("init")
    db.sql("CREATE FUNCTION handle(inbox) RETURNS void LANGUAGE sql AS ''")
    add_inbox_row(db, "old", received_at=days_ago(30), is_processed="true")
    relay = walpost.start("relay", "--set", "relay.topic_wait=1h")
    relay.wait_for_log("deleted 0 rows older than 7d from public.outbox", count=2)
    relay.stop()
    assert labels(db, "inbox") == ["old"]

    add_outbox_rows(db, 1, "8 days", True)
    inbox = walpost.start("inbox", "--only", "process")
    inbox.wait_for_log("deleted 1 row older than 7d from public.inbox")
    inbox.stop()
    assert labels(db, "outbox") == ["x"]


@pytest.mark.parametrize("zone", [None, "Pacific/Chatham"])
def test_schedule_follows_its_own_zone_and_not_the_machines(walpost, zone):
    walpost.configure(cleanup={"time_zone": zone}, log={"level": "debug"}).run("init")
    started = datetime.now(UTC)
    relay = walpost.start("relay", env={"TZ": "America/New_York"})
    due = datetime.fromisoformat(relay.wait_for_log(r"clean-up of the outbox is at (\S+)\n")[1])
    assert started < due < started + timedelta(hours=25, minutes=2)
    # On the one day on which Chatham's clocks skip 03:00, it is due when they have jumped.
    assert f"{due.astimezone(ZoneInfo(zone or 'UTC')):%T}" in ("03:00:00", "03:45:00")


def test_failed_clean_up_is_logged_and_leaves_the_relay_running(db, walpost, topic):
    db.sql("CREATE TABLE child (parent uuid)")
    walpost.configure(outbox={"topic": topic}, cleanup={"cron": "* * * * * *"}).run("init")
    add_outbox_rows(db, 1, "8 days", True)
    db.sql(
        "INSERT INTO child SELECT id FROM outbox;"
        "ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES outbox"
    )
    relay = walpost.start("relay")
    relay.wait_for_log("warning: could not clean the outbox: .*foreign key")
    db.sql("DROP TABLE child")
    relay.wait_for_log("deleted 1 row ")
    relay.stop()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cleanup.cron=0 0 25 * * *", '"25" is no hour'),
        ("cleanup.cron=daily", "five or six fields"),
        ("cleanup.time_zone=Mars/Olympus", "is unknown"),
        ("cleanup.time_zone=UTC+3", "+03:00"),
        ("cleanup.inbox_retention=7", "cleanup.inbox_retention"),
    ],
)
def test_bad_settings_are_refused(make_walpost, setting, message):
    assert message in make_walpost().run("cleanup", "--set", setting, expect=2).log
