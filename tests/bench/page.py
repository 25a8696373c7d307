"""Writes the saved figures into the marked parts of docs/benchmarks.md."""

import re

from bench.backlog import Backlog
from bench.chart import draw_chart
from bench.console import ConsoleReplies
from bench.estate import EstateRest, TenantBacklog
from bench.inbox import InboxBacklog, InboxRest, Wake, Webhooks
from bench.lifetime import Lifetime
from bench.live import CommitRate, Latency, Rest, Start, Sustained
from bench.scenarios import SCENARIOS
from bench.summary import COLUMNS as SUMMARY_COLUMNS
from bench.summary import summary_rows
from bench.units import text
from bench.workers import JobBacklog, OpenTransaction
from support.paths import ROOT

PAGE = ROOT / "docs/benchmarks.md"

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
    Lifetime: {
        "database_us": "database µs",
        "live_us": "until published",
        "removal_us": "vacuum and removal",
        "wal_bytes": "WAL bytes",
        "table_bytes": "table bytes",
        "relay_us": "own µs",
    },
    Sustained: {
        "rate": "events/s",
        "written_rate": "written/s",
        "behind": "events behind",
        **COSTS,
    },
    JobBacklog: {"rate": "jobs/s", "database_us": "database µs", "relay_us": "own µs"},
    OpenTransaction: {
        "before_database_us": "database µs, before",
        "database_us": "at the end",
        "before_p50_ms": "p50 ms, before",
        "p50_ms": "at the end",
        "behind": "jobs behind at the end",
    },
    Latency: DELAYS | COSTS,
    CommitRate: {"rate": "commits/s", "behind": "events behind", **COSTS},
    Start: {"start_ms": "ms"},
    Rest: REST,
    EstateRest: REST | {"start_ms": "start ms"},
    TenantBacklog: {"events": "events", "start_ms": "start ms", **RATE},
    InboxBacklog: {"events": "records", **RATE},
    InboxRest: REST,
    Wake: DELAYS,
    ConsoleReplies: {"p50_ms": "median of five, ms", "most_ms": "slowest, ms"},
    Webhooks: {"most_calls": "most in flight", "mean_calls": "mean in flight", "rate": "calls/s"},
}
WITH_SPREAD = {"rate", "peak_mb", "relay_us", "relay_percent", "start_ms", "mean_calls", *DELAYS}
WITH_SPREAD |= {"database_us"}


def write_page(results, folder):
    """Writes the page and its chart into `folder`. Returns the table that opens it."""
    summary = table(["", *SUMMARY_COLUMNS.values()], summary_rows(results))
    opening = [summary]
    if draw_chart(results, folder / "benchmarks.svg"):
        opening.append("![The table above as bars, with the range of the turns](benchmarks.svg)")
    if not results.saved:
        return summary
    figures = [provenance(results)]
    for name, scenario in SCENARIOS.items():
        if name in results.saved:
            figures += [f"### {scenario.title} (`{name}`)", scenario_table(results, name, scenario)]
    page = fill(fill(PAGE.read_text(), "summary", opening), "figures", figures)
    (folder / PAGE.name).write_text(page)
    return summary


def fill(page, mark, paragraphs):
    marked = re.compile(rf"(?<=<!-- {mark} -->\n).*(?=<!-- end of {mark} -->)", re.DOTALL)
    return marked.sub(lambda _: "\n" + "\n\n".join(paragraphs) + "\n\n", page)


def provenance(results):
    builds = quoted(results.distinct("build"))
    lines = [f"Measured on {', '.join(results.distinct('date'))} at commit {builds}, on:", ""]
    usual, *others = results.scenarios_by_machine()
    lines.append(f"- {usual[0]}")
    lines += [f"- for {quoted(scenarios)}: {machine}" for machine, scenarios in others]
    if trials := [trial for trial in results.distinct("trial") if trial]:
        lines += ["", f"**These are trial figures: `{'`, `'.join(trials)}`.**"]
    return "\n".join(lines)


def quoted(names):
    return ", ".join(f"`{name}`" for name in names)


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
