"""The example applications, run by the commands in their READMEs."""

import os
import re
import signal
from contextlib import suppress

from support.client_builds import CHEAP_JVM, copy_sources
from support.net import HOST, free_port
from support.paths import cache_lock
from support.shell import code_blocks
from support.walpost import BINARY, Process


def run_readme(example, client, server, folder, replacements, first_block_lock):
    """Runs the commands in a copy, and checks that they print what the README shows.

    `replacements` give the copy ports and names of its own. Returns the output.
    """

    def replaced(text):
        return re.sub("|".join(replacements), lambda found: str(replacements[found[0]]), text)

    copy_sources(folder, example, client)
    copy = folder / example
    for pattern in ("*.ini", "*.py", "*.properties"):
        for file in copy.rglob(pattern):
            file.write_text(replaced(file.read_text()))
    env = {
        "PATH": f"{BINARY.parent}:/usr/bin:{os.environ['PATH']}",
        "PGHOST": HOST,
        "PGPORT": str(server.port),
        "PGUSER": "postgres",
        "JDK_JAVA_OPTIONS": CHEAP_JVM,
        "no_proxy": f"localhost,{HOST},{os.environ.get('no_proxy', '')}",
    }

    def run(name, *blocks):
        command = ["bash", "-ec", replaced("".join(blocks))]
        shell = Process(command, folder / name, env, cwd=copy, start_new_session=True)
        try:
            return shell.wait(timeout=400).stdout
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            for log in copy.glob("*.log"):
                print(log.name, log.read_text()[-3000:], sep="\n")

    blocks = code_blocks(f"{example}/README.md")
    if first_block_lock:
        with cache_lock(first_block_lock):
            run("build", blocks.pop(0))
    printed = run("steps", *blocks)
    shown = code_blocks(f"{example}/README.md", "text")
    assert shown
    for lines in shown:
        assert lines in printed
    return printed


def test_each_order_gets_one_invoice(make_postgres, kafka, tmp_path):
    prefix = kafka.create_topic()
    replacements = {"localhost:9092": kafka.address, "8080": free_port(), " shop": f" {prefix}"}
    run_readme(
        "examples/orders", "clients/spring", make_postgres(), tmp_path, replacements, "maven"
    )


def test_booking_sends_three_messages_and_a_reminder(make_postgres, tmp_path):
    ports = {"2525": free_port(), "8025": free_port()}
    printed = run_readme(
        "examples/clinic", "clients/python", make_postgres(), tmp_path, ports, None
    )
    assert "ReminderDue" not in printed
