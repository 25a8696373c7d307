-- The shop of `deploy/demo --console`: its first orders, and then its customers, for ever.

CREATE SEQUENCE order_number START 4701;

CREATE FUNCTION take_order(topic text, item text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id integer := nextval('order_number');
BEGIN
    CALL place_order(topic, id, item);
    IF id % 20 = 0 THEN
        PERFORM walpost.schedule(now() + interval '10 minutes', topic, 'ReviewRequested',
                                 json_build_object('order', id, 'item', item)::text,
                                 'order', id::text, name => 'review-' || id);
    END IF;
END
$$;

-- The warehouse has no teleporter, and the carrier takes no piano.
ALTER TABLE shipments ADD CONSTRAINT in_stock CHECK (item <> 'teleporter');

SELECT take_order(:'topic', CASE WHEN n IN (3, 11, 16, 19) THEN 'piano'
                                 WHEN n IN (7, 14) THEN 'teleporter'
                                 ELSE 'kettle' END)
FROM generate_series(1, 20) AS n;

-- Customers come in waves, so that the charts have something to show.
SELECT take_order(:'topic', (ARRAY['kettle', 'teapot', 'two cups'])[1 + floor(random() * 3)])
FROM generate_series(1, (2 + sin(extract(epoch FROM now()) / 8) + random())::integer)
\watch 0.25
