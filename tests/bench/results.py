"""The saved figures: {scenario: {contender: {"build", "date", ..., "turns": [...]}}}."""

import json
import os
import platform
import re
import statistics
import subprocess
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

from support.paths import ROOT


class Results:
    def __init__(self, path):
        self.path = path
        self.saved = json.loads(path.read_text()) if path.exists() else {}

    def recorder(self, scenario, about):
        """Returns save(contender, turns), which replaces that contender's turns."""

        def save(contender, turns):
            rounded = [{name: float(f"{value:.5g}") for name, value in t.items()} for t in turns]
            self.saved.setdefault(scenario, {})[contender] = about | {"turns": rounded}
            self._write()

        return save

    def _write(self):
        # A line for each turn.
        text = json.dumps(self.saved, indent=1)
        text = re.sub(r"{[^{}]*}", lambda turn: " ".join(turn[0].split()), text)
        partial = self.path.with_suffix(".partial")
        partial.write_text(text + "\n")
        partial.replace(self.path)

    def turns(self, scenario, contender):
        return self.saved.get(scenario, {}).get(contender, {}).get("turns", [])

    def values(self, scenario, contender, figure):
        return [turn[figure] for turn in self.turns(scenario, contender) if figure in turn]

    def median(self, scenario, contender, figure):
        """None where it was not measured."""
        values = self.values(scenario, contender, figure)
        return statistics.median(values) if values else None

    def distinct(self, key):
        return sorted({entry[key] for each in self.saved.values() for entry in each.values()})

    def scenarios_by_machine(self):
        """[(machine, scenarios)], beginning with the machine that ran the most."""
        found = {machine: [] for machine in self.distinct("machine")}
        for scenario, contenders in self.saved.items():
            for machine in {entry["machine"] for entry in contenders.values()}:
                found[machine].append(scenario)
        return sorted(found.items(), key=lambda pair: -len(pair[1]))


def describe(rig):
    """What the figures of this run were measured with."""
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = {
        "PostgreSQL": rig.postgres.admin.value("SHOW server_version").split()[0],
        "Kafka": _version_in_pom("kafka", "kafka_2.13"),
        "Debezium": _version_in_pom("debezium", "debezium-connector-postgres"),
        "Java": _output("java", "--version").split()[1],
        "librdkafka": _output("pkg-config", "--modversion", "rdkafka"),
    }
    return {
        "build": _output("git", "-C", ROOT, "describe", "--always") or "unknown",
        "date": date.today().isoformat(),
        "trial": rig.options.trial,
        "machine": f"{os.cpu_count()} cores of {cpu[1] if cpu else platform.machine()}, "
        f"{memory_gb:.0f} GiB, {platform.freedesktop_os_release()['PRETTY_NAME']}; "
        + ", ".join(f"{name} {version}" for name, version in versions.items()),
    }


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _version_in_pom(name, artifact):
    pom = ElementTree.parse(ROOT / "tests/support/java" / name / "pom.xml")
    return pom.findtext(f".//{{*}}dependency[{{*}}artifactId='{artifact}']/{{*}}version")
