-- Many outboxes through one slot.
--
-- The row in walpost.relay of such a slot names walpost.relay_table as its outbox. Its fingerprint
-- then still covers the publication, and an older walpost finds a table that is not its own.

ALTER TABLE walpost.relay
    -- The value of outbox.table that the position's ordinal was counted under.
    ADD COLUMN IF NOT EXISTS patterns text,
    -- The table that the slot served alone at first. Its events keep their source.
    ADD COLUMN IF NOT EXISTS first_outbox text,
    -- The role that ran `walpost init`, whose tables a glob trusts.
    ADD COLUMN IF NOT EXISTS init_role text,
    -- How many events the stream and backfills have published, from which others can tell the rate.
    ADD COLUMN IF NOT EXISTS published bigint NOT NULL DEFAULT 0;

-- NULL is the slot's only table.
ALTER TABLE walpost.backlog ADD COLUMN IF NOT EXISTS table_oid oid;

-- Where those rows were when they were listed, in no order. It is only a quicker way to find them.
ALTER TABLE walpost.backlog ADD COLUMN IF NOT EXISTS ctids tid[];
-- Trying to compress ids takes longer than all the rest of listing them.
ALTER TABLE walpost.backlog ALTER ids SET STORAGE EXTERNAL, ALTER ctids SET STORAGE EXTERNAL;

-- The tables that a slot serves, and those that outbox.table matches but the relay leaves out.
CREATE TABLE IF NOT EXISTS walpost.relay_table (
    slot        text NOT NULL REFERENCES walpost.relay ON DELETE CASCADE,
    table_oid   oid  NOT NULL,
    outbox      text NOT NULL,
    is_served   boolean NOT NULL,
    -- The columns that give its events their key, type, time and status, so that a loss is noticed.
    columns     jsonb,
    -- Rows from before this LSN may lack one of them, as the table got it later.
    gained_lsn  pg_lsn,
    -- Both are NULL for a slot's only table, whose fingerprint is in walpost.relay, and for one that
    -- has yet to join. A table that is left out after it has joined keeps them.
    version     text,
    fingerprint jsonb,
    -- For a table that has just joined: its rows in walpost.early_row committed before this LSN.
    early_until pg_lsn,
    -- Whether those rows are in the backlog, so that the stream must leave them out. Otherwise the
    -- stream goes first, and those that it has not shown by that LSN are published then.
    early_first boolean NOT NULL DEFAULT false,
    -- Before this LSN its name belonged to a table that was served, and wal2json gives only names.
    shared_until pg_lsn,
    -- For a table that is gone: what was lost with it. It stays until a recovery.
    loss        text,
    PRIMARY KEY (slot, table_oid)
);

-- The rows that were pending when their table joined. The stream may or may not show them.
CREATE TABLE IF NOT EXISTS walpost.early_row (
    slot      text,
    table_oid oid,
    id        text,
    PRIMARY KEY (slot, table_oid, id),
    FOREIGN KEY (slot, table_oid) REFERENCES walpost.relay_table ON DELETE CASCADE
);

-- Ids of rows whose events are published or parked, but which could not be marked. The relay marks
-- them before it publishes anything else.
CREATE TABLE IF NOT EXISTS walpost.unmarked (
    number    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slot      text   NOT NULL REFERENCES walpost.relay ON DELETE CASCADE,
    table_oid oid    NOT NULL,
    -- The numbers of the columns that the ids were made of, which a rename keeps.
    id_columns text  NOT NULL,
    sent      text[] NOT NULL,
    failed    text[] NOT NULL
);

-- A text for each table that changes whenever its fingerprint may have, and with its columns' types
-- or the role's privileges. It takes a few index look-ups, where a fingerprint takes a function call.
CREATE OR REPLACE FUNCTION walpost.table_versions(tables oid[], publication text)
RETURNS TABLE (table_oid oid, outbox text, version text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    publication_oid oid;
    published text;
BEGIN
    IF publication IS NOT NULL THEN
        SELECT p.oid, p.oid || '/' || p.xmin INTO publication_oid, published
        FROM pg_publication p WHERE p.pubname = publication::name;
        IF to_regclass('pg_catalog.pg_publication_namespace') IS NOT NULL THEN
            SELECT concat(published, '/', sum(n.oid::bigint)) INTO published
            FROM pg_publication_namespace n WHERE n.pnpubid = publication_oid;
        END IF;
    END IF;
    RETURN QUERY
    SELECT c.oid, named.name, concat_ws(
        ' ', named.name, c.relpersistence, c.relowner, published, row_security_active(c.oid),
        has_schema_privilege(c.relnamespace, 'USAGE'), has_table_privilege(c.oid, 'SELECT'),
        has_any_column_privilege(c.oid, 'UPDATE'), has_table_privilege(c.oid, 'DELETE'),
        CASE WHEN publication IS NULL THEN (SELECT t.xmin::text FROM pg_type t WHERE t.oid = c.reltype)
             ELSE (SELECT r.oid::text FROM pg_publication_rel r
                   WHERE r.prrelid = c.oid AND r.prpubid = publication_oid) END,
        CASE WHEN c.relkind = 'p' THEN EXISTS (
                 SELECT FROM pg_partition_tree(c.oid) JOIN pg_class leaf ON leaf.oid = relid
                 WHERE leaf.relpersistence <> 'p')
             ELSE c.relhassubclass AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) END,
        (SELECT count(*) FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique),
        ARRAY(SELECT a.atttypid FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0
              ORDER BY a.attnum))
    FROM unnest(tables) AS wanted (oid),
         LATERAL (SELECT * FROM pg_class WHERE pg_class.oid = wanted.oid OFFSET 0) c,
         LATERAL (SELECT format('%I.%I', n.nspname, c.relname) AS name FROM pg_namespace n
                  WHERE n.oid = c.relnamespace OFFSET 0) named;
END
$$;

-- One text for all of them. A relay reads its tables anew when it changes.
CREATE OR REPLACE FUNCTION walpost.tables_version(tables oid[], publication text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT concat(count(*), '/', sum(hashtextextended(v.version, v.table_oid::bigint)))
            FROM walpost.table_versions(tables, publication) v);
END
$$;

-- The served tables whose version has changed, with why the slot may have missed their inserts, or
-- NULL. A table that is gone, has another name or cannot be reached is for the relay to judge, since
-- that depends on outbox.table.
CREATE OR REPLACE FUNCTION walpost.changed_tables(slot_name text)
RETURNS TABLE (table_oid oid, version text, fingerprint jsonb, drift text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    publication text := (SELECT r.publication FROM walpost.relay r WHERE r.slot = slot_name);
    changed record;
BEGIN
    FOR changed IN
        SELECT t.table_oid, t.outbox, t.fingerprint, v.version
        FROM walpost.table_versions(ARRAY(SELECT s.table_oid FROM walpost.relay_table s
                                          WHERE s.slot = slot_name AND s.fingerprint IS NOT NULL),
                                    publication) v,
             LATERAL (SELECT * FROM walpost.relay_table s
                      WHERE s.slot = slot_name AND s.table_oid = v.table_oid OFFSET 0) t
        WHERE t.outbox = v.outbox AND t.version IS DISTINCT FROM v.version
    LOOP
        CONTINUE WHEN (SELECT has_schema_privilege(c.relnamespace, 'USAGE') FROM pg_class c
                       WHERE c.oid = changed.table_oid) IS NOT TRUE;
        table_oid := changed.table_oid;
        version := changed.version;
        fingerprint := walpost.fingerprint(changed.outbox, publication);
        CONTINUE WHEN fingerprint ->> 'table' IS DISTINCT FROM table_oid::text;
        drift := walpost.drift(changed.outbox, publication, changed.fingerprint, fingerprint);
        RETURN NEXT;
    END LOOP;
END
$$;

CREATE OR REPLACE PROCEDURE walpost.fingerprint_new_tables(slot_name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    publication text := (SELECT r.publication FROM walpost.relay r WHERE r.slot = slot_name);
BEGIN
    UPDATE walpost.relay_table t
    SET version = v.version, fingerprint = walpost.fingerprint(t.outbox, publication)
    FROM walpost.table_versions(
        ARRAY(SELECT s.table_oid FROM walpost.relay_table s
              WHERE s.slot = slot_name AND s.is_served AND s.fingerprint IS NULL), publication) v
    WHERE t.slot = slot_name AND t.table_oid = v.table_oid;
END
$$;

-- Turns a slot that has one table into one that has many, of which that table is the first.
CREATE OR REPLACE PROCEDURE walpost.serve_many(slot_name text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO walpost.relay_table (slot, table_oid, outbox, is_served, fingerprint)
    SELECT slot, (fingerprint ->> 'table')::oid, outbox, true, fingerprint
    FROM walpost.relay WHERE slot = slot_name
    ON CONFLICT (slot, table_oid) DO UPDATE SET fingerprint = excluded.fingerprint;
    UPDATE walpost.relay
    SET first_outbox = outbox, outbox = 'walpost.relay_table',
        fingerprint = walpost.fingerprint('walpost.relay_table', publication)
    WHERE slot = slot_name;
$$;

-- The character of each byte from 128 on in the database's encoding, which has one byte for each
-- character. It is NULL where the byte is none.
CREATE OR REPLACE FUNCTION walpost.upper_characters() RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR byte IN 128..255 LOOP
        BEGIN
            PERFORM convert_to(chr(byte), 'UTF8');
            RETURN NEXT chr(byte);
        EXCEPTION WHEN data_exception THEN
            RETURN NEXT NULL;
        END;
    END LOOP;
END
$$;

-- A relay raises the epoch to take the slot, and moves done_lsn with every checkpoint.
DROP TRIGGER IF EXISTS fence ON walpost.relay;
CREATE TRIGGER fence BEFORE UPDATE OF epoch, done_lsn ON walpost.relay
FOR EACH ROW EXECUTE FUNCTION walpost.fence_row('slot');

INSERT INTO walpost.migration (version) VALUES (14) ON CONFLICT DO NOTHING;
