"""The headline figures as bars, with whiskers from the lowest turn to the highest."""

import matplotlib
from matplotlib.figure import Figure

from bench.summary import COLUMNS
from bench.units import text

WALPOST, DEBEZIUM = "#1f6fb2", "#d9822b"
CONTENDERS = {
    name: (label.replace("`", ""), DEBEZIUM if "debezium" in name else WALPOST)
    for name, label in COLUMNS.items()
}
PANELS = [
    ("lifetime", "database_us", "Database CPU for an event's life, µs ↓"),
    ("lifetime", "wal_bytes", "WAL for an event, bytes ↓"),
    ("sustained", "rate", "Sustained events a second ↑"),
    ("commit-rate", "rate", "The application's commits a second ↑"),
    ("backlog-100", "rate", "Catching up, 100-row transactions, events a second ↑"),
    ("backlog-1", "rate", "Catching up, 1-row transactions, events a second ↑"),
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
    return [name for name in CONTENDERS if results.values(scenario, name, figure)]


def draw_panel(axes, results, scenario, figure, title):
    names = bars(results, scenario, figure)
    for row, name in enumerate(names):
        values = results.values(scenario, name, figure)
        median = results.median(scenario, name, figure)
        ends = [min(values), max(values)]
        axes.barh(row, median, height=0.7, color=CONTENDERS[name][1])
        axes.plot(ends, [row, row], color="#222", linewidth=1)
        beside = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(text(figure, median), (ends[1], row), **beside)
    axes.set_yticks(range(len(names)), [CONTENDERS[name][0] for name in names])
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_xticks([])
    axes.margins(x=0.22)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
