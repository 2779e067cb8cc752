--
-- Prepared statements and functions, whose plans run more than once.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

SET plan_cache_mode = force_generic_plan;

-- One run's cache does not answer the next, whose keys are the same.
PREPARE large_orders(int) AS
SELECT count(*) FROM customers c JOIN orders o ON o.customer_id = c.id WHERE o.quantity >= $1;
EXECUTE large_orders(1);
EXECUTE large_orders(4);
EXECUTE large_orders(NULL);
SELECT counters('EXECUTE large_orders(4)');

PREPARE named(int[]) AS SELECT n, name FROM unnest($1) n LEFT JOIN products ON id = n;
EXECUTE named('{2, 1, 0}');
EXECUTE named('{}');
SELECT counters($$ EXECUTE named('{2, 1, 0}') $$);

-- A parameter as the bound of each key.
PREPARE first_orders(int) AS SELECT count(*) FROM customers c,
  LATERAL (SELECT FROM orders WHERE customer_id = c.id ORDER BY placed LIMIT $1) o;
EXECUTE first_orders(1);
EXECUTE first_orders(3);
SELECT counters('EXECUTE first_orders(3)', 'Keys Sent');

SELECT keys_sent() \gset
CREATE FUNCTION pg_temp.units(of_region int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT sum((SELECT sum(quantity) FROM orders WHERE customer_id = c.id))
          FROM customers c WHERE region = of_region);
END $$;
SELECT region, pg_temp.units(region) FROM generate_series(0, 2) region;
SELECT keys_sent();

-- The body of the loop uses the same connections between the loop's fetches.
CREATE FUNCTION pg_temp.spending() RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
  item record;
  total numeric := 0;
BEGIN
  FOR item IN SELECT o.* FROM customers c JOIN orders o ON o.customer_id = c.id LOOP
    total := total + item.quantity * (SELECT price FROM products WHERE id = item.product_id);
  END LOOP;
  RETURN total;
END $$;
SELECT pg_temp.spending();
SELECT keys_sent();
SET pxrescan.enabled = off;
SELECT pg_temp.spending();
SELECT keys_sent();
RESET pxrescan.enabled;

-- An SQL function that is inlined.
CREATE FUNCTION pg_temp.orders_of(customer int) RETURNS SETOF orders LANGUAGE sql STABLE
AS 'SELECT * FROM orders WHERE customer_id = customer';
SELECT compare($$ SELECT * FROM customers c, pg_temp.orders_of(c.id) $$);
