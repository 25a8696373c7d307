"""The real Debezium and walpost read the same rows, and must write the same records."""

import re
from contextlib import closing
from itertools import cycle, islice
from random import Random

from support.debezium import Connect, connector_config
from support.debezium_cases import CASES
from support.debezium_rows import TYPES, column_values, insert_rows, random_uuid
from support.wait import wait_until

ROWS = 70
USUAL_COLUMNS = {
    "id": "uuid",
    "aggregateid": "varchar(255)",
    "type": "varchar(255) NOT NULL",
    "payload": "text",
}
UUID = re.compile(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Trial:
    """One case's table, connector and topics."""

    def __init__(self, db, kafka, label, case):
        self.db, self.kafka, self.case = db, kafka, case
        self.name = f"{db.name}_{label}"
        table = f'"Outbox_{label}"' if label == "renamed" else f"outbox_{label}"
        self.tables = case.tables or [table]
        self.config = connector_config(db, self.name, "public\\." + table.strip('"'))
        self.config |= {k: str(v).replace("{name}", self.name) for k, v in case.settings.items()}
        self.config = {k: v for k, v in self.config.items() if case.settings.get(k, "") is not None}
        self.config["poll.interval.ms"] = 100
        self.id_column = self.option("table.field.event.id", "id")
        self.routes = [f"{self.name}-a", *([] if case.one_route else [f"{self.name}-b"])]
        self.topics = [topic.replace("{name}", self.name) for topic in case.topics] or [
            f"outbox.event.{route}" for route in self.routes
        ]
        self.columns = USUAL_COLUMNS | case.columns
        self.rows = self.make_rows(Random(label))

    def option(self, key, default=None):
        return self.config.get(f"transforms.outbox.{key}", default)

    def make_rows(self, random):
        values = {name: column_values(random, type, ROWS) for name, type in self.columns.items()}
        fixed = self.case.values | {self.option("route.by.field", "aggregatetype"): self.routes}
        values |= {name: list(islice(cycle(given), ROWS)) for name, given in fixed.items()}
        numbered = self.columns[self.id_column] == "bigint"
        values[self.id_column] = [n if numbered else random_uuid(random) for n in range(ROWS)]
        return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]

    def prepare(self):
        columns = ", ".join(f'"{name}" {self.columns.get(name, "text")}' for name in self.rows[0])
        for table in self.tables:
            if "." in table:
                self.db.sql(f"CREATE SCHEMA {table.partition('.')[0]}")
            self.db.sql(f'CREATE TABLE {table} ({columns}, PRIMARY KEY ("{self.id_column}"))')
        for topic in self.topics:
            # Some records carry old timestamps, which retention would delete during the test.
            self.kafka.create_topic(topic, partitions=3, config={"retention.ms": -1})

    def insert(self):
        for n, table in enumerate(self.tables):
            insert_rows(self.db, table, self.rows[n :: len(self.tables)])

    def insert_killer(self):
        """Returns the id of the row on which Debezium dies."""
        killer = self.rows[0] | self.case.killer | {"id": random_uuid(Random(0))}
        insert_rows(self.db, self.tables[0], [killer])
        return killer["id"]

    def count(self):
        return sum(map(self.kafka.count, self.topics))

    def comparable(self, record):
        """All of the record but the run id, and the partition and time where they are chance."""
        headers = [
            (name, UUID.sub(b"run", value) if name.endswith(".runId") else value)
            for name, value in record.header_list
        ]
        row = next(r for r in self.rows if str(r[self.id_column]) == _last_word(record.id))
        is_placed = record.key is not None or row.get("shard") is not None
        return {
            "topic": record.topic,
            "partition": record.partition if is_placed else None,
            "key": record.key,
            "value": record.value,
            "headers": headers,
            "timestamp": record.timestamp_ms if row.get("at") else None,
        }

    def differences(self, debezium_ends):
        theirs, ours = {}, {}
        for topic in self.topics:
            for record in self.kafka.read(topic):
                side = theirs if record.offset < debezium_ends[topic][record.partition] else ours
                side.setdefault(record.id, []).append(self.comparable(record))
        assert len(theirs) == ROWS
        assert ours.keys() == theirs.keys(), self.name
        return [
            f"{self.name} {part}\n  Debezium: {wanted}\n  walpost:  {got}"
            for id, [record] in theirs.items()
            for [our_record] in [ours[id]]
            for part in record
            for wanted, got in _unequal(record[part], our_record[part])
        ]


def _last_word(text):
    """The id in a header, whichever converter wrote it."""
    return re.findall(r"[\w-]+", text)[-1]


def _unequal(wanted, got):
    if isinstance(wanted, list) and len(wanted) == len(got):
        return [(a, b) for a, b in zip(wanted, got, strict=True) if a != b]
    return [] if wanted == got else [(wanted, got)]


def test_records_equal_debeziums(make_postgres, kafka, make_walpost, tmp_path):
    room = 4 * len(CASES)
    server = make_postgres(
        {"max_replication_slots": room, "max_wal_senders": room, "max_connections": 2 * room}
    )
    db = server.create_database()
    db.sql(TYPES)
    trials = [Trial(db, kafka, label, case) for label, case in CASES.items()]
    for trial in trials:
        trial.prepare()

    with closing(Connect(tmp_path, kafka, {t.name: t.config for t in trials})) as connect:
        connect.start()
        for trial in trials:
            db.sql(
                "SELECT pg_copy_logical_replication_slot(%s, %s)", [trial.name, f"{trial.name}2"]
            )
        for trial in trials:
            trial.insert()
        for trial in trials:
            wait_until(lambda t=trial: t.count() == ROWS or connect.failure(t.name), trial.name)
            assert connect.failure(trial.name) is None
        killers = {t.name: [t.insert_killer()] for t in trials if t.case.killer}
        for name in killers:
            wait_until(lambda name=name: connect.failure(name), f"{name} to die")

    differences = []
    for trial in trials:
        debezium_ends = {topic: kafka.end_offsets(topic) for topic in trial.topics}
        walpost = make_walpost()
        files = connect.connector_files[trial.name], connect.worker_file
        config = walpost.dir / "imported.ini"
        config.write_text(walpost.run("import-debezium", *files, config=None).stdout)
        copied_slot = "--set", f"relay.slot={trial.name}2"
        walpost.run("init", "--adopt", *copied_slot, config=config)
        walpost.run("relay", "--until", "now", *copied_slot, config=config)

        differences += trial.differences(debezium_ends)[:3]
        parked = db.column("DELETE FROM walpost.parked RETURNING event_id")
        assert parked == killers.get(trial.name, []), trial.name
    assert not differences, "\n".join(differences)
