-- What people did in `walpost console`. A row is written before its action begins.

CREATE TABLE IF NOT EXISTS walpost.console_action (
    pipeline text,
    number   bigint GENERATED ALWAYS AS IDENTITY,
    acted_at timestamptz NOT NULL DEFAULT now(),
    action   text  NOT NULL,
    filter   jsonb NOT NULL,
    client   text  NOT NULL,
    -- Both stay NULL where the console or its connection ended before the action did.
    result   jsonb,
    error    text,
    PRIMARY KEY (pipeline, number)
);

INSERT INTO walpost.migration (version) VALUES (19) ON CONFLICT DO NOTHING;
