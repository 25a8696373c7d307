"""Books and cancels appointments. walpost sends every message, after the commit."""

import argparse
from datetime import UTC, datetime, timedelta

import psycopg
import walpost

SCHEMA = """
    CREATE TABLE IF NOT EXISTS appointment (
        id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        patient   text NOT NULL,
        starts_at timestamptz NOT NULL
    )"""
REMINDER_LEAD = timedelta(days=1)


def book(db: psycopg.Connection, patient: str, email: str, phone: str, start: datetime) -> int:
    insert = "INSERT INTO appointment (patient, starts_at) VALUES (%s, %s) RETURNING id"
    [(number,)] = db.execute(insert, [patient, start])
    details = {
        "number": number,
        "patient": patient,
        "email": email,
        "phone": phone,
        "time": f"{start:%d %B, %H:%M} UTC",
        "start": f"{start:%Y%m%dT%H%M%SZ}",
        "booked": f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}",
    }
    walpost.save(db, "clinic", "Booked", details, key=number)
    walpost.schedule(
        db,
        start - REMINDER_LEAD,
        "clinic",
        "ReminderDue",
        details,
        key=number,
        name=f"reminder-{number}",
    )
    return int(number)


def cancel(db: psycopg.Connection, number: int) -> bool:
    """Returns whether the reminder was withdrawn before it went out."""
    if not db.execute("DELETE FROM appointment WHERE id = %s", [number]).rowcount:
        raise SystemExit(f"there is no appointment {number}")
    return walpost.cancel(db, name=f"reminder-{number}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    booking = commands.add_parser("book")
    for name in ("patient", "email", "phone"):
        booking.add_argument(name)
    booking.add_argument("--in-hours", type=float, required=True)
    commands.add_parser("cancel").add_argument("number", type=int)
    given = parser.parse_args()

    # The block is one transaction, so the appointment and its events commit together.
    with psycopg.connect("dbname=clinic") as db:
        db.execute(SCHEMA)
        if given.command == "book":
            start = datetime.now(UTC) + timedelta(hours=given.in_hours)
            result = f"booked {book(db, given.patient, given.email, given.phone, start)}"
        elif cancel(db, given.number):
            result = f"cancelled {given.number}, and withdrew its reminder"
        else:
            result = f"cancelled {given.number}; its reminder had gone out"
    print(result)


if __name__ == "__main__":
    main()
