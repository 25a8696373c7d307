"""An append-only outbox takes a marked one's place, and moves to other servers."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from support.append import APPEND, counted_pending, insert_aged, payloads, sent
from support.conda import conda_prefix
from support.events import OUTBOX_TABLE, insert_event
from support.postgres import Database
from support.shell import code_blocks, output_of
from support.wait import wait_until

BURN_XIDS = "DO $$ BEGIN FOR n IN 1..{} LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$"


def test_the_manuals_steps_from_a_marked_table(walpost, db, kafka, topic, plugin):
    drop, make, init = (shlex.split(block)[1:] for block in code_blocks("docs/append.md"))
    _, swap = code_blocks("docs/append.md", "sql")
    db.sql(OUTBOX_TABLE)
    walpost.configure(outbox={"allow_types": "Created"}).run("init")
    ids = [insert_event(db, topic)]
    parked = insert_event(db, topic, type="Forbidden")
    walpost.run("relay", "--until", "now")
    done = Event()

    def write():
        with db.connect() as connection:
            while not done.wait(0.005):
                saved = connection.execute("SELECT walpost.save(%s, 'Created', '')::text", [topic])
                ids.append(saved.fetchone()[0])

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            walpost.run(*drop)
            walpost.configure(outbox=APPEND)
            db.psql(walpost.run(*make[: make.index("|")]).stdout)
            db.psql(swap)
            walpost.run(*init)
            count = len(ids)
            wait_until(lambda: len(ids) > count or writer.done(), "one more event")
        finally:
            done.set()
        writer.result()
    walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == ids
    assert db.column("SELECT id::text FROM outbox_pending") == [parked]
    assert db.value("SELECT count(*) FROM outbox_marked WHERE NOT is_published") > 1


def test_dump_and_restore_into_a_cluster_with_lower_transaction_ids(
    walpost, db, kafka, topic, make_postgres
):
    server = make_postgres()
    db.sql(BURN_XIDS.format(5000))
    walpost.configure(outbox=APPEND).run("init")
    insert_aged(db, topic, "published")
    walpost.run("relay", "--until", "now")
    insert_aged(db, topic, "pending")
    copy = server.create_database(db.name)
    copy.psql(output_of(db.server.bin_dir / "pg_dump", db.url))
    walpost.configure(postgres={"url": copy.url})
    with copy.connect() as connection, connection.transaction():
        connection.execute("SELECT txid_current()")
        with connection.transaction():
            insert_aged(connection, topic, "backdated", days=9)

    walpost.run("cleanup")
    assert payloads(copy, "outbox_pending") == ["backdated", "pending"]
    walpost.run("relay", "--until", "now", expect=3)
    walpost.run("recover")
    assert sent(kafka, topic) == ["published", "backdated", "pending"]

    insert_aged(copy, topic, "new")
    assert payloads(copy, "outbox_pending") == ["new"]
    walpost.run("relay", "--until", "now")
    assert counted_pending(walpost) == 0

    walpost.run("drop")
    copy.sql("DROP SCHEMA walpost CASCADE")
    insert_event(copy, topic, "without walpost")
    walpost.run("init")
    assert counted_pending(walpost) == 5
    walpost.run("relay", "--until", "now")
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=0s")
    assert payloads(copy, "outbox") == []
    assert kafka.count(topic) == 4 + 5


@pytest.mark.slow
@pytest.mark.parametrize("version", [13, 18])
def test_failover_without_the_slot_repeats_nothing(
    version, make_postgres, make_walpost, kafka, topic
):
    bin_dir = conda_prefix(f"postgresql={version}") / "bin"
    primary = make_postgres(bin_dir=bin_dir)
    db = primary.create_database()
    walpost = make_walpost(db, kafka, outbox=APPEND)
    walpost.run("init")
    insert_event(db, topic, "published")
    walpost.run("relay", "--until", "now")
    insert_event(db, topic, "pending")
    standby = make_postgres(bin_dir=bin_dir, standby_of=primary)
    primary.crash()
    standby.promote()
    promoted = Database(standby, db.name)
    walpost.configure(postgres={"url": promoted.url})
    insert_event(promoted, topic, "new")

    assert payloads(promoted, "outbox_pending") == ["new", "pending"]
    walpost.run("recover")
    walpost.run("cleanup", "--set", "cleanup.outbox_retention=0s")

    assert sent(kafka, topic) == ["published", "pending", "new"]
    assert payloads(promoted, "outbox") == []
