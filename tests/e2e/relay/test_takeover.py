"""A relay that starts advances the slot to let go of old WAL, but only where that can work."""

import pytest

from support.events import insert_event
from support.postgres import lsn_value
from support.slots import slot_value, wait_until_free


@pytest.mark.parametrize("is_open", [True, False], ids=["open transaction", "none"])
def test_slot_is_not_advanced_behind_an_open_transaction(
    is_open, make_postgres, make_walpost, kafka, topic
):
    db = make_postgres({"log_min_messages": "log"}).create_database()
    walpost = make_walpost(db, kafka, relay={"catch_up": 0}, replay={"window": "0s"})
    walpost.run("init")
    with db.connect(autocommit=False) as application:
        application.execute("SELECT pg_logical_emit_message(true, '', '')")
        for _ in range(6):
            insert_event(db, topic)
            db.sql("SELECT pg_switch_wal()")
        walpost.run("relay", "--until", "now")
        wait_until_free(db)
        held_from = lsn_value(slot_value(db, "restart_lsn::text"))
        assert lsn_value(db.confirmed_lsn()) - held_from > 64 << 20
        if not is_open:
            application.commit()

        walpost.run("relay", "--until", "now")

    # The server logs the statement that starts each decoding.
    assert ("pg_replication_slot_advance" in db.server.log) != is_open
