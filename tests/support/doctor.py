"""Reads `walpost doctor`'s findings, and applies its fixes as a person would."""

import re
import shlex
import subprocess
from typing import NamedTuple

from support.java import classpath
from support.kafka import CHEAP_JVM
from support.wait import wait_until

FINDING = re.compile(r"^(ok|warn|FAIL) +(\S+) +(.*)\n(?: +fix: +(.*)\n)?", re.MULTILINE)
KAFKA_TOOLS = {
    "kafka-topics.sh": "org.apache.kafka.tools.TopicCommand",
    "kafka-configs.sh": "kafka.admin.ConfigCommand",
}


class Finding(NamedTuple):
    mark: str
    check: str
    text: str
    fix: str

    @property
    def commands(self):
        """What the fix says to type."""
        return re.findall(r"`([^`]+)`", self.fix)


def findings_of(done):
    """Also checks the exit code, and that whatever is not ok comes with a fix."""
    findings = [Finding(*found) for found in FINDING.findall(done.stdout)]
    failed = any(finding.mark == "FAIL" for finding in findings)
    assert done.returncode == (1 if failed else 0), done.stdout + done.log
    assert all(finding.fix for finding in findings if finding.mark != "ok"), done.stdout
    return findings


class Doctor:
    """The doctor of one configuration. Fixes in SQL are run by the superuser of `db`."""

    def __init__(self, walpost, db):
        self.walpost = walpost
        self.db = db

    def findings(self):
        return findings_of(self.walpost.run("doctor", expect=None))

    def sees(self, mark, check, text=""):
        """Waits for that finding, as a reloaded setting or a topic's change takes a moment."""
        seen = []

        def found():
            seen[:] = self.findings()
            return [each for each in seen if each[:2] == (mark, check) and text in each.text]

        try:
            return wait_until(found, timeout=30, interval=0.3)[0]
        except AssertionError as error:
            lines = "\n".join(map(str, seen))
            raise AssertionError(f"no {mark} {check} {text!r} in:\n{lines}\n{error}") from None

    def type(self, command):
        program = command.split()[0]
        if program == "walpost":
            self.walpost.run(*shlex.split(command)[1:])
        elif program in KAFKA_TOOLS:
            java = ["java", *CHEAP_JVM, "-cp", classpath("kafka"), KAFKA_TOOLS[program]]
            subprocess.run([*java, *shlex.split(command)[1:]], check=True)
        elif program == "ALTER_REPLICATION_SLOT":
            url = f"{self.db.url}?replication=database"
            subprocess.run(["psql", "-X", "-q", "-c", command, url], check=True)
        elif option := re.fullmatch(r"(\w+)\.(\w+) = (\w+)", command):
            self.walpost.configure({option[1]: {option[2]: option[3]}})
        else:
            self.db.psql(command)

    def cures(self, mark, check, text):
        """Sees the finding, types the last command of its fix, and sees the check pass."""
        finding = self.sees(mark, check, text)
        self.type(finding.commands[-1])
        if "restart PostgreSQL" in finding.fix:
            self.db.server.restart()
        self.sees("ok", check)

    def is_content(self):
        assert [finding for finding in self.findings() if finding.mark == "FAIL"] == []
