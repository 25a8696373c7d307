"""deploy/demo's flags and clean-up. test_readme.py runs it without flags, in a fresh clone."""

import re
from pathlib import Path

import pytest

from support.container import run_container
from support.net import HOST, free_port
from support.paths import ROOT
from support.wait import wait_until
from support.walpost import BINARY, Process


@pytest.fixture
def demo(tmp_path, cleanup):
    def start(*args):
        process = Process([ROOT / "deploy/demo", "--walpost", BINARY, *args], tmp_path / "demo")
        cleanup.callback(process.stop, expect=None)
        return process

    return start


def demo_databases(postgres):
    return postgres.admin.column("SELECT datname FROM pg_database WHERE datname ~ '^demo'")


def test_demo_on_the_users_servers_leaves_no_database(demo, postgres, kafka, topic):
    demo("--postgres", postgres.admin.url, "--kafka", kafka.address, f"--topic={topic}").wait()

    keys = [int(record.key) for record in kafka.read(topic)]
    assert keys == [1, 2, 4, 2, 1, 2, 4]
    assert demo_databases(postgres) == []


def test_demo_says_when_the_topic_is_missing(demo, postgres, kafka):
    process = demo("--postgres", postgres.admin.url, "--kafka", kafka.address).wait(expect=1)

    assert "create one and name it with --topic" in process.log
    assert demo_databases(postgres) == []


def test_demo_says_when_postgres_is_unreachable(demo):
    process = demo("--postgres", f"postgresql://{HOST}:{free_port()}/none").wait(expect=1)

    assert "could not connect to PostgreSQL" in process.log


@pytest.mark.timeout(1200)
def test_demo_lists_the_packages_that_it_cannot_install(image):
    # The image's user is not root, and has no sudo.
    flags = ["--entrypoint=sh", f"--volume={ROOT}/deploy:/deploy:ro"]

    shown = run_container(image, "-c", "/deploy/demo 2>&1; echo exit $?", flags=flags)

    assert re.search(r"takes root or sudo.*\n.* cmake .* kcat .*wal2json.*\nexit 1\n$", shown)


def test_stopped_demo_ends_its_servers(demo):
    process = demo()
    wait_until(lambda: "bootstrap.servers" in process.stdout, "the demo's servers")
    process.freeze()
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    folder = Path(re.search(r"/tmp/walpost-demo-\w+", process.stdout)[0])
    server = (folder / "postgres/postmaster.pid").read_text().split()[0]

    process.popen.terminate()
    process.thaw()
    process.wait(expect=130)

    assert not folder.exists()
    for pid in [*children, server]:
        wait_until(lambda pid=pid: not Path(f"/proc/{pid}/cwd").exists(), f"{pid} to end")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--broker", "x"], 'unknown argument "--broker"'),
        (["--kafka"], "--kafka needs a value"),
        (["--postgres", "localhost"], "--postgres takes a URL"),
        (["--topic", "a b"], "is not a topic's name"),
    ],
)
def test_demo_names_a_mistake_in_its_flags(demo, args, message):
    assert message in demo(*args).wait(expect=2).log
