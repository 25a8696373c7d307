"""Follows docs/upgrades.md through a real pg_upgrade."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import closing

import pytest

from support.conda import conda_prefix
from support.events import insert_event, insert_numbered, numbers
from support.paths import ROOT
from support.postgres import Database, Postgres

pytestmark = pytest.mark.slow


def pg_upgrade(old, new, *flags):
    command = [new.bin_dir / "pg_upgrade", "-U", "postgres", "--no-sync", *flags]
    command += ["-b", old.bin_dir, "-d", old.data_dir, "-D", new.data_dir]
    command += ["-p", str(old.port), "-P", str(new.port)]
    user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
    return subprocess.run(command, cwd=new.dir, capture_output=True, text=True, **user)


def follow(walpost, block):
    for line in block.splitlines():
        walpost.run(*shlex.split(line)[1:])


@pytest.mark.parametrize(("version", "after_publish"), [(15, "mark"), (17, "keep")])
def test_every_event_arrives_once_across_a_major_upgrade(
    version, after_publish, make_postgres, make_walpost, kafka, topic, cleanup
):
    page = (ROOT / "docs/upgrades.md").read_text()
    before, after = re.findall(r"```sh\n(.*?)```", page, re.S)
    old = make_postgres(bin_dir=conda_prefix(f"postgresql={version}") / "bin")
    new = cleanup.enter_context(closing(Postgres(bin_dir=conda_prefix("postgresql=18") / "bin")))
    new.tool("pg_checksums", "--disable", "-N", "-D")
    db = old.create_database()
    walpost = make_walpost(db, kafka, relay={"after_publish": after_publish})
    walpost.configure(outbox={"allow_types": "Counted, Later"}).run("init")
    insert_numbered(db, topic, 50)
    insert_event(db, topic, type="Forbidden")
    db.sql("SELECT walpost.schedule('2999-01-01', %s, 'Later', '100')", [topic])
    if version >= 17:
        old.stop()
        assert "logical replication slots" in pg_upgrade(old, new, "--check").stdout
        shutil.rmtree(new.data_dir / "pg_upgrade_output.d")
        old.start()

    follow(walpost, before)
    old.stop()
    upgraded = pg_upgrade(old, new)
    assert upgraded.returncode == 0, upgraded.stdout
    db = Database(new.start(), db.name)
    follow(walpost.configure(postgres={"url": db.url}), after)

    insert_numbered(db, topic, 50, first=50)
    db.sql("UPDATE walpost.scheduled SET due_at = now()")
    walpost.start("relay")
    kafka.wait_for_count(topic, 101)
    assert numbers(kafka.scan(topic)) == list(range(101))
    assert db.value("SELECT count(*) FROM walpost.parked") == 1
