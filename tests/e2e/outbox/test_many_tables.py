"""What a list or a glob in outbox.table stands for, and the identity of each table's events."""

import pytest

from support.doctor import Doctor


def tenants(db, *schemas):
    for schema in schemas:
        db.sql(f"""CREATE SCHEMA {schema};
                   CREATE TABLE {schema}.outbox (id serial PRIMARY KEY, payload text,
                                                 aggregatetype text DEFAULT 'a')""")


def write(db, *schemas):
    for schema in schemas:
        db.sql(f"INSERT INTO {schema}.outbox (payload) VALUES ('{{}}')")


def test_a_table_keeps_its_source_when_others_join_it(walpost, db, kafka, topic):
    tenants(db, "tenant_a", "tenant_b", '"Shop"')
    walpost.configure(
        outbox={"table": "tenant_b.outbox", "topic": topic, "headers": "{schema}:tenant"},
        relay={"source": "shop"},
    )
    walpost.run("init")
    walpost.configure(outbox={"table": 'Tenant_?.outbox, "Shop".outbox'})
    walpost.run("init")
    write(db, "tenant_a", "tenant_b", '"Shop"')
    walpost.run("relay", "--until", "now")

    assert {(r.headers["tenant"], r.headers["source"]) for r in kafka.read(topic)} == {
        ("tenant_a", "shop/tenant_a.outbox"),
        ("tenant_b", "shop"),
        ("Shop", 'shop/"Shop".outbox'),
    }


@pytest.mark.parametrize("format", ["plain", "debezium"])
def test_ids_that_repeat_across_tables_do_not_collide_in_an_inbox(walpost, db, topic, format):
    tenants(db, "tenant_a", "tenant_b")
    walpost.configure(
        outbox={"table": "tenant_*.outbox"},
        relay={"source": "shop-{schema}", "format": format},
        inbox={"topics": topic, "group": topic, "format": format},
    )
    if format == "debezium":
        walpost.configure(debezium={"route_replacement": topic, "topic_prefix": "connector"})
    else:
        walpost.configure(outbox={"topic": topic})
    walpost.run("init")
    write(db, "tenant_a", "tenant_b")
    walpost.run("relay", "--until", "now")
    walpost.run("inbox", "--only", "consume", "--until", "idle")

    assert db.column("SELECT source FROM inbox ORDER BY 1") == ["shop-tenant_a", "shop-tenant_b"]


def test_a_glob_leaves_out_untrusted_and_unfit_tables(walpost, db, kafka, topic):
    stranger = f"{db.name}_stranger"
    tenants(db, "tenant_a", "tenant_b")
    db.sql(f"""CREATE ROLE {stranger}; ALTER TABLE tenant_b.outbox OWNER TO {stranger};
               CREATE TABLE tenant_a.heartbeat (at timestamptz)""")
    walpost.configure(outbox={"table": "tenant_*.*", "topic": topic}, relay={"source": "{schema}"})
    walpost.run("init")
    write(db, "tenant_a", "tenant_b")
    walpost.run("relay", "--until", "now")

    assert [record.headers["source"] for record in kafka.read(topic)] == ["tenant_a"]
    doctor = Doctor(walpost, db)
    doctor.sees("FAIL", "outbox", f"its owner, {stranger}, is not trusted")
    doctor.sees("warn", "outbox", "tenant_a.heartbeat is left out")

    walpost.configure(outbox={"owners": f"postgres, {stranger}"})
    walpost.run("init")
    walpost.run("relay", "--until", "now")
    assert [record.headers["source"] for record in kafka.read(topic)] == ["tenant_a", "tenant_b"]


def test_a_source_that_two_tables_share_is_refused(walpost, db):
    tenants(db, "tenant_a", "tenant_b")
    walpost.configure(outbox={"table": "*.outbox", "topic": "t"}, relay={"source": "{table}"})

    assert "the same source" in walpost.run("init", expect=2).log


def test_a_quoted_name_that_a_table_has_is_no_glob(walpost, db, kafka, topic, plugin):
    tenants(db, '"a*"', "ab")
    walpost.configure(outbox={"table": '"a*".outbox', "topic": topic}, relay={"source": "shop"})
    walpost.run("init")
    write(db, "ab", '"a*"')
    walpost.run("relay", "--until", "now")

    assert [record.headers["source"] for record in kafka.read(topic)] == ["shop"]
