-- Tasks: one for each inbox row and handler, where an inbox has workers, fan_out or order = none.
-- src/inbox/README.md has the rules that these functions keep.
--
-- Plans are made while the table is nearly empty, when reading a whole partial index looks cheapest.
-- So a query that goes by id or token hides its test of `state` from the planner in a coalesce().

-- The handlers that an event goes to. Where processes disagree, the one that started last decides.
-- The empty name stands for inbox.on_unhandled.
CREATE OR REPLACE FUNCTION walpost.inbox_match(inbox text, relay text, type text)
RETURNS TABLE (handler text, fan_out boolean, is_ordered boolean)
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    RETURN QUERY
    WITH matching AS (
        SELECT DISTINCT ON (h.name) h.* FROM walpost.inbox_handler h
        WHERE h.inbox = inbox AND (relay IS NULL OR h.relay_slot = relay) AND type LIKE ANY (h.patterns)
        ORDER BY h.name, h.started_at DESC)
    SELECT m.name, true, m.is_ordered FROM matching m WHERE m.fan_out
    UNION ALL
    (SELECT m.name, false, m.is_ordered FROM matching m WHERE NOT m.fan_out
     ORDER BY m.started_at DESC, m.place LIMIT 1);
    IF NOT FOUND THEN
        RETURN QUERY SELECT '', false, false
        WHERE (SELECT NOT h.leaves_unhandled FROM walpost.inbox_handler h
               WHERE h.inbox = inbox AND (relay IS NULL OR h.relay_slot = relay)
               ORDER BY h.started_at DESC LIMIT 1);
    END IF;
END
$$;

-- `handler` is NULL but for one with fan_out.
CREATE OR REPLACE FUNCTION walpost.inbox_task_lane(inbox text, relay text, handler text, row_lane bigint)
RETURNS bigint LANGUAGE sql STABLE AS $$ SELECT hashtextextended(ARRAY[inbox, relay, handler]::text, row_lane) $$;

-- Gives each of those lanes its first pending task as its head, unless a later one is running, and
-- wakes whoever can take the new heads. The caller holds the inbox's lock.
CREATE OR REPLACE FUNCTION walpost.inbox_choose_heads(inbox text, lanes bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    busy bigint[];
    firsts uuid[];
    overtaken uuid[];
    woken text;
BEGIN
    SELECT array_agg(first.id), array_agg(head.id) FILTER (WHERE head.id IS NOT NULL) INTO firsts, overtaken
    FROM (SELECT DISTINCT unnest(lanes)) given(lane)
    CROSS JOIN LATERAL (SELECT t.id, t.is_head FROM walpost.inbox_task t
                        WHERE t.lane = given.lane AND t.state = 'pending'
                        ORDER BY t.sequence LIMIT 1) first
    LEFT JOIN LATERAL (SELECT t.id FROM walpost.inbox_task t
                       WHERE t.lane = given.lane AND t.is_head LIMIT 1) head ON true
    WHERE NOT first.is_head;
    IF firsts IS NULL THEN
        RETURN;
    END IF;
    -- A dead letter that is retried comes back in front of its lane's head.
    IF overtaken IS NOT NULL THEN
        busy := walpost.inbox_claimed_lanes(inbox);
        UPDATE walpost.inbox_task SET is_head = false WHERE id = ANY (ARRAY(
            SELECT t.id FROM walpost.inbox_task t
            WHERE t.id = ANY (overtaken) AND t.receipt IS NULL AND t.lane <> ALL (busy)
            FOR UPDATE SKIP LOCKED));
    END IF;
    FOR woken IN
        WITH chosen AS (
            UPDATE walpost.inbox_task t SET is_head = true
            WHERE t.id = ANY (firsts) AND coalesce(t.state = 'pending', false) AND (overtaken IS NULL OR NOT EXISTS (
                SELECT FROM walpost.inbox_task h WHERE h.lane = t.lane AND h.is_head OFFSET 0))
            RETURNING t.handler)
        SELECT DISTINCT c.handler FROM chosen c
    LOOP
        PERFORM walpost.inbox_wake(inbox, woken);
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION walpost.inbox_wake(inbox text, handler text) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    PERFORM CASE WHEN h.is_worker THEN pg_notify('walpost_worker', handler) ELSE pg_notify('walpost_inbox', inbox) END
    FROM walpost.inbox_handler h WHERE h.inbox = inbox AND (h.name = handler OR handler = '' AND h.place = 1);
END
$$;

-- Brings those rows into line with their tasks: a row is pending while any task is, then dead while
-- any task is, and else processed.
CREATE OR REPLACE FUNCTION walpost.inbox_sum_up(public.inbox, tokens uuid[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $walpost$
BEGIN
    WITH summed AS (
        UPDATE public.inbox i
        SET attempts = s.attempts, last_error = s.last_error,
            retry_at = CASE WHEN s.is_pending THEN walpost.inbox_never() END,
            dead_at = CASE WHEN NOT s.is_pending THEN s.dead_at END,
            is_processed = NOT (s.is_pending OR s.is_dead),
            processed_at = CASE WHEN NOT (s.is_pending OR s.is_dead) THEN s.ended_at END,
            skipped_at = CASE WHEN s.is_skipped THEN s.ended_at END
        FROM (SELECT DISTINCT pg_catalog.unnest(tokens)) given(token), LATERAL (
            SELECT max(t.attempts) AS attempts, max(t.ended_at) AS ended_at,
                   CASE WHEN count(t.last_error) > 0 THEN (
                       SELECT f.last_error FROM walpost.inbox_task f
                       WHERE f.inbox = 'public.inbox' AND f.token = given.token AND f.last_error IS NOT NULL
                       ORDER BY f.state = 'done', f.ended_at DESC LIMIT 1) END AS last_error,
                   max(t.ended_at) FILTER (WHERE t.state IN ('dead', 'discarded')) AS dead_at,
                   bool_or(t.state = 'pending') AS is_pending, bool_or(t.state = 'dead') AS is_dead,
                   bool_and(t.state = 'skipped') AS is_skipped
            FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox' AND t.token = given.token
            HAVING count(*) > 0) s
        -- The second line spares a write that would show nothing, and the third leaves alone a row that
        -- is waiting to be routed again.
        WHERE i.idempotent_token = given.token AND i.is_processed IS FALSE
            AND NOT (s.is_pending AND s.last_error IS NULL AND i.dead_at IS NULL)
            AND coalesce(i.retry_at = walpost.inbox_never(), i.dead_at IS NOT NULL)
        RETURNING given.token, i.relay_slot,
                  (i.is_processed OR s.is_dead) AND i.kafka_offset IS NULL AND i.source IS NOT NULL AS marks_outbox)
    INSERT INTO walpost.inbox_outcome (inbox, relay_slot, token)
    SELECT 'public.inbox', relay_slot, token FROM summed WHERE marks_outbox;
    IF FOUND THEN
        PERFORM pg_notify('walpost_inbox', 'public.inbox');
    END IF;
END
$walpost$;

-- Whether a row is pending, and has neither failed nor been given tasks. No index is chosen for this test.
CREATE OR REPLACE FUNCTION walpost.inbox_is_fresh(is_processed boolean, dead_at timestamptz, retry_at timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(NOT is_processed AND dead_at IS NULL AND retry_at IS NULL, false)
$$;

-- The events of a batch whose receipts are still the batch's own, from the last to the first. A row
-- that has a task can be fresh too, if someone has made it pending by hand.
CREATE OR REPLACE FUNCTION walpost.inbox_batch_rows(public.inbox, tokens uuid[])
RETURNS TABLE (place integer, token uuid) LANGUAGE sql STABLE AS $walpost$
    -- The slice fetches a long array once, and not for each element.
    SELECT n, list[n] FROM (SELECT list, pg_catalog.generate_series(pg_catalog.cardinality(list), 1, -1)
                            FROM (SELECT tokens[:] OFFSET 0) fetched(list)) places(list, n)
    WHERE (SELECT walpost.inbox_is_fresh(i.is_processed, i.dead_at, i.retry_at)
               AND NOT EXISTS (SELECT FROM walpost.inbox_task t WHERE t.token = i.idempotent_token AND t.inbox = 'public.inbox' OFFSET 0)
           FROM public.inbox i WHERE i.idempotent_token = list[n])
$walpost$;

-- Gives each of those events of a batch a task and a lease of its own, under the receipt that it has.
CREATE OR REPLACE FUNCTION walpost.inbox_give_tasks(public.inbox, batch walpost.inbox_batch, places integer[])
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    tokens uuid[] := batch.tokens;
    lanes bigint[] := batch.lanes;
BEGIN
    WITH routed AS (
        UPDATE public.inbox i SET retry_at = walpost.inbox_never() FROM pg_catalog.unnest(places) given(place)
        WHERE i.idempotent_token = tokens[given.place] AND walpost.inbox_is_fresh(i.is_processed, i.dead_at, i.retry_at)
            AND NOT EXISTS (SELECT FROM walpost.inbox_task t WHERE t.token = i.idempotent_token AND t.inbox = 'public.inbox' OFFSET 0)
        RETURNING batch.id || '/' || given.place AS receipt, i.idempotent_token AS token, i.relay_slot, i.type, i.sequence,
                  walpost.inbox_task_lane('public.inbox', i.relay_slot, NULL, lanes[given.place]) AS lane
    ), made AS (
        INSERT INTO walpost.inbox_task (id, inbox, token, handler, relay_slot, type, fan_out, lane, sequence, is_head, receipt)
        SELECT md5(r.receipt)::uuid, 'public.inbox', r.token, batch.handler, r.relay_slot, coalesce(r.type, ''), false, r.lane,
               r.sequence, NOT EXISTS (SELECT FROM walpost.inbox_task t WHERE t.lane = r.lane AND t.is_head OFFSET 0), r.receipt
        FROM routed r RETURNING id, receipt)
    -- walpost.extend() may have made the lease already.
    INSERT INTO walpost.inbox_lease
    SELECT m.receipt, m.id, 'public.inbox', batch.handler, batch.is_alone, batch.length, batch.started_at, batch.expires_at
    FROM made m ON CONFLICT DO NOTHING;
END
$walpost$;

-- Does that for every batch, or only for the events whose lease has run out. Returns the rows that stay in
-- a batch, as those do that are being acknowledged. The caller holds the inbox's lock.
CREATE OR REPLACE FUNCTION walpost.inbox_break_batches(public.inbox, only_expired boolean) RETURNS uuid[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    start walpost.inbox_position := walpost.inbox_read_position('public.inbox');
    batch walpost.inbox_batch;
    locked integer[];
    kept uuid[];
    all_kept uuid[] := '{}';
BEGIN
    FOR batch IN SELECT * FROM walpost.inbox_batch b WHERE b.id = ANY (start.batches) LOOP
        locked := ARRAY(
            SELECT r.place FROM walpost.inbox_batch_rows(NULL::public.inbox, batch.tokens) r
            WHERE CASE WHEN NOT only_expired OR now() > coalesce(
                    (SELECT l.expires_at FROM walpost.inbox_lease l WHERE l.receipt = batch.id || '/' || r.place), batch.expires_at)
                THEN (SELECT true FROM public.inbox i WHERE i.idempotent_token = r.token FOR NO KEY UPDATE SKIP LOCKED) END);
        PERFORM walpost.inbox_give_tasks($1, batch, locked);
        -- The others leave it, or a row that is made pending again would get its old receipt back.
        kept := ARRAY(
            SELECT CASE WHEN listed.token IN (SELECT r.token FROM walpost.inbox_batch_rows(NULL::public.inbox, batch.tokens) r)
                        THEN listed.token END
            FROM pg_catalog.unnest(batch.tokens) listed(token));
        IF pg_catalog.array_remove(kept, NULL) = '{}' THEN
            DELETE FROM walpost.inbox_batch b WHERE b.id = batch.id;
        ELSIF kept <> batch.tokens THEN
            UPDATE walpost.inbox_batch b SET tokens = kept WHERE b.id = batch.id;
        END IF;
        all_kept := pg_catalog.array_cat(all_kept, pg_catalog.array_remove(kept, NULL));
    END LOOP;
    start.batches := ARRAY(SELECT b.id FROM walpost.inbox_batch b WHERE b.id = ANY (start.batches));
    -- Whoever makes rows pending again comes here first.
    IF NOT only_expired THEN
        start.full_scan_at := '-infinity';
    END IF;
    PERFORM walpost.inbox_save_position(start);
    RETURN all_kept;
END
$walpost$;

-- Makes the tasks of the oldest rows that have none, and says whether more rows are waiting. The
-- caller holds the inbox's lock.
CREATE OR REPLACE FUNCTION walpost.inbox_route(public.inbox) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_mergejoin = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    most constant integer := 1000;
    leased uuid[] := walpost.inbox_break_batches($1, false);
    waiting uuid[];
    locked uuid[];
    routed uuid[];
    known uuid[];
    lanes bigint[];
    woken text[];
BEGIN
    -- Rows that were retrying before the inbox used tasks come first, since they head their lanes.
    waiting := ARRAY(
        (SELECT idempotent_token FROM public.inbox
         WHERE NOT is_processed AND dead_at IS NULL AND retry_at < walpost.inbox_never() ORDER BY retry_at LIMIT most)
        UNION ALL
        (SELECT idempotent_token FROM public.inbox
         WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL ORDER BY sequence LIMIT most)
        LIMIT most);
    -- A row that was claimed before the inbox used tasks is finished in the old way.
    IF waiting = '{}' OR EXISTS (SELECT FROM walpost.inbox_claims('public.inbox') c WHERE NOT c.has_tasks) THEN
        RETURN false;
    END IF;

    -- A row that the application has locked holds back the later ones of its key, and no others.
    locked := ARRAY(SELECT idempotent_token FROM public.inbox
                    WHERE idempotent_token = ANY (waiting) AND is_processed IS FALSE
                        AND idempotent_token NOT IN (SELECT pg_catalog.unnest(leased))
                    FOR NO KEY UPDATE SKIP LOCKED);
    routed := locked;
    IF pg_catalog.cardinality(locked) < pg_catalog.cardinality(waiting) THEN
        routed := ARRAY(
            SELECT token FROM (
                SELECT idempotent_token AS token, bool_and(idempotent_token IN (SELECT pg_catalog.unnest(locked)))
                           OVER (PARTITION BY walpost.inbox_lane(topic, key, sequence) ORDER BY sequence) AS is_free
                FROM public.inbox WHERE idempotent_token = ANY (waiting)) candidate
            WHERE is_free);
    END IF;

    -- Most rows have never had a task, which spares them two probes below.
    known := ARRAY(SELECT t.token FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox' AND t.token = ANY (routed));
    DELETE FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox' AND t.token = ANY (known) AND t.handler = '';
    WITH event AS MATERIALIZED (
        SELECT idempotent_token AS token, relay_slot, coalesce(type, '')::text AS type, topic, key,
               coalesce(sequence, coalesce(1000000 * extract(epoch FROM received_at), 0) - 1e17)::bigint AS sequence,
               coalesce(attempts, 0) AS attempts, run_alone, last_error, retry_at, throttled_at
        FROM public.inbox WHERE idempotent_token = ANY (routed)
    ), route AS MATERIALIZED (
        SELECT kind.*, m.* FROM (SELECT DISTINCT relay_slot, type FROM event) kind,
                                walpost.inbox_match('public.inbox', kind.relay_slot, kind.type) m
    ), wanted AS (
        SELECT e.token, r.handler, e.relay_slot, e.type, r.fan_out, e.sequence,
               walpost.inbox_task_lane('public.inbox', e.relay_slot, CASE WHEN r.fan_out THEN r.handler END,
                                       walpost.inbox_lane(e.topic, CASE WHEN r.is_ordered THEN e.key END, e.sequence)) AS lane,
               coalesce(past.attempts, 0) AS attempts, coalesce(past.run_alone, false) AS run_alone,
               past.last_error, past.retry_at, past.throttled_at
        FROM event e
        JOIN route r ON r.type = e.type AND r.relay_slot IS NOT DISTINCT FROM e.relay_slot
        CROSS JOIN LATERAL (SELECT count(*) AS tasks, bool_or(NOT t.fan_out) AS has_first_match,
                                   bool_or(t.handler = r.handler) AS has_this
                            FROM walpost.inbox_task t
                            WHERE known <> '{}' AND t.inbox = 'public.inbox' AND t.token = e.token) earlier
        -- The attempts that a row has had were its first match's.
        LEFT JOIN LATERAL (SELECT e.* WHERE NOT r.fan_out AND earlier.tasks = 0) past ON true
        WHERE earlier.tasks = 0
            OR r.handler <> '' AND NOT earlier.has_this AND (r.fan_out OR NOT earlier.has_first_match)
    ), placed AS MATERIALIZED (
        -- `front` is the lowest number that is pending in the lane already. Only the first new task asks.
        SELECT w.*, CASE WHEN w.is_first THEN (SELECT t.sequence FROM walpost.inbox_task t
                                               WHERE t.lane = w.lane AND t.state = 'pending'
                                               ORDER BY t.sequence LIMIT 1) END AS front
        FROM (SELECT *, row_number() OVER (PARTITION BY lane ORDER BY sequence) = 1 AS is_first FROM wanted) w
    ), made AS (
        INSERT INTO walpost.inbox_task (inbox, token, handler, relay_slot, type, fan_out, lane, sequence, is_head,
                                        attempts, run_alone, last_error, retry_at, throttled_at)
        SELECT 'public.inbox', token, handler, relay_slot, type, fan_out, lane, sequence, is_first AND front IS NULL,
               attempts, run_alone, last_error, retry_at, throttled_at
        FROM placed ORDER BY sequence)
    SELECT pg_catalog.array_agg(lane) FILTER (WHERE sequence < front),
           pg_catalog.array_agg(DISTINCT handler) FILTER (WHERE front IS NULL)
    INTO lanes, woken FROM placed WHERE is_first;
    PERFORM walpost.inbox_wake('public.inbox', name) FROM pg_catalog.unnest(woken) name;

    -- A row that has older tasks was made pending by hand, or by inbox_route_again(). The dead ones
    -- come back where its attempts were reset too, and all are summed up again.
    WITH older AS (
        UPDATE walpost.inbox_task t
        SET is_changed = true,
            (state, attempts) = (SELECT CASE WHEN revives THEN 'pending' ELSE t.state END,
                                        CASE WHEN revives THEN 0 ELSE t.attempts END
                                 FROM (SELECT t.state = 'dead' AND coalesce(i.attempts, 0) = 0 AS revives
                                       FROM public.inbox i WHERE i.idempotent_token = t.token) event)
        WHERE t.inbox = 'public.inbox' AND t.token = ANY (known) AND t.state <> 'pending'
        RETURNING t.lane)
    SELECT pg_catalog.array_cat(lanes, pg_catalog.array_agg(older.lane)) INTO lanes FROM older;

    UPDATE public.inbox SET retry_at = walpost.inbox_never(), run_alone = false, throttled_at = NULL
    WHERE idempotent_token = ANY (routed);
    PERFORM walpost.inbox_choose_heads('public.inbox', lanes);
    RETURN pg_catalog.cardinality(waiting) = most AND routed <> '{}';
END
$walpost$;

-- After a change of the handlers: drops the waiting tasks that no known handler would run, and lets
-- their rows be routed again, with those that had no handler. Other relays' tasks are left to them.
CREATE OR REPLACE FUNCTION walpost.inbox_route_again(public.inbox, relay text) RETURNS void
LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
DECLARE
    tokens uuid[];
    lanes bigint[];
BEGIN
    PERFORM walpost.inbox_break_batches($1, false);
    WITH dropped AS (
        DELETE FROM walpost.inbox_task t
        WHERE t.inbox = 'public.inbox' AND t.state = 'pending' AND (t.relay_slot IS NULL OR t.relay_slot = relay)
            AND NOT EXISTS (SELECT FROM walpost.inbox_handler h
                            WHERE h.inbox = t.inbox AND h.name = t.handler AND t.type LIKE ANY (h.patterns)
                                AND (t.relay_slot IS NULL OR h.relay_slot = t.relay_slot))
            AND t.id NOT IN (SELECT pg_catalog.unnest(c.tokens) FROM walpost.inbox_claim c WHERE c.has_tasks)
        RETURNING t.token, t.lane)
    SELECT pg_catalog.array_agg(token), pg_catalog.array_agg(lane) INTO tokens, lanes FROM dropped;
    UPDATE public.inbox i SET retry_at = NULL
    WHERE NOT i.is_processed AND i.dead_at IS NULL AND i.retry_at = walpost.inbox_never()
        AND (i.idempotent_token IN (SELECT pg_catalog.unnest(tokens)) OR NOT EXISTS (
            SELECT FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox' AND t.token = i.idempotent_token));
    -- The rows go back to their places before anything behind them may run.
    WHILE tokens IS NOT NULL AND walpost.inbox_route($1) LOOP
    END LOOP;
    PERFORM walpost.inbox_choose_heads('public.inbox', lanes);
END
$walpost$;

-- Whether workers may claim rows that have no tasks.
CREATE OR REPLACE FUNCTION walpost.inbox_has_only_workers(inbox text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT bool_and(h.is_worker AND h.is_ordered AND NOT h.fan_out) IS TRUE FROM walpost.inbox_handler h
            WHERE h.inbox = inbox_has_only_workers.inbox);
END
$$;

-- Says whether a processor can leave the next rows to workers as they are, and if so wakes those.
CREATE OR REPLACE FUNCTION walpost.inbox_offer_rows(public.inbox) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    floor bigint := (walpost.inbox_read_position('public.inbox')).row_floor;
    kind record;
BEGIN
    IF NOT walpost.inbox_has_only_workers('public.inbox') THEN
        RETURN false;
    END IF;
    FOR kind IN SELECT DISTINCT * FROM (
        SELECT relay_slot, coalesce(type, '')::text AS type FROM public.inbox
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence >= floor
        ORDER BY sequence LIMIT 500) oldest
    LOOP
        PERFORM pg_notify('walpost_worker', m.handler) FROM walpost.inbox_match('public.inbox', kind.relay_slot, kind.type) m
        WHERE m.handler <> '';
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END
$walpost$;

-- Follows up the tasks that have changed, and with `routes` routes new rows. Says whether more rows are
-- waiting.
CREATE OR REPLACE FUNCTION walpost.inbox_advance(public.inbox, routes boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    tokens uuid[];
    lanes bigint[];
    finished record;
    queued uuid[];
    has_more boolean;
BEGIN
    IF NOT (SELECT s.uses_tasks FROM walpost.inbox_state s WHERE s.inbox = 'public.inbox') OR NOT (
        EXISTS (SELECT FROM walpost.inbox_finished f WHERE f.inbox = 'public.inbox')
        OR EXISTS (SELECT FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox' AND t.is_changed)
        OR routes AND (
            (SELECT p.batches <> '{}' OR p.full_scan_at > now() FROM walpost.inbox_read_position('public.inbox') p)
            OR EXISTS (SELECT FROM public.inbox WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL)
            OR EXISTS (SELECT FROM public.inbox WHERE NOT is_processed AND dead_at IS NULL AND retry_at < walpost.inbox_never())))
    THEN
        RETURN false;
    END IF;
    PERFORM walpost.inbox_lock('public.inbox');
    -- At REPEATABLE READ this fails if someone else has advanced since the caller's snapshot.
    PERFORM walpost.inbox_save_position(walpost.inbox_read_position('public.inbox'));
    IF NOT (SELECT s.uses_tasks FROM walpost.inbox_state s WHERE s.inbox = 'public.inbox') THEN
        RETURN false;
    END IF;

    -- A task whose row someone has locked waits for a later call.
    WITH followed AS (
        UPDATE walpost.inbox_task SET is_changed = false WHERE id = ANY (ARRAY(
            SELECT t.id FROM walpost.inbox_task t
            WHERE t.inbox = 'public.inbox' AND t.is_changed AND coalesce(
                (SELECT true FROM public.inbox i WHERE i.idempotent_token = t.token FOR NO KEY UPDATE SKIP LOCKED),
                NOT EXISTS (SELECT FROM public.inbox i WHERE i.idempotent_token = t.token OFFSET 0))
            FOR UPDATE SKIP LOCKED))
        RETURNING token, lane)
    SELECT pg_catalog.array_agg(token), pg_catalog.array_agg(lane) INTO tokens, lanes FROM followed;
    FOR finished IN DELETE FROM walpost.inbox_finished f WHERE f.inbox = 'public.inbox' RETURNING f.* LOOP
        lanes := pg_catalog.array_cat(lanes, finished.lanes);
        queued := pg_catalog.array_cat(queued, finished.tokens);
    END LOOP;
    IF queued IS NOT NULL THEN
        WITH tried AS (
            SELECT token, coalesce(
                (SELECT true FROM public.inbox i WHERE i.idempotent_token = token FOR NO KEY UPDATE SKIP LOCKED),
                NOT EXISTS (SELECT FROM public.inbox i WHERE i.idempotent_token = token OFFSET 0)) AS is_free
            FROM (SELECT DISTINCT pg_catalog.unnest(queued)) given(token) OFFSET 0)
        SELECT pg_catalog.array_cat(tokens, pg_catalog.array_agg(token) FILTER (WHERE is_free)),
               pg_catalog.array_agg(token) FILTER (WHERE NOT is_free)
        INTO tokens, queued FROM tried;
        INSERT INTO walpost.inbox_finished (inbox, tokens) SELECT 'public.inbox', queued WHERE queued IS NOT NULL;
    END IF;
    IF tokens IS NOT NULL THEN
        PERFORM walpost.inbox_sum_up($1, tokens);
        DELETE FROM walpost.inbox_task t
        WHERE t.inbox = 'public.inbox' AND t.token = ANY (tokens)
            AND (SELECT i.is_processed FROM public.inbox i WHERE i.idempotent_token = t.token) IS NOT FALSE
            AND NOT EXISTS (SELECT FROM walpost.inbox_task s WHERE s.inbox = t.inbox AND s.token = t.token
                            AND coalesce(s.is_changed OR s.state = 'pending', false) OFFSET 0);
    END IF;
    has_more := CASE WHEN routes THEN walpost.inbox_route($1) ELSE false END;
    PERFORM walpost.inbox_choose_heads('public.inbox', lanes);
    RETURN has_more;
END
$walpost$;

-- Of those tasks, returns the ones whose row is still pending, in their order. The others are given
-- up, since someone has deleted their row or marked it processed.
CREATE OR REPLACE FUNCTION walpost.inbox_drop_orphans(public.inbox, tasks uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $walpost$
DECLARE
    orphans uuid[];
BEGIN
    WITH dropped AS (
        UPDATE walpost.inbox_task t SET state = 'discarded', is_head = false, is_changed = true, retry_at = NULL
        WHERE t.id = ANY (tasks)
            AND (SELECT i.is_processed FROM public.inbox i WHERE i.idempotent_token = t.token) IS NOT FALSE
        RETURNING t.id)
    SELECT array_agg(id) INTO orphans FROM dropped;
    IF orphans IS NULL THEN
        RETURN tasks;
    END IF;
    PERFORM pg_notify('walpost_inbox', 'public.inbox');
    RETURN ARRAY(SELECT id FROM unnest(tasks) id WHERE id NOT IN (SELECT unnest(orphans)));
END
$walpost$;

-- inbox_row_heads() for tasks: for handlers[n], up to fresh[n] fresh heads and retries[n] that are
-- due, each with the tasks behind it up to depths[n].
CREATE OR REPLACE FUNCTION walpost.inbox_task_heads(
    public.inbox, relay text, known_version bigint, config text, handlers text[], fresh integer[],
    retries integer[], depths integer[])
RETURNS TABLE (lane bigint, token uuid, sequence bigint, type text, attempts bigint,
               run_alone boolean, is_due boolean, task uuid, handler text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    busy bigint[] := walpost.inbox_claimed_lanes('public.inbox');
    patterns text[];
    heads uuid[];
BEGIN
    IF known_version <> (SELECT s.version FROM walpost.inbox_state s WHERE s.inbox = 'public.inbox') THEN
        RETURN NEXT;
        RETURN;
    END IF;
    FOR n IN 1 .. cardinality(handlers) LOOP
        -- Another process may have a handler of this name for other types.
        patterns := coalesce((SELECT h.patterns FROM walpost.inbox_handler h
                              WHERE h.inbox = 'public.inbox' AND h.config = config AND h.name = handlers[n]), '{%}');
        heads := ARRAY(
            (SELECT t.id FROM walpost.inbox_task t
             WHERE t.inbox = 'public.inbox' AND t.handler = handlers[n] AND t.retry_at <= now() AND t.is_head
                 AND t.receipt IS NULL AND (t.relay_slot IS NULL OR t.relay_slot = relay)
                 AND t.type LIKE ANY (patterns) AND t.lane NOT IN (SELECT unnest(busy))
             ORDER BY t.retry_at LIMIT retries[n])
            UNION ALL
            (SELECT t.id FROM walpost.inbox_task t
             WHERE t.inbox = 'public.inbox' AND t.handler = handlers[n] AND t.retry_at IS NULL AND t.is_head
                 AND t.receipt IS NULL AND (t.relay_slot IS NULL OR t.relay_slot = relay)
                 AND t.type LIKE ANY (patterns) AND t.lane NOT IN (SELECT unnest(busy))
             ORDER BY t.sequence LIMIT fresh[n]));
        CONTINUE WHEN heads = '{}';
        -- A batch passes over such rows by itself.
        IF depths[n] = 1 THEN
            heads := walpost.inbox_drop_orphans($1, heads);
        END IF;
        RETURN QUERY
        SELECT behind.* FROM unnest(heads) given(id),
            LATERAL (SELECT h.lane, h.sequence FROM walpost.inbox_task h WHERE h.id = given.id LIMIT 1) head,
            LATERAL (SELECT t.lane, t.token, t.sequence, t.type, t.attempts::bigint, t.run_alone,
                            t.retry_at <= clock_timestamp(), t.id, t.handler
                     FROM walpost.inbox_task t
                     WHERE t.lane = head.lane AND t.state = 'pending'
                         AND t.sequence >= head.sequence
                     ORDER BY t.sequence LIMIT least(depths[n], 8 * fresh[n] / greatest(cardinality(heads), 1) + 1)) behind
        LIMIT fresh[n] + retries[n];
    END LOOP;
END
$walpost$;

-- inbox_record_rows() for tasks. The outbox is marked later, through inbox_outcome.
CREATE OR REPLACE FUNCTION walpost.inbox_record_tasks(
    public.inbox, done uuid[], skipped uuid[], tasks uuid[], fates text[], errors text[],
    delays_ms bigint[], handlers text[], durations_ms bigint[], replies text[])
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    ended uuid[];
    sole uuid[];
    lanes bigint[];
    tokens uuid[];
    marks_outbox boolean;
    changed record;
BEGIN
    -- An event's only task is not summed up: its row is marked, and the task goes at once.
    WITH marked AS (
        UPDATE public.inbox i
        SET is_processed = true, processed_at = moment, retry_at = NULL, skipped_at = NULL,
            attempts = t.attempts + 1, last_error = t.last_error
        FROM (SELECT t.id, t.token, t.attempts, t.last_error FROM walpost.inbox_task t
              WHERE t.id = ANY (done) AND NOT EXISTS (
                  SELECT FROM walpost.inbox_task s
                  WHERE s.token = t.token AND s.inbox = t.inbox AND s.id <> t.id OFFSET 0)
              OFFSET 0) t
        WHERE i.idempotent_token = t.token AND coalesce(NOT i.is_processed AND i.retry_at = walpost.inbox_never(), false)
        RETURNING t.id, t.token, i.relay_slot, i.kafka_offset IS NULL AND i.source IS NOT NULL AS is_from_outbox
    ), noted AS (
        INSERT INTO walpost.inbox_outcome (inbox, relay_slot, token)
        SELECT 'public.inbox', relay_slot, token FROM marked WHERE is_from_outbox)
    SELECT pg_catalog.array_agg(id), bool_or(is_from_outbox) INTO sole, marks_outbox FROM marked;
    IF marks_outbox THEN
        PERFORM pg_notify('walpost_inbox', 'public.inbox');
    END IF;
    IF sole IS NOT NULL THEN
        WITH gone AS (DELETE FROM walpost.inbox_task WHERE id = ANY (sole) RETURNING lane)
        SELECT pg_catalog.array_agg(DISTINCT lane) INTO lanes FROM gone;
    END IF;

    IF pg_catalog.cardinality(done) + pg_catalog.cardinality(skipped) > coalesce(pg_catalog.cardinality(sole), 0) THEN
        WITH kept AS (
            UPDATE walpost.inbox_task
            SET state = CASE handler WHEN '' THEN 'skipped' ELSE 'done' END, is_head = false,
                receipt = NULL, retry_at = NULL, attempts = attempts + 1, ended_at = moment
            WHERE id = ANY (pg_catalog.array_cat(done, skipped)) RETURNING id, token, lane)
        SELECT pg_catalog.array_agg(id), pg_catalog.array_agg(token),
               pg_catalog.array_cat(lanes, pg_catalog.array_agg(DISTINCT lane))
        INTO ended, tokens, lanes FROM kept;
    END IF;
    IF lanes IS NOT NULL THEN
        INSERT INTO walpost.inbox_finished (inbox, lanes, tokens) VALUES ('public.inbox', lanes, tokens);
    END IF;

    FOR n IN 1 .. pg_catalog.cardinality(tasks) LOOP
        UPDATE walpost.inbox_task
        SET state = CASE WHEN fates[n] IN ('dead', 'parked') THEN 'dead' ELSE state END,
            is_head = is_head AND fates[n] NOT IN ('dead', 'parked'),
            is_changed = true, receipt = NULL, ended_at = moment,
            retry_at = moment + delays_ms[n] * interval '1 ms',
            attempts = attempts + (fates[n] IN ('retry', 'dead'))::integer,
            run_alone = fates[n] = 'alone' OR run_alone AND delays_ms[n] IS NOT NULL,
            throttled_at = coalesce(throttled_at, CASE fates[n] WHEN 'throttled' THEN moment END),
            last_error = coalesce(errors[n], last_error)
        WHERE id = tasks[n]
        RETURNING token, attempts INTO changed;
        IF FOUND AND fates[n] NOT IN ('alone', 'parked') THEN
            PERFORM walpost.inbox_note_attempt(
                'public.inbox', changed.token, handlers[n],
                changed.attempts + (fates[n] NOT IN ('retry', 'dead'))::integer,
                durations_ms[n], errors[n], replies[n]);
        END IF;
    END LOOP;

    -- While another handler has yet to finish, the row is left to inbox_advance(), so that no
    -- handler ever waits for another's transaction.
    ended := pg_catalog.array_cat(ended, tasks);
    IF ended = '{}' THEN
        RETURN;
    END IF;
    PERFORM walpost.inbox_sum_up($1, ARRAY(
        SELECT t.token FROM walpost.inbox_task t
        WHERE t.id = ANY (ended) AND NOT EXISTS (
            SELECT FROM walpost.inbox_task s
            WHERE s.inbox = t.inbox AND s.token = t.token AND s.id <> t.id AND coalesce(s.state = 'pending', false)
            OFFSET 0)));
END
$walpost$;

-- The first number from `floor` on that this processor can take with inbox_take_outcomes(), when the next
-- retry of its handlers is due, and whether any process has a claim. A retry that came due while the
-- processor was claiming, within the last `lag_ms`, counts as due now.
CREATE OR REPLACE FUNCTION walpost.inbox_task_prospects(
    inbox text, relay text, handlers text[], lag_ms bigint, floor bigint,
    OUT first_outcome bigint, OUT next_retry_ms bigint, OUT claimed integer)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    first_outcome := (SELECT o.number FROM walpost.inbox_outcome o
                      WHERE o.inbox = inbox AND o.number >= floor AND (o.relay_slot IS NULL OR o.relay_slot = relay)
                          AND (o.handler IS NULL OR o.handler = ANY (handlers))
                      ORDER BY o.number LIMIT 1);
    SELECT min(greatest(ceil(1000 * extract(epoch FROM least(soonest.retry_at, now() + '1 day') - now())), 0))
    INTO next_retry_ms
    FROM unnest(handlers) name, LATERAL (
        SELECT t.retry_at FROM walpost.inbox_task t
        WHERE t.inbox = inbox AND t.handler = name AND t.retry_at > now() - lag_ms * interval '1 ms'
        ORDER BY t.retry_at LIMIT 1) soonest;
    claimed := cardinality(walpost.inbox_claimed_lanes(inbox));
END
$$;

-- Takes outcomes off their queue. For an outbox row it gives the event's state as it is now, and
-- processors take turns, so an older state never overwrites a newer one.
CREATE OR REPLACE FUNCTION walpost.inbox_take_outcomes(
    public.inbox, relay text, handlers text[], floor bigint, most integer)
RETURNS TABLE (outbox_source text, outbox_id text, outbox_state text, token uuid, handler text,
               fate text, attempt integer, duration_us bigint, delay_ms bigint, events integer)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $walpost$
#variable_conflict use_variable
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('walpost.inbox_outcome'), hashtext('public.inbox' || coalesce(relay, '')));
    RETURN QUERY
    WITH taken AS (
        DELETE FROM walpost.inbox_outcome d WHERE d.inbox = 'public.inbox' AND d.number = ANY (ARRAY(
            SELECT o.number FROM walpost.inbox_outcome o
            WHERE o.inbox = 'public.inbox' AND o.number >= floor AND (o.relay_slot IS NULL OR o.relay_slot = relay)
                AND (o.handler IS NULL OR o.handler = ANY (handlers))
            ORDER BY o.number LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING d.*)
    SELECT i.source::text, i.event_id::text,
           CASE WHEN i.dead_at IS NOT NULL THEN CASE WHEN i.is_processed THEN 'discarded' ELSE 'failed' END
                WHEN i.is_processed THEN CASE WHEN i.skipped_at IS NULL THEN 'sent' ELSE 'skipped' END
                WHEN EXISTS (SELECT FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox'
                             AND t.token = i.idempotent_token AND coalesce(t.state = 'dead', false) OFFSET 0)
                    THEN 'failed' END,
           o.token, o.handler, o.fate, o.attempt, o.duration_us, o.delay_ms, o.events
    FROM taken o LEFT JOIN public.inbox i ON o.handler IS NULL AND i.idempotent_token = o.token;
END
$walpost$;

-- Retries or discards those rows and tasks, apart from the ones that are running, and counts them. A
-- dead one gets its attempts anew, and one that waits for a retry is due at once.
CREATE OR REPLACE FUNCTION walpost.inbox_steer(public.inbox, discards boolean, tokens uuid[], tasks uuid[])
RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    running uuid[];
    unmatched uuid[];
    row_count bigint;
    task_count bigint;
BEGIN
    PERFORM walpost.inbox_lock('public.inbox');
    running := ARRAY(SELECT pg_catalog.unnest(c.tokens) FROM walpost.inbox_claims('public.inbox') c
                     UNION ALL
                     SELECT pg_catalog.unnest(walpost.inbox_break_batches($1, false))
                     UNION ALL
                     SELECT l.task FROM walpost.inbox_lease l JOIN walpost.inbox_task t ON t.id = l.task
                     WHERE l.inbox = 'public.inbox' AND l.expires_at > now() AND t.receipt = l.receipt);
    tokens := ARRAY(SELECT pg_catalog.unnest(tokens) EXCEPT SELECT pg_catalog.unnest(running));
    tasks := ARRAY(SELECT pg_catalog.unnest(tasks) EXCEPT SELECT pg_catalog.unnest(running));

    IF discards THEN
        UPDATE public.inbox
        SET is_processed = true, processed_at = now(), dead_at = coalesce(dead_at, now()), retry_at = NULL,
            skipped_at = NULL
        WHERE idempotent_token = ANY (tokens) AND is_processed IS FALSE;
        GET DIAGNOSTICS row_count = ROW_COUNT;
        -- A worker that has claimed a task since then has given it a receipt with a lease to come.
        UPDATE walpost.inbox_task t
        SET state = 'discarded', is_head = false, is_changed = true, receipt = NULL, retry_at = NULL, ended_at = now()
        WHERE t.id = ANY (tasks) AND t.state IN ('pending', 'dead') AND (t.receipt IS NULL OR EXISTS (
            SELECT FROM walpost.inbox_lease l WHERE l.receipt = t.receipt AND l.expires_at <= now()));
    ELSE
        -- An event whose handler is gone, or that never had one, is routed anew.
        WITH dropped AS (
            DELETE FROM walpost.inbox_task t WHERE t.id = ANY (tasks) AND t.state = 'dead' AND NOT EXISTS (
                SELECT FROM walpost.inbox_handler h
                WHERE h.inbox = t.inbox AND h.name = t.handler AND t.type LIKE ANY (h.patterns))
            RETURNING t.token)
        SELECT pg_catalog.array_agg(token) INTO unmatched FROM dropped;
        UPDATE public.inbox i
        SET dead_at = NULL, retry_at = NULL,
            attempts = CASE WHEN EXISTS (SELECT FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox'
                                         AND t.token = i.idempotent_token) THEN attempts ELSE 0 END
        WHERE idempotent_token = ANY (unmatched) AND is_processed IS FALSE;

        UPDATE public.inbox
        SET retry_at = CASE WHEN dead_at IS NULL THEN now() END, dead_at = NULL,
            attempts = CASE WHEN dead_at IS NULL THEN attempts ELSE 0 END,
            throttled_at = CASE WHEN dead_at IS NULL THEN throttled_at END
        WHERE idempotent_token = ANY (tokens) AND is_processed IS FALSE
            AND (dead_at IS NOT NULL OR retry_at < walpost.inbox_never());
        GET DIAGNOSTICS row_count = ROW_COUNT;
        row_count := row_count + coalesce(pg_catalog.cardinality(unmatched), 0);
        UPDATE walpost.inbox_task t
        SET retry_at = CASE t.state WHEN 'pending' THEN now() END, state = 'pending', is_changed = true,
            attempts = CASE t.state WHEN 'pending' THEN t.attempts ELSE 0 END,
            throttled_at = CASE t.state WHEN 'pending' THEN t.throttled_at END
        WHERE t.id = ANY (tasks) AND (t.state = 'dead' OR t.retry_at IS NOT NULL AND t.receipt IS NULL);
    END IF;
    GET DIAGNOSTICS task_count = ROW_COUNT;

    PERFORM walpost.inbox_advance($1);
    PERFORM pg_notify('walpost_inbox', '');
    PERFORM pg_notify('walpost_worker', h.name) FROM walpost.inbox_handler h WHERE h.inbox = 'public.inbox' AND h.is_worker;
    RETURN row_count + task_count;
END
$walpost$;

INSERT INTO walpost.migration (version, target) VALUES (10, 'public.inbox') ON CONFLICT DO NOTHING;
