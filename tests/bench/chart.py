"""The headline figures as bars, with whiskers from the lowest turn to the highest."""

import matplotlib
from matplotlib.figure import Figure

from bench.units import text

WALPOST, DEBEZIUM, OTHER = "#1f6fb2", "#d9822b", "#9aa0a6"
CONTENDERS = {
    "pgoutput-limit": ("decoding alone", OTHER),
    "pgoutput-keep": ("walpost, pgoutput, keep", WALPOST),
    "wal2json-keep": ("walpost, wal2json, keep", WALPOST),
    "defaults": ("walpost, defaults (marks)", WALPOST),
    "debezium-tuned": ("Debezium, tuned", DEBEZIUM),
    "debezium-shipped": ("Debezium, as shipped", DEBEZIUM),
    "poller": ("poller", OTHER),
}
PANELS = [
    ("backlog-100", "rate", "Events a second, 100-row transactions ↑"),
    ("backlog-1", "rate", "Events a second, 1-row transactions ↑"),
    ("backlog-100", "relay_us", "Own CPU for an event, µs ↓"),
    ("backlog-100", "peak_mb", "Peak memory on a backlog, MB ↓"),
    ("latency", "p50_ms", "INSERT to consumer, p50, ms ↓"),
    ("latency", "p99_ms", "INSERT to consumer, p99, ms ↓"),
]
# Text stays text, and the same figures give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "walpost", "font.size": 9}


def draw_chart(results, path):
    """False if nothing that it shows has been measured."""
    panels = [panel for panel in PANELS if bars(results, *panel[:2])]
    if not panels:
        return False
    pairs = [panels[first : first + 2] for first in range(0, len(panels), 2)]
    heights = [max(len(bars(results, *panel[:2])) for panel in pair) for pair in pairs]
    with matplotlib.rc_context(STYLE):
        picture = Figure((10, 0.3 + 0.55 * len(pairs) + 0.27 * sum(heights)), layout="constrained")
        picture.get_layout_engine().set(w_pad=0.15, h_pad=0.1)
        grid = picture.add_gridspec(len(pairs), 2, height_ratios=heights)
        for number, panel in enumerate(panels):
            draw_panel(picture.add_subplot(grid[divmod(number, 2)]), results, *panel)
        legend = "Bars are medians, whiskers the range of turns. The arrow points to better."
        picture.supxlabel(legend, fontsize=8, color="#555")
        picture.savefig(path, metadata={"Date": None, "Creator": None})
    return True


def bars(results, scenario, figure):
    return [
        name
        for name in CONTENDERS
        if results.values(scenario, name, figure) and (figure == "rate" or "limit" not in name)
    ]


def draw_panel(axes, results, scenario, figure, title):
    names = bars(results, scenario, figure)
    # One long bar would flatten the others.
    highest = sorted(max(results.values(scenario, name, figure)) for name in names)
    limit = 4 * highest[-2:][0]
    for row, name in enumerate(names):
        values = results.values(scenario, name, figure)
        median = results.median(scenario, name, figure)
        ends = [min(min(values), limit), min(max(values), limit)]
        axes.barh(row, min(median, limit), height=0.7, color=CONTENDERS[name][1])
        axes.plot(ends, [row, row], color="#222", linewidth=1)
        if median > limit:
            axes.plot([0.9 * limit, 0.92 * limit], [row + 0.45, row - 0.45], "w", linewidth=4)
        beside = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(text(figure, median), (ends[1], row), **beside)
    axes.set_yticks(range(len(names)), [CONTENDERS[name][0] for name in names])
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_xticks([])
    axes.margins(x=0.22)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
