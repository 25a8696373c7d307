"""Writes the saved figures into the marked part of docs/benchmarks.md."""

import re

from bench.backlog import Backlog
from bench.chart import draw_chart
from bench.estate import EstateRest, TenantBacklog
from bench.inbox import InboxBacklog, InboxRest, Wake, Webhooks
from bench.live import CommitRate, Latency, Rest, Start
from bench.scenarios import SCENARIOS
from bench.targets import TARGETS
from bench.units import text
from support.paths import ROOT

PAGE = ROOT / "docs/benchmarks.md"
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)

MEMORY = {"peak_mb": "peak MB"}
DELAYS = {"p50_ms": "p50 ms", "p99_ms": "p99 ms"}
COSTS = {
    "relay_us": "own µs",
    "walsender_us": "walsender µs",
    "backends_us": "backends µs",
    "broker_us": "broker µs",
    "other_percent": "other %",
    "idle_percent": "idle %",
}
RATE = {"rate": "events/s", **MEMORY, **COSTS}
REST = {"relay_percent": "own %", **MEMORY}
REST |= {"walsender_percent": "walsender %", "backends_percent": "backends %"}
COLUMNS = {
    Backlog: {"events": "events", **RATE},
    Latency: DELAYS | COSTS,
    CommitRate: {"rate": "commits/s", "behind": "events behind", **COSTS},
    Start: {"start_ms": "ms"},
    Rest: REST,
    EstateRest: REST | {"start_ms": "start ms"},
    TenantBacklog: {"events": "events", "start_ms": "start ms", **RATE},
    InboxBacklog: {"events": "records", **RATE},
    InboxRest: REST,
    Wake: DELAYS,
    Webhooks: {"most_calls": "most in flight", "mean_calls": "mean in flight", "rate": "calls/s"},
}
WITH_SPREAD = {"rate", "peak_mb", "relay_us", "relay_percent", "start_ms", "mean_calls", *DELAYS}


def write_page(results, folder):
    """Writes the page and its chart into `folder`. Returns the table of targets."""
    headings = ["work", "target", "walpost", "compared with", "ratio", "verdict"]
    targets = table(headings, [target.row(results) for target in TARGETS])
    parts = [provenance(results)]
    if draw_chart(results, folder / "benchmarks.svg"):
        parts.append("![walpost beside Debezium, as in the tables below](benchmarks.svg)")
    parts += ["## Targets", targets, "## All figures"]
    for name, scenario in SCENARIOS.items():
        if name in results.saved:
            parts += [f"### {scenario.title} (`{name}`)", scenario_table(results, name, scenario)]
    if results.saved:
        figures = "\n" + "\n\n".join(parts) + "\n\n"
        (folder / PAGE.name).write_text(FIGURES.sub(lambda _: figures, PAGE.read_text()))
    return targets


def provenance(results):
    builds = ", ".join(f"`{build}`" for build in results.distinct("build"))
    lines = [f"Measured on {', '.join(results.distinct('date'))} at commit {builds}, on:", ""]
    lines += [f"- {machine}" for machine in results.distinct("machine")]
    if trials := [trial for trial in results.distinct("trial") if trial]:
        lines += ["", f"**These are trial figures: `{'`, `'.join(trials)}`.**"]
    return "\n".join(lines)


def scenario_table(results, name, scenario):
    columns = next(each for kind, each in COLUMNS.items() if isinstance(scenario, kind))
    rows = [
        [each.name, str(len(turns)), *(cell(results, name, each.name, f) for f in columns)]
        for each in scenario.contenders
        if (turns := results.turns(name, each.name))
    ]
    return table(["contender", "turns", *columns.values()], rows)


def cell(results, scenario, contender, figure):
    values = results.values(scenario, contender, figure)
    if not values:
        return ""
    median = text(figure, results.median(scenario, contender, figure))
    if figure in WITH_SPREAD and len(values) > 1:
        return f"{median} ({text(figure, min(values))}–{text(figure, max(values))})"
    return median


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
