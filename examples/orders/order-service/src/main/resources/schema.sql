CREATE TABLE IF NOT EXISTS orders (
    id       bigint  GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer text    NOT NULL,
    total    numeric NOT NULL CHECK (total > 0)
);
