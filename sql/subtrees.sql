--
-- Statements, and parts of them, that shards run whole.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

SET debug_discard_caches = 0;

-- Schema "remote" has the same tables, so it gives one machine's answers.
CREATE TABLE remote.refunds (order_id int, customer_id bigint, amount numeric(8, 2), at timestamptz) PARTITION BY HASH (customer_id);
CREATE TABLE refunds (LIKE remote.refunds) PARTITION BY HASH (customer_id);
DO $$
BEGIN
  FOR i IN 0..3 LOOP
    EXECUTE format($f$
      CREATE TABLE remote.refunds_%1$s PARTITION OF remote.refunds FOR VALUES WITH (MODULUS 4, REMAINDER %1$s);
      CREATE FOREIGN TABLE refunds_%1$s PARTITION OF refunds FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)
        SERVER %2$s OPTIONS (schema_name 'remote') $f$, i, CASE WHEN i < 2 THEN 'east' ELSE 'west' END);
  END LOOP;
END $$;
INSERT INTO remote.refunds
SELECT id, customer_id, id % 90 / 4.0, timestamptz '2024-03-08 00:00+00' + id % 96 * interval '1 hour' FROM remote.orders WHERE quantity <> 2;
CREATE INDEX ON remote.refunds (customer_id);
ANALYZE remote.refunds, refunds;

CREATE FUNCTION pg_temp.answer(query text, path text) RETURNS text LANGUAGE plpgsql SET search_path = public AS $$
DECLARE
  returned record;
  answer text[];
BEGIN
  PERFORM set_config('search_path', path, true);
  FOR returned IN EXECUTE query LOOP
    answer := answer || returned::text;
  END LOOP;
  RETURN ARRAY(SELECT unnest(answer) ORDER BY 1);
END $$;

-- Says whether one machine agrees, how many scans were of a subtree, and what all of them fetched.
CREATE FUNCTION pg_temp.whole(query text) RETURNS text LANGUAGE sql AS $$
  SELECT concat_ws('; ', CASE WHEN pg_temp.answer(query, 'public') = pg_temp.answer(query, 'remote, public') THEN 'same' ELSE 'DIFFERENT' END,
                   count(*) FILTER (WHERE node ? 'Relations') || ' members', fetched(query))
  FROM nodes_of(explain_json(query) -> 'Plan')
$$;

CREATE FUNCTION pg_temp.trips(query text) RETURNS numeric LANGUAGE sql AS $$
  SELECT sum((node ->> 'Fetch Trips')::int) FROM nodes_of(explain_json(query, 'ANALYZE') -> 'Plan')
$$;

-- One server.
SELECT pg_temp.whole(query) FROM unnest(ARRAY[
  $$ SELECT id, rank() OVER (ORDER BY price DESC, id) FROM products ORDER BY 2 LIMIT 3 $$,
  $$ WITH RECURSIVE up(id) AS (VALUES (4000) UNION SELECT category FROM products JOIN up USING (id)) SELECT count(*) FROM up $$,
  $$ SELECT category FROM products WHERE id < 30 INTERSECT SELECT id FROM products WHERE id < 5 $$,
  $$ SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY price), string_agg(name, ',' ORDER BY id) FILTER (WHERE id < 3) FROM products $$,
  $$ SELECT id FROM products p WHERE id < 50 AND price >= ALL (SELECT price FROM products WHERE category = p.category AND id < 50) $$]) query;

-- What can fail stays behind the local filter that guards it.
CREATE FUNCTION pg_temp.is_set(n int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n <> 0; END';
SELECT count(*) FROM products p, LATERAL (SELECT id FROM products WHERE id = 6 / (p.id - 2) OFFSET 0) l WHERE p.id < 6 AND pg_temp.is_set(p.id - 2);

-- One tenant: as a constant, a setting, and a parameter of a generic plan.
SET app.customer = 14;
SELECT pg_temp.whole(format($$ SELECT sum(quantity), max(amount) FROM orders o JOIN refunds r ON (r.customer_id, r.order_id) = (o.customer_id, o.id)
                               WHERE o.customer_id = %s $$, tenant))
FROM unnest(ARRAY['14', $$ current_setting('app.customer')::int $$]) tenant;
SET plan_cache_mode = force_generic_plan;
PREPARE of_tenant(int) AS SELECT count(*), max(rank) FROM (SELECT rank() OVER (ORDER BY id) FROM orders WHERE customer_id = $1) o;
SELECT fetched('EXECUTE of_tenant(14)');
EXECUTE of_tenant(14);
EXECUTE of_tenant(13);
EXECUTE of_tenant(NULL);
RESET plan_cache_mode;

-- Matching shards, though one key is an int and the other a bigint.
SELECT pg_temp.whole(query) FROM unnest(ARRAY[
  $$ SELECT o.id FROM orders o WHERE id < 200 AND NOT EXISTS (SELECT FROM refunds r WHERE r.customer_id = o.customer_id AND r.order_id = o.id) $$,
  $$ SELECT count(*), count(amount) FROM orders o FULL JOIN refunds r ON r.customer_id = o.customer_id AND r.order_id = o.id $$,
  $$ SELECT DISTINCT ON (customer_id) id FROM orders WHERE customer_id < 20 ORDER BY customer_id, placed DESC $$,
  $$ SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY customer_id ORDER BY id) n FROM orders) o WHERE n = 4 AND id < 500 $$,
  $$ SELECT customer_id FROM orders WHERE quantity = 4 AND id < 300 EXCEPT SELECT customer_id FROM orders WHERE id < 100 $$]) query;

-- A LIMIT, or a count for an outer row, must see all the shards' rows or none.
SELECT split_part(pg_temp.whole(query), ';', 1) FROM unnest(ARRAY[
  $$ SELECT count(*) FROM orders JOIN (SELECT customer_id FROM refunds ORDER BY order_id LIMIT 3) r USING (customer_id) $$,
  $$ SELECT (SELECT count(*) FROM orders WHERE customer_id = current_setting('app.customer')::int AND customer_id = c.id) FROM customers c $$]) query;

-- An outer query's aggregate stays its own, and a key that no row needs raises no error.
SELECT split_part(pg_temp.whole(query), ';', 1) FROM unnest(ARRAY[
  $$ SELECT (SELECT count(*) FROM products WHERE id = c.region OR id = max(c.id)) FROM customers c GROUP BY region $$,
  $$ SELECT (SELECT sum(CASE WHEN id < 0 THEN 1 / (c.id - 1) END) FROM orders WHERE customer_id < 900) FROM customers c $$]) query;

-- What is split.
SELECT pg_temp.whole(query) FROM unnest(ARRAY[
  $$ SELECT stddev(quantity), variance(id), var_pop(product_id::numeric) FROM orders $$,
  $$ SELECT quantity, customer_id % 2, count(*) FROM orders GROUP BY CUBE (1, 2) $$,
  $$ SELECT id FROM orders ORDER BY placed DESC, id LIMIT 3 $$]) query;

-- Groups are made beneath an IN of a local table too.
SELECT split_part(pg_temp.whole('SELECT sum(id) FROM orders WHERE quantity IN (SELECT region FROM customers)'), '; fetched', 1);

-- Distinct keys add up only if each is counted once, though it is in several partitions.
CREATE TABLE nested (LIKE orders) PARTITION BY LIST (quantity);
CREATE TABLE nested_1 PARTITION OF nested FOR VALUES IN (1) PARTITION BY RANGE (id);
CREATE VIEW remote.nested AS SELECT * FROM remote.orders WHERE quantity <= 2;
CREATE VIEW remote.nested_1a AS SELECT * FROM remote.nested WHERE quantity = 1 AND id < 900;
CREATE VIEW remote.nested_1b AS SELECT * FROM remote.nested WHERE quantity = 1 AND id >= 900;
CREATE VIEW remote.nested_2 AS SELECT * FROM remote.nested WHERE quantity = 2;
CREATE FOREIGN TABLE nested_1a PARTITION OF nested_1 FOR VALUES FROM (0) TO (900) SERVER east OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE nested_1b PARTITION OF nested_1 FOR VALUES FROM (900) TO (MAXVALUE) SERVER east OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE nested_2 PARTITION OF nested FOR VALUES IN (2) SERVER west OPTIONS (schema_name 'remote');
SELECT pg_temp.whole('SELECT count(DISTINCT quantity) FROM nested');
DROP TABLE nested;
DROP VIEW remote.nested_1a, remote.nested_1b, remote.nested_2, remote.nested;

-- A long FROM list is sized in the order written, and the setting that this takes does not last.
SELECT compare($$ SELECT a.id, e.id FROM products a, products b, products c, products d, products e
                  WHERE a.id < 4 AND b.category = a.id AND c.id = b.id AND d.id = c.id AND e.id = d.id $$),
       current_setting('from_collapse_limit');

-- The whole row of a join, and GROUPING() in a subquery, keep their level here.
SELECT pg_temp.whole(query) FROM unnest(ARRAY[
  $$ SELECT j FROM (orders a JOIN orders b USING (id, customer_id)) j WHERE customer_id = 4 $$,
  $$ SELECT quantity, (SELECT grouping(o.quantity)), count(*) FROM orders o GROUP BY ROLLUP (quantity) $$]) query;

-- The body of a function may be a RETURN.
CREATE FUNCTION pg_temp.dearest() RETURNS numeric RETURN (SELECT max(price) FROM products);
SELECT pg_temp.dearest() = (SELECT max(price) FROM remote.products);

-- A window without the key is not, and EXPLAIN names what keeps other work here.
SELECT pg_temp.whole(query) FROM unnest(ARRAY[
  $$ SELECT max(n) FROM (SELECT row_number() OVER (PARTITION BY quantity ORDER BY id) n FROM orders) o $$,
  $$ SELECT max(to_char(price, 'L999') || name) FROM products $$]) query;

-- The user's time zone is set for the request, and for no other.
CREATE VIEW remote.own_zone AS SELECT current_setting('TimeZone') AS zone;
CALL mirror('own_zone');
SET TimeZone = 'America/New_York';
BEGIN;
SELECT pg_temp.whole(query) FROM unnest(ARRAY[
  $$ SELECT date_trunc('day', at), count(*) FROM refunds GROUP BY 1 $$,
  $$ SELECT order_id FROM refunds WHERE at::date = '2024-03-10' AND order_id < 200 $$]) query;
SELECT zone IN ('UTC', 'GMT') FROM own_zone;
COMMIT;
RESET TimeZone;

-- Keys go into a subtree, and prune its members.
\set keyed 'SELECT c.id, s.total FROM customers c JOIN (SELECT o.customer_id, sum(amount) AS total FROM orders o JOIN refunds r '
\set keyed :keyed 'ON (r.customer_id, r.order_id) = (o.customer_id, o.id) GROUP BY 1) s ON s.customer_id = c.id'
SELECT pxrescan_forget();
SELECT counters(:'keyed');
SELECT split_part(pg_temp.whole(:'keyed'), '; fetched', 1);

-- Parts that do not depend on one another share a trip.
SELECT pg_temp.trips(query) FROM unnest(ARRAY[
  $$ SELECT (SELECT sum(id) FROM orders), (SELECT max(price) FROM products), (SELECT min(amount) FROM refunds) $$,
  $$ (SELECT id FROM orders WHERE quantity = 1 ORDER BY id LIMIT 1) UNION ALL (SELECT id FROM orders WHERE quantity = 2 ORDER BY id LIMIT 1) $$,
  $$ SELECT (SELECT sum(id) FROM orders), CASE WHEN now() IS NOT NULL THEN (SELECT max(price) FROM products) END $$]) query;

-- A subtree that is read to its end has no cursor.
CREATE VIEW remote.own_query AS SELECT current_query() AS query;
CALL mirror('own_query');
SELECT count(*) FROM own_query a, own_query b WHERE a.query LIKE 'SELECT count%';

-- Writes, with their counts.
BEGIN;
\set write 'UPDATE refunds SET at = now(), amount = (SELECT sum(quantity) FROM orders o WHERE o.customer_id = refunds.customer_id) WHERE customer_id < 5'
SELECT outline(:'write');
:write;
\echo :ROW_COUNT
SELECT order_id, amount FROM refunds WHERE at = now() ORDER BY 1;
SAVEPOINT before;
\set write 'INSERT INTO refunds SELECT -order_id, customer_id, 0 FROM refunds WHERE customer_id = 7 RETURNING *'
SELECT outline(:'write');
:write;
\echo :ROW_COUNT
INSERT INTO refunds VALUES (0, 7) RETURNING 'no column';
WITH gone AS (DELETE FROM refunds WHERE customer_id = 7 RETURNING 1) SELECT count(*) FROM gone;
ROLLBACK TO before;
SELECT count(*) FROM refunds WHERE customer_id = 7;
COMMIT;
SELECT count(*) FROM remote.refunds WHERE at > '2025-01-01';
DO $$
DECLARE
  id int;
BEGIN
  UPDATE refunds SET at = now() WHERE customer_id = 4 RETURNING order_id INTO id;
EXCEPTION WHEN too_many_rows THEN
  RAISE WARNING 'more than one row';
END $$;
BEGIN READ ONLY;
UPDATE refunds SET at = now() WHERE customer_id = 3;
ROLLBACK;

-- An INSERT of a constant key goes whole if that key's partition is on the server of its rows.
CALL twins('tokens', 'owner', ARRAY['owner int', 'id int']);
INSERT INTO one.tokens SELECT i % 10, i FROM generate_series(1, 40) i;
INSERT INTO sharded.tokens TABLE one.tokens;
SET search_path = sharded, public;
SELECT key, explain_json(statement) -> 'Plan' ->> 'Node Type', as_one(statement, 'tokens')
FROM unnest('{7, 8, 9, id}'::text[]) key, format('INSERT INTO tokens SELECT %s, id FROM tokens WHERE owner = 7', key) statement;
RESET search_path;
DROP TABLE one.tokens, sharded.tokens, remote.tokens_0, remote.tokens_1, remote.tokens_2;

-- A key that no partition takes is an error here, whether it is a constant or a parameter.
CREATE TABLE remote.bins (id int);
CREATE TABLE bins (id int) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE low_bins PARTITION OF bins FOR VALUES FROM (0) TO (10) SERVER east OPTIONS (schema_name 'remote', table_name 'bins');
SET plan_cache_mode = force_generic_plan;
PREPARE fill (int) AS INSERT INTO bins SELECT $1 FROM products WHERE id < 4;
EXECUTE fill (5);
EXECUTE fill (15);
EXECUTE fill (NULL);
INSERT INTO bins SELECT 15 FROM products WHERE id < 4;
RESET plan_cache_mode;
TABLE remote.bins;
DROP TABLE bins, remote.bins;

-- Pruning at executor start leaves each partition of a write its own SQL.
SET plan_cache_mode = force_generic_plan;
PREPARE settle(int) AS UPDATE refunds SET amount = -1 WHERE customer_id = $1;
EXECUTE settle(1);
EXECUTE settle(2);
EXECUTE settle(3);
SELECT DISTINCT customer_id FROM remote.refunds WHERE amount = -1 ORDER BY 1;
RESET plan_cache_mode;

-- Privileges and policies hold, though core no longer sees the tables.
CREATE ROLE regress_px_clerk;
CREATE USER MAPPING FOR regress_px_clerk SERVER east OPTIONS (user :'USER', password_required 'false');
CREATE USER MAPPING FOR regress_px_clerk SERVER west OPTIONS (user :'USER', password_required 'false');
GRANT SELECT (order_id, customer_id) ON refunds TO regress_px_clerk;
ALTER TABLE refunds ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON refunds USING (customer_id = current_setting('app.customer')::bigint);
SET ROLE regress_px_clerk;
SELECT sum(amount) FROM refunds;
UPDATE refunds SET at = now();
SELECT count(*) FROM refunds JOIN orders USING (customer_id);
\set ranked 'SELECT max(n) FROM (SELECT rank() OVER (ORDER BY order_id) n FROM refunds) r'
SELECT fetched(:'ranked');
:ranked;
SELECT count(*) FROM refunds WHERE 1 / (order_id - 131) < 5;
RESET ROLE;

DROP OWNED BY regress_px_clerk;
DROP ROLE regress_px_clerk;
DROP TABLE refunds, remote.refunds;
DROP FOREIGN TABLE own_zone, own_query;
DROP VIEW remote.own_zone, remote.own_query;
