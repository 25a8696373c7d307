-- The demo's shop: it takes orders, and ships each one when the inbox hands it the event.

CREATE TABLE IF NOT EXISTS orders (id integer PRIMARY KEY, item text NOT NULL);
CREATE TABLE IF NOT EXISTS shipments (order_id integer NOT NULL, item text NOT NULL);

-- The business write and its event share the caller's transaction.
CREATE OR REPLACE PROCEDURE place_order(topic text, id integer, item text)
LANGUAGE sql AS $$
    INSERT INTO orders VALUES (id, item);
    SELECT walpost.save(topic, 'OrderPlaced', json_build_object('order', id, 'item', item)::text,
                        'order', id::text);
$$;

-- Nothing here guards against a repeat: called twice, it would ship twice.
CREATE OR REPLACE FUNCTION ship_order(event inbox) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO shipments
    VALUES ((event.payload::json ->> 'order')::integer, event.payload::json ->> 'item');
$$;
