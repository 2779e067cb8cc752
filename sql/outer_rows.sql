--
-- Kinds of outer side, and keys that are computed locally.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

SELECT compare($$ SELECT * FROM (VALUES (1), (2), (9999)) v(id) JOIN products USING (id) $$);
SELECT compare($$ SELECT * FROM unnest('{3, 3, NULL, 4}'::int[]) WITH ORDINALITY v(id, n) LEFT JOIN products USING (id) $$);
SELECT compare($$ SELECT * FROM generate_series(1, 10) id JOIN products USING (id) $$);
SELECT compare($$ WITH few AS MATERIALIZED (SELECT * FROM customers WHERE region = 0)
                  SELECT * FROM few a JOIN few b USING (id) JOIN orders o ON o.customer_id = a.id $$);
SELECT compare($$ SELECT * FROM (SELECT max(id) AS id FROM customers GROUP BY region) m JOIN products USING (id) $$);
SELECT compare($$ SELECT * FROM (SELECT id FROM customers UNION SELECT favourite FROM customers) u JOIN products USING (id) $$);
SELECT compare($$ SELECT * FROM products p JOIN orders o ON o.customer_id = p.id WHERE p.category = 3 $$);

-- The planner takes this table for some 2,500 rows, hence the larger remote one.
CREATE TABLE remote.serials AS SELECT generate_series(1, 30000) AS id;
ALTER TABLE remote.serials ADD PRIMARY KEY (id);
CALL mirror('serials');
CREATE TEMP TABLE unanalyzed AS SELECT id FROM customers;
SELECT compare($$ SELECT * FROM unanalyzed JOIN serials USING (id) $$);

-- One batch for each level of a recursion: 3, 6, 12 and 24 keys.
CREATE TABLE remote.tree AS SELECT i AS id, i / 2 AS parent FROM generate_series(2, 6000) i;
CREATE INDEX ON remote.tree (parent);
CALL mirror('tree');
SET pxrescan.enable_shard_work = off;
SELECT $$ WITH RECURSIVE below(id) AS (VALUES (400), (401), (402) UNION ALL
                                       SELECT t.id FROM below b JOIN tree t ON t.parent = b.id)
          SELECT * FROM below $$ AS query \gset
SELECT compare(:'query'), counters(:'query');
RESET pxrescan.enable_shard_work;

-- postgres_fdw cannot ship these expressions, but their values can be sent.
CREATE TEMP TABLE documents AS
SELECT id, jsonb_build_object('product', favourite) AS body, id::text AS label FROM customers;
ANALYZE documents;
CREATE FUNCTION double_of(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 2 * n; END';
SELECT compare($$ SELECT * FROM documents d JOIN products p ON p.id = (d.body ->> 'product')::int $$);
SELECT compare($$ SELECT * FROM documents d LEFT JOIN orders o ON o.customer_id = d.label::int $$);
SELECT compare($$ SELECT * FROM documents d JOIN products p ON p.id = double_of(d.id) $$);
SELECT compare($$ SELECT id, (SELECT name FROM products p WHERE p.id = (d.body ->> 'product')::int) FROM documents d $$);

-- A condition on the remote column that cannot be shipped stays a local filter.
\set query 'SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id AND double_of(o.quantity) > c.id'
SELECT compare(:'query'), counters(:'query');
SELECT compare($$ SELECT * FROM customers c WHERE EXISTS
                  (SELECT FROM orders o WHERE o.customer_id = c.id AND double_of(o.quantity) = 6) $$);
SELECT compare($$ SELECT * FROM customers c JOIN products p ON double_of(p.id) = c.id $$);

-- A sorted foreign table could have been read whole, so its rows are read ahead under a LIMIT.
SELECT compare($$ SELECT id FROM products p WHERE (SELECT quantity FROM orders WHERE customer_id = p.id LIMIT 1) IS NOT NULL
                  ORDER BY id LIMIT 20 $$, true);

-- The rarer scans, as the outer side and with a subquery among their own expressions.
SELECT compare(query), (SELECT trim(line) FROM outline(query) line WHERE line ~ 'Sample|Tid') FROM unnest(ARRAY[
  $$ SELECT * FROM documents TABLESAMPLE bernoulli (100) REPEATABLE (1) JOIN products USING (id) $$,
  $$ SELECT (SELECT count(*) FROM documents TABLESAMPLE system ((SELECT price FROM products WHERE id = c.id)) REPEATABLE (1))
     FROM customers c $$,
  $$ SELECT * FROM remote.serials s JOIN products USING (id) WHERE s.ctid < '(0,9)' $$,
  $$ SELECT (SELECT id FROM remote.serials WHERE ctid = (SELECT format('(0,%s)', category)::tid FROM products WHERE id = c.id))
     FROM customers c $$]) query;

-- A merge join steps back in its inner side, which a read-ahead cannot do.
BEGIN;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_nestloop = off;
SET LOCAL enable_material = off;
SET LOCAL enable_sort = off;
SELECT compare($$ SELECT * FROM remote.tree a JOIN remote.tree b USING (parent)
                  WHERE parent < 9 AND (SELECT price FROM products WHERE id = a.id) > 4
                    AND (SELECT price FROM products WHERE id = b.id) > 6 $$);
ROLLBACK;

-- A function's argument is the key of the scan that calls it, so all of its keys are in that scan's cache.
SET pxrescan.enable_shard_work = off;
CREATE FUNCTION pg_temp.name_of(product int) RETURNS text LANGUAGE sql STABLE AS 'SELECT name FROM products WHERE id = product';
\set query 'SELECT ARRAY(SELECT (category, pg_temp.name_of(c.id)) FROM products WHERE category = c.id) FROM customers c'
SELECT compare(:'query');
SELECT counters(:'query');
RESET pxrescan.enable_shard_work;
