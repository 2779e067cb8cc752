--
-- Correlated subqueries, of every kind and in every position.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SELECT keys_sent() \gset

-- No row gives NULL, a count of 0 or an empty array.
SELECT id, (SELECT name FROM products WHERE id = c.favourite),
       (SELECT count(*) FROM orders WHERE customer_id = c.id),
       ARRAY(SELECT id FROM orders WHERE customer_id = c.id ORDER BY id)
FROM customers c WHERE id BETWEEN 4 AND 7 ORDER BY id;
SELECT keys_sent();

-- Kinds.
SELECT compare($$ SELECT id, (SELECT price FROM products WHERE id = c.favourite) FROM customers c $$);
SELECT compare($$ SELECT id, EXISTS (SELECT FROM orders WHERE customer_id = c.id) FROM customers c $$);
SELECT compare($$ SELECT id, region IN (SELECT quantity FROM orders WHERE customer_id = c.id) FROM customers c $$);
SELECT compare($$ SELECT id, region < ANY (SELECT quantity FROM orders WHERE customer_id = c.id) FROM customers c $$);
SELECT compare($$ SELECT id, favourite > ALL (SELECT product_id FROM orders WHERE customer_id = c.id) FROM customers c $$);
SELECT compare($$ SELECT id, ARRAY(SELECT name FROM products WHERE category = c.id ORDER BY id DESC) FROM customers c $$);
SELECT compare($$ SELECT id, (id, region) < (SELECT category, price FROM products WHERE id = c.favourite) FROM customers c $$);

-- A second row is the usual error.
SELECT compare($$ SELECT (SELECT id FROM orders WHERE customer_id = c.id) FROM customers c $$);

-- Positions.
SELECT compare($$ SELECT id FROM customers c WHERE (SELECT sum(quantity) FROM orders WHERE customer_id = c.id) > 3 $$);
SELECT compare($$ SELECT a.id, b.id FROM customers a JOIN customers b ON a.region = b.region
                  AND (SELECT price FROM products WHERE id = a.id + b.id) < 10 $$);
SELECT compare($$ SELECT region, (SELECT name FROM products WHERE id = c.region) FROM customers c GROUP BY region $$);
SELECT compare($$ SELECT favourite FROM customers c GROUP BY favourite
                  HAVING count(*) * 20 < (SELECT price FROM products WHERE id = c.favourite) $$);
SELECT compare($$ SELECT region, (SELECT name FROM products WHERE id = c.region) FROM customers c GROUP BY ROLLUP (region) $$);
SELECT compare($$ SELECT id FROM customers c ORDER BY (SELECT price FROM products WHERE id = c.favourite), id $$, in_order => true);
SELECT compare($$ SELECT (SELECT count(*) FROM orders WHERE customer_id = c.id), count(*) FROM customers c GROUP BY 1 $$);
SELECT compare($$ SELECT region, sum((SELECT price FROM products WHERE id = c.favourite)) FROM customers c GROUP BY region $$);
SELECT compare($$ SELECT count(*) FILTER (WHERE EXISTS (SELECT FROM orders WHERE customer_id = c.id)) FROM customers c $$);
SELECT compare($$ SELECT id, sum((SELECT price FROM products WHERE id = c.favourite)) OVER (ORDER BY id) FROM customers c $$);
SELECT compare($$ SELECT id, CASE WHEN region = 1 THEN (SELECT name FROM products WHERE id = c.id) END FROM customers c $$);
SELECT compare($$ SELECT id FROM customers c WHERE region = 1 OR EXISTS (SELECT FROM orders WHERE customer_id = c.id) $$);
SELECT compare($$ UPDATE customers c SET name = (SELECT name FROM products WHERE id = c.favourite) RETURNING * $$);
SELECT compare($$ UPDATE customers c SET (name, region) = (SELECT name, category FROM products WHERE id = c.favourite) RETURNING * $$);

-- Several on one driving row, each with one batch.
\set several 'SELECT (SELECT name FROM products WHERE id = c.id), (SELECT name FROM products WHERE id = c.favourite), (SELECT max(placed) FROM orders WHERE customer_id = c.id) FROM customers c'
SELECT compare(:'several');
SELECT counters(:'several', 'Batches');

-- A driving table that is foreign, or partitioned.
SELECT compare($$ SELECT id, (SELECT count(*) FROM orders WHERE customer_id = p.id) FROM products p WHERE id <= 10 $$);
SELECT compare($$ SELECT id, (SELECT name FROM products WHERE id = o.product_id) FROM orders o WHERE id < 100 $$);

-- A nested subquery gets one batch for all the parents, and not one for each.
SELECT $$ SELECT id, (SELECT json_agg(json_build_array(o.id, (SELECT name FROM products WHERE id = o.product_id)) ORDER BY o.id)
                      FROM orders o WHERE customer_id = c.id) FROM customers c $$ AS nested \gset
SELECT compare(:'nested');
SELECT counters(:'nested');
SET pxrescan.batch_size = 2;
SELECT compare(:'nested');
RESET pxrescan.batch_size;

-- The inner subquery depends on both levels above it.
SELECT compare($$ SELECT id, (SELECT sum((SELECT price FROM products WHERE id = o.quantity + c.region))
                              FROM orders o WHERE customer_id = c.id) FROM customers c $$);

-- A parameter of the outer level changes while the inner level's keys repeat.
SELECT compare($$ SELECT n, (SELECT count(*) FROM customers c JOIN orders o ON o.customer_id = c.id AND o.quantity > n)
                  FROM generate_series(0, 3) n $$);

-- A key that is itself the result of a subquery.
SELECT compare($$ SELECT (SELECT name FROM products WHERE category > c.id AND
                          id = (SELECT max(favourite) FROM customers WHERE id <= c.id))
                  FROM customers c $$);

-- Nothing can be read ahead in VALUES or in RETURNING.
SELECT compare($$ SELECT v.* FROM customers c, LATERAL (VALUES (c.name), ((SELECT name FROM products WHERE id = c.id))) v $$);
SELECT compare($$ UPDATE customers c SET region = 0 RETURNING (SELECT name FROM products WHERE id = c.id) $$);

-- Remote time is no reason to compile.  The threshold is far below stock's cost.
SET jit = on;
SET jit_above_cost = 1000;
\set costly 'SELECT (SELECT sum(quantity) FROM orders WHERE customer_id = c.id) FROM customers c'
SELECT batching(:'costly'), explain_json(:'costly', 'COSTS') ? 'JIT';
SET pxrescan.enabled = off;
SELECT (explain_json(:'costly', 'COSTS') #>> '{Plan, Total Cost}')::float > 1000;
RESET ALL;

-- An aggregate's argument runs whatever CASE stands around the aggregate.
SELECT compare($$ SELECT CASE WHEN count(*) > 0 THEN sum((SELECT price FROM products WHERE id = c.id)) END FROM customers c $$);

-- One subquery in the comparison that another one's rows are put to.
SELECT compare($$ SELECT (c.name, (SELECT category FROM products WHERE id = c.id))
                         IN (SELECT replace(name, 'product', 'customer'), category FROM products WHERE id = c.id + c.region)
                  FROM customers c $$);

-- An empty select list.
SELECT FROM customers c WHERE 20 < (SELECT price FROM products WHERE id = c.id);
SELECT compare($$ SELECT FROM customers c WHERE 20 < (SELECT price FROM products WHERE id = c.id) $$);

-- A LIMIT still bounds the sort beneath the read-ahead, and no more rows are read.
\set top 'SELECT (SELECT name FROM products WHERE id = c.id) FROM customers c ORDER BY c.name LIMIT 3 OFFSET 1'
SELECT node ->> 'Sort Method' FROM nodes_of(explain_json(:'top', 'ANALYZE') -> 'Plan') WHERE node ? 'Sort Method';
SELECT counters(:'top'), compare(:'top', true);

-- On the inner table of a local nested loop: one batch, and not one for each outer row.
CREATE TEMP TABLE lines AS SELECT i AS id, i / 2 AS customer_id FROM generate_series(1, 2000) i;
CREATE INDEX ON lines (customer_id);
ANALYZE lines;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
\set inner 'SELECT c.id, l.id FROM customers c JOIN lines l ON l.customer_id = c.region WHERE 2 < (SELECT price FROM products WHERE id = l.id)'
SELECT compare(:'inner'), counters(:'inner', 'Batches', 'Keys Sent');
SET enable_memoize = off;
SELECT compare(:'inner'), counters(:'inner', 'Batches', 'Keys Sent');
