"""outbox.where: rows that are not events."""

import random

import pytest

from support.doctor import Doctor
from support.letters import parked_ids
from support.wait import wait_until

TABLE = """CREATE TABLE outbox (id int PRIMARY KEY, listener text, status text, payload text,
                                created_at timestamptz DEFAULT now() - interval '300 days')"""
STATUSES = {
    "status_column": "status",
    "status_pending": "PENDING, RETRY",
    "status_sent": "SENT",
    "where": "listener = 'kafka' AND status IN ('PENDING', 'RETRY')",
}


def test_other_rows_are_not_published_marked_cleaned_or_missed(relay_rows, route, walpost, db):
    records = relay_rows(
        TABLE,
        """INSERT INTO outbox VALUES (1, 'kafka', 'PENDING'), (2, 'mail', 'PENDING'),
           (3, 'kafka', 'RETRY'), (4, 'kafka', 'DRAFT'), (5, NULL, 'PENDING'),
           (6, 'mail', 'SENT')""",
        **STATUSES,
    )

    assert [record.id for record in records] == ["1", "3"]
    assert db.column("SELECT id FROM outbox WHERE status = 'SENT' ORDER BY 1") == [1, 3, 6]
    assert parked_ids(db) == []
    walpost.run("verify")
    walpost.run("cleanup")
    assert db.column("SELECT id FROM outbox ORDER BY 1") == [2, 4, 5, 6]


def test_a_term_on_the_status_does_not_hide_rows_whose_status_is_in_no_list(walpost, db, topic):
    walpost.configure(outbox={"topic": topic, **STATUSES}, relay={"source": "shop"})
    db.sql(f"{TABLE}; INSERT INTO outbox VALUES (1, 'kafka', 'STUCK'), (2, 'mail', 'OTHER')")

    log = walpost.run("init").log
    assert "STUCK (1)" in log
    assert "OTHER" not in log
    Doctor(walpost, db).sees("warn", "outbox", "STUCK (1)")


def test_sent_rows_that_move_to_a_new_partition_are_not_published_again(
    relay_rows, walpost, db, kafka, topic
):
    relay_rows(
        """CREATE TABLE outbox (id int, month int, payload text, is_published bool DEFAULT false,
                                PRIMARY KEY (id, month)) PARTITION BY LIST (month);
           CREATE TABLE january PARTITION OF outbox FOR VALUES IN (1);
           CREATE TABLE archive PARTITION OF outbox FOR VALUES IN (0)""",
        "INSERT INTO outbox VALUES (1, 1, 'a')",
        where="NOT is_published",
    )
    db.sql("UPDATE outbox SET month = 0; INSERT INTO outbox VALUES (2, 1, 'b')")
    walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == ["1", "2"]


@pytest.mark.parametrize("marks", [True, False])
def test_doctor_finds_a_row_that_came_to_match_by_an_update(
    relay_rows, walpost, db, kafka, topic, marks
):
    options = STATUSES if marks else {"where": "listener = 'kafka'"}
    relay_rows(TABLE, "INSERT INTO outbox VALUES (1, 'mail', 'PENDING')", **options)
    db.sql("UPDATE outbox SET listener = 'kafka'")
    relay = walpost.start("relay")

    def finding():
        # The slot's horizon, by which a row counts as passed, moves with checkpoints.
        db.sql("SELECT pg_current_xact_id()")
        db.sql("CHECKPOINT")
        found = Doctor(walpost, db).findings()
        return [each for each in found if "outbox.where" in each.text + each.fix]

    assert "UPDATE" in "".join(wait_until(finding, interval=0.5)[0])
    relay.stop()
    assert kafka.count(topic) == 0


def test_mistakes_are_refused_with_their_cause(walpost, db):
    db.sql(TABLE + "; ALTER TABLE outbox ADD data jsonb")
    mistakes = {
        "listner = 'a'": 'did you mean "listener"',
        "listener = kafka": "single quotes",
        "listener = 'a": "closing '",
        "listener = NULL": "IS NULL",
        "listener = 1": "cannot be compared with a number",
        "id = 'x'": 'column "id"',
        "lower(listener) = 'a'": "no functions",
        "listener = 'a'::text": "expected AND or OR",
        "created_at < 'now'": "fixed time",
        "data = '{}'": "only IS NULL",
        "id LIKE '1%'": "only on text",
        "(" * 60 + "id = 1" + ")" * 60: "deeper than 50",
        " OR ".join(["id = 1"] * 2000): "longer than",
    }
    for where, cause in mistakes.items():
        walpost.configure(outbox={"topic": "t", "where": where}, relay={"source": "shop"})
        assert cause in walpost.run("init", expect=2).log, where
    assert db.slots() == []


TEXTS = ["", "a", "a ", "A", "ab", "a%b", "a_b", "a\\b", "é", "éa", "it's", "z"]
PATTERNS = ["%", "a%", "%a", "_", "__", "_a", "a\\%b", "a\\_b", "a\\\\b", "%a%b%", "a", "a _"]
NUMBERS = ["0", "1", "-1", "10", "9", "-10", "1.5", "1.50", "0.1", "-0.1", "1e1", "100"]
TIMES = ["2026-03-04", "2026-03-04 09:00:00.5", "0044-03-15 BC", "1969-12-31", "infinity"]
UUIDS = [f"{digit * 8}-0000-0000-0000-00000000000a" for digit in "09af"]
# The type of each column, and its values. The constants are drawn from the same.
COLUMNS = {
    "t": ("text", TEXTS),
    "v": ("varchar(9)", TEXTS),
    "c": ("char(4)", TEXTS),
    "i": ("int", NUMBERS[:6]),
    "n": ("numeric", [*NUMBERS, "12345678901234567890.000000000000000001"]),
    "r": ("real", NUMBERS),
    "f": ("float8", NUMBERS),
    "b": ("bool", ["true", "false"]),
    "u": ("uuid", UUIDS),
    "e": ("mood", ["sad", "ok", "a,b"]),
    "d": ("date", [*TIMES, "-infinity"]),
    "s": ("timestamp", TIMES),
    "z": ("timestamptz", [*TIMES, "2026-03-04 11:00:00.5+02"]),
}


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def random_term(rng, name):
    def constant():
        if name in "inrf" and rng.random() < 0.7:
            return rng.choice(NUMBERS)
        value = rng.choice(COLUMNS[name][1])
        return quoted(value.upper() if name == "u" and rng.random() < 0.5 else value)

    maybe_not = rng.choice(["", "NOT "])
    sign = rng.choice(["=", "<>"] if name == "e" else ["=", "<>", "!=", "<", "<=", ">", ">="])
    forms = [
        f"{name} {sign} {constant()}",
        f"{constant()} {sign} {name}",
        f"{name} {maybe_not}IN ({', '.join(constant() for _ in range(rng.randint(1, 3)))})",
        f"{name} is {maybe_not}null",
    ]
    if name in "tvc":
        forms += [f"{name} {maybe_not}LIKE {quoted(rng.choice(PATTERNS))}"] * 3
    if name == "b":
        forms += ["b", f"b IS {maybe_not}{rng.choice(['TRUE', 'FALSE'])}", "b = false"]
    if name != "e":
        forms.append(f"{name} {maybe_not}BETWEEN {constant()} AND {constant()}")
    return rng.choice(forms)


def random_condition(rng, depth=2):
    choice = rng.random()
    if depth == 0 or choice < 0.45:
        return random_term(rng, rng.choice(list(COLUMNS)))
    if choice < 0.65:
        return f"NOT {random_condition(rng, depth - 1)}"
    left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
    return rng.choice(["({} {} {})", "{} {} {}"]).format(left, rng.choice(["AND", "or"]), right)


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_filter_means_the_same_on_the_stream_as_in_sql(relay_rows, route, db, seed):
    """Each of many random conditions gets a copy of the same random rows."""
    rng = random.Random(seed)
    conditions = [random_condition(rng) for _ in range(170)]
    where = " OR ".join(f"k={k} AND ({each})" for k, each in enumerate(conditions))
    # wal2json sends these as NULL.
    extremes = [] if route == "wal2json" else ["NaN"]

    def random_value(name, kind, values):
        value = rng.choice([*values, None, *(extremes if name in "nrf" else [])])
        return f"{'NULL' if value is None else quoted(value)}::{kind}"

    rows = [[random_value(name, *column) for name, column in COLUMNS.items()] for _ in range(24)]
    # walpost orders texts by their bytes.
    types = {
        name: f'{kind} COLLATE "C"' if name in "tvc" else kind
        for name, (kind, _) in COLUMNS.items()
    }
    records = relay_rows(
        f"""CREATE TYPE mood AS ENUM ('sad', 'ok', 'a,b');
            CREATE TABLE outbox (k int, {", ".join(f"{n} {kind}" for n, kind in types.items())},
                                 id serial PRIMARY KEY, payload text)""",
        f"""INSERT INTO outbox SELECT * FROM generate_series(0, {len(conditions) - 1}),
            (VALUES {", ".join(f"({', '.join(row)})" for row in rows)}) AS sample""",
        where=where,
    )

    expected = set(db.column(f"SELECT id FROM outbox WHERE {where}"))
    assert 1000 < len(expected) < 3000
    wrong = expected ^ {int(record.id) for record in records}
    cases = db.sql("SELECT k, outbox::text FROM outbox WHERE id = ANY (%s::int[])", [list(wrong)])
    assert [(conditions[k], row) for k, row in cases] == []
