--
-- Small changes to a query or a setting that must not cost it its batches.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE TEMP TABLE visits (id int PRIMARY KEY, customer_id int, at timestamptz, note text);
INSERT INTO visits SELECT i, i * 13 % 4000, timestamptz '2024-01-01' + i * interval '5 h', 'note ' || i
FROM generate_series(1, 2000) i;
ANALYZE visits;

-- Stock sorts all the rows of this page, so a filter that could fail is applied to them all.
SET enable_material = off;
\set page 'SELECT v.id, o.id FROM visits v JOIN orders o USING (customer_id) WHERE %s ORDER BY v.id LIMIT 20'
SELECT compare(format(:'page', $$ v.at::date > '2024-02-01' $$));
SELECT compare(format(:'page', $$ v.note ~* 'NOTE 1.*7' $$));
SELECT counters(format(:'page', $$ v.at::date > '2024-02-01' $$), 'Batches');
SELECT compare(format(:'page', '100 / (v.id - 9) < 200'));
RESET enable_material;

-- Where stock stops short of the row that fails, nothing is read ahead.
SELECT compare($$ SELECT v.id FROM visits v WHERE 100 / (v.id - 9) < 200
                  AND (SELECT price FROM products WHERE id = v.id) > 0 LIMIT 3 $$);

-- A partitionwise join that a local filter keeps off the shards.
SET enable_partitionwise_join = on;
SET pxrescan.enable_shard_work = off;
SELECT compare($$ SELECT a.id, b.id FROM orders a JOIN orders b USING (customer_id)
                  WHERE a.product_id = 1507 AND a.id::text <> current_user $$);
RESET pxrescan.enable_shard_work;
RESET enable_partitionwise_join;

-- An excluded server is read once by postgres_fdw, so the table is sent no keys.
SET pxrescan.exclude_servers = 'west';
SELECT compare('SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON o.customer_id = c.id');
RESET pxrescan.exclude_servers;

-- A key that is another subquery's result: each level takes one batch.
\set newest '(SELECT product_id FROM orders WHERE customer_id = c.id ORDER BY placed DESC LIMIT 1)'
\set query 'SELECT id, (SELECT name FROM products WHERE id = ' :newest ') FROM customers c'
SELECT compare(:'query');
SELECT counters(:'query', 'Batches');
SELECT counters(format('SELECT (SELECT name FROM products WHERE id = s.newest) FROM (SELECT %s AS newest FROM customers c) s', :'newest'), 'Batches');
SELECT counters(format('SELECT max((SELECT name FROM products WHERE id = (SELECT category FROM products WHERE id = %s))) FROM customers c', :'newest'), 'Batches');
SELECT compare(format('SELECT id FROM customers c WHERE (SELECT price FROM products WHERE id = %s) > 20', :'newest'));
SELECT compare(format('SELECT id, ARRAY(SELECT id FROM orders WHERE customer_id = %s %% 4000 ORDER BY id) FROM customers c', :'newest'));
SELECT compare($$ SELECT id, (SELECT count(*) FROM products WHERE id = ANY (ARRAY(SELECT product_id FROM orders WHERE customer_id = c.id)))
                  FROM customers c $$);

-- The inner one is run under the user's DateStyle, which a stable function can tell.
SET DateStyle = German;
SELECT $$ SELECT id, (SELECT id FROM products WHERE id =
            (SELECT id FROM products WHERE id = c.id + strpos((date '2001-01-01' + c.id)::text, '.'))) AS found FROM customers c $$ AS query \gset
SELECT batching(:'query'), array_agg(DISTINCT found - id) FROM (:query OFFSET 0) q;
RESET DateStyle;

-- As a hash key; under an outer parameter; over a CTE that changes; and in a cursor.
SELECT compare(format('SELECT c.id, v.id FROM customers c LEFT JOIN (SELECT id + 0 AS id FROM visits OFFSET 0) v
                       ON v.id = (SELECT category FROM products WHERE id = %s)', :'newest'));
SELECT compare($$ SELECT (SELECT sum((SELECT price FROM products WHERE id =
                    (SELECT max(product_id) FROM orders WHERE customer_id = c.id AND quantity = (SELECT x)))) FROM customers c)
                  FROM generate_series(1, 3) x $$);
SELECT compare($$ SELECT (SELECT max(s) FROM (SELECT sum((SELECT price FROM products WHERE id = c.id AND category >= (SELECT x * 5)))
                    OVER () AS s FROM customers c) z) FROM generate_series(1, 3) x $$);
SELECT compare($$ SELECT (WITH w AS MATERIALIZED (SELECT c.id * 2 AS x)
                          SELECT name FROM products WHERE id = (SELECT max(x) FROM w WHERE x > c.region)) FROM customers c $$);
BEGIN;
DECLARE staged CURSOR FOR
SELECT id, (SELECT name FROM products WHERE id = (SELECT d.id FROM customers d WHERE d.id = c.id LIMIT 1)) FROM customers c;
FETCH 2 FROM staged;
UPDATE customers SET name = 'current' WHERE CURRENT OF staged RETURNING id;
ROLLBACK;

-- The inner one fails for most rows, and must only where stock runs it.
\set any_order '(SELECT product_id FROM orders WHERE customer_id = c.id)'
SELECT compare(format('SELECT (SELECT name FROM products WHERE id = %s) FROM customers c', :'any_order'));
SELECT compare(format('SELECT (SELECT name FROM products WHERE id = %s) FROM customers c LIMIT 1', :'any_order'));
SELECT compare(format('SELECT CASE WHEN id %% 5 < 2 THEN (SELECT name FROM products WHERE id = %s) END FROM customers c', :'any_order'));
SELECT compare(format('SELECT (SELECT name FROM products WHERE c.id %% 5 < 2 AND id = %s) FROM customers c', :'any_order'));
CREATE TABLE catalog (id int, category int) PARTITION BY RANGE (category);
CREATE FOREIGN TABLE catalog_low PARTITION OF catalog FOR VALUES FROM (0) TO (2000)
  SERVER east OPTIONS (schema_name 'remote', table_name 'products');
CREATE FOREIGN TABLE catalog_high PARTITION OF catalog FOR VALUES FROM (2000) TO (3000)
  SERVER west OPTIONS (schema_name 'remote', table_name 'products');
SELECT split_part(compare($$ SELECT (SELECT id FROM catalog WHERE category = -length(current_user)
                             AND id = (SELECT id FROM customers WHERE id >= c.id)) FROM customers c $$), ';', 1);
DROP TABLE catalog;
CREATE TABLE catalog (id int, category int) PARTITION BY HASH (category, id);
CREATE FOREIGN TABLE catalog_0 PARTITION OF catalog FOR VALUES WITH (MODULUS 2, REMAINDER 0)
  SERVER east OPTIONS (schema_name 'remote', table_name 'products');
CREATE FOREIGN TABLE catalog_1 PARTITION OF catalog FOR VALUES WITH (MODULUS 2, REMAINDER 1)
  SERVER west OPTIONS (schema_name 'remote', table_name 'products');
SELECT split_part(compare($$ SELECT (SELECT id FROM catalog WHERE category = nullif(c.region, 0) AND id = (SELECT 2 / c.region))
                             FROM customers c $$), ';', 1);
DROP TABLE catalog;
SELECT split_part(compare($$ SELECT (CASE WHEN region > 0 THEN '{1, 2}'::int[] END)[(SELECT id FROM products WHERE id = (SELECT 2 / c.region))]
                             FROM customers c $$), ';', 1);
