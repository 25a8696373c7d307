-- walpost.emit, which writes an event as a logical message.

ALTER TABLE walpost.relay
    -- NULL unless the slot carries messages. Then it is debezium.message_prefix, or ''.
    ADD COLUMN IF NOT EXISTS messages text,
    -- Since when, and in which cluster. Before that, any role may have been able to write one.
    ADD COLUMN IF NOT EXISTS messages_lsn pg_lsn,
    ADD COLUMN IF NOT EXISTS messages_system_id text,
    -- The epoch of the last relay that has said that it reads them.
    ADD COLUMN IF NOT EXISTS messages_epoch bigint,
    -- Whether walpost.emit writes to this slot in a call that names none, or only when it is named.
    ADD COLUMN IF NOT EXISTS emit text CHECK (emit IN ('default', 'named'));

-- A relay records each position before it confirms it. So one that ignores messages stops here, also
-- if it was already running when they were turned on.
CREATE OR REPLACE FUNCTION walpost.fence_messages() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE SQLSTATE 'WP003'
    USING MESSAGE = format('slot %s carries messages, which this relay would ignore', NEW.slot),
          HINT = 'run the relay with the configuration that `walpost init` was given';
END
$$;

DROP TRIGGER IF EXISTS fence_messages ON walpost.relay;
CREATE TRIGGER fence_messages BEFORE UPDATE OF done_lsn ON walpost.relay FOR EACH ROW
WHEN (NEW.messages IS NOT NULL AND NEW.messages_epoch IS DISTINCT FROM NEW.epoch
      AND OLD.owed IS NULL AND NEW.owed IS NULL)
EXECUTE FUNCTION walpost.fence_messages();

-- Registers a slot that exists. Only a slot that is new to it can become the default, so that events
-- do not move to another pipeline when theirs is dropped.
CREATE OR REPLACE PROCEDURE walpost.take_messages(slot_name text, other_prefix text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT FROM walpost.relay WHERE slot = slot_name FOR NO KEY UPDATE;
    SELECT pg_advisory_xact_lock(hashtext('walpost.emit'));
    UPDATE walpost.relay
    SET messages = coalesce(nullif(messages, ''), other_prefix),
        messages_epoch = CASE WHEN messages <> '' OR other_prefix = '' THEN messages_epoch END,
        messages_lsn = coalesce(messages_lsn, pg_current_wal_insert_lsn()),
        messages_system_id = CASE WHEN messages IS NULL THEN system_id ELSE messages_system_id END,
        emit = coalesce(emit, (SELECT 'named' FROM walpost.relay WHERE emit = 'default' LIMIT 1), 'default')
    WHERE slot = $1 AND EXISTS (SELECT FROM pg_replication_slots s WHERE s.slot_name = $1);
$$;

CREATE OR REPLACE FUNCTION walpost.refuse_slot(slot text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    others text := (SELECT string_agg(quote_literal(r.slot), ' or ' ORDER BY r.slot)
                    FROM walpost.relay r WHERE r.emit IS NOT NULL);
BEGIN
    RAISE object_not_in_prerequisite_state
    USING MESSAGE = format('no pipeline takes messages %s, so nothing would deliver the event',
                           coalesce('through slot ' || quote_literal(slot), 'by default')),
          HINT = 'Set outbox.messages = true and run `walpost init`'
                 || coalesce(', or pass slot => ' || others, '') || '.';
END
$$;

-- A query for the pipeline would cost as much as all the rest of walpost.emit. So the registered
-- slots are written into a function, which the planner inlines, and plans anew when it is replaced.
-- The plugins pass a message's bytes on as they are, so it also converts them.
CREATE OR REPLACE PROCEDURE walpost.define_write_message()
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    choices text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('walpost.emit'));
    SELECT string_agg(format('WHEN %s$1 OPERATOR(pg_catalog.=) %L THEN %L ',
                             CASE WHEN emit = 'default' THEN '$1 IS NULL OR ' END, slot, 'walpost.' || slot),
                      '' ORDER BY emit, slot)
    INTO choices FROM walpost.relay WHERE emit IS NOT NULL;
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION walpost.write_message(slot text, content text) RETURNS pg_lsn'
        ' LANGUAGE sql AS %L',
        format('SELECT pg_catalog.pg_logical_emit_message(true, %s, %s)',
               coalesce('CASE ' || choices || 'ELSE walpost.refuse_slot($1) END', 'walpost.refuse_slot($1)'),
               CASE WHEN getdatabaseencoding() = 'UTF8' THEN '$2'
                    ELSE 'pg_catalog.convert_to($2, ''UTF8'')' END));
END
$$;

CALL walpost.define_write_message();

-- It runs as its owner, because the role that registers a slot need not own walpost's functions.
CREATE OR REPLACE FUNCTION walpost.redefine_write_message() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CALL walpost.define_write_message();
    RETURN NULL;
END
$$;

DROP TRIGGER IF EXISTS emit_changed ON walpost.relay;
CREATE TRIGGER emit_changed AFTER UPDATE OF emit ON walpost.relay FOR EACH ROW
WHEN (OLD.emit IS DISTINCT FROM NEW.emit) EXECUTE FUNCTION walpost.redefine_write_message();
DROP TRIGGER IF EXISTS emit_dropped ON walpost.relay;
CREATE TRIGGER emit_dropped AFTER DELETE ON walpost.relay FOR EACH ROW
WHEN (OLD.emit IS NOT NULL) EXECUTE FUNCTION walpost.redefine_write_message();

CREATE OR REPLACE FUNCTION walpost.check_event(destination text, type text, payload text, headers jsonb)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF destination IS NULL OR type IS NULL OR payload IS NULL THEN
        RAISE not_null_violation USING MESSAGE = format('the event''s %s cannot be NULL',
            CASE WHEN destination IS NULL THEN 'destination' WHEN type IS NULL THEN 'type' ELSE 'payload' END);
    END IF;
    IF jsonb_typeof(headers) NOT IN ('object', 'null') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'headers must be a JSON object';
    END IF;
    RETURN true;
END
$$;

-- It runs as its owner, as its caller may not write messages. Setting a search_path would slow every
-- call, so each name in it has its schema, and it uses no operator and no cast. It also has no query:
-- PL/pgSQL evaluates bare expressions without the executor.
--
-- The message is five SQL literals, the payload as it is, and the id, with commas between them. The
-- id comes last, so that a message which was cut short cannot pass for a whole one.
CREATE OR REPLACE FUNCTION walpost.emit(destination text, type text, payload text,
    aggregatetype text DEFAULT NULL, aggregateid text DEFAULT NULL, headers jsonb DEFAULT NULL,
    slot text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    event_id pg_catalog.uuid := pg_catalog.gen_random_uuid();
    is_checked pg_catalog.bool;
    written_at pg_catalog.pg_lsn;
BEGIN
    IF destination IS NULL OR type IS NULL OR payload IS NULL OR headers IS NOT NULL THEN
        is_checked := walpost.check_event(destination, type, payload, headers);
    END IF;
    written_at := walpost.write_message(slot, pg_catalog.format('%L,%L,%L,%L,%L,%s,%s',
        destination, type, aggregatetype, aggregateid, headers, payload, event_id));
    RETURN event_id;
END
$$;

-- The other forms, as of walpost.save. They convert with their caller's rights, since a cast can be
-- anybody's code, and the planner inlines them.
CREATE OR REPLACE FUNCTION walpost.emit(destination text, type text, payload walpost.text_payload,
    aggregatetype text DEFAULT NULL, aggregateid anycompatible DEFAULT NULL::text,
    headers jsonb DEFAULT NULL, slot text DEFAULT NULL)
RETURNS uuid LANGUAGE sql AS $$
    SELECT walpost.emit($1, $2, $3::pg_catalog.text, $4, $5::pg_catalog.text, $6, $7)
$$;

CREATE OR REPLACE FUNCTION walpost.emit(destination text, type text, payload jsonb,
    aggregatetype text DEFAULT NULL, aggregateid anycompatible DEFAULT NULL::text,
    headers jsonb DEFAULT NULL, slot text DEFAULT NULL)
RETURNS uuid LANGUAGE sql AS $$
    SELECT walpost.emit($1, $2, $3::pg_catalog.text, $4, $5::pg_catalog.text, $6, $7)
$$;

REVOKE ALL ON FUNCTION walpost.redefine_write_message,
    walpost.emit(text, text, text, text, text, jsonb, text),
    walpost.emit(text, text, walpost.text_payload, text, anycompatible, jsonb, text),
    walpost.emit(text, text, jsonb, text, anycompatible, jsonb, text)
FROM PUBLIC;

-- The statements that are still needed so that walpost.emit can write messages and, unless all roles
-- are trusted, not everybody can. NULL where there are none. The signatures differ between versions.
CREATE OR REPLACE FUNCTION walpost.message_rights(trusts_all boolean) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT nullif(concat_ws(' ',
        'REVOKE EXECUTE ON FUNCTION ' || string_agg(name, ', ' ORDER BY name) FILTER (WHERE must_close)
            || ' FROM PUBLIC;',
        'GRANT EXECUTE ON FUNCTION ' || string_agg(name, ', ' ORDER BY name) FILTER (
            WHERE must_close AND NOT rolsuper OR NOT has_function_privilege(rolname, name, 'EXECUTE'))
            || ' TO ' || quote_ident(min(rolname::text)) || ';'), '')
    FROM (SELECT oid::regprocedure::text AS name,
                 NOT trusts_all AND has_function_privilege('public', oid, 'EXECUTE') AS must_close
          FROM pg_proc
          WHERE proname = 'pg_logical_emit_message' AND pronamespace = 'pg_catalog'::regnamespace) form,
         pg_roles
    WHERE pg_roles.oid = (SELECT proowner FROM pg_proc
                          WHERE oid = 'walpost.emit(text, text, text, text, text, jsonb, text)'::regprocedure)
$$;

-- pgoutput needs a publication even where there is no table, or none yet.
CREATE OR REPLACE PROCEDURE walpost.publish_nothing(publication name) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_publication WHERE pubname = publication) THEN
        EXECUTE format('CREATE PUBLICATION %I WITH (publish = ''insert'', publish_via_partition_root)',
                       publication);
        EXECUTE format('COMMENT ON PUBLICATION %I IS ''made by walpost''', publication);
    END IF;
END
$$;

INSERT INTO walpost.migration (version) VALUES (16) ON CONFLICT DO NOTHING;
