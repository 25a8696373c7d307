-- outbox.layout = append: a table that is never updated, and is partitioned by its time-ordered ids.
--
-- Each row has its top-level transaction's id in the column xid, and walpost records which
-- transactions are published: those that a snapshot sees, and those listed since. A snapshot counts
-- only once the relay has settled all the WAL that was written when it was taken, so it holds
-- however long transactions stay open, and in whatever order they commit.
--
-- Transaction ids start again in another cluster. So the column's default adds an offset, a multiple
-- of 2^48, which rises after a restore.

CREATE TABLE IF NOT EXISTS walpost.append_outbox (
    outbox           regclass PRIMARY KEY,
    -- wal2json knows a row only by its partition's name, so it follows this schema as a whole.
    partition_schema name   NOT NULL,
    xid_offset       bigint NOT NULL,
    -- The recorded snapshot, with the offset: all below next_xid is published, but for `running`.
    next_xid         bigint   NOT NULL DEFAULT 0,
    running          bigint[] NOT NULL DEFAULT '{}',
    -- Where, as in walpost.append_origin, and when.
    origin           text,
    recorded_at      timestamptz NOT NULL DEFAULT now(),
    -- The snapshot that takes its place once the relay has reached new_lsn.
    new_next_xid     bigint   NOT NULL DEFAULT 0,
    new_running      bigint[] NOT NULL DEFAULT '{}',
    new_lsn          pg_lsn   NOT NULL DEFAULT '0/0'
) WITH (fillfactor = 10);

-- The transactions that checkpoints have settled since. `bounds` holds, in order, the first id of
-- each run of ids and the one after its last. So an id is in a run if its width_bucket() is odd.
CREATE TABLE IF NOT EXISTS walpost.append_settled (
    outbox     regclass    NOT NULL,
    bounds     bigint[]    NOT NULL,
    settled_at timestamptz NOT NULL DEFAULT now()
);
-- Deletes would fail without one, if a publication has all tables.
ALTER TABLE walpost.append_settled REPLICA IDENTITY FULL;

-- A restore makes the primary key anew once it has loaded the rows. So the transaction `made` lies
-- between those rows and the ones that were written here.
CREATE OR REPLACE VIEW walpost.append_origin AS
SELECT conrelid::regclass AS outbox, xmin AS made,
       concat((pg_control_system()).system_identifier, '/', xmin) AS origin
FROM pg_constraint WHERE contype = 'p';

GRANT SELECT ON walpost.append_outbox, walpost.append_settled, walpost.append_origin TO PUBLIC;

CREATE OR REPLACE FUNCTION walpost.append_bounds(relation regclass) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(bounds) FROM walpost.append_settled WHERE outbox = relation ORDER BY 1);
END
$$;

-- After a restore, and until a snapshot is recorded here, the record may seem to cover rows that were
-- written since. They have one of this cluster's transaction ids and are younger than the primary
-- key, or else they were made after the record. At any other time, all four are NULL.
CREATE OR REPLACE FUNCTION walpost.append_restored(relation regclass, OUT first_xid bigint,
    OUT last_xid bigint, OUT key_age integer, OUT recorded_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT next - ((next - o.made::text::bigint) & 4294967295), next, age(o.made),
           greatest(a.recorded_at, (SELECT max(settled_at) FROM walpost.append_settled WHERE outbox = relation))
    INTO first_xid, last_xid, key_age, recorded_at
    FROM walpost.append_outbox a JOIN walpost.append_origin o USING (outbox),
         LATERAL (SELECT (a.next_xid >> 48 << 48) + txid_snapshot_xmax(txid_current_snapshot())) here (next)
    WHERE a.outbox = relation AND o.origin IS DISTINCT FROM a.origin;
END
$$;

-- The condition on a row `o` that the relay has yet to pass it. It may be NULL for false. The table's
-- BRIN index serves it, and the needless upper bounds tell the planner that few rows will match.
CREATE OR REPLACE FUNCTION walpost.append_condition(outbox regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(
        '((o.xid BETWEEN coalesce((SELECT r.next_xid FROM %2$s), 0) AND 9223372036854775807'
        '  OR o.xid = ANY ((SELECT r.running FROM %2$s)::bigint[]))'
        ' AND pg_catalog.width_bucket(o.xid, (SELECT walpost.append_bounds(%1$L))) %% 2 = 0'
        ' OR o.xid BETWEEN (SELECT r.first_xid FROM %3$s) AND (SELECT r.last_xid FROM %3$s)'
        '  AND pg_catalog.age(o.xmin) <= (SELECT r.key_age FROM %3$s)'
        ' OR o.created_at > (SELECT r.recorded_at FROM %3$s) AND o.created_at <= ''infinity'')',
        outbox, format('walpost.append_outbox r WHERE r.outbox = %L::regclass', outbox),
        format('walpost.append_restored(%L) r', outbox))
$$;

-- The ids of rows that the relay has passed without publishing them: waiting and parked ones.
CREATE OR REPLACE VIEW walpost.append_held AS
SELECT CASE WHEN id ~ '^[0-9a-f-]{36}$' AND id ~ '^\w{8}(-\w{4}){3}-\w{12}$' THEN id::uuid END AS id
FROM (SELECT event_id FROM walpost.waiting
      UNION ALL SELECT coalesce(event_id, repeated_id) FROM walpost.parked) held (id);

-- For the functions below that run as their owner.
CREATE OR REPLACE PROCEDURE walpost.check_may(privilege text, relation regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller text := coalesce(nullif(current_setting('role'), 'none'), session_user::text);
BEGIN
    IF NOT has_table_privilege(caller, relation, privilege) THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('role %I lacks %s on %s', caller, privilege, relation),
              HINT = format('run `GRANT %s ON %s TO %I`', privilege, relation, caller);
    END IF;
END
$$;

-- The lock ends only after the transactions that have used the old offset.
CREATE OR REPLACE PROCEDURE walpost.append_raise_offset(relation regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
DECLARE
    raised bigint;
BEGIN
    UPDATE walpost.append_outbox SET xid_offset = xid_offset + (1::bigint << 48)
    WHERE outbox = relation RETURNING xid_offset INTO raised;
    EXECUTE format('ALTER TABLE %s ALTER xid SET DEFAULT txid_current() + %s', relation, raised);
END
$$;

-- Says what keeps wal2json from seeing every partition, or gives NULL.
CREATE OR REPLACE FUNCTION walpost.append_stray(a walpost.append_outbox) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT format('partition %s is not in schema %I, which wal2json follows',
                          inhrelid::regclass, a.partition_schema)
            FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = relnamespace
            WHERE inhparent = a.outbox AND nspname <> a.partition_schema LIMIT 1);
END
$$;

-- Takes the snapshot that is to be recorded once the relay has reached the end of the WAL, or with
-- `is_listed` the end of the backlog. PostgreSQL leaves a transaction's own id out of its snapshot.
CREATE OR REPLACE PROCEDURE walpost.append_take_snapshot(relation regclass, is_listed boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE walpost.append_outbox
    SET new_next_xid = xid_offset + txid_snapshot_xmax(txid_current_snapshot()),
        new_running = ARRAY(SELECT xid_offset + txid_snapshot_xip(txid_current_snapshot()))
                      || xid_offset + txid_current(),
        new_lsn = CASE WHEN is_listed THEN '0/0' ELSE pg_current_wal_insert_lsn() END
    WHERE outbox = relation;
END
$$;

-- Runs before a slot is made, and again in the transaction that has listed the older rows. Those
-- that its snapshot sees are published as soon as the backlog is.
CREATE OR REPLACE FUNCTION walpost.append_follow_relay() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    a walpost.append_outbox;
    other text;
BEGIN
    SELECT * INTO a FROM walpost.append_outbox
    WHERE outbox = (NEW.fingerprint ->> 'table')::oid FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF NEW.owed IS NULL THEN
        -- Where nothing was listed, as after an adoption, the slot may still hold those rows.
        CALL walpost.append_take_snapshot(a.outbox, OLD.owed IS DISTINCT FROM 'none'
                                          AND current_setting('transaction_isolation') <> 'read committed');
        RETURN NULL;
    END IF;
    other := (SELECT min(slot) FROM walpost.relay
              WHERE slot <> NEW.slot AND outbox = NEW.outbox AND fingerprint -> 'table' = NEW.fingerprint -> 'table');
    IF other IS NOT NULL THEN
        RAISE SQLSTATE 'WP000'
        USING MESSAGE = format('slot "%s" already serves %s, and an append-only table has one pipeline', other, a.outbox),
              HINT = format('if that pipeline is gone, run `walpost drop --force --set relay.slot=%s`', other);
    ELSIF NEW.plugin = 'wal2json' AND walpost.append_stray(a) IS NOT NULL THEN
        RAISE SQLSTATE 'WP000' USING MESSAGE = walpost.append_stray(a), HINT = 'move it there with ALTER TABLE ... SET SCHEMA';
    END IF;
    IF NOT EXISTS (SELECT FROM walpost.append_origin o WHERE (o.outbox, o.origin) = (a.outbox, a.origin)) THEN
        CALL walpost.append_raise_offset(a.outbox);
    END IF;
    RETURN NULL;
END
$$;

REVOKE ALL ON FUNCTION walpost.append_follow_relay FROM PUBLIC;

DROP TRIGGER IF EXISTS append ON walpost.relay;
CREATE TRIGGER append AFTER INSERT OR UPDATE OF owed ON walpost.relay
FOR EACH ROW EXECUTE FUNCTION walpost.append_follow_relay();

-- Ends each checkpoint's record, after walpost.guard has found no gap. `settled` are the bounds of
-- the transactions that it completes, with ids as the stream gives them.
CREATE OR REPLACE FUNCTION walpost.append_settle(slot_name text, settled bigint[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relay walpost.relay;
    a walpost.append_outbox;
    own bigint := txid_current();
BEGIN
    CALL walpost.check_may('UPDATE', 'walpost.relay');
    SELECT * INTO relay FROM walpost.relay WHERE slot = slot_name;
    SELECT * INTO a FROM walpost.append_outbox WHERE outbox = (relay.fingerprint ->> 'table')::oid;
    IF NOT FOUND THEN
        RAISE SQLSTATE 'WP000'
        USING MESSAGE = format('slot "%s" was not made for one append-only table', slot_name),
              HINT = 'run `walpost drop --force` and `walpost init`';
    ELSIF relay.plugin = 'wal2json' AND walpost.append_stray(a) IS NOT NULL THEN
        RAISE SQLSTATE 'WP001' USING MESSAGE = walpost.append_stray(a);
    END IF;
    IF settled <> '{}' THEN
        INSERT INTO walpost.append_settled (outbox, bounds) VALUES (a.outbox, ARRAY(
            SELECT a.xid_offset + own - ((own - bound) & 4294967295) FROM unnest(settled) bound ORDER BY 1));
    END IF;
    -- A snapshot a second keeps the list short.
    IF a.new_lsn > relay.done_lsn OR a.new_lsn > '0/0' AND a.recorded_at > now() - interval '1s' THEN
        RETURN;
    ELSIF relay.owed IS NOT NULL OR EXISTS (SELECT FROM walpost.backlog WHERE slot = slot_name) THEN
        RETURN;
    END IF;
    UPDATE walpost.append_outbox
    SET next_xid = new_next_xid, running = new_running, recorded_at = now(),
        origin = (SELECT o.origin FROM walpost.append_origin o WHERE o.outbox = a.outbox)
    WHERE outbox = a.outbox;
    DELETE FROM walpost.append_settled
    WHERE outbox = a.outbox AND bounds[cardinality(bounds)] <= a.new_next_xid AND NOT EXISTS (
        SELECT FROM unnest(a.new_running) running WHERE width_bucket(running, bounds) % 2 = 1);
    CALL walpost.append_take_snapshot(a.outbox, false);
END
$$;

-- Partitions are ranges of the first 48 bits of the id, which are its time in milliseconds.
CREATE OR REPLACE FUNCTION walpost.append_bound(ms bigint) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN ms < 1::bigint << 48 THEN quote_literal(rpad(lpad(to_hex(ms), 12, '0'), 32, '0')::uuid)
                ELSE 'MAXVALUE' END
$$;

CREATE OR REPLACE FUNCTION walpost.append_partitions(outbox regclass)
RETURNS TABLE (partition regclass, ms int8range)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT inhrelid, int8range(('x' || part[1] || part[2])::bit(48)::bigint,
                               coalesce(('x' || part[3] || part[4])::bit(48)::bigint, 1::bigint << 48))
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
         regexp_match(pg_get_expr(relpartbound, c.oid),
                      'FROM \(''(\w+)-(\w+)\S+ TO \((?:''(\w+)-(\w+))?') part
    WHERE inhparent = outbox
$$;

-- The ranges that an outbox should have beside those that are `kept`. Together they cover every id,
-- so no insert fails and no row is ever moved. There is one for each day of the coming week, and ever
-- longer ones after that, for a clean-up that stays away. A default partition would serve too, but
-- PostgreSQL reads all of that, with writers locked out, whenever a partition is made.
CREATE OR REPLACE FUNCTION walpost.append_ranges(kept int8range[], at timestamptz)
RETURNS SETOF int8range LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH today (day) AS (SELECT floor(date_part('epoch', at) / 86400)::bigint),
    cut (ms) AS (
        SELECT generate_series(day, day + 8) * 86400000 FROM today
        UNION SELECT ((day + 8) / days + 2) * days * 86400000 FROM today, unnest('{8,32,128,512}'::int[]) days
        UNION SELECT unnest(ARRAY[lower(ms), upper(ms)]) FROM unnest(kept) ms
        UNION VALUES (0), (1::bigint << 48))
    SELECT ms FROM (SELECT int8range(ms, lead(ms) OVER (ORDER BY ms)) FROM cut) piece (ms)
    WHERE NOT upper_inf(ms) AND NOT ms && ANY (kept)
$$;

-- How many rows a partition has, if all are published and older than `before`; otherwise NULL.
CREATE OR REPLACE FUNCTION walpost.append_removable(outbox regclass, partition regclass, before timestamptz)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    row_count bigint;
BEGIN
    IF pg_relation_size(partition) = 0 THEN
        RETURN 0;
    END IF;
    EXECUTE format(
        'SELECT CASE WHEN EXISTS (SELECT FROM %1$s o WHERE o.created_at >= $1) THEN NULL'
        ' WHEN EXISTS (SELECT FROM %1$s o WHERE %2$s) THEN NULL'
        ' WHEN EXISTS (SELECT FROM %1$s JOIN walpost.append_held USING (id)) THEN NULL'
        ' ELSE (SELECT count(*) FROM %1$s) END', partition, walpost.append_condition(outbox))
    INTO row_count USING before;
    RETURN row_count;
END
$$;

-- Writers queue behind a wait for this lock, so each wait is short. Once it is held, no open
-- transaction has a row in the table.
CREATE OR REPLACE PROCEDURE walpost.append_lock(outbox regclass, partitions regclass[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
BEGIN
    FOR attempt IN 1..6 LOOP
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s', array_to_string(outbox || partitions, ', '));
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.05 * attempt);
        END;
    END LOOP;
    RAISE lock_not_available
    USING MESSAGE = format('an open transaction is using %s, so its partitions stay as they are', outbox),
          HINT = 'inserts go on; see pg_stat_activity, and try again when it has ended';
END
$$;

-- Drops the partitions whose rows are all published and older than `cutoff`, and makes those of the
-- days after `at`. It returns how many rows it has dropped, or NULL if another session is at it.
CREATE OR REPLACE FUNCTION walpost.append_rotate(relation regclass, cutoff timestamptz,
                                                 at timestamptz DEFAULT now())
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET enable_seqscan = on AS $$
DECLARE
    a walpost.append_outbox;
    seen txid_snapshot := txid_current_snapshot();
    missing int8range[];
    dropped regclass[];
    row_count bigint;
    leaf regclass;
    ms int8range;
    name text;
    has_new_rows boolean;
BEGIN
    CALL walpost.check_may('DELETE', relation);
    SELECT * INTO STRICT a FROM walpost.append_outbox WHERE outbox = relation;
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'partitions can be dropped only at READ COMMITTED';
    ELSIF NOT pg_try_advisory_xact_lock(hashtext('walpost.cleanup'), relation::oid::int) THEN
        RETURN NULL;
    END IF;

    -- All that takes time is done before writers are locked out.
    WITH present AS MATERIALIZED (
        SELECT p.*, walpost.append_removable(relation, p.partition, cutoff) AS rows
        FROM walpost.append_partitions(relation) p),
    ranges (ms) AS (
        SELECT walpost.append_ranges(ARRAY(SELECT p.ms FROM present p WHERE rows IS NULL), at))
    SELECT ARRAY(SELECT partition FROM present p WHERE rows > 0 OR rows = 0 AND p.ms NOT IN (TABLE ranges)),
           ARRAY(TABLE ranges EXCEPT SELECT p.ms FROM present p WHERE rows = 0),
           (SELECT coalesce(sum(rows), 0) FROM present)
    INTO dropped, missing, row_count;
    IF dropped = '{}' AND missing = '{}' THEN
        RETURN 0;
    END IF;
    FOREACH leaf IN ARRAY dropped LOOP
        -- This lock makes an autovacuum give way, and holds up no writer.
        EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', leaf);
        PERFORM brin_summarize_new_values(indexrelid) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = leaf AND relam = (SELECT oid FROM pg_am WHERE amname = 'brin');
    END LOOP;
    IF row_count > 0 THEN
        INSERT INTO walpost.swept AS old VALUES (relation::text, cutoff)
        ON CONFLICT (outbox) DO UPDATE SET before = greatest(old.before, cutoff);
    END IF;

    CALL walpost.append_lock(relation, dropped);
    SET LOCAL enable_seqscan = off;
    FOREACH leaf IN ARRAY dropped LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE xid >= $1 OR xid = ANY ($2))', leaf)
        INTO has_new_rows USING a.xid_offset + txid_snapshot_xmax(seen),
                                ARRAY(SELECT a.xid_offset + txid_snapshot_xip(seen));
        IF has_new_rows THEN
            RAISE serialization_failure USING MESSAGE = format('%s has just got new rows', leaf);
        END IF;
        EXECUTE format('DROP TABLE %s', leaf);
    END LOOP;
    FOREACH ms IN ARRAY missing LOOP
        name := format('%I.from_%s', a.partition_schema, to_char(to_timestamp(lower(ms) / 1000), 'YYYYMMDD'));
        EXECUTE format('CREATE TABLE %s PARTITION OF %s FOR VALUES FROM (%s) TO (%s)', name, relation,
                       walpost.append_bound(lower(ms)), walpost.append_bound(upper(ms)));
        EXECUTE format('ALTER TABLE %s OWNER TO %s', name,
                       (SELECT relowner::regrole FROM pg_class WHERE oid = relation));
    END LOOP;
    RETURN row_count;
END
$$;

-- Gives a new append-only table its record, its partitions and its view of pending rows. It also
-- takes on one whose record is lost, all of whose rows are then pending.
CREATE OR REPLACE PROCEDURE walpost.append_set_up(relation regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
    schema name;
    copies integer := 1;
BEGIN
    DELETE FROM walpost.append_outbox WHERE outbox NOT IN (SELECT oid FROM pg_class WHERE relkind = 'p');
    DELETE FROM walpost.append_settled WHERE outbox NOT IN (SELECT outbox FROM walpost.append_outbox);
    IF EXISTS (SELECT FROM walpost.append_outbox WHERE outbox = relation) THEN
        RETURN;
    END IF;
    SELECT nspname, relname, relowner, substring(pg_get_expr(adbin, adrelid) FROM '\d{15,}') AS xid_offset
    INTO t FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = c.oid AND attname = 'xid'
    JOIN pg_attrdef ON (adrelid, adnum) = (c.oid, attnum)
    WHERE c.oid = relation AND pg_get_partkeydef(c.oid) = 'RANGE (id)'
      AND pg_get_expr(adbin, adrelid) LIKE '%txid_current()%';
    IF NOT FOUND THEN
        RAISE SQLSTATE 'WP000' USING MESSAGE = format('%s is not an append-only table', relation);
    END IF;

    schema := (SELECT min(nspname) FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
               JOIN pg_namespace n ON n.oid = relnamespace WHERE inhparent = relation);
    IF schema IS NULL THEN
        -- An earlier table of the same name may have left its schema behind, empty or in use.
        LOOP
            schema := concat('partitions', nullif(copies, 1), '_', t.nspname, '_', t.relname);
            EXIT WHEN NOT EXISTS (
                SELECT FROM pg_namespace n WHERE nspname = schema
                AND (nspowner <> t.relowner OR EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid)));
            copies := copies + 1;
        END LOOP;
        EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I AUTHORIZATION %s', schema, t.relowner::regrole);
    END IF;
    INSERT INTO walpost.append_outbox (outbox, partition_schema, xid_offset, origin)
    SELECT relation, schema, coalesce(t.xid_offset::bigint, 0), origin
    FROM walpost.append_origin WHERE outbox = relation;
    IF EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation) THEN
        CALL walpost.append_raise_offset(relation);
    END IF;
    PERFORM walpost.append_rotate(relation, '-infinity');
    EXECUTE format(
        'CREATE OR REPLACE VIEW %1$I.%2$I AS SELECT * FROM %3$s o WHERE %4$s UNION ALL SELECT * FROM %3$s o'
        ' WHERE o.id IN (SELECT id FROM walpost.append_held) AND %4$s IS NOT TRUE',
        t.nspname, left(t.relname, 55) || '_pending', relation, walpost.append_condition(relation));
END
$$;

INSERT INTO walpost.migration (version) VALUES (18) ON CONFLICT DO NOTHING;
