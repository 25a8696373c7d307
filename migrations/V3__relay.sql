-- The relay's state. It lives in the database that it describes, so a relay keeps nothing locally.

CREATE TABLE IF NOT EXISTS walpost.relay (
    slot         text PRIMARY KEY,
    outbox       text NOT NULL,
    plugin       text NOT NULL,
    publication  text,
    -- The slot was made by another tool, so `walpost drop` leaves it.
    adopted      boolean NOT NULL DEFAULT false,
    -- Slots carry no identity. These say which history and which objects the position is about.
    system_id    text,
    timeline     integer,
    fingerprint  jsonb NOT NULL,
    -- Why the slot may have missed inserts. It stays when the cause is undone, until a recovery.
    gap          text,
    -- After recovery from such a gap: a replay from before this LSN may miss them too.
    blind_before pg_lsn NOT NULL DEFAULT '0/0',
    -- Which rows still have to be listed in walpost.backlog. Set before the slot is made.
    owed         text CHECK (owed IN ('pending', 'all', 'none')),
    -- Every transaction that ends at or before done_lsn is settled, and so is every event up to
    -- number `ordinal` of the one that commits at commit_lsn. Written before it is confirmed.
    done_lsn     pg_lsn NOT NULL DEFAULT '0/0',
    commit_lsn   pg_lsn NOT NULL DEFAULT '0/0',
    ordinal      bigint NOT NULL DEFAULT 0,
    -- The server's time at that position: a commit's, or when it said that there was no more.
    done_time    timestamptz NOT NULL DEFAULT now(),
    -- Raised by each relay that takes the slot, which shuts out the one before.
    epoch        bigint NOT NULL DEFAULT 0,
    created_at   timestamptz NOT NULL DEFAULT now(),
    updated_at   timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 10);

-- Ids of rows that are older than the slot and still to be published, oldest first.
CREATE TABLE IF NOT EXISTS walpost.backlog (
    slot  text    NOT NULL REFERENCES walpost.relay ON DELETE CASCADE,
    chunk bigint  NOT NULL,
    size  integer NOT NULL,
    -- How many of the ids are settled. A finished chunk is deleted.
    done  integer NOT NULL DEFAULT 0,
    ids   text[]  NOT NULL,
    PRIMARY KEY (slot, chunk)
);

-- When the relay was where, which tells how far the replay slot may follow.
CREATE TABLE IF NOT EXISTS walpost.waypoint (
    slot text        NOT NULL REFERENCES walpost.relay ON DELETE CASCADE,
    at   timestamptz NOT NULL,
    lsn  pg_lsn      NOT NULL,
    PRIMARY KEY (slot, at)
);

-- The relay's dead letters, each with its whole row, as the outbox may no longer have it.
CREATE TABLE IF NOT EXISTS walpost.parked (
    number        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slot          text NOT NULL,
    event_id      text,
    topic         text,
    type          text,
    reason        text NOT NULL,
    column_names  text[] NOT NULL,
    column_values text[] NOT NULL,
    commit_lsn    pg_lsn,
    parked_at     timestamptz NOT NULL DEFAULT now(),
    UNIQUE (slot, event_id)
);

-- What decides whether the slot sees the table's inserts. Altering a catalogue row gives it a new
-- xmin, which shows a change even after it was undone. `publication` is NULL for wal2json.
CREATE OR REPLACE FUNCTION walpost.fingerprint(outbox text, publication text)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    relation record;
    found_print jsonb;
    in_schema oid;
BEGIN
    SELECT c.oid, c.relname, c.relnamespace, c.relowner, t.xmin AS named,
           c.relkind <> 'p' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS inherited,
           c.relpersistence <> 'p' OR c.relkind = 'p' AND EXISTS (
               SELECT FROM pg_partition_tree(c.oid) JOIN pg_class leaf ON leaf.oid = relid
               WHERE leaf.relpersistence <> 'p') AS unlogged
    INTO relation
    FROM pg_class c JOIN pg_type t ON t.oid = c.reltype WHERE c.oid = to_regclass(outbox);
    found_print := jsonb_build_object(
        'table', relation.oid, 'unlogged', relation.unlogged, 'inherited', relation.inherited);
    IF publication IS NULL THEN
        RETURN found_print || jsonb_build_object(
            'schema', (SELECT nspname FROM pg_namespace WHERE oid = relation.relnamespace),
            'name', relation.relname, 'version', relation.named, 'owner', relation.relowner);
    END IF;

    IF to_regclass('pg_catalog.pg_publication_namespace') IS NOT NULL THEN
        SELECT n.oid INTO in_schema
        FROM pg_publication_namespace n JOIN pg_publication p ON p.oid = n.pnpubid
        WHERE p.pubname = publication AND n.pnnspid = relation.relnamespace;
    END IF;
    RETURN found_print || coalesce((
        SELECT jsonb_build_object(
            'publication', p.oid, 'version', p.xmin, 'owner', p.pubowner, 'inserts', p.pubinsert,
            'member', coalesce(in_schema, (SELECT r.oid FROM pg_publication_rel r
                                           WHERE r.prpubid = p.oid AND r.prrelid = relation.oid)))
        FROM pg_publication p WHERE p.pubname = publication), '{}');
END
$$;

-- Why the slot may have missed inserts since the fingerprint was taken, or NULL.
CREATE OR REPLACE FUNCTION walpost.drift(outbox text, publication text, was jsonb, is_now jsonb)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN is_now ->> 'table' IS NULL THEN format('table %s was dropped or renamed', outbox)
        WHEN is_now -> 'table' <> was -> 'table' THEN format('table %s was recreated', outbox)
        WHEN is_now @> '{"unlogged": true}' OR was @> '{"unlogged": true}'
            THEN format('table %s or one of its partitions became UNLOGGED', outbox)
        WHEN is_now @> '{"inherited": true}' OR was @> '{"inherited": true}'
            THEN format('another table was made to inherit from %s', outbox)
        WHEN is_now -> 'publication' IS DISTINCT FROM was -> 'publication'
            THEN format('publication %I was dropped or recreated', publication)
        WHEN is_now -> 'member' <> was -> 'member'
            THEN format('table %s was taken out of publication %I, or given a filter',
                        outbox, publication)
        -- A new owner makes a new version too, and does no harm.
        WHEN is_now - 'version' - 'owner' = was - 'version' - 'owner'
             AND (is_now -> 'version' = was -> 'version' OR is_now -> 'owner' <> was -> 'owner')
            THEN NULL
        WHEN publication IS NULL
            THEN format('table %s was renamed, and wal2json follows it by name', outbox)
        ELSE format('publication %I was altered', publication)
    END
$$;

-- Keeps the cause of a gap, since some leave no trace once they are undone. pgoutput misses nothing
-- while the table merely has another name.
CREATE OR REPLACE FUNCTION walpost.note_gap(slot_name text) RETURNS void LANGUAGE sql AS $$
    UPDATE walpost.relay
    SET gap = walpost.drift(outbox, publication, fingerprint, walpost.fingerprint(outbox, publication))
    WHERE slot = slot_name AND gap IS NULL
      AND (publication IS NULL OR to_regclass(outbox) IS NOT NULL)
$$;

-- Makes the publication for pgoutput, or adds the table to one that walpost made. Publishing updates
-- too would make them fail on a table that has no replica identity.
CREATE OR REPLACE PROCEDURE walpost.publish(publication name, outbox regclass)
LANGUAGE plpgsql AS $$
DECLARE
    existing oid := (SELECT oid FROM pg_publication WHERE pubname = publication);
BEGIN
    IF existing IS NULL THEN
        EXECUTE format('CREATE PUBLICATION %I FOR TABLE %s'
                       ' WITH (publish = ''insert'', publish_via_partition_root)', publication, outbox);
        EXECUTE format('COMMENT ON PUBLICATION %I IS ''made by walpost''', publication);
    ELSIF obj_description(existing, 'pg_publication') = 'made by walpost' AND NOT EXISTS (
        SELECT FROM pg_publication_rel WHERE prpubid = existing AND prrelid = outbox)
    THEN
        EXECUTE format('ALTER PUBLICATION %I ADD TABLE %s', publication, outbox);
    END IF;
END
$$;

-- Starts a relay's record anew, before its slot is made.
CREATE OR REPLACE FUNCTION walpost.enlist(slot_name text, table_name text, plugin_name text,
    publication_name text, rows_owed text, is_adopted boolean, cluster_id text, timeline_id integer)
RETURNS void LANGUAGE sql AS $$
    SELECT walpost.note_gap(slot_name);
    INSERT INTO walpost.relay AS r
        (slot, outbox, plugin, publication, owed, adopted, system_id, timeline, fingerprint)
    VALUES (slot_name, table_name, plugin_name, publication_name, rows_owed, is_adopted, cluster_id,
            timeline_id, walpost.fingerprint(table_name, publication_name))
    ON CONFLICT (slot) DO UPDATE
    SET (outbox, plugin, publication, owed, adopted, system_id, timeline, fingerprint) =
        (table_name, plugin_name, publication_name, rows_owed, is_adopted, cluster_id, timeline_id,
         excluded.fingerprint),
        blind_before = CASE WHEN r.gap IS NULL THEN r.blind_before ELSE pg_current_wal_insert_lsn() END,
        gap = NULL,
        done_lsn = DEFAULT, commit_lsn = DEFAULT, ordinal = DEFAULT, epoch = r.epoch + 1
$$;

-- Ends the transaction that lists the backlog. From here on the slot answers for every insert.
CREATE OR REPLACE FUNCTION walpost.listed(slot_name text) RETURNS void LANGUAGE sql AS $$
    UPDATE walpost.relay
    SET owed = NULL, done_lsn = s.confirmed_flush_lsn, done_time = now(),
        blind_before = least(blind_before, s.confirmed_flush_lsn)
    FROM pg_replication_slots s WHERE slot = $1 AND s.slot_name = $1 AND owed IS NOT NULL;
    -- Positions from before a restore mean nothing here.
    DELETE FROM walpost.waypoint
    WHERE slot = $1 AND lsn > (SELECT done_lsn FROM walpost.relay WHERE slot = $1);
$$;

-- Notes where the relay is, and returns how far the replay slot may follow: to where the relay was
-- `keep` ago, or to `most_bytes` behind the end of the WAL, but never past the relay.
CREATE OR REPLACE FUNCTION walpost.pass_waypoint(slot_name text, keep interval, most_bytes bigint)
RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
    relay_lsn pg_lsn := (SELECT done_lsn FROM walpost.relay WHERE slot = slot_name);
    aged_at timestamptz := (SELECT max(at) FROM walpost.waypoint
                            WHERE slot = slot_name AND at <= now() - keep);
    cap bigint := greatest(pg_current_wal_lsn() - '0/0' - most_bytes, 0);
BEGIN
    INSERT INTO walpost.waypoint
    SELECT slot_name, now(), relay_lsn WHERE NOT EXISTS (
        SELECT FROM walpost.waypoint WHERE slot = slot_name AND at > now() - keep / 100);
    DELETE FROM walpost.waypoint WHERE slot = slot_name AND at < aged_at;
    RETURN least(relay_lsn, greatest(
        (SELECT lsn FROM walpost.waypoint WHERE slot = slot_name AND at = aged_at),
        (to_hex(cap >> 32) || '/' || to_hex(cap & 4294967295))::pg_lsn));
END
$$;

-- Begins every transaction in which a relay settles events. It fails for a relay that has been
-- replaced, and where the slot may have missed something.
CREATE OR REPLACE FUNCTION walpost.guard(slot_name text, held_epoch bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    state walpost.relay;
    is_now jsonb;
    cause text;
BEGIN
    SELECT * INTO state FROM walpost.relay WHERE slot = slot_name FOR NO KEY UPDATE;
    IF state.epoch IS DISTINCT FROM held_epoch THEN
        RAISE object_in_use USING MESSAGE = format('another relay has taken slot %s', slot_name);
    END IF;
    is_now := walpost.fingerprint(state.outbox, state.publication);
    IF is_now <> state.fingerprint THEN
        cause := walpost.drift(state.outbox, state.publication, state.fingerprint, is_now);
        IF cause IS NOT NULL THEN
            RAISE SQLSTATE 'WP001' USING MESSAGE = cause;
        END IF;
        UPDATE walpost.relay SET fingerprint = is_now WHERE slot = slot_name;
    END IF;
END
$$;

-- Ends the session that has the record locked, for a relay that has just taken the slot. That is the
-- last relay's, and no time limit of the server's applies while a statement is half received.
CREATE OR REPLACE FUNCTION walpost.evict(slot_name text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_terminate_backend(a.pid) FROM walpost.relay r, pg_stat_activity a
    WHERE r.slot = slot_name AND a.backend_xid = r.xmax AND a.usename = session_user
      AND a.application_name = current_setting('application_name')
$$;

CREATE OR REPLACE FUNCTION walpost.advance(slot_name text, held_epoch bigint, done pg_lsn,
                                           committing pg_lsn, counted bigint, server_time timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walpost.guard(slot_name, held_epoch);
    UPDATE walpost.relay
    SET done_lsn = done, commit_lsn = committing, ordinal = counted, done_time = server_time,
        updated_at = now()
    WHERE slot = slot_name;
END
$$;

CREATE OR REPLACE FUNCTION walpost.advance_backlog(slot_name text, held_epoch bigint,
                                                   next_chunk bigint, open_chunk bigint, counted integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walpost.guard(slot_name, held_epoch);
    DELETE FROM walpost.backlog WHERE slot = slot_name AND chunk < next_chunk;
    UPDATE walpost.backlog SET done = counted WHERE slot = slot_name AND chunk = open_chunk;
END
$$;

INSERT INTO walpost.migration (version) VALUES (3) ON CONFLICT DO NOTHING;
