-- Keeps an older walpost away from a feature that it would mishandle.

-- The features that a user has turned on. `scope` is what they concern: a slot or a table's quoted
-- name. `version` is the number of the migration that brought the feature.
CREATE TABLE IF NOT EXISTS walpost.feature (
    scope   text,
    name    text,
    version integer NOT NULL,
    PRIMARY KEY (scope, name)
);

-- The role of an older walpost has no grants on newer tables, and must keep working until it is fenced.
GRANT SELECT ON walpost.feature TO PUBLIC;

-- Raises an error if the calling walpost is older than a feature of that scope. walpost sets
-- walpost.version to the number of its last migration; version 0.1.0 sets nothing.
CREATE OR REPLACE FUNCTION walpost.fence(scope text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    needed text;
BEGIN
    SELECT string_agg(f.name, ', ' ORDER BY f.name) INTO needed FROM walpost.feature f
    WHERE f.scope = fence.scope
      AND f.version > coalesce(nullif(current_setting('walpost.version', true), '')::integer, 5);
    IF needed IS NOT NULL THEN
        RAISE SQLSTATE 'WP003'
        USING MESSAGE = format('this walpost is too old for %s, which uses %s', scope, needed),
              HINT = 'run the newer walpost that turned it on';
    END IF;
END
$$;

-- The same as a BEFORE ROW trigger on a table that only walpost writes. Its argument names the
-- column that holds the scope.
CREATE OR REPLACE FUNCTION walpost.fence_row() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM walpost.fence(to_jsonb(NEW) ->> TG_ARGV[0]);
    RETURN NEW;
END
$$;

INSERT INTO walpost.migration (version) VALUES (6) ON CONFLICT DO NOTHING;
