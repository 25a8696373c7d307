"""A fresh database with the application's tables and functions."""

from contextlib import ExitStack, closing
from pathlib import Path

from bench.events import BODIES, KEYS, audit, bodies, numbers_in_topic
from bench.rig import Rig
from support.postgres import Postgres

MARKED_LAYOUTS = ("table", "released")
INSERT = "INSERT INTO outbox (destination, type, payload, aggregatetype, aggregateid) SELECT *"
CALL = "PERFORM walpost.{}(destination, type, payload, aggregatetype, aggregateid)"
SAVE, EMIT = CALL.format("save"), CALL.format("emit")


class Stage(ExitStack):
    """A new database. What is pushed on it ends before the database does.

    `layout` is a value of outbox.layout, "released" for the table that the released version makes,
    or None for no outbox. The marked tables are made here, since other relays read them too.
    `write` is the start of the statement that writes events; see workload.sql.
    """

    def __init__(
        self,
        rig: Rig,
        layout: str | None = "table",
        payload_bytes: int = 300,
        postgres: Postgres | None = None,
        write: str | None = None,
    ) -> None:
        super().__init__()
        self.rig = rig
        self.layout = layout
        self.topic = rig.name("events")
        self.postgres = postgres or rig.postgres
        self.db = self.postgres.create_database()
        self.callback(self.db.drop)
        self.sql = self.enter_context(self.db.connect())
        if layout in MARKED_LAYOUTS:
            self._make_outbox()
        workload = Path(__file__).with_name("workload.sql").read_text()
        write = write or (EMIT if layout == "messages" else INSERT)
        self.sql.execute(workload.format(topic=self.topic, keys=KEYS, bodies=BODIES, write=write))
        with self.sql.cursor().copy("COPY body FROM STDIN") as copy:
            for row in enumerate(bodies(payload_bytes)):
                copy.write_row(row)
        self.sql.execute("ANALYZE body")

    def _make_outbox(self) -> None:
        with closing(self.rig.walpost(self.db, self.layout == "released")) as walpost:
            self.db.psql(walpost.run("init", "--print", "schema").stdout)
        # A vacuum that falls into one turn in ten is only noise.
        self.sql.execute("ALTER TABLE outbox SET (autovacuum_enabled = false)")

    def value(self, query: str, params: list | None = None):
        return self.sql.execute(query, params).fetchone()[0]

    def write(self, events: int, each: int, seconds: float = 0, schemas=("public",)) -> None:
        """Transactions of `each` events go to the outboxes of `schemas` in turn."""
        self.sql.execute("SET synchronous_commit = off")
        self.sql.execute(f"CALL write_backlog({events}, {each}, {seconds}, %s)", [list(schemas)])
        self.sql.execute("RESET synchronous_commit")

    def write_backlog(
        self, events: int, each: int, seconds: float = 0, schemas=("public",)
    ) -> None:
        """The same, and prepares for last_is_pending() and any_is_pending()."""
        self.write(events, each, seconds, schemas)
        if self.layout not in MARKED_LAYOUTS:
            return
        self.schemas = schemas
        self.last_table = f"{schemas[(events - 1) // each % len(schemas)]}.outbox"
        self.last_id = self.value(f"SELECT id FROM {self.last_table} ORDER BY ctid DESC LIMIT 1")
        for schema in schemas:
            self.sql.execute(f"ANALYZE {schema}.outbox (id, is_published, created_at)")

    def last_is_pending(self) -> bool:
        query = f"SELECT FROM {self.last_table} WHERE NOT is_published AND id = %s"
        return self.value(f"SELECT EXISTS ({query})", [self.last_id])

    def any_is_pending(self) -> bool:
        query = "SELECT EXISTS (SELECT FROM {}.outbox WHERE NOT is_published)"
        return any(self.value(query.format(schema)) for schema in self.schemas)

    def committed(self) -> int:
        return len(numbers_in_topic(self.rig.kafka, self.topic))

    def is_committed(self, number: int) -> bool:
        """Whether that event, one of the last, is in a Kafka transaction that has committed."""
        return number in numbers_in_topic(self.rig.kafka, self.topic, "-20")

    def published(self) -> int:
        """The markers of Kafka's transactions count too."""
        return self.rig.kafka.count(self.topic)

    def audit(self, events: int) -> None:
        audit(numbers_in_topic(self.rig.kafka, self.topic), events)
