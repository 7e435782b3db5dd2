CREATE TABLE orders (id bigint NOT NULL, shop text NOT NULL, cents bigint NOT NULL, at timestamptz NOT NULL);
CREATE TABLE totals (shop text PRIMARY KEY, orders bigint NOT NULL, cents bigint NOT NULL);
CREATE TABLE rejects (input text NOT NULL, error text NOT NULL);
