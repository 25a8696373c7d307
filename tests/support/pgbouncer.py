"""PgBouncer in transaction mode, in front of a test server."""

import os
import shutil
import subprocess

from support.net import HOST, free_port, is_listening
from support.wait import wait_until


class PgBouncer:
    """Starts at once. `users` maps names to passwords; `settings` go into [pgbouncer]."""

    def __init__(self, server, users=None, settings=None):
        self.port = free_port()
        users_file = server.dir / f"pgbouncer-{self.port}.users"
        users = users or {"postgres": ""}
        users_file.write_text("".join(f'"{name}" "{word}"\n' for name, word in users.items()))
        options = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            # Each transaction gets another backend, so session state cannot work by luck.
            "server_round_robin": 1,
            "min_pool_size": 3,
            "auth_type": "trust",
            "auth_file": users_file,
            **(settings or {}),
        }
        config = users_file.with_suffix(".ini")
        config.write_text(
            f"[databases]\n* = host={HOST} port={server.port}\n[pgbouncer]\n"
            + "".join(f"{name} = {value}\n" for name, value in options.items())
        )
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        user = ["-u", "postgres"] if os.geteuid() == 0 else []
        log_path = config.with_suffix(".log")
        with open(log_path, "w") as log:
            self.process = subprocess.Popen([program, *user, config], stdout=log, stderr=log)

        def started():
            assert self.process.poll() is None, log_path.read_text()
            return is_listening(self.port)

        wait_until(started, "PgBouncer to start")

    def close(self):
        self.process.kill()
        self.process.wait()
