-- The outbox table, unless there is one, and walpost.save, where the table has the usual columns.

DO $walpost$
BEGIN
    IF to_regclass('public.outbox') IS NULL THEN
        CREATE TABLE public.outbox (
            id            uuid         PRIMARY KEY DEFAULT gen_random_uuid(),
            aggregatetype varchar(255),
            aggregateid   varchar(255),
            type          varchar(512) NOT NULL,
            payload       text         NOT NULL,
            destination   varchar(255) NOT NULL,
            is_published  boolean      NOT NULL DEFAULT false,
            created_at    timestamptz  NOT NULL DEFAULT now()
        );
        CREATE INDEX ON public.outbox (created_at) WHERE NOT is_published;
    END IF;

    IF to_regproc('walpost.save') IS NULL AND 6 = (
        SELECT count(*) FROM pg_attribute
        WHERE attrelid = to_regclass('public.outbox')
          AND (attname IN ('destination', 'type', 'payload', 'aggregatetype', 'aggregateid')
               OR attname = 'id' AND atttypid = 'uuid'::regtype))
    THEN
        CREATE FUNCTION walpost.save(destination text, type text, payload text,
                                     aggregatetype text DEFAULT NULL, aggregateid text DEFAULT NULL)
        RETURNS uuid LANGUAGE plpgsql AS $save$
        DECLARE
            event_id uuid := gen_random_uuid();
            -- The assignment converts the text where the column is json or jsonb.
            body public.outbox.payload%TYPE := payload;
        BEGIN
            INSERT INTO public.outbox (id, destination, type, payload, aggregatetype, aggregateid)
            VALUES (event_id, destination, type, body, aggregatetype, aggregateid);
            RETURN event_id;
        END
        $save$;
    END IF;
END
$walpost$;

-- Clean-up has deleted rows from before this time, so a replay from the table cannot go further back.
CREATE TABLE IF NOT EXISTS walpost.swept (
    outbox text PRIMARY KEY,
    before timestamptz NOT NULL
);

-- Dead letters that were given up, so that `walpost verify` does not call them missing.
CREATE TABLE IF NOT EXISTS walpost.discarded (
    outbox       text,
    event_id     text,
    discarded_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (outbox, event_id)
);

INSERT INTO walpost.migration (version, target) VALUES (2, 'public.outbox') ON CONFLICT DO NOTHING;
