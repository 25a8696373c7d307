-- The inbox table, or the columns that an existing one lacks, and the inbox's own state.

-- Numbers rows as they arrive. Whoever inserts into an inbox draws from it.
CREATE SEQUENCE IF NOT EXISTS walpost.inbox_sequence;
GRANT USAGE ON SEQUENCE walpost.inbox_sequence TO PUBLIC;

-- Events of one lane run in order. A lane is a topic and key; an event with no key is its own.
CREATE OR REPLACE FUNCTION walpost.inbox_lane(topic text, key text, sequence bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT coalesce(hashtextextended(key, hashtextextended(coalesce(topic, ''), 0)), sequence)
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
    CREATE INDEX ON public.inbox ((coalesce(processed_at, received_at))) WHERE is_processed;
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
