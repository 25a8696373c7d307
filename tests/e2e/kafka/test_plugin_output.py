"""What wal2json does to its output makes no difference to the records."""

from support.events import OUTBOX_TABLE, insert_event

# A column's type, its value in SQL, and the header that it must give.
VALUES = [
    ("json", """'{"n":  1e400, "s": "\\u00e9\\""}'""", b'{"n":  1e400, "s": "\\u00e9\\""}'),
    ("bytea", "'\\x005c22ff'", b'\0\\"\xff'),
    ("bytea", "''", b""),
    ("bigint", "9007199254740993", b"9007199254740993"),
    ("numeric", "0.10000000000000000000000010", b"0.10000000000000000000000010"),
    ("float8", "-1.5e300", b"-1.5e+300"),
    ("text", "'null'", b"null"),
    ("text", "E'\\\\u0041\\b\\x01/🙂'", "\\u0041\b\x01/🙂".encode()),
]


def test_values_arrive_as_postgresql_prints_them(plugin, walpost, db, kafka, topic):
    columns = [f"ADD c{i} {type_} DEFAULT {value}" for i, (type_, value, _) in enumerate(VALUES)]
    db.sql(f"{OUTBOX_TABLE}; ALTER TABLE outbox {', '.join(columns)}, ADD nan float8 DEFAULT 'NaN'")
    names = [f"c{i}" for i in range(len(VALUES))]
    walpost.configure(outbox={"headers": ", ".join([*names, "nan"])}).run("init")
    insert_event(db, topic)

    walpost.run("relay", "--until", "now")

    headers = dict(kafka.read(topic)[0].header_list)
    assert [headers[name] for name in names] == [header for _, _, header in VALUES]
    assert headers.get("nan") == (None if plugin == "wal2json" else b"NaN")


def test_logical_messages_are_passed_over(plugin, walpost, db, kafka, topic):
    walpost.run("init")
    like_a_row = b'"}\n{"action":"I","columns":[{"name":"id","value":"1"}]}'
    for transactional in (True, False):
        for content in (like_a_row, b"cut\0here", b"\xff\xfe", b""):
            db.sql("SELECT pg_logical_emit_message(%s, 'app', %s)", [transactional, content])
    event = insert_event(db, topic)

    walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == [event]


def test_other_tables_transactions_are_recorded_together(plugin, walpost, db, kafka, topic):
    walpost.run("init")
    db.sql(
        """CREATE TABLE other (n int);
           CREATE TABLE recorded (lsn pg_lsn);
           CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO public.recorded VALUES (NEW.done_lsn); RETURN NULL; END';
           CREATE TRIGGER note AFTER UPDATE OF done_lsn ON walpost.relay
               FOR EACH ROW EXECUTE FUNCTION note()"""
    )
    db.sql("DO 'BEGIN FOR n IN 1..5000 LOOP INSERT INTO other VALUES (n); COMMIT; END LOOP; END'")
    event = insert_event(db, topic)

    walpost.run("relay", "--until", "now")

    assert [record.id for record in kafka.read(topic)] == [event]
    assert 0 < db.value("SELECT count(*) FROM recorded") < 50
