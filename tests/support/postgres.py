"""Throwaway PostgreSQL servers, and databases in them."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
from psycopg.sql import SQL, Identifier

from support.net import HOST, free_port
from support.wait import TIMEOUT_S, wait_until

SETTINGS = {
    "listen_addresses": HOST,
    "wal_level": "logical",
    "max_replication_slots": 50,
    "max_wal_senders": 50,
    "max_connections": 200,
    # Tests crash the server, never the machine, so the page cache is durable enough.
    "fsync": "off",
    "timezone": "UTC",
}


def system_bin_dir():
    """TEST_POSTGRES_BIN, or else the newest server that the system's packages installed."""
    if chosen := os.environ.get("TEST_POSTGRES_BIN"):
        return Path(chosen)
    servers = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max(servers, key=lambda initdb: int(initdb.parts[-3])).parent


def lsn_value(lsn):
    """The number behind an LSN such as "0/16B3748", for comparisons."""
    high, low = lsn.split("/")
    return int(high, 16) << 32 | int(low, 16)


class Database:
    """One database. Each query has a connection of its own, so it outlives a server restart."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.slot = f"walpost_{name}"
        self.url = self.url_for()

    def url_for(self, user=None, port=None):
        """The URL for another role ("name" or "name:password"), or through a proxy's port."""
        user = user or self.server.superuser
        return f"postgresql://{user}@{HOST}:{port or self.server.port}/{self.name}"

    def connect(self, autocommit=True):
        return psycopg.connect(self.url, autocommit=autocommit, client_encoding="UTF8")

    def sql(self, query, params=None):
        """Runs and commits `query`. Returns its rows as tuples."""
        with self.connect() as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else []

    def psql(self, script):
        """Runs a script as a person would: by psql, each statement on its own."""
        command = ["psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", self.url]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        assert done.returncode == 0, f"{done.stderr}\n{script}"

    def column(self, query, params=None):
        return [row[0] for row in self.sql(query, params)]

    def value(self, query, params=None):
        """The first column of the first row, or None if there is no row."""
        return next(iter(self.column(query, params)), None)

    def slots(self):
        return self.column(
            "SELECT slot_name FROM pg_replication_slots WHERE database = %s ORDER BY 1", [self.name]
        )

    def current_lsn(self):
        return self.value("SELECT pg_current_wal_lsn()::text")

    def confirmed_lsn(self, slot=None):
        return self.value(
            "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = %s",
            [slot or self.slot],
        )

    def drop(self):
        """Drops the database with its slots, whoever still uses them."""
        admin = self.server.admin

        def dropped():
            admin.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
                [self.name],
            )
            with suppress(psycopg.errors.ObjectInUse):
                admin.sql(SQL("DROP DATABASE IF EXISTS {}").format(Identifier(self.name)))
                return True
            return False

        wait_until(dropped, f"database {self.name} to be dropped")


class Server:
    """Any PostgreSQL on a loopback port. `superuser` is "name" or "name:password"."""

    def __init__(self, port, superuser="postgres"):
        self.superuser = superuser
        self.port = port
        self.admin = Database(self, "postgres")

    def create_database(self, name=None, options=""):
        name = name or f"t{uuid.uuid4().hex[:12]}"
        self.admin.sql(SQL("CREATE DATABASE {} " + options).format(Identifier(name)))
        return Database(self, name)

    def is_ready(self):
        with suppress(psycopg.OperationalError):
            return self.admin.value("SELECT true")
        return False


class Postgres(Server):
    """A server with its own folder and port, initialised but not started.

    `settings` go into postgresql.conf. With `standby_of`, it is a base backup of that server.
    """

    def __init__(self, settings=None, bin_dir=None, standby_of=None):
        super().__init__(free_port())
        self.bin_dir = Path(bin_dir or system_bin_dir())
        # Not under pytest's folders: the `postgres` user cannot enter those.
        self.dir = Path(tempfile.mkdtemp(prefix="walpost-pg-", dir="/tmp"))
        self.data_dir = self.dir / "data"
        self.log_path = self.dir / "server.log"
        self.own(self.dir)
        if standby_of:
            self.tool("pg_basebackup", "-d", standby_of.admin.url, "-R", "-c", "fast", "-N", "-D")
        else:
            self.tool(
                "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N", "-D"
            )
        defaults = {**SETTINGS, "port": self.port, "unix_socket_directories": self.dir}
        if "output_plugin_libraries" in (self.data_dir / "postgresql.conf").read_text():
            defaults["output_plugin_libraries"] = "pgoutput, test_decoding, wal2json"
        self.configure(defaults | (settings or {}))

    def own(self, path):
        """Hands a file, such as a TLS key, to the user that the server runs as."""
        if os.geteuid() == 0:
            shutil.chown(path, "postgres", "postgres")

    def tool(self, program, *args):
        """Runs one of the server's programs as the server's user, with the data folder last."""
        user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        command = [self.bin_dir / program, *args, self.data_dir]
        done = subprocess.run(command, cwd=self.dir, capture_output=True, text=True, **user)
        assert done.returncode == 0, f"{program}: {done.stderr}\n{self.log[-4000:]}"

    def configure(self, settings):
        """Appends to postgresql.conf. It takes effect at the next reload() or start."""
        with open(self.data_dir / "postgresql.conf", "a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def prepend_hba(self, *lines):
        """Puts rules ahead of those that trust everyone. They take effect like configure()."""
        hba = self.data_dir / "pg_hba.conf"
        hba.write_text("\n".join([*lines, hba.read_text()]))

    @property
    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    @property
    def running(self):
        return (self.data_dir / "postmaster.pid").exists()

    def pg_ctl(self, *args, timeout=TIMEOUT_S):
        self.tool("pg_ctl", *args, "-w", "-t", str(timeout), "-D")

    def start(self):
        self.pg_ctl("start", "-l", self.log_path)
        return self

    def stop(self, mode="fast", timeout=TIMEOUT_S):
        self.pg_ctl("stop", "-m", mode, timeout=timeout)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def crash(self):
        """Stops with no checkpoint, so that the next start() goes through crash recovery."""
        self.stop("immediate")

    def reload(self):
        self.pg_ctl("reload")

    def apply(self, name, value):
        """Changes a setting of the running server. `value` is spelt as SHOW prints it."""
        self.configure({name: value})
        self.reload()
        wait_until(lambda: self.admin.value(f"SHOW {name}") == value, f"{name} to change")

    def promote(self):
        self.pg_ctl("promote")

    def close(self):
        if self.running:
            self.crash()
        shutil.rmtree(self.dir)
