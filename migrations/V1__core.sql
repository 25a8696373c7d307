-- The schema for walpost's own state, and the list of migrations that have run.

CREATE SCHEMA IF NOT EXISTS walpost;

-- Lets applications call walpost.save. It gives no access to the tables.
GRANT USAGE ON SCHEMA walpost TO PUBLIC;

CREATE TABLE IF NOT EXISTS walpost.migration (
    version    integer     NOT NULL,
    -- The table that it was applied to, or '' where it concerns none.
    target     text        NOT NULL DEFAULT '',
    applied_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (version, target)
);

INSERT INTO walpost.migration (version) VALUES (1) ON CONFLICT DO NOTHING;
