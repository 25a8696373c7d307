-- The relay's state. It lives in the database that it describes, so a relay keeps nothing locally.

CREATE TABLE IF NOT EXISTS walpost.relay (
    slot         text PRIMARY KEY,
    outbox       text NOT NULL,
    plugin       text NOT NULL,
    publication  text,
    -- The slot was made by another tool, so `walpost drop` leaves it.
    adopted      boolean NOT NULL DEFAULT false,
    -- Slots carry no identity. These say which history and which objects the position is about.
    system_id    text    NOT NULL,
    timeline     integer NOT NULL,
    fingerprint  jsonb   NOT NULL,
    -- Which rows still have to be listed in walpost.backlog. Set before the slot is made.
    owed         text CHECK (owed IN ('pending', 'all', 'none')),
    -- Every transaction that ends at or before done_lsn is settled, and so is every event up to
    -- number `ordinal` of the one that commits at commit_lsn. Written before it is confirmed.
    done_lsn     pg_lsn NOT NULL DEFAULT '0/0',
    commit_lsn   pg_lsn NOT NULL DEFAULT '0/0',
    ordinal      bigint NOT NULL DEFAULT 0,
    -- The server's time at that position: a commit's, or when it said that there was no more.
    done_time    timestamptz NOT NULL DEFAULT now(),
    -- Raised by each relay that takes the slot, which shuts out the one before.
    epoch        bigint NOT NULL DEFAULT 0,
    updated_at   timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 10);

-- Ids of rows that are older than the slot and still to be published, oldest first.
CREATE TABLE IF NOT EXISTS walpost.backlog (
    slot  text    NOT NULL REFERENCES walpost.relay ON DELETE CASCADE,
    chunk bigint  NOT NULL,
    size  integer NOT NULL,
    -- How many of the ids are settled. A finished chunk is deleted.
    done  integer NOT NULL DEFAULT 0,
    ids   text[]  NOT NULL,
    PRIMARY KEY (slot, chunk)
);

-- When the relay was where, which tells how far the replay slot may follow.
CREATE TABLE IF NOT EXISTS walpost.waypoint (
    slot text        NOT NULL REFERENCES walpost.relay ON DELETE CASCADE,
    at   timestamptz NOT NULL,
    lsn  pg_lsn      NOT NULL,
    PRIMARY KEY (slot, at)
);

-- The relay's dead letters, each with its whole row, as the outbox may no longer have it.
CREATE TABLE IF NOT EXISTS walpost.parked (
    number        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slot          text NOT NULL,
    event_id      text,
    topic         text,
    type          text,
    reason        text NOT NULL,
    column_names  text[] NOT NULL,
    column_values text[] NOT NULL,
    commit_lsn    pg_lsn,
    parked_at     timestamptz NOT NULL DEFAULT now(),
    UNIQUE (slot, event_id)
);

INSERT INTO walpost.migration (version) VALUES (3) ON CONFLICT DO NOTHING;
