"""deploy/demo's flags and clean-up. test_readme.py runs it without flags, in a fresh clone."""

import json
import re
import signal
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from support.container import run_container
from support.net import HOST, free_port
from support.paths import ROOT
from support.wait import wait_until
from support.walpost import BINARY, Process


@pytest.fixture
def demo(tmp_path, cleanup):
    def start(*args):
        # Tests that run in the background ignore SIGINT, and a shell could then not trap it.
        command = ["env", "--default-signal=INT", ROOT / "deploy/demo", "--walpost", BINARY, *args]
        process = Process(command, tmp_path / "demo")
        cleanup.callback(process.stop, expect=None)
        return process

    return start


def demo_databases(postgres):
    return postgres.admin.column("SELECT datname FROM pg_database WHERE datname ~ '^demo'")


def test_demo_on_the_users_servers_leaves_no_database(demo, postgres, kafka, topic):
    process = demo("--postgres", postgres.admin.url, "--kafka", kafka.address, f"--topic={topic}")
    process.wait()

    output = process.stdout + process.log
    assert re.search(r"\b1 event\b", output)
    assert not re.search(r"\b1 (events|records|rows)\b", output)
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


def stop_and_check_all_is_gone(process, number):
    process.freeze()
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    folder = Path(re.search(r"/tmp/walpost-demo-\w+", process.stdout)[0])
    server = (folder / "postgres/postmaster.pid").read_text().split()[0]

    process.popen.send_signal(number)
    process.thaw()
    process.wait(expect=130)

    assert not folder.exists()
    for pid in [*children, server]:
        wait_until(lambda pid=pid: not Path(f"/proc/{pid}/cwd").exists(), f"{pid} to end")


def test_stopped_demo_ends_its_servers(demo):
    process = demo()
    wait_until(lambda: "bootstrap.servers" in process.stdout, "the demo's servers")

    stop_and_check_all_is_gone(process, signal.SIGTERM)


def test_demo_with_the_console_keeps_a_shop_running_until_ctrl_c(demo):
    process = demo("--console", "--listen", f"{HOST}:{free_port()}")
    wait_until(lambda: "#token=" in process.stdout or not process.running, "the link")
    assert process.running, process.log
    url, token = re.search(r"(http://\S+)#token=(\w+)", process.stdout).groups()

    def is_busy():
        request = Request(f"{url}api/pipelines", headers={"Authorization": f"Bearer {token}"})
        with urlopen(request) as answer:
            [shop] = json.load(answer)["pipelines"]
        dead = {handler["name"]: handler["dead"] for handler in shop["handlers"]}
        return shop["rates"]["handled"] and dead == {"shipping": 2, "carrier": 4}

    wait_until(is_busy, "traffic and dead letters")
    stop_and_check_all_is_gone(process, signal.SIGINT)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--broker", "x"], 'unknown argument "--broker"'),
        (["--listen", "127.0.0.1:1"], "--listen needs --console"),
        (["--kafka"], "--kafka needs a value"),
        (["--postgres", "localhost"], "--postgres takes a URL"),
        (["--topic", "a b"], "is not a topic's name"),
    ],
)
def test_demo_names_a_mistake_in_its_flags(demo, args, message):
    assert message in demo(*args).wait(expect=2).log
