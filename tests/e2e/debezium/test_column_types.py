"""Every column type gives the same record, however its row reaches the relay.

test_differential.py shows that the record from pgoutput is Debezium's.
"""

from random import Random

import pytest

from support.debezium_rows import DEFAULTED, TYPED, TYPES, column_values, insert_rows

COLUMNS = TYPED | DEFAULTED | {"payload": "jsonb"}
ROWS = 70
# Settings that change how values are printed, which walpost must overrule.
ODD_DEFAULTS = {
    "DateStyle": "'German, DMY'",
    "TimeZone": "'Asia/Kathmandu'",
    "bytea_output": "escape",
    "extra_float_digits": -5,
}


@pytest.mark.parametrize("decimals", ["precise", "string"])
def test_plugins_backfill_and_retry_agree(db, kafka, topic, make_walpost, decimals):
    definitions = ", ".join(f"{name} {type}" for name, type in COLUMNS.items())
    db.sql(f"{TYPES}; CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, {definitions})")
    for name, value in ODD_DEFAULTS.items():
        db.sql(f"ALTER DATABASE {db.name} SET {name} = {value}")

    def make(name, **relay):
        debezium = {
            "route_replacement": "$1",
            "topic_prefix": "shop",
            "extended_headers": False,
            "decimals": decimals,
            "placements": ",".join(f"{column}:header" for column in COLUMNS),
        }
        relay |= {"format": "debezium", "source": name, "slot": f"{db.name}_{name}"}
        walpost = make_walpost(db, kafka, relay=relay, debezium=debezium, replay={"window": "0s"})
        walpost.run("init")
        return walpost

    def publish(walpost, *command):
        before = kafka.count(topic)
        walpost.run(*command or ("relay", "--until", "now"))
        records = kafka.read(topic)[before:]
        return {(r.id, *part) for r in records for part in (*r.header_list, ("value", r.value))}

    pgoutput, wal2json = make("p"), make("w", plugin="wal2json")
    assert "using pgoutput: wal2json would turn NaN" in pgoutput.processes[0].stdout
    parking = make("d")
    random = Random(decimals)
    columns = {name: column_values(random, type, ROWS) for name, type in COLUMNS.items()}
    columns |= {"id": range(ROWS), "aggregatetype": [topic] * ROWS}
    insert_rows(db, "outbox", [{name: columns[name][n] for name in columns} for n in range(ROWS)])

    streamed = publish(pgoutput)
    assert len({id for id, *_ in streamed}) == ROWS
    assert publish(make("b", backfill="all")) ^ streamed == set()
    assert publish(parking, "relay", "--until", "now", "--set", "outbox.allow_topics=x") == set()
    assert publish(parking, "dead", "retry", "--all") ^ streamed == set()

    not_finite = {
        (str(id), name)
        for name, values in columns.items()
        for id, value in enumerate(values)
        if value in ("NaN", "Infinity", "-Infinity")
    }
    assert {(id, name) for id, name, _ in publish(wal2json) ^ streamed} <= not_finite
