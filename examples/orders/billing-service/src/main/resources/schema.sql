-- There is no unique key on order_id, because walpost already runs each event exactly once.
CREATE TABLE IF NOT EXISTS invoice (
    order_id bigint  NOT NULL,
    customer text    NOT NULL,
    total    numeric NOT NULL
);
