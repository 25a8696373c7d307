"""A table with every column type that the debezium format maps, and awkward rows for it."""

import json
import uuid

from psycopg.sql import SQL, Identifier, Placeholder

TYPES = """
    CREATE TYPE mood AS ENUM ('ok', 'sad');
    CREATE DOMAIN label AS varchar(40);
    CREATE EXTENSION citext
"""
PIECES = [*"aZ7 \"'\\/{}[],:=$\t\r\n\b\x01\x1f\x7féж\u2028\ufeff", "😀", "null", "\\u0041"]
TEXTS = ["", " ", " \t\n", "null", "12", "true", 'say "hi"\\', "😀é\x7f/", "x" * 3000]
OBJECTS = [
    "{}",
    '{"id": 7, "total": 1.10, "tiny": 0.00001, "big": 1e3, "huge": 12345678901, "ok": true}',
    '{"nothing": null, "empty": [], "inner": {"nothing": null}, "text": "a\\"\\/\\u00e9\\n😀"}',
    '{"a": 1, "b": 2, "a": "again"}',
    '{"zero": -0, "float_zero": -0.0, "e": 1E+7, "edge": 2147483648, "low": -2147483648}',
    '{"long": 9223372036854775807, "small": 0.001, "round": 9999999.0}',
    '{"too_long": 9223372036854775808}',
    '{"mixed": [1, 2.5]}',
    '{"mixed": [1, "a"]}',
    '{"holes": [null, 1], "grid": [[1], [2, 3], []], "deep": [[{"x": {"y": 1}}]]}',
    '{"only": [null]}',
    '{"grid": [[], [1]]}',
    '{"lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}, null]}',
    '{"lines": [{"n": null}, {"n": 1}]}',
    '{"lines": [{"n": 1}, {}, null]}',
    '{"lines": [{"n": 1}, {"n": "one"}]}',
    '{"": 1}',
    json.dumps({f"member {n}": n for n in range(40)}),
    "[1, 2]",
    '[{"a": 1}]',
    '"text"',
    "12.50",
    "null",
]
# jsonb refuses these.
LOOSE_JSON = [' {"space": 1}', '{"half": "\\ud83d.\\u0000", "over": 1e999}']
NOT_JSON = ['{"open": 1', '{"first": 1} and more', "{'single': 1}"]


def text(random):
    return "".join(random.choices(PIECES, k=random.randrange(12)))


def json_value(random, depth=0):
    if depth == 0 or (depth < 3 and random.random() < 0.2):
        members = range(random.randrange(5))
        return {f"{text(random)}{n}": json_value(random, depth + 1) for n in members}
    if depth < 3 and random.random() < 0.2:
        return [json_value(random, depth + 1)] * random.randrange(3)
    # Before Java 19, a double with many digits or a huge exponent may not print at its shortest.
    fraction = float(f"{random.randrange(-(10**9), 10**9)}e{random.randrange(-20, 6)}")
    whole = random.randrange(-(2**40), 2**40) >> random.randrange(40)
    return random.choice([None, True, False, fraction, whole, text(random)])


def json_text(random):
    return json.dumps(json_value(random), ensure_ascii=random.random() < 0.5)


def decimal(digits, scale):
    def make(random):
        bound = 10 ** random.randint(1, digits)
        return f"{random.randrange(1 - bound, bound)}e-{scale}"

    return make


def clock(random):
    seconds = random.randrange(86400)
    return f"{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}.{random.randrange(10**6)}"


def day(random):
    return f"{random.randint(1971, 2100)}-{random.randint(1, 12)}-{random.randint(1, 28)}"


def moment(random):
    return f"{day(random)} {clock(random)}"


def random_uuid(random):
    return str(uuid.UUID(int=random.getrandbits(128)))


DAYS = ["1970-01-01", "1969-12-31", "2024-02-29", "0044-03-15 BC", "12026-01-01"]
MOMENTS = [*DAYS, "1969-12-31 23:59:59.999999", "2026-03-04 03:06:07.12", "infinity", "-infinity"]
CLOCKS = ["00:00", "24:00", "23:59:59.999", "03:06:07.12"]
FLOATS = ["0", "-0", "1e7", "0.001", "0.0001", "123.456", "NaN", "Infinity", "-Infinity"]

# For each type: awkward values, and a function that draws others.
VALUES = {
    "text": (TEXTS + OBJECTS + LOOSE_JSON + NOT_JSON, lambda r: r.choice([text, json_text])(r)),
    "varchar(255)": (TEXTS[:-1], text),
    "char(3)": (["", "é"], lambda r: r.choice("ab")),
    "label": ([""], lambda r: r.choice("ab")),
    "citext": (["MiXed"], text),
    "mood": ([], lambda r: r.choice(["ok", "sad"])),
    "inet": (["::1", "10.0.0.0/8"], lambda r: f"192.0.2.{r.randrange(256)}"),
    "xml": ([], lambda r: f"<n>{r.randrange(9)}</n>"),
    "json": (OBJECTS + LOOSE_JSON, json_text),
    "jsonb": (OBJECTS, json_text),
    "uuid": ([], random_uuid),
    "smallint": ([0, -32768], lambda r: r.randrange(32768)),
    "integer": ([0, -(2**31)], lambda r: r.randrange(2**31)),
    "bigint": ([0, -(2**63), 2**63 - 1], lambda r: r.randrange(2**63)),
    "boolean": ([], lambda r: r.choice("tf")),
    "real": (FLOATS, decimal(5, 2)),
    "double precision": (FLOATS, decimal(12, 5)),
    "numeric(10,2)": (["0", "12.5", "1.27", "1.28", "-1.28", "-1.29", "NaN"], decimal(10, 2)),
    "numeric(50,10)": (["0", "1e-6", "1e-7", "-12e-10", "1e-10"], decimal(50, 10)),
    "numeric": (["0", "0.00", "100", "-1.230", "NaN", "Infinity", "-Infinity"], decimal(15, 4)),
    "bytea": ([b"", b"\0", b" ", b"\xfb\xff\xfe", b"{}"], lambda r: r.randbytes(r.randrange(40))),
    "date": ([*DAYS, "infinity", "-infinity"], day),
    "time": (CLOCKS, clock),
    "time(3)": (CLOCKS, clock),
    "timetz": (["00:00+01", "23:00:00.5-05:30"], lambda r: f"{clock(r)}+02"),
    "timestamp": (MOMENTS, moment),
    "timestamp(3)": (MOMENTS, moment),
    "timestamptz": (MOMENTS, lambda r: f"{moment(r)}+05:30"),
    "timestamptz(3)": (MOMENTS, moment),
    "timestamptz(0)": (MOMENTS, moment),
}
# A column for each type, named after it.
TYPED = {"c_" + "".join(filter(str.isalnum, type)): type for type in VALUES}
# Debezium sends a column's default in place of NULL.
DEFAULTED = {
    "d_text": "text DEFAULT 'it''s'",
    "d_call": "text DEFAULT md5('a')",
    "d_uuid": "uuid DEFAULT gen_random_uuid()",
    "d_json": "jsonb DEFAULT '{}'",
    "d_int": "bigint DEFAULT -7",
    "d_sum": "integer DEFAULT 1 + 2",
    "d_bool": "boolean DEFAULT true",
    "d_money": "numeric(10,2) DEFAULT 5",
    "d_mood": "mood DEFAULT 'sad'",
    "d_label": "label DEFAULT 'a'",
    "d_day": "date DEFAULT current_date",
    "d_time": "timestamp(3) DEFAULT '2020-01-01'",
    "d_now": "timestamptz DEFAULT now()",
}


def column_values(random, definition, count):
    """`count` values for a column: the awkward ones, NULL where it is allowed, and random ones."""
    type = definition.partition(" DEFAULT")[0].removesuffix(" NOT NULL")
    awkward, draw = VALUES[type]
    values = [*awkward, *([] if "NOT NULL" in definition else [None] * 3)]
    assert len(values) < count
    values += [draw(random) for _ in range(count - len(values))]
    random.shuffle(values)
    return values


def insert_rows(db, table, rows):
    """Commits dictionaries with equal keys. PostgreSQL casts text to each column's type."""
    names = SQL(", ").join(map(Identifier, rows[0]))
    places = SQL(", ").join(Placeholder() * len(rows[0]))
    insert = SQL("INSERT INTO {} ({}) VALUES ({})").format(SQL(table), names, places)
    with db.connect(autocommit=False) as connection:
        connection.cursor().executemany(insert, [[*map(_parameter, r.values())] for r in rows])


def _parameter(value):
    return str(value) if isinstance(value, int) else value
