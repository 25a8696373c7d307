-- What relay.delivery = exactly_once keeps in the database.

ALTER TABLE walpost.relay
    -- Part of the transactional id, because slot names repeat across clusters.
    ADD COLUMN IF NOT EXISTS kafka_id uuid,
    -- The topics that it has written a position to, so that a lost one is noticed.
    ADD COLUMN IF NOT EXISTS position_topics text[];

INSERT INTO walpost.migration (version) VALUES (15) ON CONFLICT DO NOTHING;
