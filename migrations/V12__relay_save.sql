-- More forms of walpost.save: with headers, a jsonb payload, a key of any type, and another outbox.

-- A UUID of version 7: the time in 4096ths of a millisecond, and 62 random bits. It has no setting of
-- its own, so that PostgreSQL inlines it. Times from 1970 to 2500 fit.
CREATE OR REPLACE FUNCTION walpost.uuid_v7(at timestamptz DEFAULT pg_catalog.clock_timestamp())
RETURNS uuid LANGUAGE sql AS $$
    SELECT (pg_catalog.overlay(pg_catalog.lpad(pg_catalog.to_hex(
                (pg_catalog.date_part('epoch', at) * 4096000)::bigint), 15, '0'), '7', 13, 0)
            || pg_catalog.encode(pg_catalog.substr(
                pg_catalog.uuid_send(pg_catalog.gen_random_uuid()), 9), 'hex'))::uuid
$$;
GRANT EXECUTE ON FUNCTION walpost.uuid_v7 TO PUBLIC;

-- Which column of an outbox takes each argument of walpost.save, as {"argument": "column"}. `init`
-- and the relay write it from their configuration.
CREATE TABLE IF NOT EXISTS walpost.outbox_columns (
    outbox  text,
    slot    text REFERENCES walpost.relay ON DELETE CASCADE,
    columns jsonb NOT NULL,
    PRIMARY KEY (outbox, slot)
);

-- The outbox of a call that names none: the one that the first form of walpost.save writes to, or
-- else the first that was set up.
CREATE OR REPLACE VIEW walpost.default_outbox AS
SELECT coalesce(
    (SELECT substring(prosrc FROM 'INSERT INTO (.*) \(id, destination, type, payload,') FROM pg_proc
     WHERE proname = 'save' AND pronamespace = 'walpost'::regnamespace
       AND proargtypes = '25 25 25 25 25'),
    (SELECT target FROM walpost.migration WHERE version = 2 ORDER BY applied_at, target LIMIT 1)
) AS name;

-- For each table: the arguments that it has columns for, those that it needs, and the statement
-- that inserts the events of a relation `e`. A table that no relay has described yet, such as a new
-- tenant's, is taken to have the usual names. These are views, so that walpost.save can run with
-- its caller's rights and needs no grant on another function.
CREATE OR REPLACE VIEW walpost.outbox_insert AS
SELECT c.oid AS relation, t.name, m.*
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL format('%I.%I', n.nspname, c.relname) t (name),
LATERAL (
    SELECT coalesce(array_agg(arg.key), '{}') AS arguments,
           array_agg(arg.key) FILTER (WHERE a.attnotnull AND NOT a.atthasdef) AS required,
           bool_or(arg.key = 'payload' AND a.atttypid IN ('json'::regtype, 'jsonb'::regtype)) AS takes_json,
           format('INSERT INTO %s (%s) SELECT %s FROM e', t.name, string_agg(quote_ident(a.attname), ', '),
                  string_agg(format(CASE WHEN a.atttypid = 'bytea'::regtype
                                         THEN 'coalesce(pg_catalog.convert_to(e.%I::text, ''UTF8''), %3$s)'
                                         ELSE 'coalesce(e.%I::text::%s, %s)' END,
                                    arg.key, format_type(a.atttypid, -1),
                                    coalesce(pg_get_expr(d.adbin, d.adrelid), 'NULL')), ', ')) AS statement
    FROM jsonb_each_text(coalesce(
        (SELECT columns FROM walpost.outbox_columns WHERE outbox = t.name
         ORDER BY columns ? 'headers' DESC, slot LIMIT 1),
        '{"id": "id", "destination": "destination", "type": "type", "payload": "payload",
          "aggregatetype": "aggregatetype", "aggregateid": "aggregateid", "headers": "headers"}')) arg
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = arg.value::name
    LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
    WHERE arg.key <> 'id' OR a.atttypid IN ('uuid'::regtype, 'text'::regtype, 'varchar'::regtype)
) m;

GRANT SELECT ON walpost.default_outbox, walpost.outbox_insert TO PUBLIC;

-- PostgreSQL cannot choose between two functions whose given arguments have the same types. Text
-- and untyped literals prefer text to this domain, and this domain to jsonb. So a call that fits the
-- first form of walpost.save still goes there, and no call is ambiguous.
DO $walpost$
BEGIN
    IF to_regtype('walpost.text_payload') IS NULL THEN
        CREATE DOMAIN walpost.text_payload AS text;
    END IF;
END
$walpost$;

-- Like the first form, it is open to all, and does nothing that its caller could not do by an INSERT.
CREATE OR REPLACE FUNCTION walpost.save(destination text, type text, payload walpost.text_payload,
    aggregatetype text DEFAULT NULL, aggregateid anycompatible DEFAULT NULL::text,
    headers jsonb DEFAULT NULL, outbox regclass DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    event_id uuid := walpost.uuid_v7();
    table_oid oid := coalesce(outbox, (SELECT d.name::regclass FROM walpost.default_outbox d));
    target record;
    lacking text;
BEGIN
    SELECT * INTO target FROM walpost.outbox_insert i WHERE i.relation = table_oid;
    IF NOT FOUND THEN
        RAISE undefined_table USING MESSAGE = 'there is no outbox', HINT = 'run `walpost init`';
    END IF;
    SELECT given.name INTO lacking
    FROM (VALUES ('id', true), ('payload', true), ('destination', destination IS NOT NULL),
                 ('type', type IS NOT NULL), ('aggregatetype', aggregatetype IS NOT NULL),
                 ('aggregateid', aggregateid IS NOT NULL), ('headers', headers NOT IN ('{}', 'null')))
         given (name, is_given)
    WHERE given.is_given AND given.name <> ALL (target.arguments);
    IF FOUND THEN
        RAISE undefined_column
        USING MESSAGE = pg_catalog.format('outbox %s has no column for the event''s %s', target.name, lacking),
              HINT = 'Name the column in [outbox], such as headers_column, and run `walpost init`. '
                     'The id column must take a UUID.';
    END IF;
    IF pg_catalog.jsonb_typeof(headers) NOT IN ('object', 'null') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'headers must be a JSON object';
    END IF;
    EXECUTE 'WITH e (id, destination, type, payload, aggregatetype, aggregateid, headers)'
            ' AS (VALUES ($1, $2, $3, $4, $5, $6, $7)) ' || target.statement
    USING event_id, destination, type, payload, aggregatetype, aggregateid, headers;
    RETURN event_id;
END
$$;

CREATE OR REPLACE FUNCTION walpost.save(destination text, type text, payload jsonb,
    aggregatetype text DEFAULT NULL, aggregateid anycompatible DEFAULT NULL::text,
    headers jsonb DEFAULT NULL, outbox regclass DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN walpost.save(destination, type, payload::text, aggregatetype, aggregateid, headers, outbox);
END
$$;

INSERT INTO walpost.migration (version) VALUES (12) ON CONFLICT DO NOTHING;
