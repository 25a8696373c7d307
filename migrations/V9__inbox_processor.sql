-- The processor's functions for inbox rows, in the manner of V5. The ones there that have no
-- successor here are still in use, and the others serve version 0.1.0.
--
-- Functions that update the inbox run under the application's search_path, which its triggers need.
-- They write pg_catalog before each function that an overload in that path could displace.

-- What decides a row's handler: its type, after a sign that says whether a relay stored it. The
-- processor's lists of types hold these.
CREATE OR REPLACE FUNCTION walpost.inbox_signed_type(relay_slot text, type text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN relay_slot IS NULL THEN '-' ELSE '+' END || coalesce(type, '')
$$;

-- Whether a row's type is not in such a list. Most lists are empty, which spares the concatenation.
CREATE OR REPLACE FUNCTION walpost.inbox_is_unlisted(relay_slot text, type text, list text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT cardinality(list) = 0 OR walpost.inbox_signed_type(relay_slot, type) <> ALL (list)
$$;

-- The claims that stand. It goes by an index, which sheds ended claims by itself. The table keeps them
-- until a vacuum.
CREATE OR REPLACE FUNCTION walpost.inbox_claims(inbox text) RETURNS SETOF walpost.inbox_claim
LANGUAGE plpgsql STABLE ROWS 10 SET enable_sort = off SET jit = off AS $$
DECLARE
    floor bigint := (walpost.inbox_read_position(inbox)).claim_floor;
BEGIN
    RETURN QUERY SELECT * FROM walpost.inbox_claim c WHERE c.inbox = inbox_claims.inbox AND c.number >= floor
                 ORDER BY c.number;
END
$$;

CREATE OR REPLACE FUNCTION walpost.inbox_claimed_lanes(inbox text) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT pg_catalog.unnest(c.lanes) FROM walpost.inbox_claims(inbox) c);
END
$$;

-- Version 0.1.0 calls this before each claim, so this is where it is kept from what it would mishandle.
CREATE OR REPLACE FUNCTION walpost.inbox_busy_lanes(inbox text) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    feature text := CASE
        WHEN (SELECT s.uses_tasks FROM walpost.inbox_state s WHERE s.inbox = inbox)
            THEN 'workers, fan_out or order = none'
        WHEN EXISTS (SELECT FROM walpost.inbox_handler_state s WHERE s.inbox = inbox AND s.paused_at IS NOT NULL)
            THEN 'a paused handler'
        WHEN EXISTS (SELECT FROM walpost.inbox_handler h WHERE h.inbox = inbox AND h.rate_count > 0)
            THEN 'rate_limit' END;
BEGIN
    IF feature IS NOT NULL THEN
        RAISE SQLSTATE 'WP003' USING MESSAGE = 'this walpost is too old for ' || inbox || ', which uses ' || feature,
                                     HINT = 'run the newer walpost that turned it on';
    END IF;
    RETURN walpost.inbox_claimed_lanes(inbox);
END
$$;

-- Lanes that probably have work, and how much: the oldest fresh rows from number `floor` on, and the
-- retries that are due. With NULL for `unwanted_retries` it leaves all retries out. `crowded` says
-- that it stopped before it had seen them all.
CREATE OR REPLACE FUNCTION walpost.inbox_find_oldest(
    public.inbox, relay text, wanted integer, unwanted_types text[], unwanted_retries text[], floor bigint,
    OUT lanes bigint[], OUT counts integer[], OUT crowded boolean, OUT next_retry_ms bigint,
    OUT claimed integer)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[] := walpost.inbox_claimed_lanes('public.inbox');
    -- A token takes 16 bytes, and the size of an array is known without reading it.
    reach integer := 2 * wanted + 200 + 2 * (
        SELECT coalesce(sum(pg_column_size(c.tokens)), 0) / 16 FROM walpost.inbox_claims('public.inbox') c);
BEGIN
    claimed := cardinality(busy);
    WITH span AS MATERIALIZED (
        SELECT walpost.inbox_lane(topic, key, sequence) AS lane, sequence, type, relay_slot
        FROM public.inbox
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence >= floor
        ORDER BY sequence LIMIT reach
    ), fresh AS MATERIALIZED (
        SELECT lane, sequence FROM span
        WHERE walpost.inbox_is_unlisted(relay_slot, type, unwanted_types)
            AND (relay_slot IS NULL OR relay_slot = relay) AND lane NOT IN (SELECT unnest(busy))
        LIMIT wanted
    ), due AS MATERIALIZED (
        SELECT walpost.inbox_lane(topic, key, sequence) AS lane, sequence
        FROM public.inbox
        WHERE unwanted_retries IS NOT NULL AND NOT is_processed AND dead_at IS NULL AND retry_at <= now()
            AND walpost.inbox_is_unlisted(relay_slot, type, unwanted_retries)
            AND (relay_slot IS NULL OR relay_slot = relay)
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
-- walk over all lanes, which costs one probe for a lane however long it is. It passes over retries,
-- which nothing can hide from inbox_find_oldest(). `resume` is the `start` of the next stretch, or
-- NULL after the last.
CREATE OR REPLACE FUNCTION walpost.inbox_walk_lanes(
    public.inbox, relay text, wanted integer, unwanted_types text[], left_types text[], start bigint,
    OUT lanes bigint[], OUT counts integer[], OUT resume bigint)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[] := walpost.inbox_claimed_lanes('public.inbox');
BEGIN
    WITH RECURSIVE walk(lane, ready, steps, hits) AS (
        SELECT start, false, 0, 0
        UNION ALL
        SELECT head.lane, head.ready, steps + 1, hits + head.ready::integer
        FROM walk, LATERAL (
            SELECT walpost.inbox_lane(topic, key, sequence) AS lane,
                   retry_at IS NULL AND walpost.inbox_is_unlisted(relay_slot, type, unwanted_types) AS ready
            FROM public.inbox
            WHERE NOT is_processed AND dead_at IS NULL
                AND walpost.inbox_is_unlisted(relay_slot, type, left_types)
                AND (relay_slot IS NULL OR relay_slot = relay)
                AND walpost.inbox_lane(topic, key, sequence) > walk.lane
            ORDER BY walpost.inbox_lane(topic, key, sequence), sequence LIMIT 1) head
        WHERE steps < 1000 AND hits < wanted
    ), newest AS (
        SELECT walpost.inbox_lane(topic, key, sequence) AS lane,
               walpost.inbox_is_unlisted(relay_slot, type, unwanted_types)
                   AND (relay_slot IS NULL OR relay_slot = relay) AS ready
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
-- lock, and claims only from the front of a lane. A caller that has not read the current version of
-- inbox_state gets one row of NULLs.
CREATE OR REPLACE FUNCTION walpost.inbox_row_heads(
    public.inbox, relay text, known_version bigint, lanes bigint[], counts integer[], depth integer,
    most integer, left_types text[])
RETURNS TABLE (lane bigint, token uuid, sequence bigint, type text, attempts bigint,
               run_alone boolean, is_due boolean)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[] := walpost.inbox_claimed_lanes('public.inbox');
BEGIN
    IF known_version <> (SELECT s.version FROM walpost.inbox_state s WHERE s.inbox = 'public.inbox') THEN
        RETURN NEXT;
        RETURN;
    END IF;
    RETURN QUERY
    SELECT hint.lane, head.* FROM unnest(lanes, counts) hint(lane, count), LATERAL (
        SELECT i.idempotent_token, i.sequence, walpost.inbox_signed_type(i.relay_slot, i.type),
               coalesce(i.attempts, 0)::bigint, i.run_alone, i.retry_at <= clock_timestamp()
        FROM public.inbox i
        WHERE NOT i.is_processed AND i.dead_at IS NULL
                AND walpost.inbox_is_unlisted(i.relay_slot, i.type, left_types)
            AND (i.relay_slot IS NULL OR i.relay_slot = relay)
            AND walpost.inbox_lane(i.topic, i.key, i.sequence) = hint.lane
        ORDER BY i.sequence LIMIT hint.count * depth) head
    WHERE hint.lane NOT IN (SELECT unnest(busy))
    LIMIT most;
END
$walpost$;

-- Claims the lanes of keys whose events the consumer is about to store and handle at once. `held` lists
-- the places, from 0, of those that it may not, and `is_behind` says that most wait only for a processor.
-- It claims nothing, and `held` is NULL, where rows must be stored as pending: for tasks, for the
-- table's triggers, rules, policies or generated columns, or because inbox_count_scans() does not work.
CREATE OR REPLACE FUNCTION walpost.inbox_claim_keys(
    public.inbox, claim uuid, lease_ms bigint, topics text[], keys text[],
    OUT held text, OUT is_behind boolean, OUT paused text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[];
    free bigint[];
BEGIN
    PERFORM walpost.inbox_lock('public.inbox');
    SELECT (SELECT coalesce(string_agg(h.handler, chr(10)), '') FROM walpost.inbox_handler_state h
            WHERE h.inbox = s.inbox AND h.paused_at IS NOT NULL)
    INTO paused FROM walpost.inbox_state s, pg_class c
    WHERE s.inbox = 'public.inbox' AND NOT s.uses_tasks
        AND c.oid = 'public.inbox'::regclass AND c.relkind = 'r' AND NOT c.relhasrules AND NOT c.relrowsecurity
        AND NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = c.oid AND NOT t.tgisinternal)
        AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated <> '')
        AND current_setting('track_counts')::boolean;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    busy := walpost.inbox_claimed_lanes('public.inbox');
    SELECT coalesce(string_agg((place - 1)::text, ',') FILTER (WHERE is_fresh IS NOT NULL), ''),
           coalesce(array_agg(lane) FILTER (WHERE is_fresh IS NULL), '{}'),
           2 * count(*) FILTER (WHERE is_fresh) > count(*)
    INTO held, free, is_behind
    FROM (SELECT place, lane, CASE WHEN lane IN (SELECT unnest(busy)) THEN true ELSE (
                     SELECT i.retry_at IS NULL FROM public.inbox i
                     WHERE NOT i.is_processed AND i.dead_at IS NULL AND walpost.inbox_lane(i.topic, i.key, i.sequence) = lane
                     ORDER BY i.sequence LIMIT 1) END AS is_fresh
          FROM (SELECT place, walpost.inbox_lane(topic, key, NULL) AS lane
                FROM unnest(topics, keys) WITH ORDINALITY given(topic, key, place) OFFSET 0) hashed
          OFFSET 0) probed;
    INSERT INTO walpost.inbox_claim (id, inbox, tokens, lanes, expires_at)
    VALUES (claim, 'public.inbox', '{}', free, clock_timestamp() + lease_ms * interval '1 ms');
    -- A crash that loses this claim also loses all that was done under it.
    PERFORM set_config('synchronous_commit', 'off', true);
END
$walpost$;

-- The events of remote handlers, up to the one whose size passes `bytes`. ids[n] is a task of
-- tokens[n], or that token again.
CREATE OR REPLACE FUNCTION walpost.inbox_read_events(public.inbox, ids uuid[], tokens uuid[], bytes bigint)
RETURNS TABLE (id uuid, token uuid, event_id text, type text, payload text, source text, topic text,
               key text, headers text, received_us bigint, throttled_ms bigint)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    since timestamptz;
BEGIN
    FOR n IN 1 .. cardinality(tokens) LOOP
        id := ids[n];
        token := tokens[n];
        SELECT i.event_id, coalesce(i.type, ''), coalesce(i.payload::text, ''), i.source, i.topic, i.key,
               i.headers, 1000000 * extract(epoch FROM i.received_at::timestamptz), i.throttled_at
        INTO event_id, type, payload, source, topic, key, headers, received_us, since
        FROM public.inbox i WHERE i.idempotent_token = token;
        CONTINUE WHEN NOT FOUND;
        IF id <> token THEN
            SELECT t.throttled_at INTO since FROM walpost.inbox_task t WHERE t.id = id;
        END IF;
        throttled_ms := 1000 * extract(epoch FROM now() - since);
        RETURN NEXT;
        bytes := bytes - octet_length(payload) - coalesce(octet_length(headers), 0);
        EXIT WHEN bytes < 0;
    END LOOP;
END
$walpost$;

-- Grows by one whenever this session starts to read the table, through an index or not.
CREATE OR REPLACE FUNCTION walpost.inbox_count_scans(inbox text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN pg_stat_get_xact_numscans(inbox::regclass)
        + (SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index WHERE indrelid = inbox::regclass);
END
$$;

-- Makes calls in order, until all have run or the budget is spent. Call n is of functions[routes[n]] on
-- the row of tokens[firsts[n]], or of batch_functions[routes[n]] on the rows from there to lasts[n].
-- `ran` counts the calls. An error is that of number ran + 1, and has undone all of them: one savepoint
-- for each would overflow the server's cache of subtransactions. With `are_marked` the caller has stored
-- the rows as processed, which the handlers must not see. So their arguments hide it, and if the table was
-- read more than once for each row, this raises WP005.
--
-- After each call it does what the end of a transaction would: it fires the deferred triggers, and
-- resets the role and all settings. Temporary tables cannot be reset that way, so it then stops, and
-- says `must_commit`.
CREATE OR REPLACE FUNCTION walpost.inbox_run_handlers(
    inbox text, tokens uuid[], routes bigint[], firsts bigint[], lasts bigint[], functions text[],
    batch_functions text[], budget_ms integer, is_alone boolean, are_marked boolean,
    OUT ran integer, OUT error_code text, OUT error_text text, OUT must_commit boolean)
LANGUAGE plpgsql AS $$
DECLARE
    calls refcursor;
    branches text := '';
    batch_branches text := '';
    event text := CASE WHEN are_marked THEN
        'pg_catalog.jsonb_populate_record(i.*, ''{"is_processed": false, "attempts": 0, "processed_at": null}'')'
        ELSE 'coalesce(i.*)' END;
    work text;
    scans bigint := CASE WHEN are_marked THEN walpost.inbox_count_scans(inbox) END;
    deadline timestamptz;
    total integer := pg_catalog.cardinality(routes);
    own_user name := current_user;
    lock_wait text := current_setting('lock_timeout');
    -- A pooler has set the first two for this client, and walpost the others for its transaction.
    kept_names text[] := '{client_encoding, application_name, synchronous_commit,
                           idle_in_transaction_session_timeout}';
    kept_values text[];
    fire_deferred text := 'SET CONSTRAINTS ALL IMMEDIATE';
    ignored text;
BEGIN
    ran := 0;
    must_commit := false;
    FOR n IN 1 .. 4 LOOP
        kept_values[n] := current_setting(kept_names[n]);
    END LOOP;
    IF NOT is_alone THEN
        SELECT 'SET CONSTRAINTS ' || names || ' IMMEDIATE; SET CONSTRAINTS ' || names || ' DEFERRED'
        INTO fire_deferred
        FROM (SELECT string_agg(DISTINCT connamespace::regnamespace::text || '.' || quote_ident(conname), ',')
              FROM pg_catalog.pg_constraint
              WHERE contype = 't' AND condeferred AND has_schema_privilege(connamespace, 'USAGE')) found(names);
    END IF;
    FOR route IN 1 .. pg_catalog.cardinality(functions) LOOP
        IF functions[route] IS NOT NULL THEN
            branches := pg_catalog.format('%s WHEN call.route = %s THEN %s(%s) IS NULL', branches, route,
                                          functions[route], event);
        ELSIF batch_functions[route] IS NOT NULL THEN
            batch_branches := pg_catalog.format('%s WHEN call.route = %s THEN %s(events) IS NULL', batch_branches,
                                                route, batch_functions[route]);
        END IF;
    END LOOP;
    work := pg_catalog.format($query$
        (SELECT CASE WHEN i.is_processed <> $5 THEN false %s END FROM %s i WHERE i.idempotent_token = $1[call.first])
        $query$, branches, inbox);
    IF batch_branches <> '' THEN
        work := pg_catalog.format($query$
            CASE WHEN call.last IS NULL THEN %s ELSE (
                SELECT CASE WHEN pg_catalog.cardinality(events) = 0 THEN false %s END FROM (SELECT ARRAY(
                    SELECT found.event FROM pg_catalog.unnest($1[call.first:call.last]) given(token), LATERAL (
                        SELECT %s FROM %s i
                        WHERE i.idempotent_token = given.token AND (i.is_processed <> $5) IS NOT TRUE OFFSET 0) found(event))
                    OFFSET 0) batch(events)) END
            $query$, work, batch_branches, event, inbox);
    END IF;
    OPEN calls NO SCROLL FOR EXECUTE 'SELECT ' || work || ' FROM unnest($2, $3, $4) call(route, first, last)'
    USING tokens, routes, firsts, lasts, are_marked;
    deadline := clock_timestamp() + budget_ms * interval '1 ms';
    LOOP
        MOVE calls;
        IF fire_deferred IS NOT NULL THEN
            EXECUTE fire_deferred;
        END IF;
        RESET ALL;
        -- This is one test for the usual case, because each expression takes a snapshot.
        IF set_config('lock_timeout', lock_wait, true) IS NULL OR current_user <> own_user
            OR pg_my_temp_schema() <> 0 OR ran + 1 = total OR clock_timestamp() > deadline
        THEN
            IF current_user <> own_user THEN
                RESET SESSION AUTHORIZATION;
                RESET ROLE;
            END IF;
            IF pg_my_temp_schema() <> 0 THEN
                must_commit := EXISTS (SELECT FROM pg_catalog.pg_depend
                                       WHERE refclassid = 'pg_catalog.pg_namespace'::regclass
                                           AND refobjid = pg_my_temp_schema());
            END IF;
            EXIT WHEN ran + 1 = total OR must_commit OR clock_timestamp() > deadline;
        END IF;
        ran := ran + 1;
    END LOOP;
    CLOSE calls;
    -- RESET ALL outlasts the transaction, so what the pooler set must too.
    FOR n IN 1 .. 4 LOOP
        ignored := set_config(kept_names[n], kept_values[n], n > 2);
    END LOOP;
    IF are_marked AND walpost.inbox_count_scans(inbox) > scans + coalesce(lasts[ran + 1], firsts[ran + 1]) THEN
        RAISE SQLSTATE 'WP005';
    END IF;
    ran := ran + 1;
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    IF are_marked AND walpost.inbox_count_scans(inbox) > scans + coalesce(lasts[ran + 1], firsts[ran + 1]) THEN
        RAISE SQLSTATE 'WP005' USING MESSAGE = 'a handler reads or changes the inbox table';
    END IF;
    error_code := SQLSTATE;
    error_text := SQLERRM;
END
$$;

-- Makes rows pending that the consumer has stored as processed, and whose handlers then did not succeed.
CREATE OR REPLACE FUNCTION walpost.inbox_unmark_rows(public.inbox, tokens uuid[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
BEGIN
    UPDATE public.inbox SET is_processed = false, processed_at = NULL, attempts = 0 WHERE idempotent_token = ANY (tokens);
    PERFORM pg_notify('walpost_inbox', 'public.inbox');
END
$walpost$;

-- A handler may delete its row. But one that stays pending would be handled again without end.
CREATE OR REPLACE FUNCTION walpost.inbox_check_marked(public.inbox, tokens uuid[]) RETURNS void
LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
BEGIN
    IF EXISTS (SELECT FROM public.inbox WHERE idempotent_token = ANY (tokens) AND NOT is_processed) THEN
        RAISE SQLSTATE 'WP004' USING MESSAGE = 'a trigger or a policy keeps rows from being marked processed',
                                     HINT = 'let walpost''s updates of the inbox through';
    END IF;
END
$walpost$;

-- Marks the rows in `done` and `skipped` processed, and records the fates of those in `tokens`:
--   retry, dead   a failed attempt
--   postponed     a retry that costs no attempt; throttled is the same at the receiver's wish
--   parked        dead without being tried
--   alone         not tried, and in need of a transaction of its own
-- With `marks_outbox` it returns the finished events that came straight from an outbox.
CREATE OR REPLACE FUNCTION walpost.inbox_record_rows(
    public.inbox, done uuid[], skipped uuid[], tokens uuid[], fates text[], errors text[],
    delays_ms bigint[], handlers text[], durations_ms bigint[], replies text[], marks_outbox boolean)
RETURNS TABLE (outbox_source text, outbox_id text, outbox_state text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    finished uuid[];
    marked bigint;
    sources text[];
    ids text[];
    changed record;
BEGIN
    -- The usual case needs nothing back from the rows, which is cheaper.
    IF NOT marks_outbox AND NOT (SELECT relhastriggers FROM pg_catalog.pg_class WHERE oid = 'public.inbox'::regclass) THEN
        UPDATE public.inbox
        SET is_processed = true, processed_at = moment, dead_at = NULL, retry_at = NULL,
            attempts = coalesce(attempts, 0) + 1, run_alone = false, throttled_at = NULL, skipped_at = NULL
        WHERE idempotent_token = ANY (done);
        GET DIAGNOSTICS marked = ROW_COUNT;
        IF marked < pg_catalog.cardinality(done) THEN
            PERFORM walpost.inbox_check_marked($1, done);
        END IF;
        done := '{}';
    END IF;

    FOREACH outbox_state IN ARRAY '{sent, skipped}'::text[] LOOP
        finished := CASE outbox_state WHEN 'sent' THEN done ELSE skipped END;
        CONTINUE WHEN pg_catalog.cardinality(finished) = 0;
        WITH settled AS (
            UPDATE public.inbox
            SET is_processed = true, processed_at = moment, dead_at = NULL, retry_at = NULL,
                attempts = coalesce(attempts, 0) + 1, run_alone = false, throttled_at = NULL,
                skipped_at = CASE outbox_state WHEN 'skipped' THEN moment END
            WHERE idempotent_token = ANY (finished)
            RETURNING is_processed, event_id, source, marks_outbox AND kafka_offset IS NULL AS is_ours)
        SELECT count(*) FILTER (WHERE is_processed), pg_catalog.array_agg(source::text) FILTER (WHERE is_ours),
               pg_catalog.array_agg(event_id::text) FILTER (WHERE is_ours)
        INTO marked, sources, ids FROM settled;
        IF marked < pg_catalog.cardinality(finished) THEN
            PERFORM walpost.inbox_check_marked($1, finished);
        END IF;
        IF ids IS NOT NULL THEN
            RETURN QUERY SELECT found.*, outbox_state FROM unnest(sources, ids) found;
        END IF;
    END LOOP;

    FOR n IN 1 .. pg_catalog.cardinality(tokens) LOOP
        UPDATE public.inbox
        SET dead_at = CASE WHEN fates[n] IN ('dead', 'parked') THEN moment END,
            retry_at = moment + delays_ms[n] * interval '1 ms',
            attempts = coalesce(attempts, 0) + (fates[n] IN ('retry', 'dead'))::integer,
            run_alone = fates[n] = 'alone' OR run_alone AND delays_ms[n] IS NOT NULL,
            throttled_at = coalesce(throttled_at, CASE fates[n] WHEN 'throttled' THEN moment END),
            last_error = coalesce(errors[n], last_error)
        WHERE idempotent_token = tokens[n]
        RETURNING source, event_id, kafka_offset, dead_at, attempts INTO changed;
        CONTINUE WHEN NOT FOUND;
        IF fates[n] NOT IN ('alone', 'parked') THEN
            PERFORM walpost.inbox_note_attempt(
                'public.inbox', tokens[n], handlers[n],
                changed.attempts::integer + (fates[n] NOT IN ('retry', 'dead'))::integer,
                durations_ms[n], errors[n], replies[n]);
        END IF;
        IF marks_outbox AND changed.kafka_offset IS NULL AND changed.dead_at IS NOT NULL THEN
            RETURN QUERY SELECT changed.source::text, changed.event_id::text, 'failed'::text;
        END IF;
    END LOOP;
END
$walpost$;

-- Extends the caller's leases, ends those that it gave up, and takes over all that have run out. The
-- transaction of a batch locks its claim, so nothing is taken from under a running SQL handler.
--
-- A claim is committed before its events run, which makes it the count of their attempt: an event
-- that was lost alone is charged, and those of a lost batch run alone next. Returns how many rows
-- it made ready.
CREATE OR REPLACE FUNCTION walpost.inbox_renew_claims(public.inbox, held uuid[], lost uuid[], lease_ms bigint)
RETURNS bigint LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    why constant text := 'its worker died or lost its connection';
    claim record;
    charged record;
    ready bigint;
    place walpost.inbox_position;
BEGIN
    UPDATE walpost.inbox_claim SET expires_at = clock_timestamp() + lease_ms * interval '1 ms'
    WHERE id = ANY (ARRAY(SELECT id FROM walpost.inbox_claim WHERE id = ANY (held)
                          FOR UPDATE SKIP LOCKED));

    -- Rows that are older than walpost, and that someone has made pending again, have no number.
    -- They get one below all others.
    UPDATE public.inbox SET sequence = coalesce(1000000 * extract(epoch FROM received_at), 0) - 1e17
    WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence IS NULL;
    GET DIAGNOSTICS ready = ROW_COUNT;

    FOR claim IN SELECT id, tokens, has_tasks, pg_catalog.cardinality(tokens) = 1 AS is_alone
                 FROM walpost.inbox_claim
                 WHERE id = ANY (ARRAY(SELECT c.id FROM walpost.inbox_claims('public.inbox') c))
                     AND (expires_at < now() OR id = ANY (lost))
                 FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM walpost.inbox_claim WHERE id = claim.id;
        IF claim.has_tasks THEN
            WITH changed AS (
                UPDATE walpost.inbox_task
                SET run_alone = true, attempts = attempts + claim.is_alone::integer, is_changed = true,
                    last_error = CASE WHEN claim.is_alone THEN why ELSE last_error END
                WHERE id = ANY (claim.tokens) AND coalesce(state = 'pending', false)
                RETURNING token, handler, attempts)
            SELECT * INTO charged FROM changed;
        ELSE
            WITH changed AS (
                UPDATE public.inbox
                SET run_alone = true, attempts = coalesce(attempts, 0) + claim.is_alone::integer,
                    last_error = CASE WHEN claim.is_alone THEN why ELSE last_error END
                WHERE idempotent_token = ANY (ARRAY(
                    SELECT idempotent_token FROM public.inbox
                    WHERE idempotent_token = ANY (claim.tokens) AND is_processed IS NOT TRUE
                    FOR NO KEY UPDATE SKIP LOCKED))
                RETURNING idempotent_token AS token, NULL::text AS handler, attempts::integer)
            SELECT * INTO charged FROM changed;
        END IF;
        IF FOUND AND claim.is_alone THEN
            PERFORM walpost.inbox_note_attempt('public.inbox', charged.token, charged.handler,
                                               charged.attempts, NULL, why, NULL);
        END IF;
        -- A consumer's claim has only lanes.
        ready := ready + greatest(pg_catalog.cardinality(claim.tokens), 1);
    END LOOP;

    -- Claims are made under the inbox's lock, so while this has it, none with a lower number is to come.
    IF pg_try_advisory_xact_lock(hashtext('walpost.inbox'), hashtext('public.inbox')) THEN
        place := walpost.inbox_read_position('public.inbox');
        IF pg_sequence_last_value('walpost.inbox_sequence') - place.claim_floor NOT BETWEEN 0 AND 100 THEN
            SELECT coalesce(min(c.number), nextval('walpost.inbox_sequence')) INTO place.claim_floor
            FROM walpost.inbox_claims('public.inbox') c;
            PERFORM walpost.inbox_save_position(place);
        END IF;
    END IF;
    RETURN ready;
END
$walpost$;

INSERT INTO walpost.migration (version, target) VALUES (9, 'public.inbox') ON CONFLICT DO NOTHING;
