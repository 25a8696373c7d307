-- The functions with which an application takes the events of a handler of kind worker; see
-- docs/workers.md. They run with their owner's rights, so a worker's role needs none on any table.
--
-- They run for every few events, so their fixed cost counts. An assignment to `ignored` is much cheaper
-- than PERFORM, and a call that names the inbox's table is much cheaper than EXECUTE. That name is the
-- one of the table that this file was last applied to, and the others get EXECUTE.

CREATE OR REPLACE FUNCTION walpost.inbox_check_role(handler text) RETURNS void LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
BEGIN
    IF has_table_privilege(caller, 'walpost.inbox_task'::regclass, 'UPDATE') THEN
        RETURN;
    END IF;
    IF NOT EXISTS (SELECT FROM walpost.inbox_worker w
                   WHERE w.handler = handler AND pg_has_role(caller, to_regrole(quote_ident(w.role)), 'USAGE')) THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('role "%s" may not work for handler "%s"', caller, handler),
              HINT = 'apply what `walpost init --print grants --role ROLE --handler NAME` writes';
    END IF;
END
$$;

-- The worker handler of that name, if the caller may work for it.
CREATE OR REPLACE FUNCTION walpost.inbox_find_worker(handler text) RETURNS walpost.inbox_handler
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    ignored text := walpost.inbox_check_role(handler);
    found_handler walpost.inbox_handler;
BEGIN
    -- The table's name goes into a statement, so it must be one that a migration was applied to.
    SELECT * INTO found_handler FROM (
        SELECT DISTINCT ON (h.inbox) h.* FROM walpost.inbox_handler h
        WHERE h.name = handler AND h.inbox IN (SELECT m.target FROM walpost.migration m)
        ORDER BY h.inbox, h.started_at DESC) newest
    WHERE newest.is_worker ORDER BY newest.started_at DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_object
        USING MESSAGE = format('there is no handler "%s" of kind worker', handler),
              HINT = 'add it to walpost''s configuration, and run `walpost init`';
    END IF;
    RETURN found_handler;
END
$$;

-- Ends the caller's session if it stops for that long before its commit, since its locks would
-- otherwise hold events for ever. A shorter limit of the application's own stays.
CREATE OR REPLACE FUNCTION walpost.inbox_limit_idle_time(most interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    ignored := set_config('idle_in_transaction_session_timeout', (1000 * date_part('epoch', least(
        greatest(most, '1 s'), nullif(current_setting('idle_in_transaction_session_timeout')::interval, '0'))))::integer::text, true);
END
$$;

CREATE OR REPLACE FUNCTION walpost.inbox_check_lease(lease interval) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (lease > '0' AND lease <= '7 days') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'lease must be more than 0 and at most 7 days';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION walpost.inbox_refuse_receipt() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE 'WP002'
    USING MESSAGE = 'the receipt is no longer good: another worker has taken the event, or its attempt has ended',
          HINT = 'roll the transaction back';
END
$$;

-- Ends the attempts of those leases with one fate: done, retry or dead. The caller has locked their
-- tasks, and seen that they still have these receipts.
CREATE OR REPLACE FUNCTION walpost.inbox_end_attempts(
    public.inbox, leases walpost.inbox_lease[], fate text, error text, delay_ms bigint)
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    lease walpost.inbox_lease;
BEGIN
    INSERT INTO walpost.inbox_outcome (inbox, relay_slot, token, handler, fate, attempt, duration_us, delay_ms)
    SELECT t.inbox, t.relay_slot, t.token, t.handler, fate, t.attempts + 1,
           1000000 * extract(epoch FROM clock_timestamp() - l.started_at), delay_ms
    FROM unnest(leases) l JOIN walpost.inbox_task t ON t.id = l.task;
    -- NOTIFY takes a global lock at the commit, so it is kept for where someone else is waiting: another
    -- handler for the key's next event, or the relay for its outbox row.
    PERFORM CASE WHEN next.handler <> t.handler THEN walpost.inbox_wake('public.inbox', next.handler) END,
            CASE WHEN t.relay_slot IS NOT NULL THEN pg_notify('walpost_inbox', 'public.inbox') END
    FROM unnest(leases) l JOIN walpost.inbox_task t ON t.id = l.task LEFT JOIN LATERAL (
        SELECT n.handler FROM walpost.inbox_task n
        WHERE n.lane = t.lane AND n.state = 'pending' AND n.id <> t.id ORDER BY n.sequence LIMIT 1) next ON true;
    IF fate = 'done' THEN
        PERFORM walpost.inbox_record_tasks($1, ARRAY(SELECT l.task FROM unnest(leases) l),
                                           '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}');
    ELSE
        FOREACH lease IN ARRAY leases LOOP
            PERFORM walpost.inbox_record_tasks(
                $1, '{}', '{}', ARRAY[lease.task], ARRAY[fate], ARRAY[error], ARRAY[delay_ms], ARRAY[lease.handler],
                ARRAY[(1000 * extract(epoch FROM clock_timestamp() - lease.started_at))::bigint], '{NULL}');
        END LOOP;
    END IF;
END
$walpost$;

-- Takes up to `wanted` tasks from workers whose lease has run out, and charges each an attempt.
--
-- A claim of several events does not show which of them killed its worker. So a task dies this way
-- only after it was claimed alone, and `is_last` says that the one task returned must be.
CREATE OR REPLACE FUNCTION walpost.inbox_take_over(
    public.inbox, worker walpost.inbox_handler, wanted integer, OUT tasks uuid[], OUT is_last boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    why constant text := 'its worker died, or let its lease run out';
    lease walpost.inbox_lease;
    attempts integer;
BEGIN
    tasks := '{}';
    is_last := false;
    FOR lease IN SELECT * FROM walpost.inbox_lease l
                 WHERE l.inbox = 'public.inbox' AND l.handler = worker.name AND l.expires_at < now()
                 ORDER BY l.expires_at LOOP
        PERFORM FROM walpost.inbox_lease l WHERE l.receipt = lease.receipt AND l.expires_at < now()
        FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        SELECT t.attempts + 1 INTO attempts FROM walpost.inbox_task t
        WHERE t.id = lease.task AND t.receipt = lease.receipt FOR UPDATE SKIP LOCKED;
        IF FOUND AND attempts >= worker.max_attempts AND lease.is_alone THEN
            PERFORM walpost.inbox_end_attempts($1, ARRAY[lease], 'dead', why, NULL);
        ELSIF FOUND THEN
            EXIT WHEN attempts >= worker.max_attempts AND tasks <> '{}';
            PERFORM walpost.inbox_end_attempts($1, ARRAY[lease], 'retry', why, 0);
            tasks := tasks || lease.task;
            is_last := attempts >= worker.max_attempts;
        END IF;
        -- A task that could not be locked is being acknowledged, and keeps its lease.
        DELETE FROM walpost.inbox_lease l WHERE l.receipt = lease.receipt AND NOT EXISTS (
            SELECT FROM walpost.inbox_task t WHERE t.id = lease.task AND t.receipt = lease.receipt);
        EXIT WHEN is_last OR cardinality(tasks) = wanted;
    END LOOP;
END
$walpost$;

-- inbox_advance() for a worker, which does without it rather than wait for another that has frozen. The
-- wait is shorter than deadlock_timeout, so that in a deadlock it is the worker that gives way.
CREATE OR REPLACE FUNCTION walpost.inbox_try_advance(public.inbox, routes boolean) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $walpost$
BEGIN
    RETURN walpost.inbox_advance($1, routes);
EXCEPTION WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN
    RETURN false;
END
$walpost$;

-- The same for the events of batches whose lease has run out, which need tasks to be taken over.
CREATE OR REPLACE FUNCTION walpost.inbox_try_expire(public.inbox) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $walpost$
BEGIN
    PERFORM walpost.inbox_lock('public.inbox');
    PERFORM walpost.inbox_break_batches($1, true);
EXCEPTION WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN
    RETURN;
END
$walpost$;

-- Raises `settled` if it can. Whoever may yet commit a row with a lower number than one that is visible
-- has held the table's lock since before that number was drawn.
CREATE OR REPLACE FUNCTION walpost.inbox_watch_writers(public.inbox, INOUT start walpost.inbox_position)
LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
DECLARE
    highest bigint := (SELECT sequence FROM public.inbox
                       WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence > start.seen
                       ORDER BY sequence DESC LIMIT 1);
    writers text[];
BEGIN
    IF highest IS NULL AND start.settled = start.seen THEN
        RETURN;
    END IF;
    -- Reading pg_locks holds up other sessions for a moment.
    start.watch_at := clock_timestamp() + '100 ms';
    -- PREPARE TRANSACTION changes a transaction's name here.
    writers := ARRAY(
        SELECT CASE WHEN l.pid IS NULL THEN 'prepared' ELSE l.virtualtransaction END FROM pg_locks l
        WHERE l.relation = 'public.inbox'::regclass AND l.mode = 'RowExclusiveLock' AND l.pid IS DISTINCT FROM pg_backend_pid()
            AND l.database = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database()));
    IF NOT writers && (start.writers || 'prepared'::text) THEN
        highest := coalesce(highest, start.seen);
        start.settled := CASE WHEN writers = '{}' THEN highest ELSE start.seen END;
        start.seen := highest;
        start.writers := writers;
    END IF;
END
$walpost$;

-- Whether a fresh row has had attempts, or is another relay's.
CREATE OR REPLACE FUNCTION walpost.inbox_is_unusual(attempts bigint, relay_slot text, own_relay text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(attempts, 0) <> 0 OR relay_slot IS NOT NULL AND relay_slot IS DISTINCT FROM own_relay
$$;

-- Judges the `reach` oldest fresh rows for a worker. `tokens` are the first `wanted` that it may run now,
-- and no row that is then left has a lower number than `rest`. `needs_tasks` says that one of them is not
-- simply a single worker's, or waits for another handler, whose ack wakes nobody. `others` are the
-- patterns of the other handlers.
CREATE OR REPLACE FUNCTION walpost.inbox_find_rows(
    public.inbox, worker walpost.inbox_handler, others text[], start walpost.inbox_position, wanted integer,
    reach integer, OUT tokens uuid[], OUT lanes bigint[], OUT sequences bigint[], OUT rest bigint,
    OUT is_crowded boolean, OUT needs_tasks boolean)
LANGUAGE plpgsql STABLE AS $walpost$
#variable_conflict use_variable
BEGIN
    WITH span AS MATERIALIZED (
        SELECT idempotent_token AS token, sequence, relay_slot, walpost.inbox_lane(topic, key, sequence) AS lane,
               coalesce(type, '') LIKE ANY (worker.patterns) AS is_own,
               coalesce(type, '') LIKE ANY (others) AS is_others,
               walpost.inbox_is_unusual(attempts, relay_slot, worker.relay_slot) AS is_unusual
        FROM public.inbox
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence >= start.row_floor
        ORDER BY sequence LIMIT reach
    ), running AS MATERIALIZED (
        SELECT * FROM (SELECT unnest(b.tokens) AS token, unnest(b.lanes) AS lane, b.handler
                       FROM walpost.inbox_batch b WHERE b.id = ANY (start.batches)) leased
        WHERE CASE WHEN lane IN (SELECT s.lane FROM span s) THEN (
            SELECT walpost.inbox_is_fresh(i.is_processed, i.dead_at, i.retry_at)
            FROM public.inbox i WHERE i.idempotent_token = leased.token) END
    ), judged AS (
        SELECT token, sequence, lane, token IN (SELECT r.token FROM running r) AS is_leased,
               is_own AND is_first AND front IS NULL AND lane NOT IN (SELECT r.lane FROM running r) AS is_free,
               is_own = is_others OR is_unusual OR front > sequence OR has_task OR is_own AND (
                   follows_others OR lane IN (SELECT r.lane FROM running r WHERE r.handler <> worker.name)) AS is_odd
        FROM (SELECT s.*, row_number() OVER by_lane = 1 AS is_first, first_value(is_others) OVER by_lane AS follows_others,
                     CASE WHEN any_task THEN (
                         SELECT t.sequence FROM walpost.inbox_task t
                         WHERE t.lane = walpost.inbox_task_lane('public.inbox', s.relay_slot, NULL, s.lane) AND t.state = 'pending'
                         ORDER BY t.sequence LIMIT 1) END AS front,
                     any_task AND (SELECT true FROM walpost.inbox_task t
                                   WHERE t.token = s.token AND t.inbox = 'public.inbox' LIMIT 1) AS has_task
              FROM span s, (SELECT EXISTS (SELECT FROM walpost.inbox_task)) tasks(any_task)
              WINDOW by_lane AS (PARTITION BY lane ORDER BY sequence ROWS UNBOUNDED PRECEDING)) placed
        ORDER BY sequence)
    SELECT array_agg(token) FILTER (WHERE is_free), array_agg(lane) FILTER (WHERE is_free),
           array_agg(sequence) FILTER (WHERE is_free), count(*) = reach, bool_or(is_odd) IS TRUE,
           least(min(sequence) FILTER (WHERE NOT (is_free OR is_leased)), CASE WHEN count(*) = reach THEN max(sequence) END)
    INTO tokens, lanes, sequences, is_crowded, needs_tasks, rest FROM judged;
    rest := least(rest, sequences[wanted + 1]);
    tokens := coalesce(tokens[:wanted], '{}');
    lanes := lanes[:wanted];
    sequences := sequences[:wanted];
END
$walpost$;

-- The same at half the cost, where the inbox has no tasks. `tokens` is NULL unless the oldest rows are all
-- the worker's, and each has a lane to itself.
CREATE OR REPLACE FUNCTION walpost.inbox_find_free_rows(
    public.inbox, worker walpost.inbox_handler, others text[], start walpost.inbox_position, wanted integer,
    OUT tokens uuid[], OUT lanes bigint[], OUT sequences bigint[], OUT rest bigint,
    OUT is_crowded boolean, OUT needs_tasks boolean)
LANGUAGE plpgsql STABLE AS $walpost$
#variable_conflict use_variable
BEGIN
    SELECT coalesce(array_agg(token), '{}'), array_agg(lane), array_agg(sequence) INTO tokens, lanes, sequences
    FROM (SELECT idempotent_token AS token, sequence, walpost.inbox_lane(topic, key, sequence) AS lane,
                 coalesce(type, '') LIKE ANY (worker.patterns) AND NOT coalesce(type, '') LIKE ANY (others)
                     AND NOT walpost.inbox_is_unusual(attempts, relay_slot, worker.relay_slot) AS is_own
          FROM public.inbox
          WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence >= start.row_floor
          ORDER BY sequence LIMIT wanted) oldest
    HAVING count(*) = count(DISTINCT lane) FILTER (WHERE is_own AND lane NOT IN (
               SELECT unnest(b.lanes) FROM walpost.inbox_batch b WHERE b.id = ANY (start.batches)))
        AND NOT EXISTS (SELECT FROM walpost.inbox_task);
    rest := sequences[wanted] + 1;
    is_crowded := false;
    needs_tasks := false;
END
$walpost$;

-- Lowers the floor to a row that was made pending again. It gives NULL where rows are still claimed or
-- retrying from before the inbox had workers, or have no number. The scan gets slow while no vacuum can
-- run, so it may take only a fiftieth of the time.
CREATE OR REPLACE FUNCTION walpost.inbox_scan_all(public.inbox, INOUT start walpost.inbox_position)
LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
DECLARE
    began_at timestamptz := clock_timestamp();
BEGIN
    IF EXISTS (SELECT FROM walpost.inbox_claims('public.inbox') c WHERE NOT c.has_tasks)
        OR EXISTS (SELECT FROM public.inbox WHERE NOT is_processed AND dead_at IS NULL AND retry_at < walpost.inbox_never())
        OR EXISTS (SELECT FROM public.inbox WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence IS NULL)
    THEN
        start := NULL;
        RETURN;
    END IF;
    start.row_floor := coalesce((
        SELECT sequence FROM public.inbox
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL AND sequence < start.row_floor
            AND idempotent_token NOT IN (SELECT unnest(array_remove(b.tokens, NULL)) FROM walpost.inbox_batch b
                                         WHERE b.id = ANY (start.batches))
        ORDER BY sequence LIMIT 1), start.row_floor);
    start.full_scan_at := clock_timestamp() + least(greatest(50 * (clock_timestamp() - began_at), '100 ms'), '1 min');
END
$walpost$;

-- Adds up to `wanted` rows without tasks to the batch, for the caller to insert. Its tokens become NULL where
-- the oldest rows need tasks first. Like inbox_try_advance(), it does not wait for long.
CREATE OR REPLACE FUNCTION walpost.inbox_choose_rows(
    public.inbox, worker walpost.inbox_handler, others text[], wanted integer, INOUT batch walpost.inbox_batch)
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $walpost$
#variable_conflict use_variable
DECLARE
    ignored text;
    start walpost.inbox_position;
    before walpost.inbox_position;
    leased integer;
    ended text[];
    chosen record;
BEGIN
    ignored := walpost.inbox_lock('public.inbox');
    before := walpost.inbox_read_position('public.inbox');
    start := before;
    batch.tokens := NULL;
    SELECT coalesce(array_agg(b.id) FILTER (WHERE b.is_open), '{}'), array_agg(b.id) FILTER (WHERE b.is_open IS NULL)
    INTO start.batches, ended
    FROM (SELECT o.id, (SELECT true FROM walpost.inbox_batch_rows(NULL::public.inbox, o.tokens) LIMIT 1) AS is_open
          FROM walpost.inbox_batch o WHERE o.id = ANY (before.batches) OFFSET 0) b;
    IF clock_timestamp() >= start.watch_at AND current_setting('transaction_isolation') = 'read committed' THEN
        start := walpost.inbox_watch_writers($1, start);
    END IF;
    IF clock_timestamp() >= start.full_scan_at THEN
        start := walpost.inbox_scan_all($1, start);
        IF start.number IS NULL THEN
            RETURN;
        END IF;
    END IF;

    chosen := walpost.inbox_find_free_rows($1, worker, others, start, wanted);
    IF chosen.tokens IS NULL THEN
        leased := (SELECT coalesce(sum(cardinality(b.tokens)), 0) FROM walpost.inbox_batch b WHERE b.id = ANY (start.batches));
        chosen := walpost.inbox_find_rows($1, worker, others, start, wanted, leased + wanted + 10);
        IF chosen.is_crowded AND cardinality(chosen.tokens) < wanted AND NOT chosen.needs_tasks THEN
            chosen := walpost.inbox_find_rows($1, worker, others, start, wanted, leased + 2 * wanted + 200);
        END IF;
        -- Rows that cannot run must not hide those behind them, and tasks take them out of the way.
        IF chosen.needs_tasks OR chosen.is_crowded AND cardinality(chosen.tokens) < wanted THEN
            RETURN;
        END IF;
    END IF;
    batch.tokens := chosen.tokens;
    start.row_floor := least(chosen.rest, start.settled + 1);
    IF batch.tokens <> '{}' THEN
        batch.lanes := chosen.lanes;
        batch.sequences := chosen.sequences;
        start.batches := start.batches || batch.id;
    ELSE
        -- An idle worker writes nothing, unless that spares it a slow scan.
        IF start.full_scan_at <= clock_timestamp() + '100 ms' THEN
            start.full_scan_at := before.full_scan_at;
        END IF;
        IF start = before THEN
            RETURN;
        END IF;
    END IF;
    IF ended IS NOT NULL THEN
        DELETE FROM walpost.inbox_batch b WHERE b.id = ANY (ended);
    END IF;
    ignored := walpost.inbox_save_position(start);
EXCEPTION WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN
    batch.tokens := '{}';
END
$walpost$;

-- Locks and returns up to `wanted` events that the worker may run now: tasks, and the rows of a new batch.
CREATE OR REPLACE FUNCTION walpost.inbox_choose_events(
    public.inbox, worker walpost.inbox_handler, wanted integer, INOUT batch walpost.inbox_batch, OUT tasks uuid[])
LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
DECLARE
    batches text[] := (walpost.inbox_read_position('public.inbox')).batches;
    others text[];
    takes_rows boolean;
    has_tasks boolean;
    has_expired boolean;
    is_last boolean := false;
    has_more boolean;
    source text;
BEGIN
    tasks := '{}';
    SELECT walpost.inbox_has_only_workers('public.inbox'), EXISTS (SELECT FROM walpost.inbox_task),
           EXISTS (SELECT FROM walpost.inbox_lease l WHERE l.inbox = 'public.inbox' AND l.handler = worker.name AND l.expires_at < now())
               OR EXISTS (SELECT FROM walpost.inbox_batch b WHERE b.id = ANY (batches) AND b.expires_at < now()),
           ARRAY(SELECT unnest(h.patterns) FROM walpost.inbox_handler h WHERE h.inbox = 'public.inbox' AND h.name <> worker.name)
    INTO takes_rows, has_tasks, has_expired, others;
    IF has_expired THEN
        IF batches <> '{}' THEN
            PERFORM walpost.inbox_try_expire($1);
        END IF;
        SELECT * INTO tasks, is_last FROM walpost.inbox_take_over($1, worker, wanted);
    ELSIF takes_rows AND NOT has_tasks THEN
        batch := walpost.inbox_choose_rows($1, worker, others, wanted, batch);
        IF batch.tokens IS NOT NULL THEN
            RETURN;
        END IF;
        takes_rows := false;
    END IF;
    -- The bound keeps a claim short behind a large backlog of other handlers' events.
    FOR round IN 1 .. 10 LOOP
        EXIT WHEN is_last;
        has_more := walpost.inbox_try_advance($1, NOT takes_rows);
        -- Retries come first in half of the claims, so neither they nor fresh events can starve the other.
        FOREACH source IN ARRAY CASE WHEN random() < 0.5 THEN '{retries, tasks, rows}' ELSE '{tasks, rows, retries}'::text[] END
        LOOP
            IF source = 'retries' THEN
                tasks := tasks || ARRAY(
                    SELECT t.id FROM walpost.inbox_task t
                    WHERE t.inbox = 'public.inbox' AND t.handler = worker.name AND t.retry_at <= statement_timestamp()
                        AND t.is_head AND t.receipt IS NULL AND t.id <> ALL (tasks)
                    ORDER BY t.retry_at LIMIT wanted - cardinality(tasks) FOR UPDATE SKIP LOCKED);
            ELSIF source = 'tasks' THEN
                tasks := tasks || ARRAY(
                    SELECT t.id FROM walpost.inbox_task t
                    WHERE t.inbox = 'public.inbox' AND t.handler = worker.name AND t.retry_at IS NULL
                        AND t.is_head AND t.receipt IS NULL AND t.id <> ALL (tasks)
                    ORDER BY t.sequence LIMIT wanted - cardinality(tasks) FOR UPDATE SKIP LOCKED);
            ELSIF takes_rows AND cardinality(tasks) < wanted THEN
                batch := walpost.inbox_choose_rows($1, worker, others, wanted - cardinality(tasks), batch);
                takes_rows := batch.tokens IS NOT NULL;
                has_more := NOT takes_rows;
                EXIT WHEN has_more;
                wanted := wanted - cardinality(batch.tokens);
            END IF;
        END LOOP;
        EXIT WHEN NOT has_more OR cardinality(tasks) = wanted;
    END LOOP;
    batch.tokens := coalesce(batch.tokens, '{}');
    tasks := walpost.inbox_drop_orphans($1, tasks);
END
$walpost$;

-- Leases those events.
CREATE OR REPLACE FUNCTION walpost.inbox_lease_events(
    public.inbox, worker walpost.inbox_handler, wanted integer, lease interval,
    OUT batch walpost.inbox_batch, OUT tasks uuid[])
LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
DECLARE
    state record;
    chosen record;
    slack interval;
BEGIN
    SELECT s.paused_at, s.claimed_at INTO state FROM walpost.inbox_handler_state s
    WHERE s.inbox = 'public.inbox' AND s.handler = worker.name;
    IF coalesce(state.claimed_at < now() - interval '10 s', true) THEN
        UPDATE walpost.inbox_handler_state s SET claimed_at = now() WHERE (s.inbox, s.handler) IN (
            SELECT o.inbox, o.handler FROM walpost.inbox_handler_state o
            WHERE o.inbox = 'public.inbox' AND o.handler = worker.name FOR UPDATE SKIP LOCKED);
        -- A handler that has workers is not forgotten, even where no processor has it.
        UPDATE walpost.inbox_handler h SET seen_at = now() WHERE (h.inbox, h.config, h.name) IN (
            SELECT o.inbox, o.config, o.name FROM walpost.inbox_handler o
            WHERE o.inbox = 'public.inbox' AND o.config = worker.config AND o.name = worker.name
                AND o.seen_at < now() - interval '30 s'
            FOR UPDATE SKIP LOCKED);
    END IF;
    IF state.paused_at IS NOT NULL THEN
        RETURN;
    END IF;
    IF worker.rate_count > 0 THEN
        -- Workers poll, so each may take what a second's wait has saved up.
        slack := least(worker.rate_period_ms, 1000) * interval '1 ms';
        SELECT least(wanted, r.available) INTO wanted FROM walpost.inbox_spend_rate(
            'public.inbox', worker.name, worker.rate_count, worker.rate_period_ms, slack, 0) r;
        IF wanted = 0 THEN
            RETURN;
        END IF;
    END IF;

    batch.id := gen_random_uuid();
    chosen := walpost.inbox_choose_events($1, worker, wanted, batch);
    batch := chosen.batch;
    tasks := chosen.tasks;
    wanted := cardinality(tasks) + cardinality(batch.tokens);
    IF slack IS NOT NULL THEN
        PERFORM walpost.inbox_spend_rate('public.inbox', worker.name, worker.rate_count, worker.rate_period_ms, slack, wanted);
    END IF;
    IF tasks <> '{}' THEN
        WITH claimed AS (
            UPDATE walpost.inbox_task t SET receipt = gen_random_uuid(), retry_at = NULL
            WHERE t.id = ANY (tasks) RETURNING t.receipt, t.id)
        INSERT INTO walpost.inbox_lease
        SELECT c.receipt, c.id, 'public.inbox', worker.name, wanted = 1, lease, clock_timestamp(), clock_timestamp() + lease
        FROM claimed c;
    END IF;
    IF batch.tokens <> '{}' THEN
        INSERT INTO walpost.inbox_batch
        VALUES (batch.id, 'public.inbox', worker.name, worker.relay_slot, batch.tokens, batch.lanes, batch.sequences,
                wanted = 1, lease, clock_timestamp(), clock_timestamp() + lease);
    END IF;
EXCEPTION WHEN serialization_failure THEN
    -- Above READ COMMITTED, another worker's claim can get in this one's way. The caller asks again.
    batch := NULL;
    tasks := NULL;
END
$walpost$;

-- What walpost.claim() returns for them. Neighbours in the index of fresh rows are quicker to find than
-- random tokens, and the ORDER BY rules out the index of lanes.
CREATE OR REPLACE FUNCTION walpost.inbox_read_leased(public.inbox, batch walpost.inbox_batch, tasks uuid[])
RETURNS TABLE (receipt text, id uuid, type text, key text, topic text, source text, payload text,
               headers jsonb, attempt integer)
LANGUAGE sql STABLE AS $walpost$
    (SELECT t.receipt, t.token, t.type, i.key::text, i.topic::text, i.source::text, coalesce(i.payload::text, ''),
            coalesce(i.headers::jsonb, '{}'), t.attempts + 1
     FROM walpost.inbox_task t JOIN public.inbox i ON i.idempotent_token = t.token
     WHERE t.id = ANY (tasks) ORDER BY t.sequence)
    UNION ALL
    SELECT (batch).id || '/' || n::text, event.*, 1
    FROM (SELECT generate_series(1, cardinality((batch).tokens)), unnest((batch).tokens), unnest((batch).sequences))
         given(n, token, number), LATERAL (
        SELECT i.idempotent_token, coalesce(i.type, '')::text, i.key::text, i.topic::text, i.source::text,
               coalesce(i.payload::text, ''), coalesce(i.headers::jsonb, '{}')
        FROM public.inbox i
        WHERE NOT i.is_processed AND i.dead_at IS NULL AND i.retry_at IS NULL AND i.sequence BETWEEN given.number AND given.number
            AND (i.idempotent_token = given.token) IS TRUE
        ORDER BY i.sequence) event
$walpost$;

-- The functions above are planned under its settings.
CREATE OR REPLACE FUNCTION walpost.claim(handler text, max_events integer DEFAULT 1, lease interval DEFAULT '30s')
RETURNS TABLE (receipt text, id uuid, type text, key text, topic text, source text, payload text,
               headers jsonb, attempt integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_sort = off SET jit = off AS $walpost$
DECLARE
    worker walpost.inbox_handler := walpost.inbox_find_worker(handler);
    ignored text;
    leased record;
BEGIN
    IF (max_events BETWEEN 1 AND 10000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_events must be from 1 to 10000';
    END IF;
    ignored := walpost.inbox_check_lease(lease);
    ignored := walpost.inbox_limit_idle_time('10 s');
    IF worker.inbox = 'public.inbox' THEN
        leased := walpost.inbox_lease_events(NULL::public.inbox, worker, max_events, lease);
        RETURN QUERY SELECT * FROM walpost.inbox_read_leased(NULL::public.inbox, leased.batch, leased.tasks);
    ELSE
        EXECUTE format('SELECT * FROM walpost.inbox_lease_events(NULL::%s, $1, $2, $3)', worker.inbox)
        INTO leased USING worker, max_events, lease;
        RETURN QUERY EXECUTE format('SELECT * FROM walpost.inbox_read_leased(NULL::%s, $1, $2)', worker.inbox)
        USING leased.batch, leased.tasks;
    END IF;
END
$walpost$;

-- Locks the tasks of those receipts, and returns their leases. Raises an error unless all are good.
CREATE OR REPLACE FUNCTION walpost.inbox_lock_receipts(receipts text[]) RETURNS walpost.inbox_lease[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
DECLARE
    leases walpost.inbox_lease[] := ARRAY(
        SELECT l FROM walpost.inbox_lease l JOIN walpost.inbox_task t ON t.id = l.task AND t.receipt = l.receipt
        WHERE l.receipt = ANY (receipts) ORDER BY t.id FOR UPDATE OF t);
BEGIN
    IF cardinality(leases) < (SELECT count(*) FROM (SELECT DISTINCT unnest(receipts)) given) THEN
        PERFORM walpost.inbox_refuse_receipt();
    END IF;
    PERFORM walpost.inbox_limit_idle_time(max(l.length)) FROM unnest(leases) l HAVING count(*) > 0;
    RETURN leases;
END
$$;

-- An event's place in its batch, or NULL for the receipt of a task.
CREATE OR REPLACE FUNCTION walpost.inbox_receipt_place(receipt text) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN octet_length(receipt) BETWEEN 38 AND 42 AND ltrim(substr(receipt, 38), '0123456789') = ''
                THEN substr(receipt, 38)::integer END
$$;

-- Marks those rows of a batch, and returns the receipts of the ones that are no longer the batch's.
CREATE OR REPLACE FUNCTION walpost.inbox_ack_rows(public.inbox, batch walpost.inbox_batch, places integer[])
RETURNS text[] LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    all_tokens uuid[] := batch.tokens;
    tokens uuid[] := ARRAY[all_tokens[places[1]]];
    marked integer;
BEGIN
    IF cardinality(places) > 1 THEN
        tokens := ARRAY(SELECT all_tokens[n] FROM unnest(places) n);
    END IF;
    WITH changed AS (
        UPDATE public.inbox i SET is_processed = true, processed_at = moment, attempts = 1, skipped_at = NULL
        WHERE idempotent_token = ANY (tokens) AND walpost.inbox_is_fresh(is_processed, dead_at, retry_at)
            AND NOT EXISTS (SELECT FROM walpost.inbox_task t WHERE t.token = i.idempotent_token AND t.inbox = 'public.inbox' OFFSET 0)
        RETURNING is_processed)
    INSERT INTO walpost.inbox_outcome (inbox, token, handler, fate, attempt, duration_us, events)
    SELECT 'public.inbox', coalesce(tokens[1], batch.id::uuid), batch.handler, 'done', 1,
           1000000 * date_part('epoch', moment - batch.started_at), count(*)
    FROM changed WHERE is_processed RETURNING events INTO marked;
    IF batch.relay_slot IS NOT NULL THEN
        INSERT INTO walpost.inbox_outcome (inbox, relay_slot, token)
        SELECT 'public.inbox', i.relay_slot, i.idempotent_token FROM public.inbox i
        WHERE i.idempotent_token = ANY (tokens) AND i.kafka_offset IS NULL AND i.source IS NOT NULL;
        PERFORM pg_notify('walpost_inbox', 'public.inbox');
    END IF;
    IF marked < cardinality(places) THEN
        RETURN ARRAY(SELECT batch.id || '/' || n FROM unnest(places) n WHERE (
            SELECT i.is_processed AND i.processed_at = moment FROM public.inbox i
            WHERE i.idempotent_token = all_tokens[n]) IS NOT TRUE);
    END IF;
    -- With all its rows locked, nobody else will touch the batch. This spares the next claim a look at each.
    IF marked = cardinality(all_tokens) AND current_setting('transaction_isolation') = 'read committed' THEN
        DELETE FROM walpost.inbox_batch b WHERE b.id = batch.id;
    END IF;
    RETURN '{}';
END
$walpost$;

-- The same for a batch of any inbox, if it is still there.
CREATE OR REPLACE FUNCTION walpost.inbox_ack_batch(id text, places integer[], receipts text[]) RETURNS text[]
LANGUAGE plpgsql AS $walpost$
#variable_conflict use_variable
DECLARE
    batch walpost.inbox_batch;
    ignored text;
BEGIN
    -- walpost.extend() may have changed the lease's length.
    SELECT b.id, b.inbox, b.handler, b.relay_slot, b.tokens, NULL::bigint[], NULL::bigint[], b.is_alone,
           coalesce((SELECT l.length FROM walpost.inbox_lease l WHERE l.receipt = receipts[1]), b.length), b.started_at
    INTO batch FROM walpost.inbox_batch b WHERE b.id = id;
    IF NOT FOUND THEN
        RETURN receipts;
    END IF;
    ignored := walpost.inbox_check_role(batch.handler);
    ignored := walpost.inbox_limit_idle_time(batch.length);
    IF batch.inbox = 'public.inbox' THEN
        RETURN walpost.inbox_ack_rows(NULL::public.inbox, batch, places);
    END IF;
    EXECUTE format('SELECT walpost.inbox_ack_rows(NULL::%s, $1, $2)', batch.inbox::regclass) INTO receipts USING batch, places;
    RETURN receipts;
END
$walpost$;

CREATE OR REPLACE FUNCTION walpost.ack_all(receipts text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off AS $$
DECLARE
    part record;
    of_tasks text[];
    leases walpost.inbox_lease[];
BEGIN
    IF cardinality(receipts) = 1 AND receipts[1] IS NOT NULL THEN
        of_tasks := walpost.inbox_ack_batch(substr(receipts[1], 1, 36), ARRAY[walpost.inbox_receipt_place(receipts[1])], receipts);
    ELSIF receipts IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'receipts cannot be NULL';
    ELSE
        of_tasks := '{}';
        FOR part IN SELECT CASE WHEN place IS NOT NULL THEN substr(receipt, 1, 36) END COLLATE "C" AS id,
                           array_agg(place) AS places, array_agg(receipt) AS receipts
                    FROM (SELECT receipt, walpost.inbox_receipt_place(receipt) AS place FROM unnest(receipts) receipt OFFSET 0) given
                    GROUP BY 1 ORDER BY 1 LOOP
            of_tasks := of_tasks || walpost.inbox_ack_batch(part.id COLLATE "default", part.places, part.receipts);
        END LOOP;
    END IF;
    IF of_tasks = '{}' THEN
        RETURN;
    END IF;
    FOR leases IN SELECT array_agg(l::walpost.inbox_lease) FROM unnest(walpost.inbox_lock_receipts(of_tasks)) l
                  GROUP BY l.handler LOOP
        EXECUTE format('SELECT walpost.inbox_end_attempts(NULL::%s, $1, $2, NULL, NULL)',
                       (walpost.inbox_find_worker(leases[1].handler)).inbox)
        USING leases, 'done';
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION walpost.ack(receipt text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ignored text;
BEGIN
    ignored := walpost.ack_all(ARRAY[receipt]);
END
$$;

CREATE OR REPLACE FUNCTION walpost.fail(
    receipt text, error text, retry_in interval DEFAULT NULL, permanent boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    batch walpost.inbox_batch := (SELECT b FROM walpost.inbox_batch b WHERE b.id = substr(receipt, 1, 36));
    leases walpost.inbox_lease[];
    worker walpost.inbox_handler;
    attempt integer;
    delay_ms bigint;
BEGIN
    IF batch.id IS NOT NULL THEN
        EXECUTE format('SELECT walpost.inbox_give_tasks(NULL::%s, $1, $2)', (walpost.inbox_find_worker(batch.handler)).inbox)
        USING batch, ARRAY[walpost.inbox_receipt_place(receipt)];
    END IF;
    leases := walpost.inbox_lock_receipts(ARRAY[receipt]);
    worker := walpost.inbox_find_worker(leases[1].handler);
    attempt := (SELECT t.attempts + 1 FROM walpost.inbox_task t WHERE t.id = leases[1].task);
    IF retry_in < '0' OR retry_in > '365 days' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'retry_in must be from 0 to 365 days';
    END IF;
    -- The back-off is that of src/base/backoff.c.
    IF permanent IS NOT TRUE AND attempt < worker.max_attempts THEN
        delay_ms := coalesce(floor(1000 * extract(epoch FROM retry_in)),
                             least(worker.retry_delay_ms * 2 ^ least(attempt - 1, 60), worker.retry_max_delay_ms)
                                 * (1 - random() / 4));
    END IF;
    EXECUTE format('SELECT walpost.inbox_end_attempts(NULL::%s, $1, $2, $3, $4)', worker.inbox)
    USING leases, CASE WHEN delay_ms IS NULL THEN 'dead' ELSE 'retry' END,
          coalesce(left(error, 2000), 'its worker gave no reason'), delay_ms;
END
$$;

CREATE OR REPLACE FUNCTION walpost.extend(receipt text, lease interval) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    batch walpost.inbox_batch := (SELECT b FROM walpost.inbox_batch b WHERE b.id = substr(receipt, 1, 36));
    is_in_batch boolean := false;
    handler text;
BEGIN
    PERFORM walpost.inbox_check_lease(lease);
    -- The event gets a lease of its own but no task, which would change its row under the application.
    IF batch.id IS NOT NULL THEN
        INSERT INTO walpost.inbox_lease
        VALUES (receipt, md5(receipt)::uuid, batch.inbox, batch.handler, batch.is_alone, lease, batch.started_at,
                clock_timestamp() + lease)
        ON CONFLICT DO NOTHING;
        EXECUTE format('SELECT EXISTS (SELECT FROM walpost.inbox_batch_rows(NULL::%s, $1))',
                       (walpost.inbox_find_worker(batch.handler)).inbox)
        INTO is_in_batch USING ARRAY[batch.tokens[walpost.inbox_receipt_place(receipt)]];
    END IF;
    UPDATE walpost.inbox_lease l SET expires_at = clock_timestamp() + lease, length = lease
    WHERE l.receipt = receipt
        AND (is_in_batch OR EXISTS (SELECT FROM walpost.inbox_task t WHERE t.id = l.task AND t.receipt = receipt))
    RETURNING l.handler INTO handler;
    IF NOT FOUND THEN
        PERFORM walpost.inbox_refuse_receipt();
    END IF;
    PERFORM walpost.inbox_find_worker(handler), walpost.inbox_limit_idle_time(lease);
END
$$;

-- How many events a handler's workers have now.
CREATE OR REPLACE FUNCTION walpost.inbox_count_leased(public.inbox, handler text) RETURNS bigint
LANGUAGE sql STABLE AS $walpost$
    SELECT (SELECT count(*) FROM walpost.inbox_lease l JOIN walpost.inbox_task t ON t.id = l.task
            WHERE l.inbox = 'public.inbox' AND l.handler = $2 AND l.expires_at > now() AND t.receipt = l.receipt)
        + (SELECT count(*) FROM walpost.inbox_batch b, walpost.inbox_batch_rows(NULL::public.inbox, b.tokens) r
           WHERE b.inbox = 'public.inbox' AND b.handler = $2 AND now() < coalesce(
               (SELECT l.expires_at FROM walpost.inbox_lease l WHERE l.receipt = b.id || '/' || r.place), b.expires_at))
$walpost$;

-- The functions that version 0.1.0 did not have are closed to PUBLIC. A role that could process an
-- inbox before gets what it needs to go on, whichever version it runs.
DO $$
DECLARE
    processors text := (SELECT string_agg(DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, ', ')
                        FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) a
                        WHERE c.oid = 'walpost.inbox_claim'::regclass AND a.privilege_type = 'INSERT');
    newer record;
BEGIN
    FOR newer IN SELECT oid::regprocedure AS signature, proname FROM pg_proc
                 WHERE pronamespace = 'walpost'::regnamespace AND pg_has_role(proowner, 'USAGE')
                     AND proname ~ '^(inbox_.*|claim|ack|ack_all|fail|extend)$'
                     AND proname !~ '^inbox_(lane|check|busy_lanes|oldest|walk|heads|read|run|take_turn|settle|renew)$'
    LOOP
        EXECUTE 'REVOKE EXECUTE ON FUNCTION ' || newer.signature || ' FROM PUBLIC';
        IF newer.proname ~ '^inbox_' THEN
            EXECUTE 'GRANT EXECUTE ON FUNCTION ' || newer.signature || ' TO ' || processors;
        END IF;
    END LOOP;
    EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON walpost.inbox_state, walpost.inbox_handler,
             walpost.inbox_handler_state, walpost.inbox_task, walpost.inbox_lease, walpost.inbox_outcome,
             walpost.inbox_attempt, walpost.inbox_finished, walpost.inbox_position, walpost.inbox_batch TO ' || processors;
END
$$;

INSERT INTO walpost.migration (version, target) VALUES (11, 'public.inbox') ON CONFLICT DO NOTHING;
