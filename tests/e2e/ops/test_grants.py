"""The printed grants for workers, applications and many tables."""

import uuid

import psycopg
import pytest

from support.inbox import add_row


@pytest.fixture
def role(db):
    name = f"r{uuid.uuid4().hex[:8]}"
    db.sql(f"CREATE ROLE {name} LOGIN")
    return name


def grant(walpost, db, role, *flags):
    for _ in range(2):
        db.psql(walpost.run("init", "--print", "grants", "--role", role, *flags).stdout)


def test_worker_role_works_for_its_handler_and_does_no_more(walpost, db, role):
    for name in ("billing", "mail"):
        walpost.configure({f"handler {name}": {"types": name, "kind": "worker"}})
    walpost.run("init")
    add_row(db, type="billing")
    grant(walpost, db, role, "--handler", "billing")

    with psycopg.connect(db.url_for(role), autocommit=True) as worker:
        [(receipt,)] = worker.execute("SELECT receipt FROM walpost.claim('billing')")
        worker.execute("SELECT walpost.ack(%s)", [receipt])
        for statement in (
            "SELECT walpost.claim('mail')",
            "TABLE inbox",
            "TABLE walpost.inbox_task",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                worker.execute(statement)
    slip = walpost.run("init", "--print", "grants", "--role", role, "--handler", "biling", expect=2)
    assert "billing" in slip.log


def test_application_role_saves_and_schedules_but_reads_nothing(walpost, db, role):
    walpost.run("init")
    grant(walpost, db, role, "--application")

    with psycopg.connect(db.url_for(role), autocommit=True) as shop:
        shop.execute("SELECT walpost.save('orders', 'T', '{}')")
        later = "walpost.schedule(now() + interval '1 day', 'orders', 'T', '{}')"
        [(event,)] = shop.execute(f"SELECT {later}")
        assert shop.execute("SELECT walpost.cancel(%s)", [event]).fetchone() == (True,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            shop.execute("TABLE outbox")


def test_scripts_for_a_glob_serve_the_tables_that_match(walpost, db, kafka, topic, role):
    for schema in ("tenant_a", "tenantxb"):
        db.sql(
            f"""CREATE SCHEMA {schema};
                CREATE TABLE {schema}.outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
                    payload text, is_published bool DEFAULT false)"""
        )
    walpost.configure(outbox={"table": "tenant_*.outbox", "topic": topic})
    db.psql(walpost.run("init", "--print", "schema").stdout)
    grant(walpost, db, role)
    assert "walpost init" in walpost.run("init", "--print", "slot", expect=2).log
    walpost.run("init")
    db.sql("INSERT INTO tenant_a.outbox (payload) VALUES ('a')")

    walpost.configure(postgres={"url": db.url_for(role)}).run("relay", "--until", "now")

    assert kafka.count(topic) == 1
    assert not db.value("SELECT has_table_privilege(%s, 'tenantxb.outbox', 'SELECT')", [role])
    assert db.value("SELECT to_regclass('public.outbox')") is None
