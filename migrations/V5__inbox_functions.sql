-- What the processor asks of the database; src/inbox/README.md tells how the pieces fit.
--
-- The functions run with the caller's rights. Those that run for every event exist once for each
-- inbox table, so that the server keeps their plans; a NULL of the table's type picks them. The
-- others take the table's quoted name. A queue's statistics are always stale, so they switch off
-- every plan but the one that they were written for.

-- It goes by the primary key, which sheds ended claims by itself. The table keeps them until a vacuum.
CREATE OR REPLACE FUNCTION walpost.inbox_busy_lanes(inbox text) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(c.lanes) FROM walpost.inbox_claim c
                 WHERE c.inbox = inbox_busy_lanes.inbox ORDER BY c.id);
END
$$;

-- Lanes that probably have work, and how much: the retries that are due, and the oldest fresh rows
-- from number `floor` on. `crowded` says that it stopped before it had seen them all.
CREATE OR REPLACE FUNCTION walpost.inbox_oldest(
    public.inbox, wanted integer, unwanted_types text[], floor bigint,
    OUT lanes bigint[], OUT counts integer[], OUT crowded boolean, OUT next_retry_ms bigint,
    OUT claimed integer)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[] := walpost.inbox_busy_lanes('public.inbox');
    reach integer := 2 * (cardinality(busy) + wanted) + 200;
BEGIN
    claimed := cardinality(busy);
    WITH span AS MATERIALIZED (
        SELECT walpost.inbox_lane(topic, key, sequence) AS lane, sequence, type
        FROM public.inbox
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence >= floor
        ORDER BY sequence LIMIT reach
    ), fresh AS MATERIALIZED (
        SELECT lane, sequence FROM span
        WHERE type <> ALL (unwanted_types) AND lane NOT IN (SELECT unnest(busy)) LIMIT wanted
    ), due AS MATERIALIZED (
        SELECT walpost.inbox_lane(topic, key, sequence) AS lane, sequence
        FROM public.inbox
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at <= now()
            AND type <> ALL (unwanted_types)
            AND walpost.inbox_lane(topic, key, sequence) NOT IN (SELECT unnest(busy))
        ORDER BY retry_at LIMIT wanted
    )
    SELECT array_agg(lane), array_agg(count::integer),
           (SELECT count(*) FROM fresh) = wanted OR (SELECT count(*) FROM due) = wanted
               OR (SELECT count(*) FROM span) = reach,
           (SELECT ceil(1000 * extract(epoch FROM least(retry_at, now() + '1 day') - now()))
            FROM public.inbox WHERE NOT is_processed AND dead_at IS NULL AND retry_at > now()
            ORDER BY retry_at LIMIT 1)
    INTO lanes, counts, crowded, next_retry_ms
    FROM (SELECT lane, count(*) FROM (TABLE fresh UNION ALL TABLE due) both_kinds
          GROUP BY lane ORDER BY min(sequence)) grouped;
END
$walpost$;

-- The same for a crowded inbox: the lanes of the newest rows, and those of the next stretch of a
-- walk over all lanes, which costs one probe for a lane however long it is. `resume` is the `start`
-- of the next stretch, or NULL after the last.
CREATE OR REPLACE FUNCTION walpost.inbox_walk(
    public.inbox, wanted integer, unwanted_types text[], start bigint, left_types text[],
    OUT lanes bigint[], OUT counts integer[], OUT resume bigint)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[] := walpost.inbox_busy_lanes('public.inbox');
BEGIN
    WITH RECURSIVE walk(lane, ready, steps, hits) AS (
        SELECT start, false, 0, 0
        UNION ALL
        SELECT head.lane, head.ready, steps + 1, hits + head.ready::integer
        FROM walk, LATERAL (
            SELECT walpost.inbox_lane(topic, key, sequence) AS lane,
                   coalesce(retry_at <= now(), true) AND type <> ALL (unwanted_types) AS ready
            FROM public.inbox
            WHERE NOT is_processed AND dead_at IS NULL AND type <> ALL (left_types)
                AND walpost.inbox_lane(topic, key, sequence) > walk.lane
            ORDER BY walpost.inbox_lane(topic, key, sequence), sequence LIMIT 1) head
        WHERE steps < 1000 AND hits < wanted
    ), newest AS (
        SELECT walpost.inbox_lane(topic, key, sequence) AS lane,
               type <> ALL (unwanted_types) AS ready
        FROM public.inbox WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL
        ORDER BY sequence DESC LIMIT 100
    )
    SELECT array_agg(DISTINCT lane), (SELECT lane FROM walk WHERE steps = 1000 OR hits = wanted)
    INTO lanes, resume
    FROM (SELECT lane, ready FROM walk UNION ALL TABLE newest) both_kinds
    WHERE ready AND lane NOT IN (SELECT unnest(busy));
    counts := array_fill(1 + wanted / cardinality(lanes), ARRAY[coalesce(cardinality(lanes), 0)]);
END
$walpost$;

-- The first pending rows of those lanes that nobody has claimed, lane by lane: up to `depth` times
-- its count of each, and `most` in all. Order rests on this alone: the caller holds the inbox's
-- claim lock, and claims only from the front of a lane.
CREATE OR REPLACE FUNCTION walpost.inbox_heads(
    public.inbox, lanes bigint[], counts integer[], depth integer, most integer, left_types text[])
RETURNS TABLE (lane bigint, token uuid, sequence bigint, type text, attempts bigint,
               run_alone boolean, is_due boolean)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[] := walpost.inbox_busy_lanes('public.inbox');
BEGIN
    RETURN QUERY
    SELECT hint.lane, head.* FROM unnest(lanes, counts) hint(lane, count), LATERAL (
        SELECT i.idempotent_token, i.sequence, i.type::text, coalesce(i.attempts, 0)::bigint,
               i.run_alone, i.retry_at <= clock_timestamp()
        FROM public.inbox i
        WHERE NOT i.is_processed AND i.dead_at IS NULL AND i.type <> ALL (left_types)
            AND walpost.inbox_lane(i.topic, i.key, i.sequence) = hint.lane
        ORDER BY i.sequence LIMIT hint.count * depth) head
    WHERE hint.lane NOT IN (SELECT unnest(busy))
    LIMIT most;
END
$walpost$;

-- Those rows for remote handlers, up to the one whose size passes `bytes`.
CREATE OR REPLACE FUNCTION walpost.inbox_read(public.inbox, tokens uuid[], bytes bigint)
RETURNS TABLE (token uuid, event_id text, type text, payload text, source text, topic text,
               key text, headers text, received_us bigint)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
BEGIN
    FOREACH token IN ARRAY tokens LOOP
        SELECT i.event_id, i.type, i.payload, i.source, i.topic, i.key, i.headers,
               1000000 * extract(epoch FROM i.received_at::timestamptz)
        INTO event_id, type, payload, source, topic, key, headers, received_us
        FROM public.inbox i WHERE i.idempotent_token = token;
        CONTINUE WHEN NOT FOUND;
        RETURN NEXT;
        bytes := bytes - coalesce(octet_length(payload), 0) - coalesce(octet_length(headers), 0);
        EXIT WHEN bytes < 0;
    END LOOP;
END
$walpost$;

-- Calls functions[routes[n]] on the row of tokens[n], in order, until all have run or the budget is
-- spent. `ran` counts them. An error is that of number ran + 1, and has undone all of them: one
-- savepoint for each row would overflow the server's cache of subtransactions.
CREATE OR REPLACE FUNCTION walpost.inbox_run(
    inbox text, tokens uuid[], routes bigint[], functions text[], budget_ms integer,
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

-- Marks the events in `done` processed, and records what became of those in `tokens`: retry, dead,
-- alone (not tried; it needs a transaction of its own) or parked (dead without being tried).
-- Returns the ids of those that are finished and came straight from the outbox of `outbox_source`.
CREATE OR REPLACE FUNCTION walpost.inbox_settle(
    public.inbox, done uuid[], tokens uuid[], fates text[], errors text[], delays_ms bigint[],
    outbox_source text)
RETURNS TABLE (outbox_id text, is_sent boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    WITH settled AS (
        UPDATE public.inbox
        SET is_processed = true, processed_at = moment, dead_at = NULL, retry_at = NULL,
            attempts = coalesce(attempts, 0) + 1, run_alone = false
        WHERE idempotent_token = ANY (done)
        RETURNING event_id, source, kafka_offset)
    SELECT event_id::text, true FROM settled WHERE source = outbox_source AND kafka_offset IS NULL;

    is_sent := false;
    FOR n IN 1 .. cardinality(tokens) LOOP
        UPDATE public.inbox
        SET dead_at = CASE WHEN fates[n] IN ('dead', 'parked') THEN moment END,
            retry_at = moment + delays_ms[n] * interval '1 ms',
            attempts = coalesce(attempts, 0) + (fates[n] IN ('retry', 'dead'))::integer,
            run_alone = fates[n] = 'alone' OR run_alone AND fates[n] = 'retry',
            last_error = coalesce(errors[n], last_error)
        WHERE idempotent_token = tokens[n]
        RETURNING CASE WHEN source = outbox_source AND kafka_offset IS NULL AND dead_at IS NOT NULL
                       THEN event_id END
        INTO outbox_id;
        IF outbox_id IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END
$walpost$;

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
            UPDATE %1$s SET run_alone = true, attempts = coalesce(attempts, 0) + $2::integer,
                last_error = CASE WHEN $2 THEN 'its worker died or lost its connection' ELSE last_error END
            WHERE idempotent_token = ANY (ARRAY(
                SELECT idempotent_token FROM %1$s
                WHERE idempotent_token = ANY ($1) AND is_processed IS NOT TRUE
                FOR NO KEY UPDATE SKIP LOCKED))
            $query$, inbox) USING claim.tokens, cardinality(claim.tokens) = 1;
        ready := ready + cardinality(claim.tokens);
    END LOOP;
    RETURN ready;
END
$$;

INSERT INTO walpost.migration (version, target) VALUES (5, 'public.inbox') ON CONFLICT DO NOTHING;
