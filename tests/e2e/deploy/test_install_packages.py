"""deploy/install-packages, with the real apt-get on a package database of the test's own."""

import fcntl
import os

import pytest

from support.paths import ROOT
from support.wait import wait_until
from support.walpost import Process

# Only `file` is missing, and nothing outside the test's folder is written.
STAND_INS = {
    "dpkg-query": 'case "$*" in *" file") exit 1 ;; *) echo installed ;; esac',
    "sudo": 'exec "$@"',
    "install": "cat >/dev/null",
    "rm": "true",
}
STATUS = "Package: file\nStatus: install ok installed\nArchitecture: all\nVersion: 1\n"


@pytest.mark.parametrize("lock", ["lists/lock", "lock-frontend"])
def test_it_waits_while_another_program_holds_a_lock_of_apt(tmp_path, cleanup, lock):
    for folder in ("bin", "etc/preferences.d", "lists/partial", "archives/partial", "updates"):
        (tmp_path / folder).mkdir(parents=True)
    for name, script in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "status").write_text(STATUS)
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc "{tmp_path}/etc"; Dir::Cache "{tmp_path}"; Dir::Log "{tmp_path}";'
        f'Dir::State "{tmp_path}"; Dir::State::status "{tmp_path}/status";'
    )
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "APT_CONFIG": f"{tmp_path}/apt.conf"}

    with open(tmp_path / lock, "w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        process = Process([ROOT / "deploy/install-packages", "build"], tmp_path / "run", env)
        cleanup.callback(process.kill)
        wait_until(lambda: "waiting for" in process.stdout or not process.running)
        assert process.running, process.log

    assert "installing file" in process.wait().stdout
