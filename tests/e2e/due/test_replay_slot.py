"""The replay slot moves whatever the defaults are, or `doctor` says that it does not."""

from support.doctor import Doctor
from support.slots import burn_wal, wait_until_released
from support.wait import wait_until


def test_it_moves_in_a_database_that_is_read_only_by_default(make_postgres, make_walpost, kafka):
    db = make_postgres().create_database()
    walpost = make_walpost(db, kafka, replay={"window": "1s"})
    walpost.run("init")
    start = db.current_lsn()
    db.server.admin.sql(f"ALTER DATABASE {db.name} SET default_transaction_read_only = on")

    relay = walpost.start("relay")

    wait_until_released(db, start)
    assert "warning" not in relay.log


def test_doctor_fails_while_it_cannot_be_moved(make_postgres, make_walpost, kafka):
    db = make_postgres().create_database()
    walpost = make_walpost(db, kafka, replay={"max_wal": "64MB"})
    walpost.run("init")
    db.sql("ALTER TABLE walpost.waypoint ADD CONSTRAINT never CHECK (false)")
    relay = walpost.start("relay")
    relay.wait_for_log("could not move the replay slot")
    doctor = Doctor(walpost, db)

    def mark():
        db.sql("CHECKPOINT")
        return next(found.mark for found in doctor.findings() if found.check == "replay-slot")

    for _ in range(5):
        burn_wal(db, 1)
    wait_until(lambda: mark() == "FAIL", "doctor to fail", interval=0.5)

    db.sql("ALTER TABLE walpost.waypoint DROP CONSTRAINT never")
    burn_wal(db, 1)
    wait_until(lambda: mark() == "ok", "the slot to move", interval=0.5)
