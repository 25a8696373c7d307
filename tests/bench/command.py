"""Measures walpost beside Debezium, and writes the figures into docs/benchmarks.md."""

import argparse
import math
import re
import sys
import time
import traceback
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from bench.meter import PARTS
from bench.page import write_page
from bench.results import Results, describe
from bench.rig import Rig
from bench.scenarios import SCENARIOS, warm_up
from bench.units import text
from support.paths import ROOT

SHOWN = ("rate", "relay_us", "peak_mb", "p50_ms", "p99_ms", "start_ms", "mean_calls", "database_us")


def positive(kind):
    def positive_number(word):
        if not 0 < kind(word) < math.inf:
            raise ValueError
        return kind(word)

    return positive_number


def setting(word):
    if not (parts := re.fullmatch(r"([^.=]+)\.([^=]+)=(.*)", word)):
        raise ValueError
    return parts.groups()


def parse_options(arguments):
    listing = "\n".join(
        f"  {name:13} {' '.join(contender.name for contender in scenario.contenders)}"
        for name, scenario in SCENARIOS.items()
    )
    parser = argparse.ArgumentParser(
        "tests/bench/run",
        description=__doc__,
        epilog=f"scenarios and their contenders:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    several = {"action": "extend", "nargs": "+", "default": []}
    add("--only", **several, choices=SCENARIOS, metavar="SCENARIO", help="run just these")
    add("--contender", **several, metavar="NAME", help="run just these")
    add("--turns", type=positive(int), default=3, help="how often each contender runs (default 3)")
    add("--scale", type=positive(float), default=1, help="multiplies every size and duration")
    add("--set", **several, type=setting, metavar="SECTION.KEY=VALUE", help="an option of walpost")
    add("--perf", choices=PARTS, help="run `perf record` on that part while it is measured")
    add("--report", action="store_true", help="measure nothing; write the page from the JSON")
    add(
        "--output",
        type=Path,
        metavar="FOLDER",
        help="default docs, or build/bench with --scale, --set or --perf",
    )
    options = parser.parse_args(arguments)
    known = {each.name for name in options.only or SCENARIOS for each in SCENARIOS[name].contenders}
    if unknown := set(options.contender) - known:
        parser.error(f"no contender {min(unknown)}; there are {', '.join(sorted(known))}")
    changes = [f"--scale {options.scale:g}"] if options.scale != 1 else []
    changes += [f"--set {section}.{key}={value}" for section, key, value in options.set]
    changes += [f"--perf {options.perf}"] if options.perf else []
    options.trial = " ".join(changes)
    options.output = options.output or ROOT / ("build/bench" if options.trial else "docs")
    return options


def show(contender, figures):
    own = [text(name, figures[name], with_unit=True) for name in SHOWN if name in figures]
    line = f"  {contender.name:24}" + "".join(f"{each:>10} " for each in own)
    if "seconds" in figures:
        cpu = [f"{part} {figures[f'{part}_percent']:.1f}" for part in (*PARTS, "other", "idle")]
        line += f"| {figures['seconds']:.2f} s, % of a core: {', '.join(cpu)}"
    print(line, flush=True)


def choose(options):
    """{scenario: contenders}, in the order in which they run."""
    lineups = {
        name: [c for c in scenario.contenders if c.name in (options.contender or [c.name])]
        for name, scenario in SCENARIOS.items()
        if name in (options.only or SCENARIOS)
    }
    return {name: chosen for name, chosen in lineups.items() if chosen}


def warm_workers(rig, lineups):
    workers = {each.warm_worker: each for chosen in lineups for each in chosen if each.warm_worker}
    for worker, contender in workers.items():
        print(f"warming up {contender.name}", flush=True)
        for scenario in warm_up(*worker):
            list(scenario.round(rig, scenario.contenders))


def measure(name, run_round, count, save):
    turns = defaultdict(list)
    for number in range(count):
        print(f"{name}, turn {number + 1}", flush=True)
        with closing(run_round()) as measured:
            for contender, figures in measured:
                show(contender, figures)
                turns[contender.name].append(figures)
                save(contender.name, turns[contender.name])


def measure_all(options, results, kafka):
    """Returns the scenarios that failed. One that does leaves the others to go on."""
    failed = []
    began = time.monotonic()
    lineups = choose(options)
    with Rig(options) as rig:
        rig.start(kafka)
        about = describe(rig)
        rounds = {name: SCENARIOS[name].prepare(rig, chosen) for name, chosen in lineups.items()}
        warm_workers(rig, lineups.values())
        for name, run_round in rounds.items():
            print(f"{time.monotonic() - began:.0f} s so far", flush=True)
            try:
                measure(name, run_round, SCENARIOS[name].turns(rig), results.recorder(name, about))
            except Exception:
                traceback.print_exc()
                failed.append(name)
    print(f"{time.monotonic() - began:.0f} s in all")
    return failed


def main(arguments=None, kafka=None):
    """`kafka` is as for Rig.start()."""
    options = parse_options(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    results = Results(options.output / "benchmarks.json")
    failed = [] if options.report else measure_all(options, results, kafka)
    print(write_page(results, options.output))
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")
