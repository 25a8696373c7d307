"""The targets, and whether the saved medians meet them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from bench.units import text

BOUNDS = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
    "under": operator.lt,
}
TUNED = "debezium-tuned"
PGOUTPUT = "pgoutput-keep"


@dataclass
class Target:
    """`own` and `peers` are (scenario, contender). With peers, `meets` judges the ratio to them."""

    work: str
    figure: str
    own: tuple
    goal: str
    meets: Callable
    peers: tuple = ()

    def row(self, results):
        """The cells: work, target, walpost, what it is compared with, ratio, verdict."""
        own = results.median(*self.own, self.figure)
        peers = [results.median(*peer, self.figure) for peer in self.peers]
        if None in (own, *peers):
            return [self.work, self.goal, "", "", "", "not measured"]
        # There are several peers only where less is better.
        peer = min(peers, default=None)
        judged = own / peer if peers else own
        compared = [text(self.figure, peer, True), f"{judged:.3g}"] if peers else ["", ""]
        verdict = "met" if self.meets(judged) else "**missed**"
        return [self.work, self.goal, text(self.figure, own, True), *compared, verdict]


def versus(work, figure, scenario, contender, bound, ratio, peers=(TUNED,)):
    def meets(value):
        return BOUNDS[bound](value, Fraction(ratio))

    others = tuple((scenario, peer) for peer in peers)
    return Target(work, figure, (scenario, contender), f"{bound} {ratio} × Debezium", meets, others)


def alone(work, figure, scenario, contender, bound, limit):
    goal = f"{bound} {text(figure, limit, True)}"
    return Target(work, figure, (scenario, contender), goal, lambda v: BOUNDS[bound](v, limit))


def unchanged(work, scenario, base, contender):
    def meets(ratio):
        return 0.8 <= ratio <= 1.2

    own, goal = (scenario, contender), "0.8 to 1.2 × its own"
    return [
        Target(f"{work}: {name}", figure, own, goal, meets, ((base, contender),))
        for name, figure in (("rate", "rate"), ("memory", "peak_mb"))
    ]


def backlogs(contender, work, bound, ratio_100, ratio_1):
    return [
        versus(f"{rows}-row backlog, {work}", "rate", f"backlog-{rows}", contender, bound, ratio)
        for rows, ratio in ((100, ratio_100), (1, ratio_1))
    ]


def share(work, scenario, contender, least, base, base_name):
    """A rate as a share of that of `base`, another walpost in the same scenario."""
    own, goal = (scenario, contender), f"at least {least} × {base_name}"
    return Target(work, "rate", own, goal, lambda ratio: ratio >= least, ((scenario, base),))


def tenants(contender, work):
    many = f"{contender}-1000"
    return [
        share(f"1,000 tenants, {work}", "tenants", many, 0.8, f"{contender}-1", "one table"),
        alone(f"1,000 tenants, {work}: start", "start_ms", "tenants", many, "at most", 5000),
    ]


def footprint(rows):
    where = (f"backlog-{rows}", PGOUTPUT, "at most")
    either = (TUNED, "debezium-shipped")
    return [
        versus(f"CPU for an event, {rows}-row backlog", "relay_us", *where, "1/5"),
        versus(f"Peak memory, {rows}-row backlog", "peak_mb", *where, "1/10", either),
    ]


TARGETS = [
    *backlogs(PGOUTPUT, "pgoutput, keep", "at least", "3", "2.5"),
    *backlogs("wal2json-keep", "wal2json, keep", "at least", "2", "1.5"),
    *backlogs("defaults", "all defaults, until marked", "above", "1", "1"),
    *footprint(100),
    *footprint(1),
    versus("INSERT to consumer, p50", "p50_ms", "latency", "defaults", "at most", "2/3"),
    versus("INSERT to consumer, p99", "p99_ms", "latency", "defaults", "at most", "1"),
    versus("Start to first event", "start_ms", "start", "defaults", "at most", "1/10"),
    alone("Relay at rest: CPU", "relay_percent", "rest", "defaults", "under", 0.5),
    alone("Relay at rest: memory", "peak_mb", "rest", "defaults", "under", 20),
    alone("100 pipelines at rest: CPU", "relay_percent", "pipelines", "walpost-100", "at most", 5),
    alone("100 pipelines at rest: memory", "peak_mb", "pipelines", "walpost-100", "at most", 150),
    *tenants(PGOUTPUT, "pgoutput, keep"),
    *tenants("defaults", "all defaults"),
    share("Avro, pgoutput, keep", "avro", "pgoutput-avro", 0.7, PGOUTPUT, "plain"),
    *(
        share(f"Exactly once, {work}", "exactly-once", f"{base}-once", 0.8, base, "at least once")
        for work, base in (("pgoutput, keep", PGOUTPUT), ("all defaults", "defaults"))
    ),
    alone("Exactly once: delay, p50", "p50_ms", "latency-once", "defaults-once", "under", 25),
    *unchanged("10 × the backlog, pgoutput, keep", "backlog-x10", "backlog-100", PGOUTPUT),
    *unchanged("10 × the backlog, all defaults", "marking-x10", "marking", "defaults"),
    *unchanged("10 × the transaction, pgoutput, keep", "backlog-1000", "backlog-100", PGOUTPUT),
    *unchanged("10 × the transaction, all defaults", "backlog-1000", "backlog-100", "defaults"),
    alone("Inbox: stored and handled", "rate", "inbox", "inbox", "at least", 30_000),
    *unchanged("Inbox, 10 × the records", "inbox-x10", "inbox", "inbox"),
    alone("Inbox: wake, p50", "p50_ms", "inbox-wake", "inbox", "at most", 10),
    alone("Inbox: most webhooks in flight", "most_calls", "webhooks", "inbox", "at least", 200),
    # A connection is empty between an answer and the next call, so the mean stays under the limit.
    alone("Inbox: mean webhooks in flight", "mean_calls", "webhooks", "inbox", "at least", 180),
    alone("Inbox at rest: CPU", "relay_percent", "inbox-rest", "inbox", "under", 0.5),
    alone("Inbox at rest: memory", "peak_mb", "inbox-rest", "inbox", "under", 20),
]
