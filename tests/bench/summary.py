"""The table that opens the page: the three ways to write an event, beside Debezium."""

from bench.results import Results
from bench.units import text

COLUMNS = {
    "defaults": "marked table",
    "pgoutput-append": "append",
    "pgoutput-emit": "`emit`",
    "debezium-tuned": "Debezium, tuned",
}
ROWS = [
    ("lifetime", "database_us", "database CPU for an event's whole life"),
    ("lifetime", "wal_bytes", "WAL for an event"),
    ("lifetime", "table_bytes", "table and indexes for an event"),
    ("sustained", "rate", "sustained, with the writers on the same cores"),
    ("backlog-100", "rate", "catching up on 100-row transactions"),
    ("backlog-1", "rate", "catching up on 1-row transactions"),
    ("commit-rate", "rate", "the application's commits"),
]


def summary_rows(results: Results) -> list[list[str]]:
    def cell(scenario: str, contender: str, figure: str) -> str:
        median = results.median(scenario, contender, figure)
        return "" if median is None else text(figure, median, with_unit=True)

    return [
        [work, *(cell(scenario, contender, figure) for contender in COLUMNS)]
        for scenario, figure, work in ROWS
    ]
