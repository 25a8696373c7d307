"""The real Flyway makes the schema, and leaves only the slot to `init`."""

from support.events import insert_event
from support.java_program import run_java
from support.net import HOST
from support.paths import ROOT

RECORD_DDL = """
    CREATE TABLE ddl_log (tag text);
    CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO public.ddl_log VALUES (tg_tag); END';
    CREATE EVENT TRIGGER log_ddl ON ddl_command_start EXECUTE FUNCTION log_ddl()
"""


def test_flyway_applies_the_schema(postgres, kafka, make_walpost, cleanup, tmp_path):
    setups = {
        "shipped": {"relay": {"plugin": "wal2json"}},
        "printed": {"relay": {"plugin": "pgoutput"}, "outbox": {"table": 'public."Events"'}},
    }
    dbs, walposts, topic = {}, {}, kafka.create_topic()
    for name, sections in setups.items():
        dbs[name] = postgres.create_database()
        cleanup.callback(dbs[name].drop)
        inbox = {"topics": topic, "group": dbs[name].name}
        walposts[name] = make_walpost(dbs[name], kafka, inbox=inbox, **sections)
    folders = {"shipped": ROOT / "migrations", "printed": tmp_path / "migration"}
    folders["printed"].mkdir()
    script = walposts["printed"].run("init", "--print", "schema").stdout
    (folders["printed"] / "V1__walpost.sql").write_text(script)

    jdbc = f"jdbc:postgresql://{HOST}:{postgres.port}"
    pairs = [word for name, db in dbs.items() for word in (f"{jdbc}/{db.name}", folders[name])]
    applied = run_java("flyway", "Migrate.java", *pairs)

    assert applied == [str(len(list(folder.glob("V*.sql")))) for folder in folders.values()]
    for name, db in dbs.items():
        db.sql(RECORD_DDL)
        assert db.slots() == []
        walposts[name].run("init")
        assert db.column("SELECT tag FROM ddl_log") == []
        assert db.slot in db.slots()
    ids = [
        insert_event(dbs["shipped"], topic),
        dbs["printed"].value("SELECT walpost.save(%s, 'Created', '{}')::text", [topic]),
    ]
    for walpost in walposts.values():
        walpost.run("relay", "--until", "now")
    assert [record.id for record in kafka.read(topic)] == ids
