"""Many outboxes through one slot."""

import itertools

import pytest

from support.events import OUTBOX_TABLE, insert_event, numbers
from support.released import released_binary
from support.slots import wait_until_free
from support.wait import wait_until


def tenant(name):
    table = OUTBOX_TABLE.replace(" outbox ", f" {name}.outbox ")
    return f"CREATE SCHEMA {name}; {table};"


@pytest.fixture
def event(topic):
    """event(schema, number): the statement that inserts it."""
    return lambda schema, number: (
        f"INSERT INTO {schema}.outbox (destination, aggregateid, type, payload, created_at)"
        f" VALUES ('{topic}', 'key', 'Counted', '{number}', clock_timestamp());"
    )


@pytest.fixture
def tenants(walpost, db):
    """A relay that is set up for t_a and t_b, and whatever else matches."""
    db.sql(tenant("t_a") + tenant("t_b"))
    walpost.configure(outbox={"table": "t_*.outbox"}).run("init")
    return walpost


@pytest.fixture
def role(db):
    name = f"{db.name}_role"
    db.sql(f"CREATE ROLE {name} LOGIN REPLICATION")
    return name


def pending(db, *schemas):
    query = "SELECT count(*) FROM {}.outbox WHERE NOT is_published"
    return sum(db.value(query.format(schema)) for schema in schemas)


def streaming(walpost):
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")
    return relay


def test_tables_share_the_slot_in_commit_order(plugin, walpost, db, event, topic, relay_all):
    db.sql(tenant("t_a") + tenant("t_b") + tenant("other") + tenant("named"))
    db.sql(event("t_b", 1) + event("t_a", 0))
    walpost.configure(outbox={"table": "t_*.outbox, named.outbox", "headers": "{schema}:tenant"})
    walpost.run("init")
    with db.connect(autocommit=False) as late:
        late.execute(event("t_a", 5))
        db.sql(event("t_b", 2) + event("other", 99) + event("t_a", 3))
        db.sql(event("named", 4))

    records = relay_all(topic)

    assert numbers(records) == [0, 1, 2, 3, 4, 5]
    assert [record.headers["tenant"] for record in records[1:5]] == ["t_b", "t_b", "t_a", "named"]
    assert (pending(db, "t_a", "t_b", "named"), pending(db, "other")) == (0, 1)
    assert db.slots() == [db.slot, f"{db.slot}_replay"]


@pytest.mark.core
def test_new_tenant_needs_no_restart(plugin, tenants, db, kafka, event, topic):
    relay = streaming(tenants)

    db.sql(event("t_a", 0) + tenant("t_c") + event("t_c", 1))
    if plugin == "pgoutput":
        relay.wait_for_log(r"t_c.outbox is not in publication .*run `walpost init`")
    db.sql(event("t_c", 2))
    if plugin == "pgoutput":
        tenants.run("init")
    db.sql(event("t_c", 3))
    wait_until(lambda: pending(db, "t_a", "t_c") == 0, "the marks")
    relay.stop()
    tenants.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [0, 1, 2, 3]
    assert db.value("SELECT count(*) FROM walpost.early_row") == 0


@pytest.mark.parametrize("after_publish", ["mark", "keep"])
def test_tenant_made_while_the_relay_is_down_keeps_the_commit_order(
    after_publish, plugin, tenants, db, event, topic, relay_all
):
    tenants.configure(relay={"after_publish": after_publish})
    publish = f"ALTER PUBLICATION {db.slot} ADD TABLE t_c.outbox;" if plugin == "pgoutput" else ""
    db.sql(event("t_a", 0))
    db.sql(tenant("t_c") + publish + event("t_c", 1) + "DELETE FROM t_c.outbox")
    db.sql(event("t_a", 2) + event("t_c", 3))

    assert numbers(relay_all(topic)) == [0, 1, 2, 3]
    assert numbers(relay_all(topic)) == [0, 1, 2, 3]


def test_tenants_come_and_go_while_others_write(plugin, tenants, db, kafka, event, topic):
    relay = streaming(tenants)
    counter = itertools.count()
    for number in range(8):
        name = f"t_{number}"
        publish = f"ALTER PUBLICATION {db.slot} ADD TABLE {name}.outbox;" * (plugin == "pgoutput")
        before, first, after = next(counter), next(counter), next(counter)
        db.sql(
            event("t_a", before) + tenant(name) + publish + event(name, first) + event("t_b", after)
        )
        for schema in ["t_a", name] * 10:
            db.sql(event(schema, next(counter)))
        if number % 3 == 2:
            wait_until(lambda name=name: pending(db, name) == 0, "the marks")
            db.sql(f"DROP SCHEMA {name} CASCADE")
    wait_until(lambda: pending(db, "t_7") == 0, "the marks")
    relay.stop()
    tenants.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == list(range(next(counter)))
    assert pending(db, "t_a", "t_b", "t_0", "t_6") == 0


def test_rows_from_before_a_schema_matched_are_published(walpost, db, event, topic, relay_all):
    walpost.configure(outbox={"table": "t_*.outbox"}, relay={"plugin": "wal2json"}).run("init")
    db.sql(tenant("draft") + event("draft", 0) + "ALTER SCHEMA draft RENAME TO t_c")

    assert numbers(relay_all(topic)) == [0]
    assert pending(db, "t_c") == 0


def test_init_waits_for_a_writer_that_the_stream_would_miss(walpost, db, event, topic, relay_all):
    walpost.configure(outbox={"table": "t_*.outbox"}, relay={"plugin": "pgoutput"}).run("init")
    db.sql(tenant("t_c"))
    with db.connect(autocommit=False) as writer:
        writer.execute(event("t_c", 0))
        init = walpost.start("init")
        waiting = """SELECT count(*) FROM pg_locks
                     WHERE relation = 't_c.outbox'::regclass AND NOT granted"""
        wait_until(lambda: db.value(waiting), "init to wait")
    init.wait()

    assert numbers(relay_all(topic)) == [0]


def test_tenant_waits_for_its_grants(role, walpost, db, kafka, event, topic):
    db.sql(tenant("t_a"))
    walpost.configure(outbox={"table": "t_*.outbox"}, relay={"plugin": "wal2json"}).run("init")
    grant = "GRANT USAGE ON SCHEMA {0} TO {1}; GRANT ALL ON ALL TABLES IN SCHEMA {0} TO {1};"
    db.sql(grant.format("walpost", role) + grant.format("t_a", role))
    relay = streaming(walpost.configure(postgres={"url": db.url_for(role)}))

    db.sql(tenant("t_c") + event("t_c", 1) + event("t_a", 0))
    relay.wait_for_log("GRANT .* t_c")
    kafka.wait_for_count(topic, 1)
    db.sql(grant.format("t_c", role) + event("t_c", 2))

    wait_until(lambda: pending(db, "t_c") == 0, "the marks")
    relay.stop()
    walpost.run("relay", "--until", "now")
    assert numbers(kafka.read(topic)) == [0, 1, 2]


def test_table_of_an_untrusted_owner_is_reported_and_never_touched(
    plugin, role, tenants, db, event, topic, relay_all
):
    db.sql(tenant("t_c") + f"ALTER TABLE t_c.outbox OWNER TO {role};" + event("t_c", 1))
    db.sql(event("t_a", 0))

    assert "is not trusted" in tenants.run("init").log
    assert "is not trusted" in tenants.run("relay", "--until", "now").log
    assert numbers(relay_all(topic)) == [0]
    assert pending(db, "t_c") == 1

    tenants.configure(outbox={"owners": f"{role}, {db.value('SELECT current_user::text')}"}).run(
        "init"
    )
    assert numbers(relay_all(topic)) == [0, 1]


def test_events_of_a_served_table_that_is_left_out_are_parked(
    plugin, role, tenants, db, kafka, event, topic, relay_all
):
    tenants.configure(relay={"after_publish": "keep"})
    db.sql(event("t_b", 0))
    relay_all(topic)
    db.sql(event("t_b", 2) + "DELETE FROM t_b.outbox WHERE payload = '2';" + event("t_a", 1))
    db.sql(f"ALTER TABLE t_b.outbox OWNER TO {role}")
    assert numbers(relay_all(topic)) == [0, 1]
    db.sql(event("t_b", 3))
    assert "parked event" in tenants.run("relay", "--until", "now").log

    db.sql("ALTER TABLE t_b.outbox OWNER TO CURRENT_USER")
    assert numbers(relay_all(topic)) == [0, 1]
    tenants.run("dead", "retry", "--all")

    assert numbers(kafka.read(topic)) == [0, 1, 2, 3]


def test_table_that_is_left_out_hides_no_event_of_an_earlier_one_with_its_name(
    plugin, role, tenants, db, event
):
    db.sql(event("t_b", 0) + "DROP SCHEMA t_b CASCADE;" + tenant("t_b"))
    db.sql(f"ALTER TABLE t_b.outbox OWNER TO {role}")

    tenants.run("relay", "--until", "0/1")
    tenants.run("relay", "--until", "now")

    assert db.column("SELECT outbox FROM walpost.parked") == ["t_b.outbox"]


def test_new_tenant_may_get_its_key_column_after_its_first_row(walpost, db, topic, relay_all):
    walpost.configure(outbox={"table": "t_*.outbox"}, relay={"plugin": "wal2json"}).run("init")
    db.sql(tenant("t_c") + "ALTER TABLE t_c.outbox DROP aggregateid")
    db.sql(f"INSERT INTO t_c.outbox (destination, type, payload) VALUES ('{topic}', '', 0)")
    db.sql("ALTER TABLE t_c.outbox ADD aggregateid text DEFAULT 'key'")

    assert [record.key for record in relay_all(topic)] == [b"key"]


def test_dropped_tenant_stops_nothing(plugin, tenants, db, kafka, event, topic):
    relay = streaming(tenants)
    db.sql(event("t_b", 0))
    wait_until(lambda: pending(db, "t_b") == 0, "the mark")

    db.sql("DROP SCHEMA t_b CASCADE;" + event("t_a", 1))

    relay.wait_for_log("table t_b.outbox is gone")
    wait_until(lambda: pending(db, "t_a") == 0, "the mark")
    assert "gap" not in relay.stop().log
    assert numbers(kafka.read(topic)) == [0, 1]


def test_unpublished_events_of_a_dropped_tenant_are_parked(
    plugin, tenants, db, kafka, event, topic
):
    db.sql(event("t_b", 1))
    db.sql("DROP SCHEMA t_b CASCADE;" + event("t_a", 0))

    log = tenants.run("relay", "--until", "now").log

    assert "t_b.outbox was dropped or renamed before its events were published" in log
    assert numbers(kafka.read(topic)) == [0]
    assert "t_b.outbox" in tenants.run("dead", "list", "--json").stdout

    db.sql(tenant("t_b"))
    tenants.run("init")
    tenants.run("dead", "retry", "--all")
    assert numbers(kafka.read(topic)) == [0, 1]


def test_tenant_dropped_before_its_backfill_is_a_gap_until_recover(
    walpost, db, event, topic, relay_all
):
    db.sql(tenant("t_a") + tenant("t_b") + event("t_a", 0) + event("t_b", 1))
    walpost.configure(outbox={"table": "t_*.outbox"}).run("init")
    db.sql("DROP SCHEMA t_b CASCADE")

    assert "leaves a gap" in walpost.run("relay", "--until", "now").log
    assert numbers(relay_all(topic)) == [0]
    assert "1 older row" in walpost.run("doctor", expect=1).stdout
    walpost.run("recover")
    walpost.run("doctor")


@pytest.mark.parametrize(
    ("plugin", "change", "undo", "cause"),
    [
        (
            "pgoutput",
            "ALTER PUBLICATION {slot} DROP TABLE t_b.outbox;",
            "ALTER PUBLICATION {slot} ADD TABLE t_b.outbox;",
            "t_b.outbox was taken out of publication",
        ),
        (
            "wal2json",
            "ALTER TABLE t_b.outbox SET UNLOGGED;",
            "ALTER TABLE t_b.outbox SET LOGGED;",
            "t_b.outbox or one of its partitions became UNLOGGED",
        ),
    ],
    ids=["taken out", "unlogged"],
)
def test_gap_in_one_table_is_found_and_recovered(
    plugin, change, undo, cause, tenants, db, kafka, event, topic
):
    relay = streaming(tenants)
    db.sql(change.format(slot=db.slot) + event("t_b", 0))
    assert cause in relay.wait(expect=3).log
    db.sql(undo.format(slot=db.slot))

    assert cause in tenants.run("relay", "--until", "now", expect=3).log
    tenants.run("recover")

    assert numbers(kafka.read(topic)) == [0]
    tenants.run("relay", "--until", "now")


def test_renamed_tenant_is_followed_by_pgoutput_and_a_gap_for_wal2json(
    plugin, tenants, db, event, topic, relay_all
):
    db.sql(event("t_b", 0) + "ALTER SCHEMA t_b RENAME TO t_c;" + event("t_c", 1))
    if plugin == "wal2json":
        assert "renamed" in tenants.run("relay", "--until", "now", expect=3).log
        tenants.run("recover")

    assert numbers(relay_all(topic)) == [0, 1]


def test_relayed_table_keeps_its_source_and_the_released_binary_is_kept_off(
    plugin, walpost, make_walpost, db, kafka, event, topic, relay_all
):
    released = make_walpost(db, kafka, binary=released_binary())
    released.run("init")
    insert_event(db, topic, "0")
    released.run("relay", "--until", "now")
    db.sql(tenant("t_a") + event("t_a", 1) + event("public", 2))

    walpost.configure(outbox={"table": "outbox, t_*.outbox"}).run("init")
    assert "too old" in released.run("relay", "--until", "now", expect=3).log
    records = relay_all(topic)

    assert numbers(records) == [0, 1, 2]
    first, other, again = (record.headers["source"] for record in records)
    assert first == again != other
    wait_until_free(db)
    for command in ("relay", "recover", "drop"):
        assert "serves table walpost.relay_table" in released.run(command, expect=2).log


def test_released_binary_is_kept_off_a_filtered_outbox(walpost, make_walpost, db, kafka):
    released = make_walpost(db, kafka, binary=released_binary())
    walpost.configure(outbox={"where": "type <> 'Draft'"}).run("init")
    assert "too old" in released.run("relay", "--until", "now", expect=3).log

    walpost.configure(outbox={"where": None}).run("init")
    released.run("relay", "--until", "now")


def test_table_leaves_the_list_only_through_init(tenants, db, event, topic, relay_all):
    tenants.configure(outbox={"table": "x_*.outbox"})
    assert "names none of those tables" in tenants.run("init", expect=2).log

    tenants.configure(outbox={"table": "t_a.outbox"})
    assert "such as t_b.outbox" in tenants.run("relay", expect=2).log
    assert "no longer serving table t_b.outbox" in tenants.run("init").stdout

    db.sql(event("t_b", 1) + event("t_a", 0))
    assert numbers(relay_all(topic)) == [0]


def test_drop_looks_at_every_table(plugin, tenants, db, event):
    db.sql(event("t_b", 0))
    assert "not published" in tenants.run("drop", expect=3).log

    tenants.run("relay", "--until", "now")
    tenants.run("drop")

    assert db.slots() == []
    assert db.value("SELECT count(*) FROM walpost.feature") == 0


@pytest.mark.slow
def test_more_tables_than_one_checkpoint_may_lock(walpost, db, kafka, event, topic):
    names = [f"t_{number}" for number in range(1100)]
    for name in names:
        db.sql(tenant(name))
    walpost.configure(outbox={"table": "t_*.outbox"}).run("init")
    for number, name in enumerate(names):
        db.sql(event(name, number))

    walpost.run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == list(range(len(names)))
    assert pending(db, *names) == 0
