-- What the processor asks of the database; src/inbox/README.md tells how the pieces fit.
--
-- `inbox` is a table's quoted name. The functions run with the caller's rights. A queue's
-- statistics are always stale, so they switch off every plan but the one that they were written for.

CREATE OR REPLACE FUNCTION walpost.inbox_busy_lanes(inbox text) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(c.lanes) FROM walpost.inbox_claim c
                 WHERE c.inbox = inbox_busy_lanes.inbox);
END
$$;

-- Lanes that probably have work, and how much: the retries that are due, and the oldest fresh rows
-- from number `floor` on. `crowded` says that it stopped before it had seen them all.
CREATE OR REPLACE FUNCTION walpost.inbox_oldest(
    inbox text, wanted integer, unwanted_types text[], floor bigint,
    OUT lanes bigint[], OUT counts integer[], OUT crowded boolean, OUT next_retry_ms bigint,
    OUT claimed integer)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    busy bigint[] := walpost.inbox_busy_lanes(inbox);
BEGIN
    claimed := cardinality(busy);
    EXECUTE format($query$
        WITH span AS MATERIALIZED (
            SELECT walpost.inbox_lane(topic, key, sequence) AS lane, sequence, type <> ALL ($2) AS fits
            FROM %1$s WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence >= $3
            ORDER BY sequence LIMIT $5
        ), fresh AS MATERIALIZED (
            SELECT lane, sequence FROM span WHERE fits AND lane NOT IN (SELECT unnest($4)) LIMIT $1
        ), due AS MATERIALIZED (
            SELECT walpost.inbox_lane(topic, key, sequence) AS lane, sequence
            FROM %1$s WHERE NOT is_processed AND dead_at IS NULL AND retry_at <= now()
                AND type <> ALL ($2) AND walpost.inbox_lane(topic, key, sequence) NOT IN (SELECT unnest($4))
            ORDER BY retry_at LIMIT $1
        )
        SELECT array_agg(lane), array_agg(count::integer),
               (SELECT count(*) FROM fresh) = $1 OR (SELECT count(*) FROM due) = $1
                   OR (SELECT count(*) FROM span) = $5,
               (SELECT ceil(1000 * extract(epoch FROM least(retry_at, now() + '1 day') - now()))
                FROM %1$s WHERE NOT is_processed AND dead_at IS NULL AND retry_at > now()
                ORDER BY retry_at LIMIT 1)
        FROM (SELECT lane, count(*) FROM (TABLE fresh UNION ALL TABLE due) found
              GROUP BY lane ORDER BY min(sequence)) grouped
        $query$, inbox)
    INTO lanes, counts, crowded, next_retry_ms
    USING wanted, unwanted_types, floor, busy, 2 * (claimed + wanted) + 200;
END
$$;

-- The same for a crowded inbox: the lanes of the newest rows, and those of the next stretch of a
-- walk over all lanes, which costs one probe for a lane however long it is. `resume` is the `start`
-- of the next stretch, or NULL after the last.
CREATE OR REPLACE FUNCTION walpost.inbox_walk(
    inbox text, wanted integer, unwanted_types text[], start bigint, left_types text[],
    OUT lanes bigint[], OUT counts integer[], OUT resume bigint)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    EXECUTE format($query$
        WITH RECURSIVE walk(lane, ready, steps, found) AS (
            SELECT $3, false, 0, 0
            UNION ALL
            SELECT head.lane, head.ready, steps + 1, found + head.ready::integer
            FROM walk, LATERAL (
                SELECT walpost.inbox_lane(topic, key, sequence) AS lane,
                       coalesce(retry_at <= now(), true) AND type <> ALL ($2) AS ready
                FROM %1$s WHERE NOT is_processed AND dead_at IS NULL AND type <> ALL ($5)
                    AND walpost.inbox_lane(topic, key, sequence) > walk.lane
                ORDER BY walpost.inbox_lane(topic, key, sequence), sequence LIMIT 1) head
            WHERE steps < 1000 AND found < $1
        ), newest AS (
            SELECT walpost.inbox_lane(topic, key, sequence) AS lane, type <> ALL ($2) AS ready
            FROM %1$s WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL
            ORDER BY sequence DESC LIMIT 100
        ), chosen AS (
            SELECT array_agg(DISTINCT lane) AS lanes
            FROM (SELECT lane, ready FROM walk UNION ALL TABLE newest) found
            WHERE ready AND lane NOT IN (SELECT unnest($4))
        )
        SELECT lanes, array_fill(1 + $1 / cardinality(lanes), ARRAY[coalesce(cardinality(lanes), 0)]),
               (SELECT lane FROM walk WHERE steps = 1000 OR found = $1)
        FROM chosen
        $query$, inbox)
    INTO lanes, counts, resume
    USING wanted, unwanted_types, start, walpost.inbox_busy_lanes(inbox), left_types;
END
$$;

-- The first pending rows of each of those lanes that nobody has claimed, lane by lane. Order rests
-- on this alone: the caller holds the inbox's claim lock, and claims only from the front of a lane.
CREATE OR REPLACE FUNCTION walpost.inbox_heads(
    inbox text, lanes bigint[], counts integer[], left_types text[])
RETURNS TABLE (lane bigint, token uuid, sequence bigint, type text, attempts integer,
               run_alone boolean, is_due boolean)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE format($query$
        SELECT hint.lane, head.* FROM unnest($1, $2) hint(lane, count), LATERAL (
            SELECT idempotent_token, sequence, type::text, coalesce(attempts, 0)::integer, run_alone,
                   retry_at <= clock_timestamp()
            FROM %s WHERE NOT is_processed AND dead_at IS NULL AND type <> ALL ($3)
                AND walpost.inbox_lane(topic, key, sequence) = hint.lane
            ORDER BY sequence LIMIT hint.count) head
        WHERE hint.lane NOT IN (SELECT unnest($4))
        $query$, inbox)
    USING lanes, counts, left_types, walpost.inbox_busy_lanes(inbox);
END
$$;

-- Those rows for remote handlers, up to the one whose size passes `bytes`.
CREATE OR REPLACE FUNCTION walpost.inbox_read(inbox text, tokens uuid[], bytes bigint)
RETURNS TABLE (token uuid, event_id text, type text, payload text, source text, topic text,
               key text, headers text, received_us bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR token, event_id, type, payload, source, topic, key, headers, received_us IN
        EXECUTE format($query$
            SELECT found.* FROM unnest($1) token, LATERAL (
                SELECT idempotent_token, event_id, type, payload, source, topic, key, headers,
                       1000000 * extract(epoch FROM received_at::timestamptz)
                FROM %s WHERE idempotent_token = token LIMIT 1) found
            $query$, inbox) USING tokens
    LOOP
        RETURN NEXT;
        bytes := bytes - coalesce(octet_length(payload), 0) - coalesce(octet_length(headers), 0);
        EXIT WHEN bytes < 0;
    END LOOP;
END
$$;

-- Calls functions[routes[n]] on the row of tokens[n], in order, until all have run or the budget is
-- spent. `ran` counts them. An error is that of number ran + 1, and has undone all of them: one
-- savepoint for each row would overflow the server's cache of subtransactions.
CREATE OR REPLACE FUNCTION walpost.inbox_run(
    inbox text, tokens uuid[], routes integer[], functions text[], budget_ms integer,
    OUT ran integer, OUT error_code text, OUT error_text text)
LANGUAGE plpgsql AS $$
DECLARE
    calls refcursor;
    branches text := '';
    deadline timestamptz;
BEGIN
    ran := 0;
    FOR route IN 1 .. cardinality(functions) LOOP
        CONTINUE WHEN functions[route] IS NULL;
        branches := format('%s WHEN event.route = %s THEN %s(i.*) IS NULL', branches, route,
                           functions[route]);
    END LOOP;
    OPEN calls NO SCROLL FOR EXECUTE format($query$
        SELECT (SELECT CASE WHEN i.is_processed THEN false %s END
                FROM %s i WHERE i.idempotent_token = event.token)
        FROM unnest($1, $2) event(token, route)
        $query$, branches, inbox) USING tokens, routes;
    deadline := clock_timestamp() + budget_ms * interval '1 ms';
    LOOP
        MOVE calls;
        EXIT WHEN ran + 1 = cardinality(tokens) OR clock_timestamp() > deadline;
        ran := ran + 1;
    END LOOP;
    CLOSE calls;
    ran := ran + 1;
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    error_code := SQLSTATE;
    error_text := SQLERRM;
END
$$;

-- Waits for other batches that took a turn to commit, but not for long.
CREATE OR REPLACE FUNCTION walpost.inbox_take_turn(inbox text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('walpost.inbox_turn'), hashtext(inbox));
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN;
END
$$;

-- Records what became of events: done, retry, dead, alone (not tried; it needs a transaction of its
-- own) or parked (dead without being tried). Returns the ids of those that are finished and came
-- straight from the outbox of `source`.
CREATE OR REPLACE FUNCTION walpost.inbox_settle(
    inbox text, tokens uuid[], fates text[], errors text[], delays_ms bigint[], source text)
RETURNS TABLE (event_id text, is_processed boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE format($query$
        WITH settled AS (
            UPDATE %s i SET
                is_processed = i.is_processed OR s.fate = 'done',
                processed_at = CASE s.fate WHEN 'done' THEN $6 ELSE i.processed_at END,
                dead_at = CASE WHEN s.fate IN ('dead', 'parked') THEN $6 END,
                retry_at = $6 + s.delay_ms * interval '1 ms',
                attempts = coalesce(i.attempts, 0) + (s.fate NOT IN ('alone', 'parked'))::integer,
                run_alone = s.fate = 'alone' OR i.run_alone AND s.fate = 'retry',
                last_error = coalesce(s.error, i.last_error)
            FROM unnest($1, $2, $3, $4) s(token, fate, error, delay_ms)
            WHERE i.idempotent_token = s.token
            RETURNING i.event_id, i.is_processed, i.source = $5 AND i.kafka_offset IS NULL
                      AND (i.is_processed OR i.dead_at IS NOT NULL) AS concerns_outbox)
        SELECT event_id::text, is_processed FROM settled WHERE concerns_outbox
        $query$, inbox)
    USING tokens, fates, errors, delays_ms, source, clock_timestamp();
END
$$;

-- Extends the caller's leases, ends those that it gave up, and takes over all that have run out. A
-- worker's transaction locks its claim, so nothing is taken from under a running SQL handler.
--
-- A claim is committed before its events run, which makes it the count of their attempt: an event
-- that was lost alone is charged, and those of a lost batch run alone next. Returns how many rows
-- it made ready.
CREATE OR REPLACE FUNCTION walpost.inbox_renew(inbox text, held uuid[], lost uuid[], lease_ms bigint)
RETURNS bigint LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
DECLARE
    claim record;
    ready bigint;
BEGIN
    UPDATE walpost.inbox_claim SET expires_at = clock_timestamp() + lease_ms * interval '1 ms'
    WHERE id = ANY (ARRAY(SELECT id FROM walpost.inbox_claim WHERE id = ANY (held)
                          FOR UPDATE SKIP LOCKED));

    -- Rows that are older than walpost, and that someone has made pending again, have no number.
    -- They get one below all others.
    EXECUTE format($query$
        UPDATE %s SET sequence = coalesce(1000000 * extract(epoch FROM received_at), 0) - 1e17
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence IS NULL
        $query$, inbox);
    GET DIAGNOSTICS ready = ROW_COUNT;

    FOR claim IN SELECT id, tokens FROM walpost.inbox_claim c
                 WHERE c.inbox = inbox_renew.inbox AND (expires_at < now() OR id = ANY (lost))
                 FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM walpost.inbox_claim WHERE id = claim.id;
        EXECUTE format($query$
            UPDATE %s SET run_alone = true, attempts = coalesce(attempts, 0) + $2::integer,
                last_error = CASE WHEN $2 THEN 'its worker died or lost its connection' ELSE last_error END
            WHERE idempotent_token = ANY ($1) AND is_processed IS NOT TRUE
            $query$, inbox) USING claim.tokens, cardinality(claim.tokens) = 1;
        ready := ready + cardinality(claim.tokens);
    END LOOP;
    RETURN ready;
END
$$;

INSERT INTO walpost.migration (version, target) VALUES (5, 'public.inbox') ON CONFLICT DO NOTHING;
