"""A newcomer's path: clone, run the README's commands, and see an event in their own Kafka."""

import os
import re

import pytest

from support.events import pending_count
from support.paths import ROOT
from support.shell import code_blocks, output_of


@pytest.mark.timeout(1200)
def test_readme_leads_from_a_clone_to_a_first_event(tmp_path, db, kafka, topic):
    clone = tmp_path / "a clone"
    output_of("git", "clone", ROOT.as_uri(), clone)
    two_commands, first_event = code_blocks("README.md")[:2]
    demo, tests = [line.split()[0] for line in two_commands.splitlines()]
    assert os.access(clone / tests, os.X_OK)

    shown = output_of(demo, cwd=clone)

    assert re.findall(r"^key=(\d)", shown, re.M) == ["1", "2", "4"]
    assert re.search(r"wal2json \| [0-9A-F]+/[0-9A-F]+", shown)
    assert re.findall(r"^(\d+) records in the topic", shown, re.M) == ["3", "4", "7"]
    assert shown.count("(3 rows)") == 3
    assert output_of("git", "status", "--porcelain", cwd=clone) == ""

    for example, own in [
        ("postgresql://postgres@localhost/shop", db.url),
        ("localhost:9092", kafka.address),
        ("orders", topic),
    ]:
        assert example in first_event
        first_event = first_event.replace(example, own)
    afterwards = "walpost status >&2; walpost doctor >&2; walpost drop >&2"

    shown = output_of("bash", "-ec", first_event + afterwards, cwd=clone)

    assert shown.endswith('{"id": 7}\n')
    assert [record.key for record in kafka.read(topic)] == [b"7"]
    assert pending_count(db) == 0
    assert db.slots() == []
