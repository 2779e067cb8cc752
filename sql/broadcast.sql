--
-- Small tables that are sent to the shards, to be joined and grouped there.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- The rows of each table that a run of the query broadcasts.
CREATE FUNCTION broadcast(query text) RETURNS text LANGUAGE sql AS $$
  SELECT 'broadcast ' || coalesce(string_agg(node ->> 'Rows Broadcast', ', '
                                             ORDER BY (node ->> 'Rows Broadcast')::int), 'nothing')
  FROM nodes_of(explain_json(query, 'ANALYZE') -> 'Plan') WHERE node ? 'Rows Broadcast'
$$;
CREATE FUNCTION star(query text) RETURNS text LANGUAGE sql AS $$
  SELECT split_part(compare(query), ';', 1) || '; ' || broadcast(query)
$$;

-- Two hash partitions, one on each server.
CREATE TABLE remote.sales (LIKE remote.orders) PARTITION BY HASH (customer_id);
CREATE TABLE remote.sales_0 PARTITION OF remote.sales FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE remote.sales_1 PARTITION OF remote.sales FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE sales (LIKE remote.sales) PARTITION BY HASH (customer_id);
CREATE FOREIGN TABLE sales_0 PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 0)
  SERVER east OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE sales_1 PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 1)
  SERVER west OPTIONS (schema_name 'remote');
INSERT INTO remote.sales
SELECT i, i % 3989, i % 4999 + 1, i % 4 + 1, date '2020-01-01' + i * 11 % 4177 FROM generate_series(1, 28000) i;
ANALYZE remote.sales, sales;

CREATE TABLE days (day date PRIMARY KEY, week int, holiday bool);
INSERT INTO days SELECT date '2020-01-01' + i, i / 7 % 4, i % 40 = 0 FROM generate_series(0, 4199) i;
CREATE TABLE kinds (code text PRIMARY KEY, label text, aisle int);
INSERT INTO kinds SELECT 'k' || i, CASE WHEN i > 0 THEN 'a "b", {c} \ ' || i END, i % 2 FROM generate_series(0, 9) i;
CREATE TABLE items (id int PRIMARY KEY, kind text, shelf int, weight numeric(5, 2));
INSERT INTO items SELECT i, 'k' || i % 10, i % 50, i % 7 / 4.0 FROM generate_series(1, 5000) i;
CREATE TABLE sizes (quantity int PRIMARY KEY, name text);
INSERT INTO sizes VALUES (1, 'one'), (2, 'two'), (3, 'many'), (9, 'nobody''s');
CREATE TABLE remote.buyers AS SELECT i AS id, i % 20 AS tier FROM generate_series(1, 4000) i;
CALL mirror('buyers', 'west');
ANALYZE days, kinds, items, sizes;

\set report 'SELECT i.kind, sum(o.quantity) FROM sales o JOIN items i ON i.id = o.product_id JOIN days d ON d.day = o.placed WHERE i.shelf < 5 AND d.week = 1 GROUP BY 1'

-- Only the filtered rows go, and only groups come back.
SELECT sent(:'report'), broadcast(:'report');
SELECT counters(:'report', 'Rows Broadcast');
SELECT DISTINCT regexp_replace(node ->> 'Remote SQL', '_\d', '_N')
FROM nodes_of(explain_json(:'report', 'VERBOSE') -> 'Plan') WHERE node ? 'Remote SQL';

-- By cost, a table stays if its key is as good to group by, or if keys do as well.
SELECT star(query) FROM unnest(ARRAY[
  'SELECT s.name, count(*) FROM sales o JOIN sizes s USING (quantity) GROUP BY 1',
  'SELECT o.id FROM sales o JOIN items i ON i.id = o.product_id WHERE i.shelf = 3',
  'SELECT i.kind, count(*) FROM sales o JOIN items i ON i.id = o.product_id WHERE o.customer_id = 4 AND i.shelf < 40 GROUP BY 1',
  'SELECT c.name, count(*) FROM sales o JOIN customers c ON c.id = o.customer_id GROUP BY 1']) query;

-- It goes if a second filter or an anti join leaves few rows, even without groups.
SELECT star('SELECT o.id FROM sales o JOIN items i ON i.id = o.product_id JOIN days d ON d.day = o.placed WHERE i.shelf < 5 AND d.week = 1');

-- A few kilobytes are worth saving if the table is here and only groups come back.
SELECT star('SELECT quantity, avg(product_id) FROM sales WHERE customer_id IN (SELECT id FROM items WHERE shelf = 3) GROUP BY 1');

-- Many rows with few keys are less to send as keys.
CREATE TEMP TABLE visits AS SELECT i % 50 * 70 AS customer_id FROM generate_series(1, 20000) i;
ANALYZE visits;
SELECT star('SELECT count(*), max(o.placed) FROM visits v JOIN sales o ON o.id = v.customer_id');

-- Small tables that were never analyzed are taken to have few categories.
CREATE TEMP TABLE new_items (LIKE items INCLUDING INDEXES);
CREATE TEMP TABLE new_days (LIKE days INCLUDING INDEXES);
INSERT INTO new_items SELECT * FROM items WHERE id <= 500;
INSERT INTO new_days SELECT * FROM days LIMIT 500;
SELECT star(query), fetched(query) FROM (VALUES ('SELECT kind, week, count(*) FROM sales o LEFT JOIN new_items i ON i.id = product_id LEFT JOIN new_days ON day = placed GROUP BY 1, 2')) v(query);

-- Pairs of keys that are nearly all different are not grouped.
SELECT node ->> 'Remote SQL' LIKE '%GROUP BY%' AS grouped, count(*)
FROM nodes_of(explain_json('SELECT o.product_id, o.placed, count(*) FROM sales o GROUP BY 1, 2', 'VERBOSE') -> 'Plan')
WHERE node ? 'Remote SQL' GROUP BY 1;

-- The settings reach a statement that is already prepared.
PREPARE report AS :report;
SELECT broadcast('EXECUTE report');
SET pxrescan.enable_bc2host = off;
SELECT broadcast('EXECUTE report');
RESET pxrescan.enable_bc2host;
SELECT broadcast('EXECUTE report');
SET pxrescan.broadcast_size = 499;
SELECT broadcast('EXECUTE report');
RESET pxrescan.broadcast_size;

--
-- The shapes, whatever they cost.
--
SET pxrescan.debug_force_broadcast = on;
CREATE VIEW sold AS
SELECT o.*, i.shelf, k.label, k.aisle FROM sales o JOIN items i ON i.id = o.product_id JOIN kinds k ON k.code = i.kind;

SELECT what, star(query) FROM (VALUES
  ('snowflake', 'SELECT k.label, count(*) FROM kinds k, sales o, items i WHERE i.id = o.product_id AND k.code = i.kind AND k.aisle = 0 GROUP BY 1'),
  ('view', 'SELECT label, avg(quantity) FROM sold WHERE shelf = 10 GROUP BY 1'),
  ('two columns', 'SELECT i.kind, count(*) FROM sales o JOIN items i ON i.id = o.product_id AND i.shelf = o.quantity GROUP BY 1'),
  ('text key', 'SELECT k.label, count(*) FROM sales o JOIN kinds k ON k.code = ''k'' || o.quantity::text GROUP BY 1'),
  ('range', 'SELECT s.name, count(*) FROM sales o JOIN sizes s ON o.quantity <= s.quantity GROUP BY 1'),
  ('both sides', 'SELECT sum(o.quantity * i.weight) FROM sales o JOIN items i ON i.id = o.product_id WHERE i.shelf = 1'),
  ('rollup', 'SELECT s.name, d.week, count(*) FROM sales o JOIN sizes s USING (quantity) JOIN days d ON d.day = o.placed WHERE d.holiday GROUP BY ROLLUP (1, 2)'),
  ('primary key', 'SELECT s.name, count(*) FROM sales o JOIN sizes s ON s.quantity = o.quantity WHERE o.customer_id = 4 GROUP BY s.quantity'),
  ('primary key, in HAVING', 'SELECT count(*) FROM sales o JOIN sizes s ON s.quantity = o.quantity WHERE o.customer_id = 4 GROUP BY s.quantity HAVING count(*) < length(s.name)'),
  ('first few', 'SELECT o.id, s.name FROM sales o JOIN sizes s USING (quantity) ORDER BY s.name, o.id LIMIT 3'),
  ('no rows', 'SELECT count(*), sum(o.quantity) FROM sales o JOIN items i ON i.id = o.product_id WHERE i.shelf = 77'),
  ('one table', 'SELECT k.aisle, sum(p.price) FROM products p JOIN items i USING (id) JOIN kinds k ON k.code = i.kind WHERE i.shelf < 2 GROUP BY 1'),
  ('other server', 'SELECT o.quantity, count(*) FROM sales o JOIN buyers b ON b.id = o.customer_id JOIN products p ON p.id = o.product_id WHERE b.tier = 3 AND p.category < 300 GROUP BY 1'),
  ('IN', 'SELECT count(*) FROM sales WHERE product_id IN (SELECT id FROM items WHERE shelf = 2)'),
  ('NOT IN a null', 'SELECT count(*) FROM sales WHERE quantity NOT IN (SELECT nullif(quantity, 9) FROM sizes)'),
  ('NOT EXISTS', 'SELECT count(*) FROM sales o WHERE NOT EXISTS (SELECT * FROM days d WHERE d.day = o.placed AND d.holiday)'),
  ('left join', 'SELECT s.name, count(*) FROM sales o LEFT JOIN sizes s ON s.quantity = o.quantity AND s.name <> ''two'' JOIN days d ON d.day = o.placed WHERE d.holiday GROUP BY 1'),
  ('made inner', 'SELECT count(*) FROM items i RIGHT JOIN sales o ON i.id = o.product_id WHERE i.shelf = 2'),
  ('unmatched', 'SELECT count(*) FROM sales o LEFT JOIN sizes s USING (quantity) WHERE s.name IS NULL'),
  ('shared WITH', 'WITH h AS (SELECT day FROM days WHERE holiday) SELECT (SELECT count(*) FROM sales JOIN h ON day = placed), (SELECT count(*) FROM sales JOIN h ON day = placed + 1)')
) shapes (what, query);

-- A WITH query that is joined to itself on the shard key runs on the shards, and otherwise not.
SELECT sent(format('WITH w AS (SELECT o.customer_id, s.name, count(*) AS n FROM sales o JOIN sizes s USING (quantity) WHERE o.customer_id < 400 GROUP BY 1, 2)
                    SELECT count(*) FROM w a JOIN w b ON %s', condition))
FROM unnest(ARRAY['a.customer_id = b.customer_id', 'a.name = b.name']) condition;

-- Each shard would return a row of the small table that it finds no partner for.
SELECT star(query) FROM unnest(ARRAY[
  'SELECT s.name, count(*) FROM sizes s LEFT JOIN orders o USING (quantity) GROUP BY 1',
  'SELECT s.name, count(*) FROM sizes s FULL JOIN orders o USING (quantity) GROUP BY 1',
  'SELECT count(*) FROM sizes s WHERE EXISTS (SELECT FROM orders o WHERE o.quantity = s.quantity)',
  'SELECT count(*) FROM sizes s WHERE NOT EXISTS (SELECT FROM orders o WHERE o.quantity = s.quantity)']) query;

-- Nothing goes that is volatile, or that a shard might read or compare in another way.
CREATE TYPE colour AS ENUM ('red', 'green');
CREATE TABLE labels (quantity int, colour colour, name text COLLATE "C");
INSERT INTO labels VALUES (1, 'red', 'B'), (2, 'green', 'a');
SELECT star(query) FROM unnest(ARRAY[
  'SELECT count(*) FROM orders o JOIN sizes s USING (quantity) WHERE s.quantity > random() - 1',
  'SELECT l.colour, count(*) FROM orders o JOIN labels l USING (quantity) GROUP BY 1',
  'SELECT max(l.name) FROM orders o JOIN labels l USING (quantity)',
  'SELECT s, count(*) FROM orders o JOIN sizes s USING (quantity) GROUP BY 1']) query;

-- The small table is chosen, but no subtree can take a whole row, so the search is made again without it.
SELECT star(format('SELECT s.name, count(%s) FROM sales o JOIN sizes s ON s.quantity = o.product_id %% 5 GROUP BY 1', counted))
FROM unnest('{o.placed, o.*}'::text[]) counted;

-- A filter that fails is not applied beforehand for a subquery that is never run.
SELECT split_part(compare('SELECT CASE WHEN region = 7 THEN (SELECT count(*) FROM orders o JOIN sizes s USING (quantity) WHERE 1 / (s.quantity - 9) = 0) END FROM customers'), ';', 1);

-- Nor on the nullable side of a join whose other side has no rows.
SELECT star('SELECT count(*) FROM orders o LEFT JOIN sizes s ON s.quantity = o.quantity AND 1 / (s.quantity - 9) = 0 WHERE o.id < 0');

--
-- Wrong estimates.
--
\set by_size 'SELECT s.name, count(*) FROM orders o JOIN stale s USING (quantity) GROUP BY 1'
CREATE TABLE stale (quantity int, name text) WITH (autovacuum_enabled = off);
INSERT INTO stale TABLE sizes;
ANALYZE stale;
SELECT star(:'by_size');

-- The key is no longer unique.
INSERT INTO stale VALUES (1, 'single'), (NULL, 'none');
SELECT star(:'by_size');

-- The table has more rows than may be sent, and then more bytes.  EXPLAIN alone does not find out.
SET pxrescan.broadcast_size = 5;
SELECT star(:'by_size'), batching(:'by_size') LIKE '%bc2host%';
RESET pxrescan.broadcast_size;
UPDATE stale SET name = repeat('wide', 5000) WHERE quantity = 9;
SET work_mem = '64kB';
SELECT star(:'by_size'), batching(:'by_size') LIKE '%bc2host%';
RESET work_mem;
SELECT star(:'by_size');

--
-- Statements around it.
--
SET plan_cache_mode = force_generic_plan;
PREPARE shelf (int) AS SELECT count(*) FROM orders o JOIN items i ON i.id = o.product_id WHERE i.shelf = $1;
EXECUTE shelf (2);
EXECUTE shelf (NULL);
SELECT broadcast('EXECUTE shelf (2)');
RESET plan_cache_mode;

BEGIN;
CREATE TEMP TABLE totals (name text, n bigint);
SELECT broadcast('INSERT INTO totals SELECT s.name, count(*) FROM orders o JOIN sizes s USING (quantity) GROUP BY 1');
SELECT * FROM totals ORDER BY 1;

-- Once a transaction has written, a server's partitions are read through one cursor.
UPDATE orders SET quantity = 9 WHERE customer_id IN (1, 2, 3);
SELECT s.name, count(*) FROM orders o JOIN sizes s USING (quantity) GROUP BY 1 ORDER BY 1;
SELECT broadcast('SELECT s.name, count(*) FROM orders o JOIN sizes s USING (quantity) GROUP BY 1');

-- A cursor sees the small table as it was.
DECLARE c CURSOR FOR SELECT s.name, count(*) FROM products p JOIN sizes s ON s.quantity = p.category GROUP BY 1 ORDER BY 1;
UPDATE sizes SET name = 'changed';
FETCH ALL c;
ROLLBACK;

--
-- Privileges and policies.
--
CREATE ROLE regress_px_analyst;
CREATE USER MAPPING FOR regress_px_analyst SERVER east OPTIONS (user :'USER', password_required 'false');
CREATE USER MAPPING FOR regress_px_analyst SERVER west OPTIONS (user :'USER', password_required 'false');
CREATE VIEW open_sizes WITH (security_barrier) AS SELECT * FROM sizes WHERE quantity <> 2;
GRANT SELECT ON orders, open_sizes TO regress_px_analyst;
GRANT SELECT (quantity) ON sizes TO regress_px_analyst;
ALTER TABLE sizes ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON sizes USING (quantity < 3);

SET ROLE regress_px_analyst;
SELECT star(query) FROM unnest(ARRAY[
  'SELECT count(*) FROM orders o JOIN sizes s USING (quantity) WHERE 1 / (s.quantity - 9) = 0',
  'SELECT s.name, count(*) FROM orders o JOIN open_sizes s USING (quantity) WHERE 1 / (s.quantity - 2) < 5 GROUP BY 1']) query;
SELECT s.name, count(*) FROM orders o JOIN sizes s USING (quantity) GROUP BY 1;
SELECT count(*) FROM sold;
RESET ROLE;
GRANT SELECT ON sold TO regress_px_analyst;
SET ROLE regress_px_analyst;
SELECT star('SELECT aisle, count(*) FROM sold WHERE shelf = 10 GROUP BY 1');
RESET ROLE;

DROP OWNED BY regress_px_analyst;
DROP USER MAPPING IF EXISTS FOR regress_px_analyst SERVER east;
DROP USER MAPPING IF EXISTS FOR regress_px_analyst SERVER west;
DROP ROLE regress_px_analyst;
DROP VIEW sold, open_sizes;
DROP FOREIGN TABLE buyers;
DROP TABLE sales, remote.sales, days, kinds, items, sizes, labels, stale, remote.buyers;
DROP TYPE colour;
DROP FUNCTION star, broadcast(text);
