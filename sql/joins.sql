--
-- Join types, and kinds of key.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SELECT keys_sent() \gset

SELECT c.id, c.favourite, p.name, p.price
FROM customers c LEFT JOIN products p ON p.id = c.favourite WHERE c.id <= 8 ORDER BY c.id;
SELECT keys_sent();

SELECT compare($$ SELECT * FROM customers c LEFT JOIN orders o ON o.customer_id = c.id $$);
SELECT compare($$ SELECT * FROM orders o RIGHT JOIN customers c ON o.customer_id = c.id $$);
SELECT compare($$ SELECT * FROM customers WHERE favourite IN (SELECT id FROM products) $$);
SELECT compare($$ SELECT * FROM customers c WHERE NOT EXISTS (SELECT FROM orders WHERE customer_id = c.id) $$);
SELECT compare($$ SELECT c.* FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE o.customer_id IS NULL $$);

-- Conditions on one side only, in ON and in WHERE.
SELECT compare($$ SELECT * FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.quantity > 2 $$);
SELECT compare($$ SELECT * FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND c.region = 1 $$);
SELECT compare($$ SELECT * FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE coalesce(o.quantity, 0) < 2 $$);

-- Keys of several columns are not mixed with one another.
SELECT compare($$ SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id AND o.quantity = c.region $$);
SELECT compare($$ SELECT * FROM (VALUES (3, 1), (4, 2), (3, NULL), (NULL, 2), (3, 1)) v(c, q)
                  LEFT JOIN orders o ON o.customer_id = v.c AND o.quantity = v.q $$);

-- Inequalities.  The ranges overlap, so one remote row answers several keys.
SELECT compare($$ SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id AND o.quantity > c.region $$);
SELECT compare($$ SELECT * FROM customers c,
                  LATERAL (SELECT * FROM products p WHERE p.id BETWEEN c.id AND c.id + 2 OFFSET 0) p $$);
SELECT compare($$ SELECT * FROM customers c WHERE EXISTS
                  (SELECT FROM orders o WHERE o.customer_id = c.id AND o.quantity <> c.region) $$);

-- A NULL key can match, where the condition is not strict.
SELECT compare($$ SELECT c.id, ARRAY(SELECT id FROM products p WHERE p.id = c.favourite OR
                                     (p.id = 1 AND c.favourite IS NULL)) FROM customers c $$);

-- A repeated key is sent once, and joins once for each driving row.
\set repeated 'SELECT * FROM customers c JOIN products p ON p.category = c.region'
SELECT compare(:'repeated');
SELECT counters(:'repeated', 'Keys Sent', 'Rows Received');

-- No driving rows, no batch.
SELECT counters($$ SELECT * FROM customers c JOIN products p ON p.id = c.id WHERE c.name = 'nobody' $$);

-- Whole rows, no columns at all, and a key of another integer type.
SELECT compare($$ SELECT c.id, p, p.tableoid::regclass, p.ctid FROM customers c LEFT JOIN products p ON p.id = c.favourite $$);
SET pxrescan.enable_shard_work = off;
SELECT compare($$ SELECT count(*) FROM customers c JOIN orders o ON o.customer_id = c.id $$);
RESET pxrescan.enable_shard_work;
SELECT compare($$ SELECT * FROM (VALUES (1::bigint), (4294967297)) v(id) LEFT JOIN products p USING (id) $$);

-- A chain, and the same table twice.
SELECT compare($$ SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id
                  LEFT JOIN products p ON p.id = o.product_id $$);
SELECT compare($$ SELECT * FROM customers c LEFT JOIN products a ON a.id = c.id
                  LEFT JOIN products b ON b.id = c.favourite $$);

-- Rows come in the order of the driving rows, also across batches.
SET pxrescan.batch_size = 3;
SELECT v.id, o.id FROM unnest('{11, 2, 5, 6, 2, 1}'::int[]) v(id) LEFT JOIN orders o ON o.customer_id = v.id;
SELECT counters($$ SELECT * FROM unnest('{11, 2, 5, 6, 2, 1}'::int[]) v(id)
                   LEFT JOIN orders o ON o.customer_id = v.id $$);
RESET pxrescan.batch_size;

-- Keys are parameters: this view reports the text of the query that reads it.
CREATE VIEW remote.overheard AS SELECT id, current_query() AS query FROM remote.products;
CALL mirror('overheard');
SELECT id, query LIKE '%$1::integer[]%', query ~ '4321|1234'
FROM (VALUES (4321), (1234)) v(id), LATERAL (SELECT query FROM overheard WHERE id = v.id OFFSET 0) o;

-- A semi join can emit its inner key, for a join above to use in place of the outer one.
CREATE TEMP TABLE labels AS SELECT id::bigint, 'label ' || id AS label FROM generate_series(1, 3000) id;
CREATE INDEX ON labels (id);
ANALYZE labels;
SET join_collapse_limit = 1;
SELECT compare($$ SELECT s.id, l.label
                  FROM (SELECT * FROM customers c WHERE EXISTS (SELECT FROM products WHERE id = c.id)) s
                  JOIN labels l ON l.id = s.id $$);
RESET join_collapse_limit;

-- Both sides of a pushed-down outer join are views, so the join has the lowest relid.
CREATE TEMP VIEW products_a AS TABLE products;
CREATE TEMP VIEW products_b AS TABLE products;
SELECT compare($$ SELECT a.id, b.id FROM products_a a LEFT JOIN products_b b ON b.id = a.category
                  JOIN customers c ON c.id = a.id $$);

-- The shard's lock is kept after a batch, as after stock's scan, and its settings are put back.
CREATE VIEW remote.shard_session AS
SELECT (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 'remote.products'::regclass) AS locks,
       current_setting('jit') = (SELECT reset_val FROM pg_settings WHERE name = 'jit') AS jit_restored,
       current_setting('transaction_read_only') AS read_only;
CALL mirror('shard_session');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT counters($$ SELECT * FROM customers c JOIN products p USING (id) $$);
TABLE shard_session;
COMMIT;
