-- The relay's dead letters know their table, and several of them can have one id.

-- NULL in `outbox` stands for the table that the slot's relay has recorded.
-- Earlier versions rely on UNIQUE (slot, event_id). So when a different event is parked under an id
-- that is taken, its event_id is NULL and repeated_id holds the id.
ALTER TABLE walpost.parked
    ADD COLUMN IF NOT EXISTS outbox text,
    ADD COLUMN IF NOT EXISTS repeated_id text,
    ADD COLUMN IF NOT EXISTS key text;
CREATE INDEX IF NOT EXISTS parked_id ON walpost.parked (slot, coalesce(event_id, repeated_id));

INSERT INTO walpost.migration (version) VALUES (7) ON CONFLICT DO NOTHING;
