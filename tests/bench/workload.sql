-- The application: how the benchmark writes events. The outbox table exists already.

-- A vacuum that falls into one turn in ten is only noise.
ALTER TABLE outbox SET (autovacuum_enabled = false);

-- Payloads end in one of these, so that neighbours differ as real events do.
CREATE TABLE body (number integer PRIMARY KEY, text text NOT NULL);
ALTER TABLE body ALTER text SET STORAGE EXTERNAL;
CREATE TABLE orders (number integer PRIMARY KEY, total numeric NOT NULL);
CREATE SEQUENCE event_number MINVALUE 0;

CREATE FUNCTION save(lowest integer, count integer) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO outbox (destination, aggregatetype, aggregateid, type, payload)
    SELECT '{topic}', 'Order', 'order-' || n % {keys}, 'OrderPlaced',
           '{{"stamp":"#' || lpad(n::text, 9, '0') || '@'
           || (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
           || (SELECT text FROM body WHERE number = n % {bodies})
    FROM generate_series(lowest, lowest + count - 1) AS n;
END
$$;

-- One business write with its event.
CREATE FUNCTION place_order() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    number integer := nextval('event_number');
BEGIN
    INSERT INTO orders VALUES (number, 19.90);
    PERFORM save(number, 1);
END
$$;

-- Takes at least `seconds`, and returns the last event's schema and id.
CREATE PROCEDURE write_backlog(events integer, batch integer, seconds float8, schemas text[],
                               INOUT last_schema text DEFAULT NULL, INOUT last_id uuid DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
BEGIN
    FOR lowest IN 0 .. events - 1 BY batch LOOP
        IF seconds > 0 THEN
            PERFORM pg_sleep_until(began + make_interval(secs => seconds * lowest / events));
        END IF;
        last_schema := schemas[1 + lowest / batch % cardinality(schemas)];
        PERFORM set_config('search_path', last_schema || ', public', true);
        PERFORM save(lowest, least(batch, events - lowest));
        COMMIT;
    END LOOP;
    EXECUTE format('SELECT id FROM %I.outbox ORDER BY ctid DESC LIMIT 1', last_schema) INTO last_id;
END
$$;
