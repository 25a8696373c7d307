-- What the relay's timer works on: outbox rows that wait for their due time, and scheduled events.

-- Rows that the stream has passed before they were due. The row itself stays in its outbox.
-- Like dead letters, these outlive `walpost drop`, so a major upgrade keeps them.
CREATE TABLE IF NOT EXISTS walpost.waiting (
    slot     text,
    outbox   text,
    event_id text,
    due_at   timestamptz NOT NULL,
    number   bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    -- The id comes first, so that a search for due rows can only take the index on due_at.
    PRIMARY KEY (event_id, outbox, slot)
);

-- Events that are not in their outbox yet.
CREATE TABLE IF NOT EXISTS walpost.scheduled (
    id            uuid PRIMARY KEY,
    outbox        text NOT NULL,
    name          text,
    deliver_at    timestamptz NOT NULL,
    -- When the timer takes it: deliver_at, or later after the outbox has refused it.
    due_at        timestamptz NOT NULL,
    number        bigint GENERATED ALWAYS AS IDENTITY,
    destination   text,
    type          text,
    payload       text,
    aggregatetype text,
    aggregateid   text,
    headers       jsonb,
    last_error    text,
    created_at    timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX IF NOT EXISTS waiting_due ON walpost.waiting (slot, due_at, number);
CREATE INDEX IF NOT EXISTS scheduled_due ON walpost.scheduled (due_at, number);
CREATE UNIQUE INDEX IF NOT EXISTS scheduled_name ON walpost.scheduled (outbox, name)
    WHERE name IS NOT NULL;

-- For the two functions below, which run as their owner. The relay inserts a scheduled event under
-- its own role, so the caller must have the right to do the same.
CREATE OR REPLACE FUNCTION walpost.check_may_insert(outbox text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user::text),
                               to_regclass(outbox), 'INSERT') THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('permission denied to insert into outbox %s', outbox);
    END IF;
END
$$;

-- On the first use, starts the timers of the outbox's relays, and fences relays that have none.
-- Later calls do not notify, because NOTIFY makes commits wait for each other.
CREATE OR REPLACE FUNCTION walpost.turn_on_schedule(table_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slots text[] := ARRAY(SELECT slot FROM walpost.outbox_columns WHERE outbox = table_name
                          UNION SELECT slot FROM walpost.relay WHERE outbox = table_name);
BEGIN
    IF slots = '{}' THEN
        RAISE object_not_in_prerequisite_state
        USING MESSAGE = format('no relay serves %s, so nothing would deliver the event', table_name),
              HINT = 'run `walpost init`';
    END IF;
    IF slots <@ ARRAY(SELECT scope FROM walpost.feature WHERE name = 'walpost.schedule') THEN
        RETURN;
    END IF;
    NOTIFY walpost_scheduled;
    -- Transactions that come first together must not wait for each other. Should this one fail to
    -- record the feature, the next call or the timer does.
    IF pg_try_advisory_xact_lock(hashtext('walpost.schedule')) THEN
        BEGIN
            INSERT INTO walpost.feature (scope, name, version)
            SELECT unnest(slots), 'walpost.schedule', 13 ON CONFLICT DO NOTHING;
        EXCEPTION WHEN serialization_failure THEN
            NULL;
        END;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION walpost.schedule(deliver_at timestamptz, destination text, type text,
    payload text, aggregatetype text DEFAULT NULL, aggregateid anycompatible DEFAULT NULL::text,
    name text DEFAULT NULL, headers jsonb DEFAULT NULL, outbox regclass DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    -- The id has the time of delivery, so that its row lies among the others of that time.
    event_id uuid := walpost.uuid_v7(least(greatest(deliver_at, clock_timestamp()), '2500-01-01Z'));
    table_oid oid := coalesce(outbox, (SELECT d.name::regclass FROM walpost.default_outbox d));
    -- A cast would run a function of the caller's own type with this one's rights.
    key text := CASE WHEN num_nulls(aggregateid) = 0 THEN format('%s', aggregateid) END;
    target record;
    argument record;
BEGIN
    SELECT * INTO target FROM walpost.outbox_insert i WHERE i.relation = table_oid;
    IF NOT FOUND THEN
        RAISE undefined_table USING MESSAGE = 'there is no outbox', HINT = 'run `walpost init`';
    END IF;
    PERFORM walpost.check_may_insert(target.name);
    IF deliver_at IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'deliver_at cannot be NULL';
    END IF;

    -- The caller can still act on an error, so find now what the outbox is sure to refuse later.
    FOR argument IN
        SELECT * FROM (VALUES ('id', true), ('payload', payload IS NOT NULL),
                              ('destination', destination IS NOT NULL), ('type', type IS NOT NULL),
                              ('aggregatetype', aggregatetype IS NOT NULL),
                              ('aggregateid', key IS NOT NULL),
                              ('headers', coalesce(headers NOT IN ('{}', 'null'), false)))
                      given (name, is_given)
    LOOP
        IF argument.is_given AND argument.name <> ALL (target.arguments) THEN
            RAISE undefined_column
            USING MESSAGE = format('outbox %s has no column for the event''s %s', target.name, argument.name),
                  HINT = 'Name the column in [outbox], such as headers_column, and run `walpost init`. '
                         'The id column must take a UUID.';
        ELSIF NOT argument.is_given AND argument.name = ANY (target.required) THEN
            RAISE not_null_violation
            USING MESSAGE = format('outbox %s needs the event''s %s', target.name, argument.name);
        END IF;
    END LOOP;
    IF jsonb_typeof(headers) NOT IN ('object', 'null') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'headers must be a JSON object';
    END IF;
    IF target.takes_json THEN
        PERFORM payload::json;
    END IF;

    PERFORM walpost.turn_on_schedule(target.name);
    INSERT INTO walpost.scheduled (id, outbox, name, deliver_at, due_at, destination, type, payload,
                                   aggregatetype, aggregateid, headers)
    VALUES (event_id, target.name, schedule.name, schedule.deliver_at, schedule.deliver_at,
            schedule.destination, schedule.type, schedule.payload, schedule.aggregatetype,
            key, schedule.headers)
    ON CONFLICT (outbox, name) WHERE name IS NOT NULL DO UPDATE
    SET (id, deliver_at, due_at, number, destination, type, payload, aggregatetype, aggregateid,
         headers, last_error, created_at) =
        (excluded.id, excluded.deliver_at, excluded.due_at, DEFAULT, excluded.destination,
         excluded.type, excluded.payload, excluded.aggregatetype, excluded.aggregateid,
         excluded.headers, NULL, DEFAULT);
    RETURN event_id;
END
$$;

-- An untyped payload goes to the form above, as PostgreSQL prefers text.
CREATE OR REPLACE FUNCTION walpost.schedule(deliver_at timestamptz, destination text, type text,
    payload jsonb, aggregatetype text DEFAULT NULL, aggregateid anycompatible DEFAULT NULL::text,
    name text DEFAULT NULL, headers jsonb DEFAULT NULL, outbox regclass DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN walpost.schedule(deliver_at, destination, type, payload::text, aggregatetype, aggregateid,
                            name, headers, outbox);
END
$$;

-- Returns whether the event was still waiting. It is one function for ids and names, because an
-- untyped literal could not choose between two. A first argument that is no UUID is a name.
CREATE OR REPLACE FUNCTION walpost.cancel(id anycompatible DEFAULT NULL::text, name text DEFAULT NULL,
                                          outbox regclass DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- As in walpost.schedule, a cast would run the caller's function.
    given text := CASE WHEN num_nulls(id) = 0 THEN format('%s', id) END;
    table_name text;
BEGIN
    IF given IS NOT NULL AND name IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'walpost.cancel takes an id or a name, not both';
    END IF;
    IF given ~* '^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$' THEN
        DELETE FROM walpost.scheduled s WHERE s.id = given::uuid
        RETURNING s.outbox INTO table_name;
    END IF;
    IF table_name IS NULL THEN
        DELETE FROM walpost.scheduled s
        WHERE s.name = coalesce(cancel.name, given) AND s.outbox = (
            SELECT format('%I.%I', n.nspname, c.relname)
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid = coalesce(cancel.outbox, (SELECT d.name::regclass FROM walpost.default_outbox d)))
        RETURNING s.outbox INTO table_name;
    END IF;
    PERFORM walpost.check_may_insert(table_name);
    RETURN table_name IS NOT NULL;
END
$$;

REVOKE ALL ON FUNCTION walpost.check_may_insert, walpost.turn_on_schedule, walpost.cancel,
    walpost.schedule(timestamptz, text, text, text, text, anycompatible, text, jsonb, regclass),
    walpost.schedule(timestamptz, text, text, jsonb, text, anycompatible, text, jsonb, regclass)
FROM PUBLIC;

INSERT INTO walpost.migration (version) VALUES (13) ON CONFLICT DO NOTHING;
