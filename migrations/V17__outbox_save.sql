-- The first form of walpost.save makes time-ordered ids too. It is changed in place, because it may
-- write to another table than this one. No table is altered.

DO $walpost$
DECLARE
    random_id CONSTANT text := 'event_id uuid := gen_random_uuid();';
    definition text := pg_get_functiondef(to_regprocedure('walpost.save(text,text,text,text,text)'));
BEGIN
    IF strpos(definition, random_id) > 0 THEN
        EXECUTE replace(definition, random_id, 'event_id uuid := walpost.uuid_v7();');
    END IF;
END
$walpost$;

INSERT INTO walpost.migration (version, target) VALUES (17, 'public.outbox') ON CONFLICT DO NOTHING;
