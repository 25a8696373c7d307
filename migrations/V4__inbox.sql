-- The inbox table, or the columns that an existing one lacks, and the inbox's own state.

-- Numbers rows as they arrive. Whoever inserts into an inbox draws from it.
CREATE SEQUENCE IF NOT EXISTS walpost.inbox_sequence;
GRANT USAGE ON SEQUENCE walpost.inbox_sequence TO PUBLIC;

-- Events of one lane run in order. A lane is a topic and key; an event with no key is its own.
CREATE OR REPLACE FUNCTION walpost.inbox_lane(topic text, key text, sequence bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT coalesce(hashtextextended(key, hashtextextended(coalesce(topic, ''), 0)), sequence)
$$;

-- Raises an error unless walpost can use the table. It may have had a column of one of these names
-- before walpost came to it.
CREATE OR REPLACE FUNCTION walpost.inbox_check(inbox text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    misfit record;
BEGIN
    SELECT name, types[1] AS wanted INTO misfit
    FROM (VALUES
        ('{idempotent_token}'::name[], '{uuid}'::regtype[]),
        ('{type, topic, key, event_id, source}', '{text, varchar}'),
        ('{payload}', '{text, varchar, json, jsonb}'),
        ('{is_processed}', '{boolean}'),
        ('{received_at, processed_at}', '{timestamptz, timestamp}'),
        ('{sequence, kafka_offset}', '{bigint}'),
        ('{headers}', '{jsonb, json, text}'),
        ('{attempts, kafka_partition}', '{integer, bigint}'),
        ('{last_error}', '{text}'),
        ('{retry_at, dead_at}', '{timestamptz}')) needed(names, types), unnest(names) name
    WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = inbox::regclass
                      AND attname = name AND atttypid = ANY (types));
    IF FOUND THEN
        RAISE 'inbox table % needs a column "%" of type %', inbox, misfit.name, misfit.wanted
        USING HINT = 'change the table, or name a new one in inbox.table';
    END IF;

    PERFORM FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = inbox::regclass AND attname = 'idempotent_token' AND indnkeyatts = 1
        AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL;
    IF NOT FOUND THEN
        RAISE 'inbox table % needs a unique index on "idempotent_token" alone to drop repeats', inbox
        USING HINT = 'make that column the primary key, or name a new table in inbox.table';
    END IF;
END
$$;

DO $walpost$
BEGIN
    IF to_regclass('public.inbox') IS NULL THEN
        CREATE TABLE public.inbox (
            idempotent_token uuid         PRIMARY KEY,
            type             varchar(512) NOT NULL,
            payload          text         NOT NULL,
            is_processed     boolean      NOT NULL DEFAULT false,
            received_at      timestamptz  NOT NULL DEFAULT now()
        );
    END IF;

    IF EXISTS (SELECT FROM pg_attribute
               WHERE attrelid = to_regclass('public.inbox') AND attname = 'run_alone') THEN
        RETURN;
    END IF;

    -- None of these rewrites the table.
    ALTER TABLE public.inbox
        ADD COLUMN sequence bigint,
        ADD COLUMN IF NOT EXISTS topic text,
        ADD COLUMN IF NOT EXISTS key text,
        -- The id as the producer gave it, and the producer's name.
        ADD COLUMN IF NOT EXISTS event_id text,
        ADD COLUMN IF NOT EXISTS source text,
        ADD COLUMN IF NOT EXISTS headers jsonb,
        ADD COLUMN IF NOT EXISTS kafka_partition integer,
        ADD COLUMN IF NOT EXISTS kafka_offset bigint,
        ADD COLUMN IF NOT EXISTS attempts integer NOT NULL DEFAULT 0,
        ADD COLUMN IF NOT EXISTS last_error text,
        ADD COLUMN IF NOT EXISTS retry_at timestamptz,
        ADD COLUMN IF NOT EXISTS dead_at timestamptz,
        ADD COLUMN IF NOT EXISTS processed_at timestamptz,
        -- It was in a batch that died or hung, so it gets a transaction of its own.
        ADD COLUMN run_alone boolean NOT NULL DEFAULT false;
    PERFORM walpost.inbox_check('public.inbox');
    ALTER TABLE public.inbox ALTER COLUMN sequence SET DEFAULT nextval('walpost.inbox_sequence');

    UPDATE public.inbox i SET sequence = numbered.sequence
    FROM (SELECT idempotent_token, nextval('walpost.inbox_sequence') AS sequence
          FROM public.inbox WHERE NOT is_processed ORDER BY received_at) numbered
    WHERE i.idempotent_token = numbered.idempotent_token;

    CREATE INDEX ON public.inbox (sequence)
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NULL;
    CREATE INDEX ON public.inbox (retry_at)
        WHERE NOT is_processed AND dead_at IS NULL AND retry_at IS NOT NULL;
    CREATE INDEX ON public.inbox (walpost.inbox_lane(topic, key, sequence), sequence)
        WHERE NOT is_processed AND dead_at IS NULL;
    CREATE INDEX ON public.inbox (dead_at) WHERE NOT is_processed AND dead_at IS NOT NULL;
END
$walpost$;

-- Leases: a row for each batch or call under way. No other claim may touch its lanes.
CREATE TABLE IF NOT EXISTS walpost.inbox_claim (
    id         uuid PRIMARY KEY,
    inbox      text NOT NULL,
    tokens     uuid[] NOT NULL,
    lanes      bigint[] NOT NULL,
    expires_at timestamptz NOT NULL
);
-- Neither compresses, and trying costs more than the rest of a claim.
ALTER TABLE walpost.inbox_claim ALTER tokens SET STORAGE EXTERNAL, ALTER lanes SET STORAGE EXTERNAL;

-- Where each partition is read from next. It commits with the rows, so it is lost only with them.
CREATE TABLE IF NOT EXISTS walpost.inbox_offset (
    inbox           text,
    consumer_group  text,
    topic           text,
    kafka_partition integer,
    next_offset     bigint NOT NULL,
    PRIMARY KEY (inbox, consumer_group, topic, kafka_partition)
) WITH (fillfactor = 20);

-- Dead letters that the inbox table cannot hold, byte for byte.
CREATE TABLE IF NOT EXISTS walpost.inbox_rejected (
    inbox           text,
    token           uuid,
    reason          text NOT NULL,
    topic           text,
    kafka_partition integer,
    kafka_offset    bigint,
    key             bytea,
    value           bytea,
    header_names    bytea[] NOT NULL,
    header_values   bytea[] NOT NULL,
    dead_at         timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (inbox, token)
);

INSERT INTO walpost.migration (version, target) VALUES (4, 'public.inbox') ON CONFLICT DO NOTHING;
