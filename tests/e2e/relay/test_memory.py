"""Memory is a fixed budget, whatever there is to publish."""

import pytest

from support.events import OUTBOX_TABLE, insert_numbered
from support.walpost import RELEASE_BINARY


@pytest.mark.parametrize("route", ["wal2json", "pgoutput", "backfill"])
def test_backlog_of_twice_the_budget_is_relayed_in_64_mb(route, make_walpost, db, kafka, topic):
    total = 130_000
    plugin = "auto" if route == "backfill" else route
    walpost = make_walpost(db, kafka, binary=RELEASE_BINARY, relay={"plugin": plugin})
    db.sql(OUTBOX_TABLE)
    if route != "backfill":
        walpost.run("init")
    insert_numbered(db, topic, total, width=1000)
    walpost.run("init")

    relay = walpost.start("relay")
    kafka.wait_for_count(topic, total)

    assert relay.peak_rss_bytes() < 64_000_000
    relay.stop()
