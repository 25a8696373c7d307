"""A batch is one transaction, but each handler runs as if it had its own."""

import pytest

from support.inbox import add_numbered, define_handler, out_of_order, process_all, seen

UNCHARGED = "SELECT bool_and(is_processed AND attempts = 1) FROM inbox"
TRANSACTIONS = "SELECT count(DISTINCT processed_at) FROM inbox"
TENANT = "coalesce(current_setting('app.tenant', true), '')"


def test_a_setting_ends_with_the_event_that_made_it(processor, db):
    define_handler(
        db,
        f"""IF event.payload::int % 10 = 0 THEN
                PERFORM set_config('app.tenant', event.payload, true);
                PERFORM set_config('statement_timeout', '1', true);
            END IF;
            event.payload := {TENANT};""",
    )
    add_numbered(db, 300)
    process_all(processor)
    assert sorted(filter(None, seen(db)), key=int) == [str(n) for n in range(0, 300, 10)]
    assert db.value(UNCHARGED)
    assert db.value(TRANSACTIONS) < 150


def test_a_role_and_a_path_reach_neither_the_next_event_nor_walposts_marks(processor, db):
    db.sql(f"CREATE ROLE {db.name}")
    db.sql(f"""CREATE OR REPLACE FUNCTION on_event(event inbox) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO seen (payload) VALUES (current_user);
            SET LOCAL ROLE {db.name};
            SET LOCAL search_path = '';
        END $$""")
    add_numbered(db, 200)
    process_all(processor)
    assert (seen(db), db.value(UNCHARGED)) == ([db.value("SELECT current_user")] * 200, True)


def test_a_deferred_trigger_sees_the_settings_of_its_own_event(processor, db):
    db.sql(f"""CREATE TABLE audit (payload text, tenant text);
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN INSERT INTO audit VALUES (NEW.payload, {TENANT}); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON seen INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION audit()""")
    define_handler(db, "PERFORM set_config('app.tenant', event.payload, true);")
    add_numbered(db, 200)
    process_all(processor)
    assert db.value("SELECT count(*) FROM audit WHERE payload = tenant") == 200


@pytest.mark.parametrize(
    "statements",
    [
        "CREATE TEMP TABLE scratch () ON COMMIT DROP;",
        """CREATE TEMP TABLE IF NOT EXISTS scratch (n int) ON COMMIT DELETE ROWS;
           ASSERT NOT EXISTS (TABLE scratch); INSERT INTO scratch VALUES (1);""",
        "EXECUTE 'DECLARE left_open CURSOR FOR SELECT';",
        """INSERT INTO child VALUES (event.payload); INSERT INTO parent VALUES (event.payload);
           SET CONSTRAINTS ALL IMMEDIATE;""",
    ],
    ids=["dropped table", "emptied table", "cursor", "constraints"],
)
def test_what_only_a_commit_clears_costs_the_next_event_nothing(processor, db, statements):
    db.sql("""CREATE TABLE parent (id text PRIMARY KEY);
              CREATE TABLE child (parent text REFERENCES parent INITIALLY DEFERRED)""")
    define_handler(db, statements)
    add_numbered(db, 40, key="n % 3")
    process_all(processor)
    assert (len(seen(db)), out_of_order(db), db.value(UNCHARGED)) == (40, 0, True)


@pytest.mark.parametrize("order", ["key", "none"])
def test_a_serializable_database_books_each_seat_once_at_no_charge(processor, db, order):
    db.sql(f"ALTER DATABASE {db.name} SET default_transaction_isolation = serializable")
    db.sql("CREATE TABLE booking (seat int)")
    define_handler(
        db,
        """IF NOT EXISTS (SELECT FROM booking WHERE seat = event.payload::int / 4) THEN
               PERFORM pg_sleep(0.01);
               INSERT INTO booking VALUES (event.payload::int / 4);
           END IF;
           event.payload := current_setting('transaction_isolation');""",
    )
    add_numbered(db, 80)
    process_all(processor.configure({"handler all": {"order": order}}, inbox={"max_attempts": 1}))
    assert db.column("SELECT seat FROM booking ORDER BY 1") == list(range(20))
    assert (seen(db), db.value(UNCHARGED)) == (["serializable"] * 80, True)


@pytest.mark.parametrize("order", ["key", "none"])
def test_handlers_and_triggers_keep_the_path_and_walpost_does_not_use_it(processor, db, order):
    db.sql(f"""CREATE SCHEMA app; ALTER DATABASE {db.name} SET search_path = app, public;
        ALTER FUNCTION on_event SET SCHEMA app; ALTER TABLE seen SET SCHEMA app;
        CREATE TABLE app.marks (n int);
        CREATE FUNCTION app.note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO marks VALUES (1); RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE ON inbox FOR EACH ROW WHEN (NEW.is_processed)
            EXECUTE FUNCTION app.note()""")
    for signature in [
        "array_position(uuid[], uuid) RETURNS int",
        "cardinality(uuid[]) RETURNS int",
        "cardinality(bigint[]) RETURNS int",
        "unnest(uuid[]) RETURNS SETOF uuid",
        "unnest(bigint[]) RETURNS SETOF bigint",
    ]:
        db.sql(f"""CREATE FUNCTION app.{signature} LANGUAGE plpgsql AS
                   $$ BEGIN RAISE 'the application''s'; END $$""")
    add_numbered(db, 50, key="n % 3")
    process_all(processor.configure({"handler all": {"order": order}}))
    assert db.sql("SELECT (SELECT count(*) FROM app.seen), count(*) FROM app.marks") == [(50, 50)]
