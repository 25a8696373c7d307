"""The same faults for one process that runs two pipelines.

`tenants` relays three tables through one slot. `bank` relays one, and also consumes its topic:
a worker and a fan-out SQL handler each keep balances of their own.
"""

import itertools
import sys

import pytest

from support.chaos import SHARES
from support.oracle import KEYS, Traffic
from support.paths import ROOT
from support.wait import TIMEOUT_S, wait_until
from support.walpost import BINARY, RELEASE_BINARY, Process

TENANTS = ("tenant_a", "tenant_b", "tenant_c")
BANK = {
    "handler ledger": {"kind": "worker"},
    "handler audit": {"function": "audit", "fan_out": True},
}
# A payload starts with its transaction's token and its place there, and is worth their sum.
ACCOUNTS = f"""
    CREATE TABLE account AS SELECT handler, key::text, 0::bigint AS balance
    FROM unnest(ARRAY['ledger', 'audit']) handler, generate_series(0, {KEYS - 1}) key;
    CREATE FUNCTION book(handler text, key text, payload text) RETURNS void LANGUAGE sql AS $$
        UPDATE account
        SET balance = balance + split_part(payload, ':', 1)::int + split_part(payload, ':', 2)::int
        WHERE (handler, key) = ($1, $2) $$;
    CREATE FUNCTION audit(event inbox) RETURNS void LANGUAGE sql AS $$
        SELECT book('audit', event.key, event.payload) $$"""
EXPECTED = f"""
    SELECT ((token + place) % {KEYS})::text, sum(token + place)
    FROM commits, generate_series(0, size - 1) place GROUP BY 1"""


class Workers:
    """Two worker processes, which take turns at being killed and frozen."""

    def __init__(self, url, folder, cleanup):
        self.command = [sys.executable, "-I", ROOT / "tests/support/ledger_worker.py", url]
        self.files = (folder / f"worker{number}" for number in itertools.count())
        self.cleanup = cleanup
        self.steady, self.victim = self.start(), self.start()
        self.faults = itertools.cycle([self.replace, self.freeze, self.thaw])

    def start(self):
        process = Process(self.command, next(self.files))
        self.cleanup.callback(process.kill)
        return process

    def harm(self):
        assert self.steady.running, self.steady.log
        next(self.faults)()

    def replace(self):
        self.victim.kill()
        self.steady, self.victim = self.start(), self.steady

    def freeze(self):
        self.victim.freeze()

    def thaw(self):
        self.victim.thaw()


@pytest.mark.parametrize(
    ("faults", "binary"),
    [
        pytest.param(len(SHARES), BINARY, id="each fault"),
        pytest.param(60, RELEASE_BINARY, id="long", marks=pytest.mark.slow),
    ],
)
@pytest.mark.timeout(1800)
def test_pipelines_tables_and_workers_stay_exact(
    plugin, servers, make_walpost, tmp_path, cleanup, faults, binary
):
    def traffic_of(name, schemas):
        db = servers.postgres.create_database(name)
        return Traffic(db, servers.kafka.create_topic(partitions=6), servers.seed, schemas)

    tenants, bank = traffic_of("tenants", TENANTS), traffic_of("bank", ["public"])
    inbox = {"topics": bank.topic, "group": "bank", "lease": "2s", "retry_max_delay": "1s"}
    group = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 500}
    folder = tmp_path / "pipelines"
    folder.mkdir()
    for traffic, sections in (
        (tenants, {"outbox": {"table": "tenant_*.outbox"}}),
        (bank, {"inbox": inbox, "kafka": group, **BANK}),
    ):
        walpost = make_walpost(binary=binary).configure(servers.addresses(traffic.db))
        walpost.configure(sections)
        (folder / f"{traffic.db.name}.ini").write_text(walpost.config_text())
    walpost.run("init", config=folder)
    bank.db.sql(ACCOUNTS)

    workers = Workers(bank.db.url, tmp_path, cleanup)
    chaos = servers.chaos(lambda: walpost.start("run", config=folder), tenants)

    def before_each_fault():
        bank.burst(100)
        workers.harm()

    with tenants, bank:
        chaos.run(faults, 1000, servers.kafka, before_each_fault)
    workers.thaw()
    for name in "tenants", "bank":
        walpost.run("relay", "--pipeline", name, "--until", "now", config=folder)
    committed = servers.audit(bank).committed
    processed = "SELECT count(*) FROM inbox WHERE is_processed"
    wait_until(
        lambda: chaos.check() or bank.db.value(processed) == committed, "handlers", 4 * TIMEOUT_S
    )
    chaos.relay.stop()

    assert servers.audit(tenants).parked > 0
    expected = dict(bank.db.sql(EXPECTED))
    for handler in "ledger", "audit":
        balances = bank.db.sql("SELECT key, balance FROM account WHERE handler = %s", [handler])
        assert dict(balances) == expected
    assert bank.db.value("SELECT count(*) FROM inbox") == committed
