-- The application: how the benchmark writes events.

-- Payloads end in one of these, so that neighbours differ as real events do.
CREATE TABLE body (number integer PRIMARY KEY, text text NOT NULL);
ALTER TABLE body ALTER text SET STORAGE EXTERNAL;
CREATE TABLE orders (number integer PRIMARY KEY, total numeric NOT NULL);
CREATE SEQUENCE event_number MINVALUE 0;

-- It is declared STABLE so that the server inlines it into the statement that calls it.
CREATE FUNCTION events(lowest integer, count integer)
RETURNS TABLE (destination text, type text, payload text, aggregatetype text, aggregateid text)
LANGUAGE sql STABLE AS $$
    SELECT '{topic}', 'OrderPlaced',
           '{{"stamp":"#' || lpad(n::text, 9, '0') || '@'
           || (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
           || (SELECT text FROM body WHERE number = n % {bodies}),
           'Order', 'order-' || n % {keys}
    FROM generate_series(lowest, lowest + count - 1) AS n
$$;

CREATE FUNCTION save(lowest integer, count integer) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    {write} FROM events(lowest, count);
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

-- Writes the next `count` events, which must divide the number of keys.
CREATE FUNCTION write_next(count integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lowest integer;
BEGIN
    PERFORM pg_advisory_lock(0, -1);
    lowest := setval('event_number', nextval('event_number') + count - 1) - count + 1;
    -- Transactions with the same keys commit in the order of their numbers.
    PERFORM pg_advisory_xact_lock(0, lowest % {keys});
    PERFORM pg_advisory_unlock(0, -1);
    PERFORM save(lowest, count);
END
$$;

-- Takes at least `seconds`.
CREATE PROCEDURE write_backlog(events integer, batch integer, seconds float8, schemas text[])
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
BEGIN
    FOR lowest IN 0 .. events - 1 BY batch LOOP
        IF seconds > 0 THEN
            PERFORM pg_sleep_until(began + make_interval(secs => seconds * lowest / events));
        END IF;
        IF cardinality(schemas) > 1 OR schemas[1] <> 'public' THEN
            PERFORM set_config('search_path',
                               schemas[1 + lowest / batch % cardinality(schemas)] || ', public', true);
        END IF;
        PERFORM save(lowest, least(batch, events - lowest));
        COMMIT;
    END LOOP;
END
$$;
