-- What the processes of one inbox share: their handlers, pauses and rates, tasks, and failed attempts.
-- src/inbox/README.md tells how the pieces fit.

-- None of these rewrites the table. The test spares a table that has them the lock.
DO $walpost$
BEGIN
    IF 3 = (SELECT count(*) FROM pg_attribute WHERE attrelid = to_regclass('public.inbox')
            AND attname IN ('relay_slot', 'throttled_at', 'skipped_at')) THEN
        RETURN;
    END IF;
    ALTER TABLE public.inbox
        -- The relay that stored the row with sink = handlers. Only its own handlers run on it.
        ADD COLUMN IF NOT EXISTS relay_slot text,
        -- When a receiver first asked this event to wait.
        ADD COLUMN IF NOT EXISTS throttled_at timestamptz,
        -- It was marked processed because no handler matched its type.
        ADD COLUMN IF NOT EXISTS skipped_at timestamptz;
    CREATE INDEX ON public.inbox (type) WHERE is_processed AND skipped_at IS NOT NULL;
END
$walpost$;

-- It changes only under the inbox's lock.
CREATE TABLE IF NOT EXISTS walpost.inbox_state (
    inbox      text PRIMARY KEY,
    -- Grows whenever the handlers, their pauses or uses_tasks change. A process that has not read
    -- the current version can claim nothing.
    version    bigint  NOT NULL DEFAULT 1,
    uses_tasks boolean NOT NULL DEFAULT false
) WITH (fillfactor = 20);
INSERT INTO walpost.inbox_state (inbox) VALUES ('public.inbox') ON CONFLICT DO NOTHING;

-- Where searches start, so that they do not wade through what has ended and no vacuum has removed. It
-- changes only under the inbox's lock, and by a new row: an open transaction keeps every version of
-- a row that is updated, and each reader would pass them all.
CREATE TABLE IF NOT EXISTS walpost.inbox_position (
    inbox        text,
    number       bigint,
    claim_floor  bigint NOT NULL DEFAULT 0,    -- no row of inbox_claim has a lower number
    batches      text[] NOT NULL DEFAULT '{}', -- the rows of inbox_batch
    -- Each fresh row with a lower sequence is in one of those, unless it was made pending again.
    row_floor    bigint NOT NULL DEFAULT -9e18,
    full_scan_at timestamptz NOT NULL DEFAULT '-infinity', -- when to look for such a row
    -- Rows do not commit in the order of their numbers. All up to `settled` have, and all up to
    -- `seen` will have when the transactions in `writers` have ended.
    settled      bigint NOT NULL DEFAULT -9e18,
    seen         bigint NOT NULL DEFAULT -9e18,
    writers      text[] NOT NULL DEFAULT '{}',
    watch_at     timestamptz NOT NULL DEFAULT '-infinity', -- when to see whether they have
    PRIMARY KEY (inbox, number)
);
INSERT INTO walpost.inbox_position (inbox, number) SELECT 'public.inbox', 0
WHERE NOT EXISTS (SELECT FROM walpost.inbox_position WHERE inbox = 'public.inbox');

-- The handlers of every process that is running or was seen lately.
CREATE TABLE IF NOT EXISTS walpost.inbox_handler (
    inbox              text,
    config             text, -- a hash, the same for processes with the same handlers
    name               text,
    place              integer NOT NULL,
    relay_slot         text,
    types              text[]  NOT NULL,
    patterns           text[]  NOT NULL, -- the same for LIKE
    is_worker          boolean NOT NULL,
    fan_out            boolean NOT NULL,
    is_ordered         boolean NOT NULL,
    leaves_unhandled   boolean NOT NULL,
    max_attempts       bigint  NOT NULL,
    retry_delay_ms     bigint  NOT NULL,
    retry_max_delay_ms bigint  NOT NULL,
    rate_count         bigint  NOT NULL, -- 0 is no limit
    rate_period_ms     bigint  NOT NULL,
    first_seen_at      timestamptz NOT NULL DEFAULT now(),
    started_at         timestamptz NOT NULL DEFAULT now(),
    seen_at            timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (inbox, config, name)
) WITH (fillfactor = 50);

CREATE TABLE IF NOT EXISTS walpost.inbox_handler_state (
    inbox         text,
    handler       text,
    paused_at     timestamptz, -- by `walpost pause`
    held_until    timestamptz, -- by the receiver's Retry-After
    next_start_at timestamptz, -- by rate_limit
    claimed_at    timestamptz, -- when a worker last asked for events, to within 10 s
    done          bigint NOT NULL DEFAULT 0, -- attempts so far, as the processors have counted them
    failed        bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (inbox, handler)
) WITH (fillfactor = 20);

-- What one handler has to do for one inbox row. An event's tasks are deleted when all are finished.
CREATE TABLE IF NOT EXISTS walpost.inbox_task (
    id           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    inbox        text NOT NULL,
    token        uuid NOT NULL,
    handler      text NOT NULL, -- empty where no handler matches
    relay_slot   text,
    type         text NOT NULL,
    fan_out      boolean NOT NULL,
    lane         bigint NOT NULL, -- it hashes the inbox's name too
    sequence     bigint NOT NULL,
    state        text NOT NULL DEFAULT 'pending', -- or done, skipped, dead, discarded
    is_head      boolean NOT NULL DEFAULT false,  -- it is its lane's turn to run this one
    is_changed   boolean NOT NULL DEFAULT false,  -- inbox_advance() has yet to follow that up
    receipt      text,                            -- while a worker has it
    attempts     integer NOT NULL DEFAULT 0,
    run_alone    boolean NOT NULL DEFAULT false,
    last_error   text,
    retry_at     timestamptz,
    throttled_at timestamptz,
    ended_at     timestamptz, -- of the last attempt
    UNIQUE (token, inbox, handler)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

-- Tasks that are done, for inbox_advance() to follow up: the lanes that they have left, and the events
-- that have other tasks too. One row for a batch is much cheaper than is_changed on each task.
CREATE TABLE IF NOT EXISTS walpost.inbox_finished (
    inbox  text,
    number bigint GENERATED ALWAYS AS IDENTITY,
    lanes  bigint[],
    tokens uuid[],
    PRIMARY KEY (inbox, number)
);

-- A worker's lease. It is apart from the task because the worker extends it while the application's
-- transaction is open, and at REPEATABLE READ that transaction could not update a changed row.
CREATE TABLE IF NOT EXISTS walpost.inbox_lease (
    receipt    text PRIMARY KEY,
    task       uuid NOT NULL,
    inbox      text NOT NULL,
    handler    text NOT NULL,
    is_alone   boolean NOT NULL, -- its claim returned no other event
    length     interval NOT NULL,
    started_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);

-- One lease for the rows without tasks that a worker has claimed together. The receipt of tokens[n] is
-- the id, a slash and n. It is good for as long as that row is fresh.
CREATE TABLE IF NOT EXISTS walpost.inbox_batch (
    id         text COLLATE "C" PRIMARY KEY,
    inbox      text NOT NULL,
    handler    text NOT NULL,
    relay_slot text,
    tokens     uuid[] NOT NULL,
    lanes      bigint[] NOT NULL,
    sequences  bigint[] NOT NULL,
    is_alone   boolean NOT NULL,
    length     interval NOT NULL,
    started_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);

-- The roles that may work for a handler. walpost's own role may not write here.
CREATE TABLE IF NOT EXISTS walpost.inbox_worker (
    role    text,
    handler text,
    PRIMARY KEY (role, handler)
);

-- What happened outside a processor and is left for one to finish. A row with a handler is a worker's
-- attempt, to be counted and logged. One without asks for the event's outbox row to be marked.
CREATE TABLE IF NOT EXISTS walpost.inbox_outcome (
    inbox       text,
    number      bigint GENERATED ALWAYS AS IDENTITY,
    relay_slot  text,
    token       uuid NOT NULL,
    handler     text,
    fate        text,
    attempt     integer,
    duration_us bigint,
    delay_ms    bigint,
    events      integer NOT NULL DEFAULT 1, -- those that one ack has ended; `token` is one of them
    noted_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (inbox, number)
);

CREATE TABLE IF NOT EXISTS walpost.inbox_attempt (
    inbox       text,
    token       uuid,
    number      bigint GENERATED ALWAYS AS IDENTITY,
    handler     text, -- NULL where a process died, and nothing says which handler it was running
    attempt     integer NOT NULL,
    failed_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    duration_ms bigint,
    error       text,
    reply       text,
    PRIMARY KEY (inbox, token, number)
);

-- IF NOT EXISTS would lock each table before it looks.
DO $$
BEGIN
    IF to_regclass('walpost.inbox_task_head') IS NOT NULL THEN
        RETURN;
    END IF;
    CREATE UNIQUE INDEX inbox_task_head ON walpost.inbox_task (lane) WHERE is_head;
    CREATE INDEX inbox_task_lane ON walpost.inbox_task (lane, sequence) WHERE state = 'pending';
    CREATE INDEX inbox_task_fresh ON walpost.inbox_task (inbox, handler, sequence)
        WHERE is_head AND receipt IS NULL AND retry_at IS NULL;
    CREATE INDEX inbox_task_retry ON walpost.inbox_task (inbox, handler, retry_at)
        WHERE retry_at IS NOT NULL;
    CREATE INDEX inbox_task_changed ON walpost.inbox_task (inbox) WHERE is_changed;
    CREATE INDEX inbox_task_dead ON walpost.inbox_task (inbox) WHERE state = 'dead';
    CREATE INDEX inbox_lease_expiry ON walpost.inbox_lease (inbox, handler, expires_at);
    CREATE INDEX inbox_attempt_age ON walpost.inbox_attempt (inbox, failed_at);
    ALTER TABLE walpost.inbox_finished ALTER lanes SET STORAGE EXTERNAL, ALTER tokens SET STORAGE EXTERNAL;
    ALTER TABLE walpost.inbox_batch ALTER lanes SET STORAGE EXTERNAL, ALTER tokens SET STORAGE EXTERNAL,
        ALTER sequences SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
    ALTER TABLE walpost.inbox_claim
        -- Its tokens are then the ids of tasks.
        ADD COLUMN IF NOT EXISTS has_tasks boolean NOT NULL DEFAULT false,
        ADD COLUMN IF NOT EXISTS number bigint NOT NULL DEFAULT nextval('walpost.inbox_sequence');
    CREATE INDEX inbox_claim_number ON walpost.inbox_claim (inbox, number);
END
$$;

-- The retry_at of a row whose tasks are under way. It keeps the row out of the index of fresh rows.
-- Several drivers cannot read 'infinity'.
CREATE OR REPLACE FUNCTION walpost.inbox_never() RETURNS timestamptz
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$ SELECT '9999-01-01 00:00:00+00'::timestamptz $$;

-- Whoever claims rows, makes tasks or changes inbox_state holds this until the commit.
CREATE OR REPLACE FUNCTION walpost.inbox_lock(inbox text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    ignored := pg_advisory_xact_lock(hashtext('walpost.inbox'), hashtext(inbox));
END
$$;

CREATE OR REPLACE FUNCTION walpost.inbox_read_position(inbox text) RETURNS walpost.inbox_position
LANGUAGE plpgsql STABLE SET enable_sort = off SET jit = off AS $$
DECLARE
    newest walpost.inbox_position;
BEGIN
    SELECT * INTO STRICT newest FROM walpost.inbox_position p WHERE p.inbox = inbox_read_position.inbox
    ORDER BY p.number DESC LIMIT 1;
    RETURN newest;
END
$$;

-- Above READ COMMITTED this fails if someone else has saved one since the caller's snapshot.
CREATE OR REPLACE FUNCTION walpost.inbox_save_position(changed walpost.inbox_position) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM walpost.inbox_position p WHERE p.inbox = changed.inbox AND p.number = changed.number;
    changed.number := changed.number + 1;
    INSERT INTO walpost.inbox_position VALUES (changed.*);
END
$$;

-- Makes every processor read the handlers and their states again.
CREATE OR REPLACE FUNCTION walpost.inbox_announce(inbox text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walpost.inbox_lock(inbox);
    UPDATE walpost.inbox_state s SET version = version + 1 WHERE s.inbox = inbox_announce.inbox;
    PERFORM walpost.inbox_save_position(walpost.inbox_read_position(inbox));
    PERFORM pg_notify('walpost_inbox', '');
END
$$;

-- Keeps a failed attempt. Only the last 50 of an event and handler stay.
CREATE OR REPLACE FUNCTION walpost.inbox_note_attempt(
    inbox text, token uuid, handler text, attempt integer, duration_ms bigint, error text, reply text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO walpost.inbox_attempt (inbox, token, handler, attempt, duration_ms, error, reply)
    VALUES (inbox, token, handler, attempt, duration_ms, error, reply);
    DELETE FROM walpost.inbox_attempt a
    WHERE a.inbox = inbox AND a.token = token AND a.number = ANY (ARRAY(
        SELECT k.number FROM walpost.inbox_attempt k
        WHERE k.inbox = inbox AND k.token = token AND k.handler IS NOT DISTINCT FROM handler
        ORDER BY k.number DESC OFFSET 50));
END
$$;

-- Spends `spent` starts of a handler's rate limit, and says how many are available after that, or how
-- long it is until the next. Starts are evenly spaced, but a caller that comes up to `slack` late may
-- catch up. The spacing is wider by twice the slack of a processor, so that neither this nor a slow
-- connection brings one start too many into a period.
CREATE OR REPLACE FUNCTION walpost.inbox_spend_rate(
    inbox text, handler text, count bigint, period_ms bigint, slack interval, spent integer,
    OUT available integer, OUT wait_ms bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    spacing_s float8 := (period_ms + 50) / 1000.0 / count;
    next_at timestamptz;
    late_s float8;
BEGIN
    SELECT s.next_start_at INTO next_at FROM walpost.inbox_handler_state s
    WHERE s.inbox = inbox AND s.handler = handler FOR UPDATE;
    next_at := greatest(next_at, clock_timestamp() - slack) + spent * spacing_s * interval '1 s';
    IF spent > 0 THEN
        UPDATE walpost.inbox_handler_state s SET next_start_at = next_at
        WHERE s.inbox = inbox AND s.handler = handler;
    END IF;
    late_s := extract(epoch FROM clock_timestamp() - next_at);
    available := least(greatest(floor(late_s / spacing_s) + 1, 0), count);
    wait_ms := greatest(ceil(-1000 * late_s), 0);
END
$$;

-- Says that a process has these handlers, and forgets those that nobody has had for `remember_ms`.
-- `handlers` is an array of objects with the columns of inbox_handler.
CREATE OR REPLACE FUNCTION walpost.inbox_register(
    public.inbox, config text, relay text, handlers jsonb, is_start boolean, remember_ms bigint)
RETURNS void LANGUAGE plpgsql SET jit = off AS $walpost$
#variable_conflict use_variable
DECLARE
    memory interval := remember_ms * interval '1 ms';
    known record;
    is_changed boolean;
    needs_tasks boolean;
BEGIN
    PERFORM walpost.inbox_lock('public.inbox');
    SELECT count(*), min(h.first_seen_at) AS first_seen_at, max(h.seen_at) AS seen_at INTO known
    FROM walpost.inbox_handler h WHERE h.inbox = 'public.inbox' AND h.config = config;
    is_changed := known.count < jsonb_array_length(handlers);

    -- After an outage of everything, the first process to return must not forget the ones that ran
    -- beside it, so the time that it was away itself does not count against them.
    UPDATE walpost.inbox_handler h SET seen_at = least(h.seen_at + (now() - known.seen_at), now())
    WHERE h.inbox = 'public.inbox' AND h.config <> config AND h.seen_at > known.first_seen_at
        AND now() - known.seen_at > memory / 2;

    INSERT INTO walpost.inbox_handler AS h (
        inbox, config, relay_slot, name, place, types, patterns, is_worker, fan_out, is_ordered,
        leaves_unhandled, max_attempts, retry_delay_ms, retry_max_delay_ms, rate_count, rate_period_ms)
    SELECT 'public.inbox', config, relay, n.name, n.place, n.types, n.patterns, n.is_worker, n.fan_out,
           n.is_ordered, n.leaves_unhandled, n.max_attempts, n.retry_delay_ms, n.retry_max_delay_ms,
           n.rate_count, n.rate_period_ms
    FROM pg_catalog.jsonb_populate_recordset(NULL::walpost.inbox_handler, handlers) n
    ON CONFLICT ON CONSTRAINT inbox_handler_pkey DO UPDATE
    SET seen_at = now(), started_at = CASE WHEN is_start THEN now() ELSE h.started_at END;

    DELETE FROM walpost.inbox_handler h WHERE h.inbox = 'public.inbox' AND h.seen_at < now() - memory;
    is_changed := is_changed OR FOUND;

    IF is_changed OR is_start THEN
        INSERT INTO walpost.inbox_handler_state (inbox, handler)
        SELECT h.inbox, h.name FROM walpost.inbox_handler h
        WHERE h.inbox = 'public.inbox' AND NOT EXISTS (
            SELECT FROM walpost.inbox_handler_state s WHERE s.inbox = h.inbox AND s.handler = h.name)
        ON CONFLICT DO NOTHING;
    END IF;
    IF is_changed AND (SELECT s.uses_tasks FROM walpost.inbox_state s WHERE s.inbox = 'public.inbox') THEN
        PERFORM walpost.inbox_route_again($1, relay);
    END IF;

    needs_tasks := EXISTS (SELECT FROM walpost.inbox_handler h WHERE h.inbox = 'public.inbox'
                           AND (h.is_worker OR h.fan_out OR NOT h.is_ordered))
                   OR EXISTS (SELECT FROM walpost.inbox_task t WHERE t.inbox = 'public.inbox');
    UPDATE walpost.inbox_state s SET uses_tasks = needs_tasks
    WHERE s.inbox = 'public.inbox' AND s.uses_tasks <> needs_tasks;
    is_changed := is_changed OR FOUND;
    IF FOUND AND NOT needs_tasks THEN
        PERFORM walpost.inbox_route_again($1, relay);
    END IF;
    IF is_changed THEN
        PERFORM walpost.inbox_announce('public.inbox');
    END IF;
END
$walpost$;

-- What walpost assumes about the table beyond inbox_check(). With one of these faults it may well
-- run, but can lose, repeat or overlook events. `stores` says whether walpost inserts the rows.
CREATE OR REPLACE FUNCTION walpost.inbox_faults(inbox text, stores boolean)
RETURNS TABLE (problem text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('inbox table %s %s', inbox, fault.problem), replace(fault.hint, '{}', inbox)
    FROM pg_class c, LATERAL (
        SELECT 'is unlogged, so a crash loses events whose offsets are committed',
               'run `ALTER TABLE {} SET LOGGED`'
        WHERE c.relpersistence <> 'p'
        UNION ALL
        SELECT 'has row-level security, which may hide pending rows from walpost',
               format('run `ALTER ROLE %I BYPASSRLS`, or add a policy USING (true) for the role', current_user)
        WHERE row_security_active(c.oid) AND (
            SELECT bool_or(NOT polpermissive) OR NOT coalesce(bool_or(
                       polcmd = '*' AND pg_get_expr(polqual, polrelid) = 'true'), false)
            FROM pg_policy WHERE polrelid = c.oid AND EXISTS (
                SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END))
        UNION ALL
        SELECT 'has no replica identity and is published with its updates, so no row can be marked',
               'give it a primary key, or run `ALTER TABLE {} REPLICA IDENTITY FULL`'
        WHERE c.relkind = 'r' AND c.relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL
            AND EXISTS (SELECT FROM pg_publication p, pg_get_publication_tables(p.pubname::text) t
                        WHERE (p.pubupdate OR p.pubdelete) AND t.relid = c.oid)
        UNION ALL
        SELECT 'has tables that inherit from it, which its unique index does not cover',
               'end the inheritance with ALTER TABLE ... NO INHERIT'
        WHERE c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
        UNION ALL
        SELECT 'does not number its rows as they arrive, so keys lose their order',
               'run `ALTER TABLE {} ALTER sequence SET DEFAULT nextval(''walpost.inbox_sequence'')`'
        FROM pg_attribute WHERE attrelid = c.oid AND attname = 'sequence' AND NOT atthasdef AND attidentity = ''
        UNION ALL
        SELECT 'has no default for is_processed, and a row with NULL there is never handled',
               'run `ALTER TABLE {} ALTER is_processed SET DEFAULT false`'
        FROM pg_attribute WHERE attrelid = c.oid AND attname = 'is_processed' AND NOT atthasdef AND NOT attnotnull
        UNION ALL
        SELECT format('needs a value in column "%s", which walpost does not fill', attname),
               format('give it a default, or run `ALTER TABLE {} ALTER %I DROP NOT NULL`', attname)
        FROM pg_attribute
        WHERE stores AND attrelid = c.oid AND attnum > 0 AND attnotnull AND NOT atthasdef AND attidentity = ''
            AND attname <> ALL ('{idempotent_token, type, payload, is_processed, received_at, topic, key,
                                  event_id, source, headers, kafka_partition, kafka_offset}')
            AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 7 = 7)
        UNION ALL
        SELECT format('lacks the index on (%s), so each search reads the whole table', wanted.keys),
               format('run `CREATE INDEX CONCURRENTLY ON {} (%s) WHERE NOT is_processed AND dead_at IS NULL%s`',
                      wanted.keys, wanted.rest)
        FROM (VALUES ('sequence', '(sequence)', ' AND retry_at IS NULL'),
                     ('retry_at', '(retry_at)', ' AND retry_at IS NOT NULL'),
                     ('walpost.inbox_lane(topic, key, sequence), sequence', 'inbox_lane(', ''))
             wanted(keys, mark, rest)
        WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid
                          AND strpos(pg_get_indexdef(indexrelid), wanted.mark) > 0)
    ) fault(problem, hint)
    WHERE c.oid = inbox::regclass
$$;

INSERT INTO walpost.migration (version, target) VALUES (8, 'public.inbox') ON CONFLICT DO NOTHING;
