"""Times without a zone, and times that are numbers."""

from datetime import datetime

import pytest

from support.doctor import Doctor


def table(time):
    return f"""CREATE TABLE outbox (id serial PRIMARY KEY, type text DEFAULT 'T', payload text,
                                    is_published bool DEFAULT false, created_at {time})"""


def event_times(records):
    return [datetime.fromisoformat(record.headers["ce_time"]) for record in records]


@pytest.mark.parametrize(
    "zone, column, options",
    [
        ("'America/Los_Angeles'", "timestamp DEFAULT now()", {}),
        ("-8", "timestamp DEFAULT CURRENT_TIMESTAMP", {}),
        ("'Asia/Kolkata'", "timestamp DEFAULT (now() AT TIME ZONE 'utc')", {}),
        (
            "'UTC'",
            "timestamp DEFAULT (now() AT TIME ZONE 'Asia/Tokyo')",
            {"time_zone": "Asia/Tokyo"},
        ),
        ("'UTC'", "bigint DEFAULT extract(epoch FROM now()) * 1000", {"time_unit": "milliseconds"}),
        ("'UTC'", "int DEFAULT extract(epoch FROM now())", {"time_unit": "s"}),
    ],
)
def test_every_command_reads_the_moment_that_was_meant(
    relay_rows, walpost, db, kafka, topic, zone, column, options
):
    db.sql(f"ALTER DATABASE {db.name} SET timezone = {zone}")
    walpost.configure(relay={"format": "cloudevents"})
    records = relay_rows(table(column), "INSERT INTO outbox DEFAULT VALUES", **options)

    [time] = event_times(records)
    assert abs((db.value("SELECT now()") - time).total_seconds()) < 600
    walpost.run("replay", "--since", "2h", "--before", "1h")
    assert kafka.count(topic) == 1
    walpost.run("replay", "--since", "1h")
    assert event_times(kafka.read(topic)) == [time, time]

    db.sql("INSERT INTO outbox (is_published) VALUES (true)")
    walpost.run("verify", "--since", "1h", expect=1)


def test_local_times_around_a_clock_change_are_read_as_postgresql_reads_them(
    relay_rows, walpost, db
):
    walpost.configure(relay={"format": "cloudevents"})
    records = relay_rows(
        table("timestamp"),
        """INSERT INTO outbox (created_at) SELECT day + n * interval '30 min'
           FROM unnest('{2025-03-09,2025-11-02}'::timestamp[]) day, generate_series(0, 8) n""",
        time_zone="America/New_York",
    )

    local = "SELECT created_at AT TIME ZONE 'America/New_York' FROM outbox ORDER BY id"
    assert event_times(records) == db.column(local)


def test_a_sent_time_is_written_in_its_columns_unit_and_rows_age_by_theirs(relay_rows, walpost, db):
    relay_rows(
        "CREATE TABLE outbox (id serial PRIMARY KEY, payload text, made bigint, sent bigint)",
        "INSERT INTO outbox (made) VALUES (1000000000000), (extract(epoch FROM now()) * 1000)",
        time_column="made",
        sent_at_column="sent",
        time_unit="ms",
    )
    walpost.run("cleanup")

    [(event_id, delay_ms)] = db.sql("SELECT id, sent - made FROM outbox")
    assert event_id == 2
    assert 0 <= delay_ms < 600_000


def test_doctor_notices_a_wrong_unit(relay_rows, walpost, db):
    insert = "INSERT INTO outbox (created_at) VALUES (extract(epoch FROM now()) * 1000)"
    relay_rows(table("bigint"), insert, time_unit="seconds")

    assert "time_unit" in Doctor(walpost, db).sees("FAIL", "outbox", "seems to have been made").fix


def test_doctor_asks_for_the_zone_where_the_table_does_not_tell(relay_rows, walpost, db):
    db.sql(f"ALTER DATABASE {db.name} SET timezone = 'Asia/Tokyo'")
    relay_rows(table("timestamp"), "INSERT INTO outbox (created_at) VALUES (now())")

    Doctor(walpost, db).sees("warn", "outbox", "has no time zone")
    assert "time_zone" in Doctor(walpost, db).sees("FAIL", "outbox", "seems to have been made").fix
