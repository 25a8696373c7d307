"""Every command as a plain role with only the printed grants, over TLS with SCRAM, and through
PgBouncer in transaction mode."""

import json
import subprocess
import uuid
from contextlib import ExitStack, closing

import psycopg
import pytest

from support.doctor import Doctor
from support.events import insert_event, insert_numbered, pending_count
from support.inbox import define_handler, seen, wait_for_seen
from support.monitor import Monitored
from support.net import HOST
from support.pgbouncer import PgBouncer
from support.postgres import Postgres
from support.wait import wait_until

PASSWORD = "p@ss/w:rd%"
ROLES = ["sender", "receiver", "Both Halves"]
POOL_SIZE = 4
HANDLER = {"handler all": {"types": "*", "kind": "sql", "function": "on_event"}}


@pytest.fixture(scope="module")
def server():
    """Lets the roles in only over TLS with SCRAM."""
    with closing(Postgres({"max_slot_wal_keep_size": "20GB"})) as server:
        key, certificate = server.dir / "tls.key", server.dir / "tls.crt"
        request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
        files = ["-keyout", key, "-out", certificate, "-addext", f"subjectAltName=IP:{HOST}"]
        subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
        server.own(key)
        server.configure({"ssl": "on", "ssl_key_file": key, "ssl_cert_file": certificate})
        server.prepend_hba(
            f"host all postgres {HOST}/32 trust",
            f"hostssl all all {HOST}/32 scram-sha-256",
            "host all all all reject",
        )
        server.start().admin.sql("CREATE ROLE owner")
        for role in ROLES:
            server.admin.sql(
                "SET password_encryption = 'scram-sha-256';"
                f"CREATE ROLE \"{role}\" LOGIN PASSWORD '{PASSWORD}'"
            )
        yield server


class Site:
    """A database that belongs to another role, behind a pooler."""

    def __init__(self, server, make_walpost, kafka, cleanup):
        self.db = server.create_database(f"t{uuid.uuid4().hex[:12]}", "OWNER owner")
        cleanup.callback(self.db.drop)
        self.db.sql(
            f"REVOKE TEMPORARY ON DATABASE {self.db.name} FROM PUBLIC;"
            "REVOKE ALL ON SCHEMA public FROM PUBLIC; ALTER SCHEMA public OWNER TO owner"
        )
        self.certificate = server.dir / "tls.crt"
        settings = {
            "auth_type": "scram-sha-256",
            "default_pool_size": POOL_SIZE,
            "client_tls_sslmode": "require",
            "client_tls_key_file": server.dir / "tls.key",
            "client_tls_cert_file": self.certificate,
            "server_tls_sslmode": "require",
        }
        users = dict.fromkeys(ROLES, PASSWORD)
        self.pooler = cleanup.enter_context(closing(PgBouncer(server, users, settings)))
        self.make_walpost = lambda: make_walpost(self.db, kafka)

    def url(self, role, port=None):
        url = self.db.url_for(role.replace(" ", "%20"), port)
        return f"{url}?sslmode=verify-full&sslrootcert={self.certificate}"

    def set_up(self, role, config):
        """The owner applies the printed schema, and a DBA the printed grants."""
        walpost = self.make_walpost().configure(config)
        walpost.configure(
            postgres={
                "url": self.url(role, self.pooler.port),
                "replication_url": self.url(role) + "&channel_binding=require",
                "password": PASSWORD,
            }
        )
        self.db.psql("SET ROLE owner;\n" + walpost.run("init", "--print", "schema").stdout)
        self.db.psql(walpost.run("init", "--print", "grants").stdout)
        return walpost

    def add_handler(self, role):
        define_handler(self.db, "IF event.payload = 'bad' THEN RAISE 'refused'; END IF;")
        self.db.sql(f'GRANT INSERT ON seen TO "{role}"')

    def session_state(self, role):
        """What earlier clients have left in the pool's sessions."""
        left = """
            SELECT name FROM pg_settings WHERE source = 'session' AND name <> ALL (%s)
            UNION ALL SELECT pg_listening_channels()
            UNION ALL SELECT name FROM pg_prepared_statements
            UNION ALL SELECT mode FROM pg_locks
            WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""
        set_by_pgbouncer = ["application_name", "client_encoding"]
        url = self.url(role, self.pooler.port)
        with ExitStack() as stack:
            sessions = [
                stack.enter_context(psycopg.connect(url, password=PASSWORD))
                for _ in range(POOL_SIZE)
            ]
            return [row for each in sessions for row in each.execute(left, [set_by_pgbouncer])]


@pytest.fixture
def site(server, make_walpost, kafka, cleanup):
    return Site(server, make_walpost, kafka, cleanup)


def status(walpost):
    return json.loads(walpost.run("status", "--json").stdout)


def wait_for_gauges(process):
    process.wait_for("/readyz", 200)
    process.wait_for_metric("walpost_sample_timestamp_seconds", lambda at: at > 0)


def test_the_relay_and_its_commands(site, kafka, topic, plugin):
    db = site.db
    walpost = site.set_up("sender", {"outbox": {"allow_types": "C*"}})
    insert_event(db, topic)
    walpost.run("init")
    walpost.run("init")
    assert "with TLS" in walpost.run("doctor", "--strict").stdout

    relay = Monitored(walpost, "relay")
    insert_event(db, topic)
    lsn = kafka.read(topic, 2)[1].headers["lsn"]
    wait_for_gauges(relay)
    assert status(walpost)["relay"]["holder_address"] == HOST
    walpost.run("replay", "--from", lsn)
    walpost.run("replay", "--since", "1h")
    assert kafka.count(topic) == 5
    relay.process.stop()
    assert " warning: " not in relay.process.log

    kept, dropped = (insert_event(db, topic, type="Forbidden") for _ in range(2))
    db.sql("CREATE TABLE filler AS SELECT repeat('x', 1900) FROM generate_series(1, 20000)")
    insert_numbered(db, topic, 100)
    assert "catching up" in walpost.run("relay", "--until", "now").log
    assert kept in walpost.run("dead", "list").stdout
    walpost.run("dead", "show", kept)
    walpost.run("dead", "discard", dropped)
    walpost.configure(outbox={"allow_types": None}).run("dead", "retry", kept)
    assert kafka.count(topic) == 106

    db.sql("SELECT pg_drop_replication_slot(%s)", [db.slot])
    walpost.run("recover")
    assert pending_count(db) == 0
    walpost.run("verify")
    cleaned = walpost.run("cleanup", "--set", "cleanup.outbox_retention=0")
    assert "deleted 104 rows" in cleaned.stdout
    assert db.sql("TABLE walpost.discarded") == []

    # Only its owner may drop a publication.
    dropping = walpost.run("drop", expect=3 if plugin == "pgoutput" else 0)
    assert ("have its owner run `DROP PUBLICATION" in dropping.log) == (plugin == "pgoutput")
    assert db.slots() == []
    assert site.session_state("sender") == []


def test_the_inbox_and_its_commands(site, kafka, topic):
    db = site.db
    sender = site.set_up("sender", {})
    sender.run("init")
    options = {"topics": topic, "group": topic, "max_attempts": 1, "poll_interval": "200ms"}
    walpost = site.set_up("receiver", HANDLER | {"inbox": options})
    site.add_handler("receiver")
    walpost.run("init", "--only", "inbox")
    walpost.run("doctor", "--strict")
    insert_event(db, topic, "good")
    first, second = (insert_event(db, topic, "bad") for _ in range(2))
    sender.run("relay", "--until", "now")

    inbox = Monitored(walpost, "inbox")
    wait_for_gauges(inbox)
    inbox.wait_for_metric('walpost_dead_letters{table="inbox"}', lambda count: count == 2)
    assert status(walpost)["inbox"]["dead"] == 2
    assert "refused" in walpost.run("dead", "show", first).stdout
    walpost.run("reprocess", "--since", "1h")
    wait_for_seen(db, 2)
    walpost.run("dead", "discard", second)
    define_handler(db)
    walpost.run("dead", "retry", "--all")
    wait_for_seen(db, 3)
    inbox.process.stop()
    assert seen(db) == ["good", "good", "bad"]
    assert "deleted 3" in walpost.run("cleanup", "--set", "cleanup.inbox_retention=0").stdout

    assert site.session_state("receiver") == []
    assert not db.value("SELECT rolreplication FROM pg_roles WHERE rolname = 'receiver'")
    assert not db.value("SELECT has_table_privilege('receiver', 'outbox', 'SELECT')")


def test_handlers_as_the_sink(site):
    role = "Both Halves"
    walpost = site.set_up(role, HANDLER | {"relay": {"sink": "handlers"}})
    site.add_handler(role)
    walpost.run("init")
    relay = walpost.start("relay")
    insert_event(site.db, "none", "booked")
    wait_until(lambda: pending_count(site.db) == 0)
    relay.stop()
    assert seen(site.db) == ["booked"]
    walpost.run("doctor", "--strict")
    assert site.session_state(role) == []


def test_doctor_names_a_refused_login(site):
    walpost = site.set_up("sender", {})
    walpost.run("init")
    doctor = Doctor(walpost, site.db)
    sound = walpost.config["postgres"]
    plain = site.db.url_for("sender") + "?sslmode=disable"
    untrusted = site.url("sender").replace(HOST, "localhost")
    for change, fix in [
        ({"password": "wrong-secret"}, "password"),
        ({"url": plain}, "pg_hba.conf"),
        ({"url": untrusted}, "sslrootcert"),
    ]:
        walpost.configure(postgres=sound | change)
        finding = doctor.sees("FAIL", "database")
        assert fix in finding.fix
        assert "wrong-secret" not in str(finding)
    walpost.configure(postgres=sound)
    doctor.is_content()
