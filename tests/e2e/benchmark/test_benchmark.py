"""The benchmark runs, audits and reports. Nothing here depends on how fast anything is."""

import json

import numpy
import pytest

from bench.command import main
from bench.events import KEYS, audit

TINY = ["--scale", "0.002", "--turns", "1"]


def row(page, first_cell):
    line = next(line for line in page.splitlines() if line.startswith(f"| {first_cell} |"))
    return [cell.strip() for cell in line.strip("|").split("|")]


def test_a_trial_is_saved_beside_earlier_figures_and_reported(kafka, tmp_path):
    save(tmp_path, {"start": {"defaults": ("start_ms", [70])}})
    scenarios = ["backlog-100", "latency", "inbox", "webhooks"]
    part = ["--only", *scenarios, "--contender", "pgoutput-limit", "defaults", "inbox"]

    main([*TINY, *part, "--output", str(tmp_path)], kafka)

    saved = json.loads((tmp_path / "benchmarks.json").read_text())
    assert list(saved) == ["start", *scenarios]
    assert list(saved["backlog-100"]) == ["pgoutput-limit", "defaults"]
    page = (tmp_path / "benchmarks.md").read_text()
    assert row(page, "defaults")[:3] == ["defaults", "1", "600"]
    assert "These are trial figures: `--scale 0.002`" in page
    assert "marked table" in (tmp_path / "benchmarks.svg").read_text()


def save(folder, figures):
    about = {"build": "abc", "date": "2000-01-01", "machine": "any", "trial": ""}
    saved = {
        scenario: {
            name: about | {"turns": [{figure: value} for value in values]}
            for name, (figure, values) in contenders.items()
        }
        for scenario, contenders in figures.items()
    }
    (folder / "benchmarks.json").write_text(json.dumps(saved))


def test_the_page_opens_with_medians(tmp_path):
    rates = {"debezium-tuned": [10, 90, 20], "defaults": [60], "pgoutput-emit": [39, 99, 1]}
    save(tmp_path, {"backlog-100": {name: ("rate", turns) for name, turns in rates.items()}})

    main(["--report", "--output", str(tmp_path)])

    page = (tmp_path / "benchmarks.md").read_text()
    assert row(page, "catching up on 100-row transactions")[1:] == ["60/s", "", "39/s", "20/s"]
    assert "20 (10–90)" in row(page, "debezium-tuned")


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda numbers: numbers[1:], "1 of 20000 events are missing"),
        (lambda numbers: numpy.append(numbers, 7), "1 of 20000 events were repeated"),
        (lambda numbers: numpy.append(numbers, 2 * KEYS), "nobody wrote"),
        (lambda numbers: numpy.roll(numbers, 1), "out of order"),
    ],
)
def test_audit_refuses_a_faulty_turn(spoil, complaint):
    numbers = numpy.arange(2 * KEYS)
    audit(numbers, 2 * KEYS)
    with pytest.raises(AssertionError, match=complaint):
        audit(spoil(numbers), 2 * KEYS)
