"""Looking at replication slots, and doing to them what other people do."""

from support.events import insert_event
from support.postgres import lsn_value
from support.wait import wait_until


def slot_value(db, column, slot=None):
    query = f"SELECT {column} FROM pg_replication_slots WHERE slot_name = %s"
    return db.value(query, [slot or db.slot])


def holder(db):
    """The process that streams from the relay's slot, or None."""
    return slot_value(db, "active_pid")


def wait_until_free(db):
    query = "SELECT count(*) FROM pg_replication_slots WHERE database = %s AND active"
    wait_until(lambda: db.value(query, [db.name]) == 0, "the slots to be free")


def recorded_lsn(db):
    return lsn_value(db.value("SELECT done_lsn::text FROM walpost.relay"))


def wait_for_status_reports(db, count):
    """Waits until the relay has told PostgreSQL its position `count` more times."""
    query = """SELECT reply_time FROM pg_stat_replication JOIN pg_replication_slots
               ON pid = active_pid WHERE slot_name = %s AND reply_time IS NOT NULL"""
    seen = set()
    wait_until(lambda: seen.update(db.column(query, [db.slot])) or len(seen) > count, "a status")


def burn_wal(db, megabytes):
    """Writes WAL that holds no event."""
    db.sql(
        "SELECT count(pg_logical_emit_message(false, 'filler', repeat('x', 1 << 20)))"
        " FROM generate_series(1, %s)",
        [megabytes],
    )
    db.sql("SELECT pg_switch_wal()")


def wait_until_released(db, lsn):
    """Waits until no slot of the database holds WAL from before `lsn`."""

    def released():
        # A slot lets go at the records that a checkpoint writes, and otherwise every 15 s.
        db.sql("CHECKPOINT")
        return db.value(
            "SELECT bool_and(restart_lsn > %s::pg_lsn) FROM pg_replication_slots"
            " WHERE database = %s",
            [lsn, db.name],
        )

    wait_until(released, f"the WAL before {lsn} to be released", interval=0.5)


def insert_and_delete(db, topic, payload):
    """Commits an event that only the WAL remembers, and returns its id."""
    event_id = insert_event(db, topic, payload)
    db.sql("DELETE FROM outbox WHERE id = %s", [event_id])
    return event_id
