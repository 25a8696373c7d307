"""relay.sink = handlers: a booking's confirmation mail, with one process and no broker."""

import json
import random

import pytest

from support.wait import wait_until

SCHEMA = """
    CREATE TABLE appointment (id bigserial PRIMARY KEY, patient_email text NOT NULL);
    CREATE TABLE outbox_event (
        id bigserial PRIMARY KEY,
        aggregate_id text NOT NULL,
        event_type text NOT NULL,
        payload text NOT NULL,
        status varchar(16) NOT NULL DEFAULT 'PENDING',
        created_at timestamptz NOT NULL DEFAULT now()
    )
"""
INSERT = "INSERT INTO outbox_event (aggregate_id, event_type, payload)"
# For a relay that will be killed, so that the next one need not wait long for its events.
SHORT_LEASE = ("--set", "inbox.lease=2s")


@pytest.fixture
def server(make_smtp):
    return make_smtp()


@pytest.fixture
def clinic(db, make_walpost, server):
    db.sql(SCHEMA)
    walpost = make_walpost(
        db,
        outbox={
            "table": "outbox_event",
            "key_column": "aggregate_id",
            "type_column": "event_type",
            "status_column": "status",
            "status_pending": "PENDING",
            "status_sent": "SENT",
            "status_failed": "FAILED",
        },
        relay={"sink": "handlers", "source": "clinic"},
        inbox={"retry_delay": "50ms", "retry_max_delay": "200ms", "max_attempts": 10_000},
    )
    (walpost.dir / "booked.txt").write_text("See you at appointment {payload.appointmentId}.\n")
    mail = {
        "types": "BOOKED",
        "kind": "smtp",
        "url": server.url,
        "from": "clinic@example.com",
        "to": "{payload.patientEmail}",
        "subject": "Appointment {payload.appointmentId} is confirmed",
        "body_file": "booked.txt",
    }
    walpost.configure({"handler mail": mail}).run("init")
    return walpost


def book(db, address, commit=True):
    with db.connect(autocommit=False) as connection:
        [(number,)] = connection.execute(
            "INSERT INTO appointment (patient_email) VALUES (%s) RETURNING id", [address]
        )
        connection.execute(
            f"{INSERT} VALUES (%s, 'BOOKED', %s)",
            [number, json.dumps({"appointmentId": number, "patientEmail": address})],
        )
        if not commit:
            connection.rollback()


def statuses(db):
    return db.column("SELECT status FROM outbox_event ORDER BY id")


def wait_for_statuses(db, expected):
    wait_until(lambda: statuses(db) == expected, f"the statuses {expected}")


@pytest.mark.core
def test_mail_goes_out_though_the_server_was_down_and_the_process_killed(
    plugin, db, clinic, server
):
    relay = clinic.start("relay", *SHORT_LEASE)
    book(db, "ann@example.com")
    book(db, "never@example.com", commit=False)
    wait_until(lambda: db.value("SELECT last_error FROM inbox"), "a failed attempt")
    relay.kill()
    book(db, "bob@example.com")
    assert statuses(db) == ["PENDING", "PENDING"]

    server.start()
    clinic.start("relay")

    wait_for_statuses(db, ["SENT", "SENT"])
    assert sorted(
        (mail.recipients, mail.message["Subject"], mail.text) for mail in server.mails
    ) == [
        (["ann@example.com"], "Appointment 1 is confirmed", "See you at appointment 1.\n"),
        (["bob@example.com"], "Appointment 3 is confirmed", "See you at appointment 3.\n"),
    ]


def test_kill_before_the_servers_answer_repeats_the_mail_under_its_id(db, clinic, server):
    server.start().script["DATA"] = [server.SILENCE]
    relay = clinic.start("relay", *SHORT_LEASE)
    book(db, "ann@example.com")
    server.wait_for(1)
    relay.kill()
    assert statuses(db) == ["PENDING"]

    clinic.start("relay")

    wait_for_statuses(db, ["SENT"])
    first, again = server.mails
    assert first.message["Message-ID"] == again.message["Message-ID"]


def test_dead_mail_is_failed_until_it_is_retried(db, clinic, server):
    server.start().script["RCPT"] = ["550 5.2.2 mailbox is full"]
    clinic.start("relay")
    book(db, "ann@example.com")

    wait_for_statuses(db, ["FAILED"])
    assert "mailbox is full" in clinic.run("dead", "list").stdout

    clinic.run("dead", "retry", "--all")
    wait_for_statuses(db, ["SENT"])
    assert len(server.mails) == 1


def test_row_is_failed_when_the_attempts_run_out(db, clinic):
    clinic.configure(inbox={"max_attempts": 2}).start("relay")
    book(db, "ann@example.com")

    wait_for_statuses(db, ["FAILED"])


def test_booking_without_a_field_of_the_template_is_failed_and_stops_no_other(db, clinic, server):
    server.start()
    db.sql(INSERT + " VALUES (1, 'BOOKED', '{}')")
    book(db, "ann@example.com")

    clinic.run("relay", "--until", "now")

    assert statuses(db) == ["FAILED", "SENT"]
    assert "{payload.patientEmail} is missing" in clinic.run("dead", "list").stdout


def test_kills_lose_no_mail_and_stops_repeat_none(db, clinic, server):
    def book_many(count):
        db.sql(f"""
            WITH booked AS (
                INSERT INTO appointment (patient_email)
                SELECT 'ann@example.com' FROM generate_series(1, {count})
                RETURNING id, patient_email AS email)
            {INSERT}
            SELECT id, 'BOOKED', json_build_object('appointmentId', id, 'patientEmail', email)
            FROM booked""")

    def interrupt_three_times(end, *args):
        for _ in range(3):
            goal = len(server.mails) + dice.randint(1, 20)
            book_many(40)
            relay = clinic.start("relay", *args)
            server.wait_for(goal)
            end(relay)

    dice = random.Random(1)
    server.start()

    interrupt_three_times(lambda relay: relay.stop())
    clinic.run("relay", "--until", "now")
    assert (statuses(db), len(server.mails)) == (["SENT"] * 120, 120)

    interrupt_three_times(lambda relay: relay.kill(), *SHORT_LEASE)
    clinic.start("relay")
    wait_for_statuses(db, ["SENT"] * 240)
    copies = {(mail.message["Subject"], mail.message["Message-ID"]) for mail in server.mails}
    assert sorted(subject for subject, _ in copies) == sorted(
        f"Appointment {number} is confirmed" for number in range(1, 241)
    )
