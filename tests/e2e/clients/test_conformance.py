"""One suite for the four workers. Each writes an invoice for an order, under a role that can do
no more than that. A trigger on the invoices holds a handler up, or makes it fail."""

import json
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from support import client_builds
from support.net import HOST
from support.pgbouncer import PgBouncer
from support.wait import wait_until
from support.walpost import Process

CONCURRENCY = 4
NEVER_S = 3600
SECRET = "4111-1111"
# A claim can wait for an advisory lock too.
HELD = "wait_event = 'advisory' AND query NOT LIKE '%%walpost.claim%%'"
SCHEMA = f"""
    CREATE TABLE invoice (order_id bigint, customer text, total numeric, position bigserial);
    CREATE SEQUENCE tries;
    CREATE FUNCTION interfere() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF NEW.customer LIKE 'held%' THEN
            PERFORM pg_advisory_xact_lock_shared(1);
        ELSIF NEW.customer = 'flaky' AND nextval('tries') <= 2 THEN
            RAISE 'card {SECRET} was declined';
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER interfere AFTER INSERT ON invoice FOR EACH ROW EXECUTE FUNCTION interfere();
    GRANT INSERT ON invoice TO PUBLIC;
    GRANT USAGE ON tries, invoice_position_seq TO PUBLIC;
"""


def python(url, _jdbc_url, _settings):
    script = Path(__file__).with_name("python_worker.py")
    return [sys.executable, script], {
        "DATABASE_URL": url,
        "PYTHONPATH": str(client_builds.python_package()),
    }


def spring(_url, jdbc_url, settings):
    properties = {
        "spring.datasource.url": jdbc_url,
        "spring.sql.init.mode": "never",
        "walpost.lease": f"{settings['LEASE_SECONDS']}s",
        "walpost.poll-interval": f"{settings['POLL_SECONDS']}s",
        "walpost.listen": settings["LISTEN"],
    }
    jar = client_builds.spring_billing_service()
    java = ["java", *client_builds.CHEAP_JVM.split(), "-Xshare:auto", "-jar", jar]
    return [*java, *(f"--{name}={value}" for name, value in properties.items())], {}


def go(url, _jdbc_url, _settings):
    return [client_builds.go_worker()], {
        "DATABASE_URL": f"{url}?sslmode=disable&binary_parameters=yes"
    }


def node(url, _jdbc_url, _settings):
    return ["node", client_builds.node_worker()], {"DATABASE_URL": url}


class Billing:
    """A relay that feeds the handler `billing`, and the workers of one language."""

    def __init__(self, db, walpost, language, before_drop):
        self.db, self.walpost, self.language, self.before_drop = db, walpost, language, before_drop
        self.role = f"{db.name}_worker"
        self.orders = []
        self.workers = []
        self.gate = before_drop.enter_context(db.connect())

    def start_worker(self, lease_s=NEVER_S, poll_s=1, port=None):
        settings = {"LEASE_SECONDS": lease_s, "POLL_SECONDS": poll_s, "LISTEN": int(not port)}
        place = f"{HOST}:{port or self.db.server.port}/{self.db.name}"
        jdbc_url = f"jdbc:postgresql://{place}?user={self.role}&prepareThreshold=0"
        command, env = self.language(self.db.url_for(self.role, port), jdbc_url, settings)
        env |= {name: str(value) for name, value in settings.items()}
        self.workers.append(Process(command, self.walpost.dir / f"worker{len(self.workers)}", env))
        self.before_drop.callback(self.workers[-1].kill)
        return self.workers[-1]

    def wait(self, condition, what):
        def checked():
            assert self.workers[-1].running, output(self.workers[-1])[-4000:]
            return condition()

        return wait_until(checked, what)

    def save(self, key, payload):
        self.db.sql("SELECT walpost.save('orders', 'OrderPlaced', %s, NULL, %s)", [payload, key])

    def order(self, *customers):
        with self.db.connect(autocommit=False) as connection:
            for customer in customers:
                number = len(self.orders) + 1
                self.orders.append((number, customer, Decimal(f"{number}.25")))
                payload = json.dumps({"id": number, "total": number + 0.25, "note": "é"})
                connection.execute(
                    "SELECT walpost.save('orders', 'OrderPlaced', %s, NULL, %s)",
                    [payload, customer],
                )

    def invoices(self):
        return self.db.sql("SELECT order_id, customer, total FROM invoice ORDER BY position")

    def wait_billed(self):
        """Every order has exactly one invoice, and each customer's were written in order."""
        sent = "SELECT count(*) FROM outbox WHERE is_published"
        self.wait(lambda: self.db.value(sent) >= len(self.orders), "every order to be handled")
        assert sorted(self.invoices(), key=lambda row: row[1]) == sorted(
            self.orders, key=lambda row: row[1]
        )

    def sessions(self, condition):
        query = "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND " + condition
        return self.db.value(query, [self.role])

    def hold(self):
        self.gate.execute("SELECT pg_advisory_lock(1)")

    def wait_held(self, count=1):
        self.wait(lambda: self.sessions(HELD) == count, f"{count} handlers")

    def release(self):
        self.gate.execute("SELECT pg_advisory_unlock(1)")

    def claim(self):
        """Claims as a rival worker would."""
        return self.db.sql("SELECT receipt, key, payload FROM walpost.claim('billing', 1, '1h')")

    def take_over(self):
        """Handles the next event as a rival worker, once it can be claimed."""
        [(receipt, key, payload)] = wait_until(self.claim, "the lease to end")
        order = json.loads(payload)
        with self.db.connect(autocommit=False) as connection:
            connection.execute(
                "INSERT INTO invoice VALUES (%s, %s, %s)", [order["id"], key, order["total"]]
            )
            connection.execute("SELECT walpost.ack(%s)", [receipt])

    def disconnect_workers(self):
        self.db.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [self.role]
        )


def output(worker):
    return worker.stdout + worker.log


@pytest.fixture(params=[spring, python, go, node])
def billing(request, db, make_walpost, before_drop):
    walpost = make_walpost(db, relay={"sink": "handlers"})
    handler = {"kind": "worker", "retry_delay": "50ms", "max_attempts": 100}
    walpost.configure({"handler billing": handler}).run("init")
    billing = Billing(db, walpost, request.param, before_drop)
    db.sql(f"{SCHEMA} CREATE ROLE {billing.role} LOGIN")
    grants = walpost.run(
        "init", "--print", "grants", "--role", billing.role, "--handler", "billing"
    )
    db.psql(grants.stdout)
    walpost.start("relay")
    return billing


def test_events_run_side_by_side_in_order_and_failures_are_undone(billing):
    worker = billing.start_worker()
    billing.hold()
    billing.order(*(f"held{n}" for n in range(2 * CONCURRENCY)))
    billing.wait_held(CONCURRENCY)
    billing.release()
    billing.save("ann", f"not JSON {SECRET}")
    billing.order(*["flaky", "ann", "bob"] * 5)
    billing.wait_billed()

    assert billing.db.value("SELECT last_value FROM tries") == 5 + 2
    dead = billing.db.sql("SELECT key, attempts FROM inbox WHERE dead_at IS NOT NULL")
    assert dead == [("ann", 1)]
    assert SECRET not in output(worker)


def test_notification_wakes_an_idle_worker_also_after_a_reconnection(billing):
    billing.start_worker(poll_s=NEVER_S)
    for _ in range(2):
        # One event may be found by the look that follows a new connection, but not all of them.
        for _ in range(3):
            billing.order("ann")
            billing.wait_billed()
        billing.wait(lambda: billing.sessions("state <> 'idle'") == 0, "the worker to rest")
        billing.disconnect_workers()


def test_slow_handler_keeps_its_lease_through_a_graceful_stop(billing):
    lease_s = 4
    worker = billing.start_worker(lease_s)
    billing.hold()
    billing.order("held")
    billing.wait_held()
    worker.popen.terminate()
    billing.wait(lambda: "stopping" in output(worker), "the stop to begin")

    def outlasted_the_lease():
        assert billing.claim() == []
        return billing.sessions(
            f"wait_event = 'advisory' AND now() - xact_start > '{lease_s + 1}s'"
        )

    billing.wait(outlasted_the_lease, "the first lease to pass")
    billing.save("bob", "{}")
    [(_, key, _)] = wait_until(billing.claim, "the event that a stopping worker leaves")
    assert key == "bob"
    billing.release()
    # A JVM that SIGTERM ended in good order exits with 143.
    worker.wait(143 if billing.language is spring else 0)
    assert billing.invoices() == billing.orders


def test_frozen_worker_loses_its_event_and_writes_nothing(billing):
    worker = billing.start_worker(lease_s=2)
    billing.hold()
    billing.order("held in the handler")
    billing.wait_held()
    worker.freeze()
    billing.release()
    billing.take_over()
    worker.thaw()
    billing.wait(lambda: "taken over" in output(worker), "the ack to be refused")

    billing.hold()
    billing.order("held after the ack")
    billing.wait_held()
    with billing.db.connect(autocommit=False) as blocker:
        # An ack writes to this table, so the worker can be frozen while it waits for the answer.
        blocker.execute("LOCK walpost.inbox_outcome")
        billing.release()
        acking = "query LIKE '%%walpost.ack%%' AND wait_event_type = 'Lock'"
        billing.wait(lambda: billing.sessions(acking), "the ack")
        worker.freeze()
    billing.take_over()
    worker.thaw()
    billing.order("ann")
    billing.wait_billed()


def test_balances_are_exact_after_kills_and_lost_connections(billing):
    def interrupt(action):
        billing.hold()
        billing.order(*(f"{kind}{n % 7}" for n in range(30) for kind in ("ann", "held")))
        billing.wait(lambda: billing.sessions(HELD), "a running handler")
        billing.release()
        action()

    first = billing.start_worker(lease_s=2)
    interrupt(billing.disconnect_workers)
    interrupt(first.kill)
    billing.start_worker(lease_s=2)
    interrupt(billing.disconnect_workers)
    billing.wait_billed()


def test_polling_works_behind_a_transaction_pooler(billing, before_drop):
    settings = {"ignore_startup_parameters": "extra_float_digits"}
    pooler = PgBouncer(billing.db.server, {billing.role: ""}, settings)
    before_drop.callback(pooler.close)
    billing.start_worker(port=pooler.port)
    for _ in range(2):
        billing.order(*["ann", "bob"] * 10)
        billing.wait_billed()
