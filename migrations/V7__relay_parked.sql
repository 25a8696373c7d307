-- The relay's dead letters know their table, and several of them can have one id.

ALTER TABLE walpost.parked
    -- NULL stands for the table that the slot's relay has recorded.
    ADD COLUMN IF NOT EXISTS outbox text,
    -- Earlier versions rely on UNIQUE (slot, event_id). So when a different event is parked under an
    -- id that is taken, its event_id is NULL and this column holds the id.
    ADD COLUMN IF NOT EXISTS repeated_id text,
    ADD COLUMN IF NOT EXISTS key text,
    -- The table's file when the event was parked. TRUNCATE gives a table a new one.
    ADD COLUMN IF NOT EXISTS filenode oid;
CREATE INDEX IF NOT EXISTS parked_id ON walpost.parked (slot, coalesce(event_id, repeated_id));

-- The migration of an outbox makes these two, but a relay whose tables all come from a glob runs none.
CREATE TABLE IF NOT EXISTS walpost.swept (
    outbox text PRIMARY KEY,
    before timestamptz NOT NULL
);
CREATE TABLE IF NOT EXISTS walpost.discarded (
    outbox       text,
    event_id     text,
    discarded_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (outbox, event_id)
);

INSERT INTO walpost.migration (version) VALUES (7) ON CONFLICT DO NOTHING;
