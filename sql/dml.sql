--
-- Statements that write to local tables and read foreign ones.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SELECT keys_sent() \gset

CREATE TEMP TABLE basket (id int PRIMARY KEY, name text);
INSERT INTO basket SELECT c.id, p.name FROM customers c JOIN products p ON p.id = c.favourite WHERE c.id <= 8;
SELECT keys_sent();
TABLE basket;
ANALYZE basket;

SELECT compare($$ UPDATE basket b SET name = p.name FROM products p WHERE p.id = b.id RETURNING b.*, p.price $$);
SELECT compare($$ DELETE FROM basket b USING orders o WHERE o.customer_id = b.id AND o.quantity = 3 RETURNING b.*, o.id $$);
SELECT compare($$ DELETE FROM basket b WHERE NOT EXISTS (SELECT FROM orders WHERE customer_id = b.id) RETURNING * $$);
SELECT compare($$ INSERT INTO basket SELECT c.id, p.name FROM customers c JOIN products p USING (id)
                  ON CONFLICT (id) DO UPDATE SET name = basket.name || excluded.name RETURNING * $$);
SELECT compare($$ SELECT * FROM customers c JOIN products p ON p.id = c.favourite FOR UPDATE OF c $$);

-- A row that joins several times is updated once.
SELECT compare($$ UPDATE basket b SET name = name || '!' FROM orders o WHERE o.customer_id = b.id RETURNING b.* $$);

-- Changing the key does not bring a row round again.
SELECT compare($$ UPDATE basket b SET id = b.id + 100 FROM products p WHERE p.id = b.id RETURNING b.* $$);

-- Version 14 has no MERGE, and runs the equivalent.
SELECT keys_sent() IS NOT NULL AS counted,
       CASE WHEN current_setting('server_version_num')::int >= 150000
       THEN $$ MERGE INTO basket b
               USING (SELECT id, p.name FROM customers c JOIN products p USING (id) WHERE c.region = 1) s ON s.id = b.id
               WHEN MATCHED THEN UPDATE SET name = 'merged' WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.name) $$
       ELSE $$ INSERT INTO basket SELECT id, p.name FROM customers c JOIN products p USING (id) WHERE c.region = 1
               ON CONFLICT (id) DO UPDATE SET name = 'merged' $$ END AS merge \gset
:merge;
SELECT keys_sent();
SELECT * FROM basket ORDER BY id;

-- A foreign partition that is pruned does not stand in its way.
CREATE TABLE halves (id int, name text) PARTITION BY LIST (id);
CREATE FOREIGN TABLE far_half PARTITION OF halves FOR VALUES IN (1) SERVER east;
CREATE TABLE near_half PARTITION OF halves FOR VALUES IN (2);
INSERT INTO halves VALUES (2, 'new');
SELECT CASE WHEN current_setting('server_version_num')::int >= 150000
       THEN $$ MERGE INTO halves USING (SELECT) s ON id = 2 WHEN MATCHED THEN UPDATE SET name = 'merged' $$
       ELSE $$ UPDATE halves SET name = 'merged' WHERE id = 2 $$ END AS merge \gset
:merge;
TABLE near_half;
DROP TABLE halves;

CREATE TEMP TABLE copied AS SELECT o.* FROM customers c JOIN orders o ON o.customer_id = c.id;
SELECT count(*), keys_sent() FROM copied;

-- So are writes to foreign tables.
SELECT compare($$ UPDATE products p SET name = c.name FROM customers c WHERE p.id = c.id RETURNING p.* $$);
SELECT compare($$ INSERT INTO orders SELECT 0, c.id, p.id FROM customers c JOIN products p USING (id) RETURNING * $$);

-- No subtransaction can commit while a parallel CREATE TABLE AS is running.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET statement_timeout = '10min';
SELECT pxrescan_stats_reset();
CREATE TABLE in_parallel AS SELECT p.name FROM customers c JOIN products p ON p.id = c.id;
SELECT count(*), keys_sent() FROM in_parallel;
DROP TABLE in_parallel;

-- A key that can fail is predicted in a subtransaction, so its plan does without workers.
CREATE TABLE numbers AS SELECT generate_series(1, 20000) AS n;
ANALYZE numbers;
\set grouped 'SELECT sum((SELECT price FROM products WHERE id = %s)) FROM (SELECT n %% 5 + 1 AS n, count(*) FROM numbers GROUP BY 1) g'
SET max_parallel_workers_per_gather = 2;
SELECT key, compare(query), EXISTS (SELECT FROM outline(query) line WHERE line ~ 'Gather')
FROM unnest('{n, 100 / n}'::text[]) key, format(:'grouped', key) query;
DROP TABLE numbers;
