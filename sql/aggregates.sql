--
-- Aggregates that are computed in part on each shard.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- orders has 8,000 rows in four partitions, so "fetched 4" is one group from each.
SELECT outline('SELECT count(*) FROM orders');
SELECT sent(format('SELECT %s FROM orders', aggregates))
FROM unnest(ARRAY['count(*), count(nullif(quantity, 2))', 'sum(quantity), avg(quantity), sum(id::bigint), avg(id / 7.0)',
                  'min(placed), max(placed)', 'bool_and(quantity > 0), bool_or(quantity > 3), bit_and(id), bit_or(id), bit_xor(id)',
                  'count(*) FILTER (WHERE quantity = 1), avg(id) FILTER (WHERE quantity > 9)',
                  'sum(quantity::float8), avg(quantity::real)', $$ avg(quantity * interval '1 day 7 hours') $$,
                  'count(DISTINCT quantity), sum(id)', 'count(DISTINCT customer_id)']) aggregates;
SELECT sent('SELECT quantity, count(*), avg(id) FROM orders GROUP BY quantity HAVING count(*) > 900');
SELECT sent('SELECT quantity, count(DISTINCT customer_id) FROM orders GROUP BY quantity');
SELECT sent('SELECT DISTINCT quantity FROM orders');

-- The result has stock's type.
SELECT pg_typeof(count(*)), pg_typeof(sum(quantity)), pg_typeof(sum(id::bigint)), pg_typeof(avg(quantity)), avg(quantity)
FROM orders;

-- No rows, on one shard or on all.
SELECT sent('SELECT count(*), sum(id), avg(id), max(id) FROM orders WHERE id + quantity < 13');
SELECT sent('SELECT count(*), sum(id), avg(id), max(id) FROM orders WHERE id + quantity < 0');
SELECT sent('SELECT quantity, count(*) FROM orders WHERE id + quantity < 0 GROUP BY quantity');

-- What a shard cannot compute is computed here, once for each group of its columns.
CREATE FUNCTION doubled(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n * 2; END';
SELECT sent('SELECT sum(doubled(quantity)), avg(doubled(quantity)), max(doubled(quantity)), sum(id) FROM orders');
SELECT sent('SELECT doubled(quantity) > 4, sum(id) FROM orders GROUP BY 1');

-- If the groups include the shard key, HAVING and LIMIT go too.
SELECT sent('SELECT customer_id, sum(id) FROM orders GROUP BY customer_id HAVING sum(id) > 159000');
SELECT sent('SELECT customer_id, sum(id) FROM orders GROUP BY customer_id ORDER BY 2 DESC LIMIT 2 OFFSET 1', true);
SELECT sent('SELECT quantity, sum(id) FROM orders GROUP BY quantity ORDER BY 2 DESC LIMIT 1', true);

-- Views, CTEs, subqueries and prepared statements.
CREATE VIEW by_quantity AS SELECT quantity, count(*) AS n FROM orders GROUP BY quantity;
SELECT sent('SELECT n FROM by_quantity WHERE quantity > 2');
SELECT sent('WITH t AS MATERIALIZED (SELECT max(id) FROM orders) SELECT name FROM customers, t WHERE id < max');
SET plan_cache_mode = force_generic_plan;
PREPARE of_customer(int) AS SELECT count(*), sum(quantity) FROM orders WHERE customer_id <= $1;
SELECT fetched('EXECUTE of_customer(100)');
EXECUTE of_customer(100);
EXECUTE of_customer(0);
RESET plan_cache_mode;

-- A local partition is grouped here.
CREATE TABLE stock_levels (id int, category int) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE stock_levels_old PARTITION OF stock_levels FOR VALUES FROM (1) TO (5001)
  SERVER east OPTIONS (schema_name 'remote', table_name 'products');
CREATE TABLE stock_levels_new PARTITION OF stock_levels DEFAULT;
INSERT INTO stock_levels SELECT 6000 + i, i FROM generate_series(1, 50) i;
ANALYZE stock_levels;
SELECT sent('SELECT count(*), avg(category) FROM stock_levels');

-- One row comes back for each key of a correlated subquery.
CREATE TABLE remote.sales AS
SELECT i AS id, i % 200 AS shop, (i % 500 / 100.0)::numeric(6, 2) AS price, (2^62)::bigint AS huge, 1e308::float8 AS vast
FROM generate_series(1, 20000) i;
CREATE INDEX ON remote.sales (shop);
ANALYZE remote.sales;
CREATE TABLE sales (LIKE remote.sales) PARTITION BY LIST (shop);
CREATE FOREIGN TABLE sales_all PARTITION OF sales DEFAULT SERVER west OPTIONS (schema_name 'remote', table_name 'sales');
ANALYZE sales;
SELECT compare('SELECT id, (SELECT avg(price) FROM sales WHERE shop = c.id) FROM customers c');
SELECT counters('SELECT id, (SELECT avg(price) FROM sales WHERE shop = c.id) FROM customers c');

-- Beneath a join to a local table, the remote side is grouped by the join key.
SET enable_nestloop = off;
SELECT sent($$ SELECT c.region, count(*), sum(s.price), avg(s.price), sum(c.id)
               FROM sales s JOIN customers c ON c.id = s.shop % 30 GROUP BY c.region $$);
SELECT sent($$ SELECT c.name, count(*), count(o.id), max(o.id)
               FROM customers c LEFT JOIN orders o ON o.quantity = c.region GROUP BY c.name $$);
RESET enable_nestloop;

-- Without statistics, nothing says that it would shrink.
SET pxrescan.enable_statistics = off;
CREATE FOREIGN TABLE unknown_sales (shop int, price numeric(6, 2)) SERVER west
  OPTIONS (schema_name 'remote', table_name 'sales', use_remote_estimate 'true');
\set query 'SELECT sum(price) FROM unknown_sales s JOIN customers c ON c.id = s.shop'
SELECT compare(:'query');
SELECT node ->> 'Remote SQL' ~ 'GROUP BY' AS is_grouped
FROM nodes_of(explain_json(:'query', 'VERBOSE') -> 'Plan') WHERE node ? 'Remote SQL';
DROP FOREIGN TABLE unknown_sales;
RESET pxrescan.enable_statistics;

-- A sum overflows where stock's does, and only there.
SELECT sent('SELECT sum(huge), avg(huge) FROM sales');
SELECT sent('SELECT sum(vast) FROM sales');
SELECT sent('SELECT avg(vast / 1e100 * shop) FROM sales');
SELECT sent('SELECT sum(100 / shop) FROM sales');

-- A column that is declared differently is aggregated here, as declared.
CREATE TABLE rounded (shop int, price numeric(6, 0)) PARTITION BY LIST (shop);
CREATE FOREIGN TABLE rounded_all PARTITION OF rounded DEFAULT SERVER west OPTIONS (schema_name 'remote', table_name 'sales');
ANALYZE rounded;
SELECT sent('SELECT sum(price) FROM rounded');
SELECT sent('SELECT sum(shop) FROM rounded');

-- So is one whose collation a user made, since only its name is known to be the same.
CREATE COLLATION house FROM "C";
CREATE COLLATION remote.house FROM "C";
CREATE TABLE remote.words AS
SELECT i % 2 AS half, i::text COLLATE "C" AS plain, i::text COLLATE remote.house AS special FROM generate_series(1, 2000) i;
CREATE TABLE words (half int, plain text COLLATE "C", special text COLLATE house) PARTITION BY LIST (half);
CREATE FOREIGN TABLE words_all PARTITION OF words DEFAULT SERVER west OPTIONS (schema_name 'remote', table_name 'words');
ANALYZE words;
SELECT sent('SELECT count(*), max(plain) FROM words');
SELECT sent('SELECT count(*), max(special) FROM words');

-- Nor does a shard sort by another collation than the column's.
CREATE TABLE by_word (plain text COLLATE "C") PARTITION BY LIST (plain);
CREATE FOREIGN TABLE by_word_all PARTITION OF by_word DEFAULT SERVER west OPTIONS (schema_name 'remote', table_name 'halves_as_text');
CREATE TABLE remote.halves_as_text AS SELECT half::text COLLATE "C" AS plain FROM remote.words;
ANALYZE by_word;
SELECT sent('SELECT plain, count(*) FROM by_word GROUP BY plain ORDER BY plain LIMIT 1');
SELECT sent('SELECT plain, count(*) FROM by_word GROUP BY plain ORDER BY plain COLLATE "default" LIMIT 1');
DROP TABLE words, remote.words, by_word, remote.halves_as_text;
DROP COLLATION house, remote.house;

-- One key may tell apart values that another takes for equal.
CREATE TABLE remote.scales AS SELECT (ARRAY[1.0, 1.00, 2])[1 + i % 3] AS n FROM generate_series(1, 3000) i;
CREATE TABLE scales (n numeric) PARTITION BY LIST (n);
CREATE FOREIGN TABLE scales_all PARTITION OF scales DEFAULT SERVER west OPTIONS (schema_name 'remote', table_name 'scales');
ANALYZE scales;
SELECT sent('SELECT n::int, count(*) FROM scales GROUP BY n');
SELECT sent('SELECT n, n::text, count(*) FROM scales GROUP BY 1, 2');
SELECT sent('SELECT DISTINCT n, n::text FROM scales');
DROP TABLE scales, remote.scales;

-- A comparison with an empty array has a value for the rows that an outer join makes up.
SET enable_nestloop = off;
SELECT sent($$ SELECT c.name, count(o.id = ANY ('{}'::int[]))
               FROM customers c LEFT JOIN orders o ON o.quantity = c.region GROUP BY c.name $$);
RESET enable_nestloop;

-- Nothing fails on a shard for a group that a condition here rules out.
SELECT sent($$ SELECT customer_id FROM orders GROUP BY customer_id
               HAVING coalesce(max(quantity), 1) > 1 AND 6 / (max(quantity) - 1) = 2 $$);
SELECT sent($$ SELECT customer_id FROM orders GROUP BY customer_id
               HAVING coalesce(max(quantity), 1) > 1 ORDER BY 6 / (max(quantity) - 1), 1 LIMIT 2 $$);
SELECT split_part(compare($$ SELECT category, 6 / (count(*) - 4) FROM products WHERE id < 5000 + 0 * pg_backend_pid()
                             GROUP BY category HAVING coalesce(count(*), 0) > 4 $$), ';', 1);

-- The casts that an inlined function leaves are implicit, and postgres_fdw does not send those.
CREATE FUNCTION pg_temp.ratio(numeric, numeric) RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT $1 / $2';
SELECT split_part(compare('SELECT sum(pg_temp.ratio(id, quantity)) FROM orders'), ';', 1);
SELECT sent('SELECT sum(id * 1.5) FROM orders');

-- A join's volatile subquery runs for each row, and not for each group.
CREATE TEMP SEQUENCE visits;
SET enable_nestloop = off;
SELECT count(*), currval('visits') FROM orders o JOIN customers c
  ON c.id = o.quantity AND (SELECT nextval('visits') + 0 * c.id * o.quantity) % 100 = 0;
RESET enable_nestloop;

-- A subquery has one row, even if its aggregate is not used.
\set query 'SELECT c.id FROM customers c, LATERAL (SELECT sum(a.id) FROM products a JOIN products b USING (id) WHERE a.category = c.id) p'
SELECT count(*) FROM (:query) q;
SELECT count(*) FROM (:query) q;

-- But for the ROLLUP, these do not split, or would not shrink.
SELECT sent(query)
FROM unnest(ARRAY['SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM orders',
                  $$ SELECT md5(string_agg(id::text, ',' ORDER BY id)) FROM orders $$,
                  'SELECT quantity, count(*) FROM orders GROUP BY ROLLUP (quantity)',
                  'SELECT count(*) FILTER (WHERE random() < 2) FROM orders']) query;
SELECT DISTINCT node ->> 'Remote SQL' ~ 'GROUP BY' AS is_grouped
FROM nodes_of(explain_json('SELECT id, count(*) FROM orders GROUP BY id', 'VERBOSE') -> 'Plan') WHERE node ? 'Remote SQL';

-- The switch, and an exclusion.
SET pxrescan.enable_shard_work = off;
SELECT sent('SELECT count(*) FROM orders');
RESET pxrescan.enable_shard_work;
SET pxrescan.exclude_servers = east;
SELECT sent('SELECT count(*) FROM orders');
RESET pxrescan.exclude_servers;

-- EXPLAIN shows what each shard runs.
SELECT node ->> 'Remote SQL'
FROM nodes_of(explain_json('SELECT quantity, avg(id) FROM orders GROUP BY 1', 'VERBOSE') -> 'Plan') WHERE node ? 'Remote SQL';

DROP VIEW by_quantity;
DROP TABLE stock_levels, sales, rounded, remote.sales;
DROP FUNCTION doubled;

-- An aggregate's constants are printed so that a shard reads them back, for an estimate too.
SET datestyle = 'German, DMY';
\set early 'SELECT count(*) FILTER (WHERE make_date(2023, 1, 1) + id < make_date(2023, 2, %s)) FROM %s'
SELECT format(:'early', 1, 'orders') AS sharded, format(:'early', 1, 'products') AS single,
       format(:'early', 20, 'orders') AS no_such_month \gset
SELECT count(*) FROM nodes_of(explain_json(:'sharded', 'VERBOSE') -> 'Plan') WHERE node ->> 'Remote SQL' ~ 'count';
:sharded;
:single;
ALTER SERVER east OPTIONS (use_remote_estimate 'true');
:no_such_month;
ALTER SERVER east OPTIONS (DROP use_remote_estimate);
RESET datestyle;
