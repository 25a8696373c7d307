-- The functions with which an application takes the events of a handler of kind worker; see
-- docs/workers.md. They run with their owner's rights, so a worker's role needs none on any table.

-- The worker handler of that name, if the caller may work for it.
CREATE OR REPLACE FUNCTION walpost.inbox_find_worker(handler text) RETURNS walpost.inbox_handler
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
    found_handler walpost.inbox_handler;
BEGIN
    IF NOT has_table_privilege(caller, 'walpost.inbox_task', 'UPDATE') THEN
        IF NOT EXISTS (SELECT FROM walpost.inbox_worker w JOIN pg_roles r ON r.rolname = w.role
                       WHERE w.handler = handler AND pg_has_role(caller, r.oid, 'USAGE')) THEN
            RAISE insufficient_privilege
            USING MESSAGE = format('role "%s" may not work for handler "%s"', caller, handler),
                  HINT = 'apply what `walpost init --print grants --role ROLE --handler NAME` writes';
        END IF;
    END IF;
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
    most_ms bigint := least(greatest(1000 * extract(epoch FROM most), 1000), 2147483647);
    own_ms bigint := 1000 * extract(epoch FROM current_setting('idle_in_transaction_session_timeout')::interval);
BEGIN
    IF own_ms = 0 OR own_ms > most_ms THEN
        PERFORM set_config('idle_in_transaction_session_timeout', most_ms::text, true);
    END IF;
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
CREATE OR REPLACE FUNCTION walpost.inbox_try_advance(public.inbox) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $walpost$
BEGIN
    RETURN walpost.inbox_advance($1);
EXCEPTION WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN
    RETURN false;
END
$walpost$;

-- Locks and returns up to `wanted` tasks that the worker may run now.
CREATE OR REPLACE FUNCTION walpost.inbox_choose_tasks(public.inbox, worker walpost.inbox_handler, wanted integer)
RETURNS uuid[] LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    taken record;
    tasks uuid[];
    has_more boolean;
    takes_retries boolean;
BEGIN
    SELECT * INTO taken FROM walpost.inbox_take_over($1, worker, wanted);
    tasks := taken.tasks;
    -- The bound keeps a claim short behind a large backlog of other handlers' events.
    FOR round IN 1 .. 10 LOOP
        EXIT WHEN taken.is_last;
        has_more := walpost.inbox_try_advance($1);
        -- Retries come first in half of the claims, so neither they nor fresh events can starve the other.
        takes_retries := random() < 0.5;
        FOR turn IN 1 .. 2 LOOP
            IF takes_retries THEN
                tasks := tasks || ARRAY(
                    SELECT t.id FROM walpost.inbox_task t
                    WHERE t.inbox = 'public.inbox' AND t.handler = worker.name AND t.retry_at <= statement_timestamp()
                        AND t.is_head AND t.receipt IS NULL AND t.id <> ALL (tasks)
                    ORDER BY t.retry_at LIMIT wanted - cardinality(tasks) FOR UPDATE SKIP LOCKED);
            ELSE
                tasks := tasks || ARRAY(
                    SELECT t.id FROM walpost.inbox_task t
                    WHERE t.inbox = 'public.inbox' AND t.handler = worker.name AND t.retry_at IS NULL
                        AND t.is_head AND t.receipt IS NULL AND t.id <> ALL (tasks)
                    ORDER BY t.sequence LIMIT wanted - cardinality(tasks) FOR UPDATE SKIP LOCKED);
            END IF;
            takes_retries := NOT takes_retries;
        END LOOP;
        EXIT WHEN NOT has_more OR cardinality(tasks) = wanted;
    END LOOP;
    RETURN walpost.inbox_drop_orphans($1, tasks);
END
$walpost$;

CREATE OR REPLACE FUNCTION walpost.inbox_claim_tasks(
    public.inbox, worker walpost.inbox_handler, wanted integer, lease interval)
RETURNS TABLE (receipt text, id uuid, type text, key text, topic text, source text, payload text,
               headers jsonb, attempt integer)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    -- Workers poll, so each may take what a second's wait has saved up.
    slack interval := least(worker.rate_period_ms, 1000) * interval '1 ms';
    tasks uuid[];
BEGIN
    BEGIN
        UPDATE walpost.inbox_handler_state s SET claimed_at = now() WHERE (s.inbox, s.handler) IN (
            SELECT o.inbox, o.handler FROM walpost.inbox_handler_state o
            WHERE o.inbox = 'public.inbox' AND o.handler = worker.name
                AND coalesce(o.claimed_at < now() - interval '10 s', true)
            FOR UPDATE SKIP LOCKED);
        -- A handler that has workers is not forgotten, even where no processor has it.
        IF FOUND THEN
            UPDATE walpost.inbox_handler h SET seen_at = now() WHERE (h.inbox, h.config, h.name) IN (
                SELECT o.inbox, o.config, o.name FROM walpost.inbox_handler o
                WHERE o.inbox = 'public.inbox' AND o.config = worker.config AND o.name = worker.name
                    AND o.seen_at < now() - interval '30 s'
                FOR UPDATE SKIP LOCKED);
        END IF;
        IF EXISTS (SELECT FROM walpost.inbox_handler_state s
                   WHERE s.inbox = 'public.inbox' AND s.handler = worker.name AND s.paused_at IS NOT NULL) THEN
            RETURN;
        END IF;
        IF worker.rate_count > 0 THEN
            SELECT least(wanted, r.available) INTO wanted FROM walpost.inbox_spend_rate(
                'public.inbox', worker.name, worker.rate_count, worker.rate_period_ms, slack, 0) r;
            IF wanted = 0 THEN
                RETURN;
            END IF;
        END IF;

        tasks := walpost.inbox_choose_tasks($1, worker, wanted);
        IF tasks = '{}' THEN
            RETURN;
        END IF;
        IF worker.rate_count > 0 THEN
            PERFORM walpost.inbox_spend_rate('public.inbox', worker.name, worker.rate_count, worker.rate_period_ms,
                                             slack, cardinality(tasks));
        END IF;
        WITH claimed AS (
            UPDATE walpost.inbox_task t SET receipt = gen_random_uuid(), retry_at = NULL
            WHERE t.id = ANY (tasks) RETURNING t.receipt, t.id)
        INSERT INTO walpost.inbox_lease (receipt, task, inbox, handler, is_alone, length, started_at, expires_at)
        SELECT c.receipt, c.id, 'public.inbox', worker.name, cardinality(tasks) = 1, lease,
               clock_timestamp(), clock_timestamp() + lease
        FROM claimed c;
    EXCEPTION WHEN serialization_failure THEN
        -- Above READ COMMITTED, another worker's claim can get in this one's way. The caller asks again.
        RETURN;
    END;
    RETURN QUERY
    SELECT t.receipt, t.token, t.type, i.key::text, i.topic::text, i.source::text, coalesce(i.payload::text, ''),
           coalesce(i.headers::jsonb, '{}'), t.attempts + 1
    FROM walpost.inbox_task t JOIN public.inbox i ON i.idempotent_token = t.token
    WHERE t.id = ANY (tasks) ORDER BY t.sequence;
END
$walpost$;

CREATE OR REPLACE FUNCTION walpost.claim(handler text, max_events integer DEFAULT 1, lease interval DEFAULT '30s')
RETURNS TABLE (receipt text, id uuid, type text, key text, topic text, source text, payload text,
               headers jsonb, attempt integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker walpost.inbox_handler := walpost.inbox_find_worker(handler);
BEGIN
    IF (max_events BETWEEN 1 AND 10000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_events must be from 1 to 10000';
    END IF;
    PERFORM walpost.inbox_check_lease(lease), walpost.inbox_limit_idle_time('10 s');
    RETURN QUERY EXECUTE format('SELECT * FROM walpost.inbox_claim_tasks(NULL::%s, $1, $2, $3)', worker.inbox)
    USING worker, max_events, lease;
END
$$;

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

CREATE OR REPLACE FUNCTION walpost.ack_all(receipts text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leases walpost.inbox_lease[];
BEGIN
    IF receipts IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'receipts cannot be NULL';
    END IF;
    FOR leases IN SELECT array_agg(l::walpost.inbox_lease) FROM unnest(walpost.inbox_lock_receipts(receipts)) l
                  GROUP BY l.handler LOOP
        EXECUTE format('SELECT walpost.inbox_end_attempts(NULL::%s, $1, $2, NULL, NULL)',
                       (walpost.inbox_find_worker(leases[1].handler)).inbox)
        USING leases, 'done';
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION walpost.ack(receipt text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM walpost.ack_all(ARRAY[receipt]);
END
$$;

CREATE OR REPLACE FUNCTION walpost.fail(
    receipt text, error text, retry_in interval DEFAULT NULL, permanent boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leases walpost.inbox_lease[] := walpost.inbox_lock_receipts(ARRAY[receipt]);
    worker walpost.inbox_handler := walpost.inbox_find_worker(leases[1].handler);
    attempt integer := (SELECT t.attempts + 1 FROM walpost.inbox_task t WHERE t.id = leases[1].task);
    delay_ms bigint;
BEGIN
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
    handler text;
BEGIN
    PERFORM walpost.inbox_check_lease(lease);
    UPDATE walpost.inbox_lease l SET expires_at = clock_timestamp() + lease, length = lease
    WHERE l.receipt = receipt AND EXISTS (SELECT FROM walpost.inbox_task t WHERE t.id = l.task AND t.receipt = receipt)
    RETURNING l.handler INTO handler;
    IF NOT FOUND THEN
        PERFORM walpost.inbox_refuse_receipt();
    END IF;
    PERFORM walpost.inbox_find_worker(handler), walpost.inbox_limit_idle_time(lease);
END
$$;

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
             walpost.inbox_attempt, walpost.inbox_finished TO ' || processors;
END
$$;

INSERT INTO walpost.migration (version, target) VALUES (11, 'public.inbox') ON CONFLICT DO NOTHING;
